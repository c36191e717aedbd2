//! An async client for Redis and Valkey.

#[cfg(feature = "testing")]
pub mod testing;
