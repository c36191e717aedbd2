//! The client, and its commands in one file for each family.

mod batch;
mod bitmap;
mod conditions;
mod consumer;
mod counter;
mod function;
mod generic;
mod geo;
mod hash;
mod hash_expiry;
mod hyperloglog;
mod issuer;
mod lcs;
mod lifetime;
mod list;
mod list_pop;
mod lock;
mod pubsub;
mod scan;
mod scripting;
mod server;
mod set;
mod sort;
mod sorted_set;
mod sorted_set_algebra;
mod sorted_set_range;
mod stats;
mod stock;
mod stream;
mod stream_entry;
mod stream_group;
mod stream_info;
mod string;
mod subscribe;
mod topology;
mod tour;
mod watch;

pub mod options;
pub mod replies;

pub use consumer::{Consumer, Delivery};
pub use lifetime::Ttl;
pub use list::End;
pub use sort::Sort;
pub use stats::{PoolStats, Stats};
pub use stream_entry::{Entry, StreamId};
pub use string::Set;
pub use topology::Node;

use crate::{
    command::{Cmd, Decoder, Raw, Read},
    config::IntoConfig,
    convert::FromReply,
    durable::Links,
    error::Result,
    exec::{Command, Handle, Spec, within},
    lock::Locks,
    pubsub::Hub,
    stock::Queues,
    watch::Turns,
};
use std::{fmt, sync::Arc, time::Duration};

/// A handle on a Redis or Valkey server. It is cheap to clone, and every method takes `&self`.
///
/// Calls from all clones share one pipelined connection. WATCH, blocking commands, subscriptions and
/// locks get other connections by themselves. When the last handle is dropped, the client finishes
/// its clean-up and closes them all.
#[derive(Clone)]
pub struct Client {
    handle: Handle,
    services: Arc<Services>,
}

/// What the features that outlast one call keep for each client.
#[derive(Default)]
struct Services {
    hub: Arc<Hub>,
    turns: Arc<Turns>,
    links: Arc<Links>,
    locks: Arc<Locks>,
    stocks: Arc<Queues>,
}

impl Client {
    /// Connects now, so that a wrong address or password is an error here.
    ///
    /// It makes one attempt. To wait for a server that is still starting, use [`lazy`](Self::lazy).
    pub async fn connect(config: impl IntoConfig) -> Result<Client> {
        let client = Self::lazy(config)?;
        within(client.handle.deadline(), "a connection", client.handle.core.topology.connect())
            .await?;
        Ok(client)
    }

    /// Connects on first use, so that a service can start while its server is down.
    pub fn lazy(config: impl IntoConfig) -> Result<Client> {
        Ok(Self { handle: Handle::new(config.into_config()?)?, services: Arc::default() })
    }

    /// The same connections with another deadline for each call.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Client {
        let mut view = self.clone();
        view.handle.timeout = timeout;
        view
    }

    /// A view whose calls each take a pooled connection, so that a huge reply does not hold up the
    /// calls on the shared one. Its calls are not ordered with any others.
    #[must_use]
    pub fn dedicated(&self) -> Client {
        let mut view = self.clone();
        view.handle.dedicated = true;
        view
    }

    /// Finishes what is in flight, sends pending lock releases and put-backs, and closes every
    /// connection, for all clones.
    ///
    /// Subscriptions end. Blocked and later calls fail with [`Closed`](crate::ErrorKind::Closed).
    pub async fn close(&self) {
        self.services.hub.close();
        self.handle.core.close().await;
    }

    /// Any command that has no method. The name may include a subcommand, as in `"MEMORY USAGE"`.
    ///
    /// Commands that would change or desynchronise a connection, such as SELECT or SUBSCRIBE, fail
    /// with an error that names the method to use.
    ///
    /// ```
    /// # async fn example(db: redlatch::Client) -> redlatch::Result<()> {
    /// let bytes: Option<u64> = db.cmd("MEMORY USAGE").key("user:1").arg(("SAMPLES", 0)).await?;
    /// # Ok(()) }
    /// ```
    pub fn cmd<T: FromReply>(&self, name: &str) -> Raw<'_, T> {
        Raw(Cmd::new(&self.handle, Command::raw(name), T::from_reply))
    }

    /// The body of a typed command method.
    #[inline]
    fn call<T: FromReply>(
        &self,
        spec: &Spec,
        arguments: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Cmd<'_, T> {
        Cmd::decoded_by(&self.handle, Command::new(spec), Decoder::typed()).edit(arguments)
    }

    /// The same for a reply that is read in a way of its own.
    #[inline]
    fn call_with<T>(
        &self,
        spec: &Spec,
        read: Read<T>,
        arguments: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Cmd<'_, T> {
        Cmd::new(&self.handle, Command::new(spec), read).edit(arguments)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Client");
        out.field("config", &self.handle.core.config)
            .field("timeout", &self.handle.timeout)
            .finish_non_exhaustive()
    }
}
