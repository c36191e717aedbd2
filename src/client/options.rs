//! The builders that commands with options return, and the values that they take.
//!
//! A builder is a future and a [`Batch`](crate::Batch), like [`Cmd`](crate::Cmd), and converts into one.
//! Options that exclude each other fail the call with [`Usage`](crate::ErrorKind::Usage) before
//! anything is sent.

pub use super::{
    counter::IncrEx,
    generic::{CopyKey, KeyType, Migrate, Restore},
    lcs::LcsIdx,
    lifetime::Expire,
    scan::{KeyScan, Scan},
    sorted_set::ZRange,
};
pub use crate::convert::Interval;
