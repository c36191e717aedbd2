//! The integration suite. `support` explains the environment variables that steer it.

mod batches;
mod blocking;
mod call_shapes;
mod cancelled_pops;
mod commands;
mod connecting;
mod conversions;
mod deadlines;
mod fixtures;
mod lifecycle;
mod lock;
mod pubsub;
mod pubsub_faults;
mod purchases;
mod raw_commands;
mod repeated_cuts;
mod replies;
mod retries;
mod scripts;
mod secrets;
mod support;
mod transfers;
mod watch;
mod watch_faults;
