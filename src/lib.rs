#![doc = include_str!("manual_links.md")]
#![doc = include_str!("../README.md")]
#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]

// Each module imports only from those above it.
mod error;

mod resp;

mod convert;

mod config;

mod task;
mod telemetry;

mod connection;

mod node;

mod topology;

mod exec;

mod command;

mod durable;

mod lock;
mod pubsub;
mod stock;
mod watch;

mod client;

#[cfg(feature = "testing")]
pub mod testing;

pub use async_trait::async_trait;
pub use bytes::Bytes;
pub use client::*;
pub use command::{Batch, Cmd, Raw, Script};
pub use config::{BoxError, Config, Credentials, CredentialsProvider, IntoConfig, Protocol, Tls};
pub use convert::{Arg, ArgWriter, Args, ArgsWriter, FromReply, Written};
#[cfg(feature = "serde")]
pub use convert::{Fields, Json};
pub use error::{Error, ErrorKind, Result};
pub use lock::{Lock, LockGuard, Safeguards};
pub use pubsub::{Event, Gap, Message, Subscription};
pub use resp::{Items, Reply, Value};
pub use stock::{Confirm, Counts, Reserve, Stock};
pub use watch::{Commit, Watch};

#[cfg(any(doc, doctest))]
pub mod manual;
