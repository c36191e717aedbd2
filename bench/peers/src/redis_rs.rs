//! redis-rs on one multiplexed connection to each server.

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use redis::{
    AsyncCommands, AsyncConnectionConfig, Client, Cmd, FromRedisValue, Pipeline, RedisFuture,
    TlsCertificates, Value,
    aio::{ConnectionLike, MultiplexedConnection, PubSubSink, PubSubStream},
    cluster::ClusterClient,
    cluster_async::ClusterConnection,
};
use std::{collections::HashMap, sync::OnceLock, time::Duration};
use workloads::{
    Connect, Endpoint,
    call::{Call, Calls},
    commands::Commands,
    features::Featured,
    helpers::ByHand,
    stock::Seller,
    subscriber::{Subscriber, Topic},
};

#[derive(Clone)]
pub struct RedisRs(Connection);

#[derive(Clone)]
enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl ConnectionLike for Connection {
    fn req_packed_command<'a>(&'a mut self, cmd: &'a Cmd) -> RedisFuture<'a, Value> {
        match self {
            Self::Single(single) => single.req_packed_command(cmd),
            Self::Cluster(cluster) => cluster.req_packed_command(cmd),
        }
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        match self {
            Self::Single(single) => single.req_packed_commands(pipeline, offset, count),
            Self::Cluster(cluster) => cluster.req_packed_commands(pipeline, offset, count),
        }
    }

    fn get_db(&self) -> i64 {
        0
    }
}

impl Connect for RedisRs {
    async fn connect(endpoint: &Endpoint) -> Result<Self> {
        let url = endpoint.url.as_str();
        if endpoint.is_cluster {
            let cluster = ClusterClient::new([url])?.get_async_connection().await?;
            return Ok(Self(Connection::Cluster(cluster)));
        }
        // Its docs advise a longer queue than the default of 50 for many concurrent callers.
        let config =
            AsyncConnectionConfig::new().set_response_timeout(None).set_pipeline_buffer_size(4096);
        let client = match endpoint.ca.clone() {
            Some(ca) => {
                let mut certificates = TlsCertificates::new();
                certificates.root_cert = Some(ca);
                Client::build_with_tls(url, certificates)?
            }
            None => Client::open(url)?,
        };
        let single = client.get_multiplexed_async_connection_with_config(&config).await?;
        Ok(Self(Connection::Single(single)))
    }
}

impl Commands for RedisRs {
    type Blob = Vec<u8>;

    async fn get(&mut self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.0.get(key).await?)
    }

    async fn set(&mut self, key: &str, value: &str) -> Result<()> {
        Ok(self.0.set(key, value).await?)
    }

    async fn get_each(&mut self, keys: &[String]) -> Result<Vec<Option<Vec<u8>>>> {
        let mut pipeline = redis::pipe();
        pipeline.reserve_for_commands(keys.len());
        pipeline.reserve_for_args(2 * keys.len()).reserve_for_data(16 * keys.len());
        for key in keys {
            pipeline.cmd("GET").arg(key);
        }
        Ok(pipeline.query_async(&mut self.0).await?)
    }

    async fn lrange(&mut self, key: &str) -> Result<Vec<String>> {
        Ok(self.0.lrange(key, 0, -1).await?)
    }

    async fn hgetall(&mut self, key: &str) -> Result<HashMap<String, String>> {
        Ok(self.0.hgetall(key).await?)
    }
}

/// Its typed methods do the same. `Cmd` and `Pipeline` share no trait for it.
macro_rules! add_arguments {
    ($to:expr, $call:expr) => {
        $to.arg(&$call.leading)
            .arg(&$call.keys)
            .arg(&$call.options)
            .arg(&$call.args)
            .arg(&$call.scored)
    };
}

impl<R: FromRedisValue> Calls<R> for RedisRs {
    async fn call(&mut self, call: &Call) -> Result<R> {
        Ok(add_arguments!(redis::cmd(call.name), call).query_async(&mut self.0).await?)
    }

    async fn batch(&mut self, calls: &[Call], is_atomic: bool) -> Result<Vec<R>> {
        let mut pipeline = redis::pipe();
        pipeline.reserve_for_commands(calls.len());
        pipeline.reserve_for_args(4 * calls.len()).reserve_for_data(64 * calls.len());
        if is_atomic {
            pipeline.atomic();
        }
        for call in calls {
            add_arguments!(pipeline.cmd(call.name), call);
        }
        Ok(pipeline.query_async(&mut self.0).await?)
    }
}

impl ByHand for RedisRs {}
impl Featured for RedisRs {}

const STOCK_KEYS: [&str; 2] = ["{stock}", "{stock}:holds"];
static RESERVE_DIGEST: OnceLock<String> = OnceLock::new();

/// One script call a buyer.
impl Seller for RedisRs {
    async fn open(&mut self, units: u64) -> Result<()> {
        let mut load = redis::cmd("SCRIPT");
        load.arg("LOAD").arg(include_str!("reserve.lua"));
        _ = RESERVE_DIGEST.set(load.query_async(&mut self.0).await?);
        Ok(self.0.hset(STOCK_KEYS[0], "available", units).await?)
    }

    async fn reserve(&mut self, order: &str, customer: &str, hold: Duration) -> Result<u64> {
        let mut call = redis::cmd("EVALSHA");
        call.arg(RESERVE_DIGEST.get().context("the stock is not open")?).arg(2).arg(&STOCK_KEYS);
        call.arg(format!("o:{order}")).arg(format!("c:{customer}"));
        Ok(call.arg(1).arg(hold.as_millis() as u64).query_async(&mut self.0).await?)
    }
}

pub struct Messages(PubSubStream, PubSubSink);

impl Subscriber for Messages {
    async fn subscribe(endpoint: &Endpoint, topic: Topic, name: &str) -> Result<Self> {
        let mut pubsub = Client::open(endpoint.url.as_str())?.get_async_pubsub().await?;
        match topic {
            Topic::Channel => pubsub.subscribe(name).await?,
            Topic::Pattern => pubsub.psubscribe(name).await?,
            Topic::Shard => bail!("its PubSub has no sharded channels"),
        }
        let (sink, stream) = pubsub.split();
        Ok(Self(stream, sink))
    }

    async fn add(&mut self, channel: &str) -> Result<()> {
        Ok(self.1.subscribe(channel).await?)
    }

    async fn next_is(&mut self, expected: &[u8]) -> Result<bool> {
        Ok(self.0.next().await.context("the stream ended")?.get_payload_bytes() == expected)
    }
}
