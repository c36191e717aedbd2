//! rustis on one multiplexed connection to each server.

use crate::tls;
use anyhow::{Context, Result};
use futures::StreamExt;
use rustis::{
    client::{BatchPreparedCommand, Client, IntoConfig, PubSubStream, TlsConfig},
    commands::{HashCommands, ListCommands, PubSubCommands, StringCommands},
    resp::{BulkString, Command, FastPathCommandBuilder, cmd},
};
use serde::de::DeserializeOwned;
use std::collections::HashMap;
use workloads::{
    Connect, Endpoint,
    call::{Call, Calls, Verb},
    commands::Commands,
    features::Featured,
    helpers::ByHand,
    subscriber::{Subscriber, Topic},
};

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

impl Rustis {
    /// Its typed methods where they have a shortcut or say how to route, or else what they do.
    fn command(&self, call: &Call) -> Command {
        let Call { leading, keys, options, args, scored, .. } = call;
        match call.verb {
            Verb::Get => FastPathCommandBuilder::get(&keys[0]),
            Verb::Set => FastPathCommandBuilder::set(&keys[0], &args[0]),
            Verb::Publish => FastPathCommandBuilder::publish(&keys[0], &args[0]),
            Verb::Mget => self.0.mget::<()>(keys).command,
            Verb::Mset => self.0.mset(args).command,
            _ => {
                let named = cmd(call.name).arg(leading);
                let keyed = if keys.is_empty() { named } else { named.keys(keys) };
                keyed.arg(options).arg(args).arg(scored).into()
            }
        }
    }
}

impl<R: DeserializeOwned> Calls<R> for Rustis {
    async fn call(&mut self, call: &Call) -> Result<R> {
        Ok(self.0.send(self.command(call), None).await?)
    }

    async fn batch(&mut self, calls: &[Call], is_atomic: bool) -> Result<Vec<R>> {
        if is_atomic {
            let mut transaction = self.0.create_transaction();
            calls.iter().for_each(|call| transaction.queue_command(self.command(call)));
            return Ok(transaction.execute().await?);
        }
        let mut pipeline = self.0.create_pipeline();
        pipeline.reserve(calls.len());
        calls.iter().for_each(|call| pipeline.queue_command(self.command(call)));
        Ok(pipeline.execute().await?)
    }
}

impl ByHand for Rustis {}
impl Featured for Rustis {}

pub struct Messages {
    client: Client,
    messages: PubSubStream,
    others: Vec<PubSubStream>,
}

impl Subscriber for Messages {
    async fn subscribe(endpoint: &Endpoint, topic: Topic, name: &str) -> Result<Self> {
        let Rustis(client) = Rustis::connect(endpoint).await?;
        let messages = match topic {
            Topic::Channel => client.subscribe(name).await?,
            Topic::Pattern => client.psubscribe(name).await?,
            Topic::Shard => client.ssubscribe(name).await?,
        };
        Ok(Self { client, messages, others: Vec::new() })
    }

    async fn add(&mut self, channel: &str) -> Result<()> {
        self.others.push(self.client.subscribe(channel).await?);
        Ok(())
    }

    async fn next_is(&mut self, expected: &[u8]) -> Result<bool> {
        Ok(self.messages.next().await.context("the stream ended")??.payload() == expected)
    }
}
