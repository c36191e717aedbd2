//! The lock, against real servers.

mod cancellation;
mod commit;
#[cfg(unix)]
mod deployments;
mod guards;
mod leases;
#[cfg(unix)]
mod processes;
mod queue;
mod replicas;
mod scale;
mod script;
mod servers;

use crate::support::{Lab, Scope, eventually};
use redlatch::{Client, Lock, LockGuard, Result};
use tokio::task::JoinHandle;

/// Skips the half second that a server which has only just started is given.
const NO_DELAY: &str = "lock_restart_delay=0s";
/// The lock of tests that have a server of their own.
const NAME: &str = "{app}:lock";

/// Clients that stand for separate processes, and the name of a lock for them to share.
async fn processes<const N: usize>() -> ([Client; N], String, Scope) {
    let (_, scope) = crate::support::client().await;
    let clients = futures::future::join_all([(); N].map(|()| scope.connect(NO_DELAY))).await;
    (clients.try_into().unwrap(), scope.key("lock"), scope)
}

/// A lab, a client behind its relay, and a rival that the relay's faults do not touch.
async fn lab() -> (Lab, Client, Client) {
    let lab = Lab::start().await;
    let (db, rival) = (lab.connect(NO_DELAY).await, direct(&lab, NO_DELAY).await);
    (lab, db, rival)
}

async fn direct(lab: &Lab, settings: &str) -> Client {
    Client::connect(crate::support::with_settings(&lab.server.url(), settings)).await.unwrap()
}

/// How an operation of the lock's scripts looks on the wire.
fn op(word: &str) -> String {
    format!("\r\n{word}\r\n")
}

/// Right for a name with a hash tag.
fn companion(name: &str) -> String {
    format!("{name}:~lk@@@@")
}

async fn owner(db: &Client, name: &str) -> Option<String> {
    db.get(name).await.unwrap()
}

/// How many processes are in the server's queue.
async fn queued(db: &Client, name: &str) -> u64 {
    db.cmd("ZCOUNT").key(companion(name)).arg(("-inf", "(0")).await.unwrap()
}

async fn until_queued(db: &Client, name: &str, count: u64) {
    eventually(&format!("{count} are queued"), async || queued(db, name).await == count).await;
}

async fn until_free(db: &Client, name: &str) {
    eventually("the lock is free", async || owner(db, name).await.is_none()).await;
}

/// Starts to acquire, and returns once that has reached the server's queue.
async fn queue_up(lock: Lock, observer: &Client, name: &str) -> JoinHandle<Result<LockGuard>> {
    let before = queued(observer, name).await;
    let waiter = tokio::spawn(lock.acquire());
    until_queued(observer, name, before + 1).await;
    waiter
}

async fn granted(waiter: JoinHandle<Result<LockGuard>>) -> LockGuard {
    crate::support::soon(waiter).await.unwrap().unwrap()
}
