//! Throw-away servers and a fault relay, for tests. Needs the `testing` feature.
//!
//! A [`Server`] is a real Redis or Valkey process that lasts as long as its value. A [`Relay`]
//! stands between a client and a server, and cuts, delays or holds their traffic on demand.
//!
//! ```
//! use redlatch::testing::{Relay, Server};
//! use std::time::Duration;
//!
//! # #[tokio::main]
//! # async fn main() -> std::io::Result<()> {
//! let server = Server::start().await?;
//! let relay = Relay::start(server.addr()).await?;
//! relay.delay(Duration::from_millis(20));
//! relay.cut_before_reply("INCR");
//! println!("point the code under test at {}", relay.url());
//! # Ok(())
//! # }
//! ```

mod cluster;
mod console;
mod describe;
mod port;
mod process;
mod relay;
mod sentinel;
mod server;
#[cfg(feature = "testing-tls")]
mod tls;

pub use cluster::{Cluster, ClusterBuilder, SlotMove};
pub use describe::{Description, describe};
pub use relay::{Direction, Relay};
pub use sentinel::{Sentinel, SentinelBuilder};
pub use server::{Server, ServerBuilder};
#[cfg(feature = "testing-tls")]
pub use tls::{Certificates, TlsProxy};
