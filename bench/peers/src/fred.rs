//! fred on one connection to each server.

use crate::tls;
use anyhow::Result;
use bytes::Bytes;
use fred::{
    prelude::*,
    types::{ClusterHash, CustomCommand, Message},
};
use std::collections::HashMap;
use tokio::sync::broadcast;
use workloads::{
    Connect, Endpoint,
    call::{Call, Calls},
    commands::Commands,
    features::Featured,
    helpers::ByHand,
    subscriber::{MAX_BACKLOG, Subscriber, Topic},
};

#[derive(Clone)]
pub struct Fred(Client);

async fn connect(endpoint: &Endpoint, backlog: Option<usize>) -> Result<Client> {
    let mut config = if endpoint.is_cluster {
        Config::from_url_clustered(&endpoint.url)?
    } else {
        Config::from_url(&endpoint.url)?
    };
    config.tls = endpoint.ca.as_deref().map(tls::trusting).transpose()?.map(Into::into);
    let client = Builder::from_config(config)
        .with_connection_config(|config| config.tcp.nodelay = Some(true))
        .with_performance_config(|config| {
            config.broadcast_channel_capacity =
                backlog.unwrap_or(config.broadcast_channel_capacity);
        })
        .build()?;
    client.init().await?;
    Ok(client)
}

impl Connect for Fred {
    async fn connect(endpoint: &Endpoint) -> Result<Self> {
        connect(endpoint, None).await.map(Self)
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

/// Its typed methods also make a `Value` of each argument.
async fn send(to: &impl ClientLike, call: &Call) -> Result<Value> {
    let Call { leading, keys, options, args, scored, .. } = call;
    let words = [leading, keys, options, args].into_iter().flatten().map(Value::from);
    let scored = scored.iter().flat_map(|(score, member)| [Value::Double(*score), member.into()]);
    let command = CustomCommand::new_static(call.name, ClusterHash::Offset(leading.len()), false);
    Ok(to.custom(command, words.chain(scored).collect()).await?)
}

impl Fred {
    async fn send_all(&self, calls: &[Call], is_atomic: bool) -> Result<Value> {
        if is_atomic {
            let transaction = self.0.multi();
            for call in calls {
                send(&transaction, call).await?;
            }
            return Ok(transaction.exec(false).await?);
        }
        let pipeline = self.0.pipeline();
        for call in calls {
            send(&pipeline, call).await?;
        }
        Ok(pipeline.all().await?)
    }
}

impl<R: FromValue> Calls<R> for Fred {
    async fn call(&mut self, call: &Call) -> Result<R> {
        Ok(send(&self.0, call).await?.convert()?)
    }

    async fn batch(&mut self, calls: &[Call], is_atomic: bool) -> Result<Vec<R>> {
        Ok(self.send_all(calls, is_atomic).await?.convert()?)
    }
}

impl ByHand for Fred {}
impl Featured for Fred {}

pub struct Messages {
    client: Client,
    messages: broadcast::Receiver<Message>,
}

impl Messages {
    async fn join(&self, topic: Topic, name: &str) -> Result<()> {
        match topic {
            Topic::Channel => self.client.subscribe(name).await?,
            Topic::Pattern => self.client.psubscribe(name).await?,
            Topic::Shard => self.client.ssubscribe(name).await?,
        }
        // Those can return before the server has confirmed; a reply behind them cannot.
        Ok(self.client.ping(None).await?)
    }
}

impl Subscriber for Messages {
    async fn subscribe(endpoint: &Endpoint, topic: Topic, name: &str) -> Result<Self> {
        // With the default of 32, a subscriber loses messages.
        let client = connect(endpoint, Some(MAX_BACKLOG)).await?;
        let subscriber = Self { messages: client.message_rx(), client };
        subscriber.join(topic, name).await?;
        Ok(subscriber)
    }

    async fn add(&mut self, channel: &str) -> Result<()> {
        self.join(Topic::Channel, channel).await
    }

    async fn next_is(&mut self, expected: &[u8]) -> Result<bool> {
        Ok(self.messages.recv().await?.value.as_bytes() == Some(expected))
    }
}
