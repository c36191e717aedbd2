//! deadpool-redis: a connection is checked out for each operation.

use anyhow::Result;
use deadpool_redis::{
    Manager, Pool,
    redis::{self, AsyncCommands, AsyncConnectionConfig, IntoConnectionInfo, io::tcp::TcpSettings},
};
use std::collections::HashMap;
use workloads::{Connect, Endpoint, commands::Commands, watch::Optimistic};

/// The size of redlatch's own pool for WATCH.
const POOL_SIZE: usize = 16;

#[derive(Clone)]
pub struct Deadpool(Pool);

/// The redis-rs release under deadpool-redis and rslock leaves Nagle's algorithm on by default.
pub fn without_nagle(endpoint: &Endpoint) -> Result<redis::ConnectionInfo> {
    let tcp = TcpSettings::default().set_nodelay(true);
    Ok(endpoint.url.as_str().into_connection_info()?.set_tcp_settings(tcp))
}

impl Connect for Deadpool {
    async fn connect(endpoint: &Endpoint) -> Result<Self> {
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let manager = Manager::new_with_config(without_nagle(endpoint)?, config)?;
        Ok(Self(Pool::builder(manager).max_size(POOL_SIZE).build()?))
    }
}

impl Commands for Deadpool {
    type Blob = Vec<u8>;

    async fn get(&mut self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.0.get().await?.get(key).await?)
    }

    async fn set(&mut self, key: &str, value: &str) -> Result<()> {
        Ok(self.0.get().await?.set(key, value).await?)
    }

    async fn get_each(&mut self, keys: &[String]) -> Result<Vec<Option<Vec<u8>>>> {
        let mut pipeline = redis::Pipeline::with_capacity(keys.len());
        for key in keys {
            pipeline.get(key);
        }
        Ok(pipeline.query_async(&mut self.0.get().await?).await?)
    }

    async fn lrange(&mut self, key: &str) -> Result<Vec<String>> {
        Ok(self.0.get().await?.lrange(key, 0, -1).await?)
    }

    async fn hgetall(&mut self, key: &str) -> Result<HashMap<String, String>> {
        Ok(self.0.get().await?.hgetall(key).await?)
    }
}

impl Optimistic for Deadpool {
    /// Sends the reads with WATCH, which saves the round trip that redis-rs's own helper takes.
    async fn update<const N: usize>(
        &mut self,
        keys: [&str; N],
        decide: fn([i64; N]) -> i64,
    ) -> Result<()> {
        let mut connection = self.0.get().await?;
        let mut reads = redis::pipe();
        reads.cmd("WATCH").arg(&keys[..]).ignore();
        for key in keys {
            reads.get(key);
        }
        loop {
            let values = reads.query_async(&mut connection).await?;
            let mut write = redis::pipe();
            write.atomic().set(keys[0], decide(values)).ignore();
            if write.query_async::<Option<()>>(&mut connection).await?.is_some() {
                return Ok(());
            }
        }
    }
}
