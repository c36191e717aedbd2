//! rustis on one multiplexed connection to each server.

use crate::tls;
use anyhow::{Context, Result};
use futures::StreamExt;
use rustis::{
    client::{BatchPreparedCommand, Client, IntoConfig, PubSubStream, TlsConfig},
    commands::{HashCommands, ListCommands, PubSubCommands, StringCommands},
    resp::BulkString,
};
use std::collections::HashMap;
use workloads::{Connect, Endpoint, commands::Commands, subscriber::Subscriber};

#[derive(Clone)]
pub struct Rustis(Client);

impl Connect for Rustis {
    async fn connect(endpoint: &Endpoint) -> Result<Self> {
        let scheme_end = if endpoint.is_cluster { "+cluster://" } else { "://" };
        let mut config = endpoint.url.replacen("://", scheme_end, 1).into_config()?;
        if let Some(ca) = &endpoint.ca {
            config.tls_config = Some(TlsConfig::new(tls::trusting(ca)?.into()));
        }
        // Over its byte budgets it fails commands and drops messages, rather than waiting.
        config.backpressure.max_queued_bytes = 0;
        config.backpressure.max_pubsub_bytes = 0;
        Ok(Self(Client::connect(config).await?))
    }
}

impl Commands for Rustis {
    type Blob = BulkString;

    async fn get(&mut self, key: &str) -> Result<Option<BulkString>> {
        Ok(self.0.get(key).await?)
    }

    async fn set(&mut self, key: &str, value: &str) -> Result<()> {
        Ok(self.0.set(key, value).await?)
    }

    async fn get_each(&mut self, keys: &[String]) -> Result<Vec<Option<BulkString>>> {
        let mut pipeline = self.0.create_pipeline();
        pipeline.reserve(keys.len());
        for key in keys {
            pipeline.get::<()>(key).queue();
        }
        Ok(pipeline.execute().await?)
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
    messages: PubSubStream,
}

impl Subscriber for Messages {
    async fn subscribe(endpoint: &Endpoint, channel: &str) -> Result<Self> {
        let Rustis(client) = Rustis::connect(endpoint).await?;
        Ok(Self { messages: client.subscribe(channel).await?, _client: client })
    }

    async fn next_is(&mut self, expected: &[u8]) -> Result<bool> {
        Ok(self.messages.next().await.context("the stream ended")??.payload() == expected)
    }
}
