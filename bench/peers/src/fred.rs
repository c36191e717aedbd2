//! fred on one connection to each server.

use crate::tls;
use anyhow::Result;
use bytes::Bytes;
use fred::{prelude::*, types::Message};
use std::collections::HashMap;
use tokio::sync::broadcast;
use workloads::{
    Connect, Endpoint,
    commands::Commands,
    subscriber::{MAX_BACKLOG, Subscriber},
};

#[derive(Clone)]
pub struct Fred(Client);

impl Connect for Fred {
    async fn connect(endpoint: &Endpoint) -> Result<Self> {
        let mut config = if endpoint.is_cluster {
            Config::from_url_clustered(&endpoint.url)?
        } else {
            Config::from_url(&endpoint.url)?
        };
        config.tls = endpoint.ca.as_deref().map(tls::trusting).transpose()?.map(Into::into);
        let client = Builder::from_config(config)
            .with_connection_config(|config| config.tcp.nodelay = Some(true))
            // With the default of 32, a subscriber loses messages.
            .with_performance_config(|config| config.broadcast_channel_capacity = MAX_BACKLOG)
            .build()?;
        client.init().await?;
        Ok(Self(client))
    }
}

impl Commands for Fred {
    type Blob = Bytes;

    async fn get(&mut self, key: &str) -> Result<Option<Bytes>> {
        Ok(self.0.get(key).await?)
    }

    async fn set(&mut self, key: &str, value: &str) -> Result<()> {
        Ok(self.0.set(key, value, None, None, false).await?)
    }

    async fn get_each(&mut self, keys: &[String]) -> Result<Vec<Option<Bytes>>> {
        let pipeline = self.0.pipeline();
        for key in keys {
            let () = pipeline.get(key).await?;
        }
        Ok(pipeline.all().await?)
    }

    async fn lrange(&mut self, key: &str) -> Result<Vec<String>> {
        Ok(self.0.lrange(key, 0, -1).await?)
    }

    async fn hgetall(&mut self, key: &str) -> Result<HashMap<String, String>> {
        Ok(self.0.hgetall(key).await?)
    }
}

pub struct Messages {
    _client: Client,
    messages: broadcast::Receiver<Message>,
}

impl Subscriber for Messages {
    async fn subscribe(endpoint: &Endpoint, channel: &str) -> Result<Self> {
        let Fred(client) = Fred::connect(endpoint).await?;
        let messages = client.message_rx();
        client.subscribe(channel).await?;
        // `subscribe` can return before the server has confirmed; a reply behind it cannot.
        let _: Value = client.ping(None).await?;
        Ok(Self { _client: client, messages })
    }

    async fn next_is(&mut self, expected: &[u8]) -> Result<bool> {
        Ok(self.messages.recv().await?.value.as_bytes() == Some(expected))
    }
}
