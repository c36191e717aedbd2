//! The integration suite. `support` explains the environment variables that steer it.

mod acl;
mod batches;
mod blocking;
mod bulk;
mod call_shapes;
mod cancelled_pops;
mod cluster;
mod commands;
mod connecting;
mod consumer;
mod conversions;
mod coverage;
mod credentials;
mod deadlines;
mod demotion;
mod families;
mod fixtures;
mod lifecycle;
mod lock;
mod pubsub;
mod pubsub_faults;
mod purchases;
mod raw_commands;
mod repeated_cuts;
mod replica_reads;
mod replies;
mod retries;
mod scan_faults;
mod scripts;
mod secrets;
mod sentinel;
#[cfg(feature = "serde")]
mod serde;
mod stock;
mod support;
mod telemetry;
#[cfg(feature = "testing-tls")]
mod tls;
#[cfg(feature = "testing-tls")]
mod tls_deployments;
mod transfers;
#[cfg(unix)]
mod unix;
mod watch;
mod watch_faults;
