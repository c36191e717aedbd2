//! The results of commands that answer with more than a number or stored data.

pub use super::{
    counter::Increment,
    lcs::{LcsMatch, LcsMatches},
    lifetime::Expiry,
};
