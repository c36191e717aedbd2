//! The results of commands that answer with more than a number or stored data.

pub use super::{
    counter::Increment,
    function::{EngineStats, Function, FunctionStats, Library, RunningFunction},
    geo::Place,
    hash_expiry::FieldExpiry,
    lcs::{LcsMatch, LcsMatches},
    lifetime::Expiry,
    server::{Info, OnDisk},
    stream_entry::{Deletion, GroupEntry, Past},
    stream_group::Claimed,
    stream_info::{
        ConsumerDetails, ConsumerInfo, GroupDetails, GroupInfo, Pending, PendingDetails,
        PendingSummary, StreamDetails, StreamInfo,
    },
};
