//! rslock for the lock, and redis-rs for the work inside it.

use crate::{deadpool::without_nagle, redis_rs::RedisRs};
use anyhow::Result;
use deadpool_redis::redis::{Client, TlsCertificates, cluster::ClusterClient};
use rslock::{LockGuard, LockManager};
use std::time::Duration;
use workloads::{
    Connect, Endpoint,
    call::{Call, Calls},
    lock::Locker,
};

/// A waiter pauses for a random time of up to `PAUSE_MS` between tries.
#[derive(Clone)]
pub struct Rslock<const PAUSE_MS: u64> {
    locks: LockManager,
    db: RedisRs,
}

impl<const PAUSE_MS: u64> Connect for Rslock<PAUSE_MS> {
    async fn connect(endpoint: &Endpoint) -> Result<Self> {
        let server = without_nagle(endpoint)?;
        let mut locks = match endpoint.ca.clone() {
            _ if endpoint.is_cluster => {
                let tcp = server.tcp_settings().clone();
                let cluster = ClusterClient::builder([server]).tcp_settings(tcp).build()?;
                LockManager::from_cluster_client(cluster)
            }
            None => LockManager::new(vec![server]),
            root_cert => {
                let certificates = TlsCertificates { client_tls: None, root_cert };
                LockManager::from_clients(vec![Client::build_with_tls(server, certificates)?])
            }
        };
        locks.set_retry(3, Duration::from_millis(PAUSE_MS));
        Ok(Self { locks, db: RedisRs::connect(endpoint).await? })
    }
}

impl<const PAUSE_MS: u64> Locker for Rslock<PAUSE_MS> {
    type Guard = LockGuard;
    type Db = RedisRs;

    async fn acquire(&mut self, name: &str) -> Result<LockGuard> {
        Ok(self.locks.acquire(name, Duration::from_secs(10)).await?)
    }

    async fn release(guard: LockGuard) -> Result<()> {
        guard.release().await;
        Ok(())
    }

    /// Unlike redlatch's commit, this does not check that the lock is still held.
    async fn commit(&mut self, _: &LockGuard, calls: &[Call]) -> Result<Vec<i64>> {
        Calls::<i64>::batch(&mut self.db, calls, true).await
    }

    fn db(&mut self) -> &mut RedisRs {
        &mut self.db
    }
}
