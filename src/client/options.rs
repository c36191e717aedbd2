//! The builders that commands with options return, and the values that they take.
//!
//! A builder is a future and a [`Batch`](crate::Batch), like [`Cmd`](crate::Cmd), and converts into one.
//! Options that exclude each other fail the call with [`Usage`](crate::ErrorKind::Usage) before
//! anything is sent.

pub use super::{
    bitmap::{BitField, BitOp, BitRange, Bits, Overflow},
    consumer::ConsumerOptions,
    counter::IncrEx,
    function::{FunctionList, FunctionLoad, FunctionRestore},
    generic::{CopyKey, KeyType, Migrate, Restore},
    geo::{Area, Center, GeoAdd, GeoSearch, Position, Unit},
    hash::HRandField,
    hash_expiry::HSetEx,
    lcs::LcsIdx,
    lifetime::Expire,
    list::{LPos, LRem},
    list_pop::MPop,
    scan::{KeyScan, Scan},
    server::Flush,
    set::InterCard,
    sorted_set::{Extreme, ZAdd, ZRank},
    sorted_set_algebra::{Aggregate, Combine, Members},
    sorted_set_range::ZRange,
    stream::{References, Trim, XAdd, XCfgSet, XDelete, XRange, XRead, XSetId},
    stream_group::{Nack, XAutoClaim, XClaim, XGroupCreate, XGroupSetId, XNack, XReadGroup},
    stream_info::XPending,
};
pub use crate::convert::Interval;
