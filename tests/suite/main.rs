//! The integration suite. `support` explains the environment variables that steer it.

mod fixtures;
