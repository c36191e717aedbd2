//! Rust values to arguments, and replies to Rust values. No I/O.

mod arg;
mod args;
mod from_reply;
mod interval;
mod record;
#[cfg(feature = "serde")]
mod serde;
mod time;

#[cfg(feature = "serde")]
pub use self::serde::{Fields, Json};
pub use arg::{Arg, ArgWriter, Written};
pub use args::{Args, ArgsWriter};
pub use from_reply::FromReply;
pub use interval::Interval;
pub(crate) use interval::Notation;
pub(crate) use record::record;
pub(crate) use time::{millis, seconds, timeout_millis, unix_millis, whole_seconds};

/// A count as the server takes it. More than it can count means all there is.
pub(crate) fn signed(count: u64) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}

/// Calls a macro once for each size of tuple, with a type name and an index for each field.
macro_rules! for_each_tuple {
    ($each:ident) => {
        $each!(A 0);
        $each!(A 0, B 1);
        $each!(A 0, B 1, C 2);
        $each!(A 0, B 1, C 2, D 3);
        $each!(A 0, B 1, C 2, D 3, E 4);
        $each!(A 0, B 1, C 2, D 3, E 4, F 5);
        $each!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
        $each!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);
        $each!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8);
        $each!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9);
        $each!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10);
        $each!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10, L 11);
    };
}
pub(crate) use for_each_tuple;
