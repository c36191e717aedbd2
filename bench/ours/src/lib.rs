//! redlatch, with its defaults.

mod features;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures::StreamExt;
use redlatch::{Client, Config, Event, FromReply, LockGuard, Protocol, Reserve, Subscription, Tls};
use std::{collections::HashMap, time::Duration};
use std::{marker::PhantomData, ops::Deref};
use workloads::{
    Connect, Contender, Endpoint, Workload,
    call::Call,
    commands::{self, Commands, Kind::Pipeline},
    lock::{self, Locker},
    memory::{self, Scale},
    stock::{self, Seller},
    subscriber::{self, Subscriber, Topic},
    watch::{self, Optimistic},
};

pub const NAME: &str = "redlatch";
/// On a stock with a tenth of the orders.
pub const WITH_A_TENTH: &str = "redlatch-tenth";

pub fn contenders() -> Vec<Contender> {
    vec![
        // The cheapest owned type for each: a lone large value becomes `Bytes` without a copy.
        Contender {
            supports: |workload| matches!(workload, Workload::Commands(kind) | Workload::Beside(kind) if kind != Pipeline),
            ..commands::contender::<Redlatch>(NAME)
        },
        Contender {
            supports: |workload| {
                matches!(workload, Workload::Commands(Pipeline) | Workload::Beside(Pipeline))
            },
            ..commands::contender::<Redlatch<Vec<u8>>>(NAME)
        },
        workloads::features::contender::<Redlatch>(NAME),
        subscriber::contender::<Messages>(NAME),
        lock::contender::<Redlatch>(NAME),
        watch::contender::<Redlatch>(NAME),
        stock::contender::<Redlatch, 1>(NAME),
        stock::contender::<Redlatch, 10>(WITH_A_TENTH),
    ]
}

pub fn scale() -> Scale {
    memory::scale::<Redlatch<Vec<u8>>, Messages>(NAME)
}

#[derive(Clone)]
struct Redlatch<Blob = Bytes>(Client, PhantomData<fn() -> Blob>);

impl<Blob: Clone + 'static> Connect for Redlatch<Blob> {
    async fn connect(endpoint: &Endpoint) -> Result<Self> {
        Ok(Self(connect(endpoint).await?, PhantomData))
    }
}

pub async fn connect(endpoint: &Endpoint) -> Result<Client> {
    // The server is brand new. The pause that locks make after a restart is not steady state.
    let mut config = endpoint.url.parse::<Config>()?.lock_restart_delay(Duration::ZERO);
    if let Some(ca) = endpoint.ca.clone() {
        config = config.tls(Tls::new().ca_pem(ca));
    }
    if endpoint.is_resp2 {
        config = config.protocol(Protocol::Resp2);
    }
    Ok(Client::connect(config).await?)
}

impl<Blob: Clone + FromReply + Deref<Target = [u8]>> Commands for Redlatch<Blob> {
    type Blob = Blob;

    async fn get(&mut self, key: &str) -> Result<Option<Blob>> {
        Ok(self.0.get(key).await?)
    }

    async fn set(&mut self, key: &str, value: &str) -> Result<()> {
        Ok(self.0.set(key, value).await?)
    }

    async fn get_each(&mut self, keys: &[String]) -> Result<Vec<Option<Blob>>> {
        Ok(self.0.pipeline(keys.iter().map(|key| self.0.get(key))).await?)
    }

    async fn lrange(&mut self, key: &str) -> Result<Vec<String>> {
        Ok(self.0.lrange(key, 0, -1).await?)
    }

    async fn hgetall(&mut self, key: &str) -> Result<HashMap<String, String>> {
        Ok(self.0.hgetall(key).await?)
    }
}

struct Messages {
    client: Client,
    first: Subscription,
    others: Vec<Subscription>,
}

impl Subscriber for Messages {
    async fn subscribe(endpoint: &Endpoint, topic: Topic, name: &str) -> Result<Self> {
        let client = connect(endpoint).await?;
        let first = match topic {
            Topic::Channel => client.subscribe(name).await?,
            Topic::Pattern => client.psubscribe(name).await?,
            Topic::Shard => client.ssubscribe(name).await?,
        };
        Ok(Self { client, first, others: Vec::new() })
    }

    async fn add(&mut self, channel: &str) -> Result<()> {
        self.others.push(self.client.subscribe(channel).await?);
        Ok(())
    }

    async fn next_is(&mut self, expected: &[u8]) -> Result<bool> {
        match self.first.next().await.context("the stream ended")? {
            Event::Message(message) => Ok(message.payload() == expected),
            Event::Gap(gap) => bail!("{gap}"),
        }
    }
}

impl Locker for Redlatch {
    type Guard = LockGuard;
    type Db = Self;

    async fn acquire(&mut self, name: &str) -> Result<LockGuard> {
        Ok(self.0.lock(name).acquire().await?)
    }

    async fn release(guard: LockGuard) -> Result<()> {
        Ok(guard.release().await?)
    }

    async fn commit(&mut self, guard: &LockGuard, calls: &[Call]) -> Result<Vec<i64>> {
        Ok(guard.commit(features::cmds(&self.0, calls)).await?)
    }

    fn db(&mut self) -> &mut Self {
        self
    }
}

impl Optimistic for Redlatch {
    async fn update<const N: usize>(
        &mut self,
        keys: [&str; N],
        decide: fn([i64; N]) -> i64,
    ) -> Result<()> {
        let db = &self.0;
        let write = |values: [Option<i64>; N]| {
            Some(db.set(keys[0], decide(values.map(Option::unwrap_or_default))))
        };
        db.check_and_set(keys.map(|key| db.get(key)), write).await?;
        Ok(())
    }
}

impl Seller for Redlatch {
    async fn open(&mut self, units: u64) -> Result<()> {
        self.0.stock("stock").add("delivery", units).await?;
        Ok(())
    }

    async fn reserve(&mut self, order: &str, customer: &str, hold: Duration) -> Result<u64> {
        match self.0.stock("stock").reserve(order, customer, 1, hold).await? {
            Reserve::Held { left, .. } => Ok(left),
            other => bail!("{other:?}"),
        }
    }
}
