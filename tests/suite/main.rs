//! The integration suite. `support` explains the environment variables that steer it.

mod batches;
mod cancelled_pops;
mod commands;
mod conversions;
mod deadlines;
mod fixtures;
mod raw_commands;
mod repeated_cuts;
mod replies;
mod retries;
mod scripts;
mod support;
mod transfers;
