//! Ranges of scores, members and stream ids.

use super::{Arg, ArgWriter, Written};
use crate::resp::Encoder;
use std::ops::{
    Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive,
};

/// A range of scores, members or stream ids in Rust's own notation: `..`, `10..`, `1.5..=3.0` or
/// `"a".."c"`. To leave out the start, pass a pair of [`Bound`]s.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a range of Redis arguments",
    note = "pass a range such as `..`, `10..=20` or `(Bound::Excluded(10), Bound::Unbounded)`"
)]
pub trait Interval {
    /// The lower and the upper bound.
    fn bounds(&self) -> [Bound<&dyn Arg>; 2];
}

impl Interval for RangeFull {
    fn bounds(&self) -> [Bound<&dyn Arg>; 2] {
        [Bound::Unbounded; 2]
    }
}

macro_rules! ranges {
    ($($range:ty),+) => {$(
        impl<T: Arg> Interval for $range {
            fn bounds(&self) -> [Bound<&dyn Arg>; 2] {
                [self.start_bound(), self.end_bound()].map(|end| end.map(|at: &T| at as &dyn Arg))
            }
        }
    )+};
}
ranges!(
    Range<T>,
    RangeFrom<T>,
    RangeInclusive<T>,
    RangeTo<T>,
    RangeToInclusive<T>,
    (Bound<T>, Bound<T>)
);

/// How a command spells the ends of an interval.
#[derive(Clone, Copy)]
pub(crate) enum Notation {
    Score,
    Member,
    StreamId,
}

impl Notation {
    /// The lower and the upper end.
    pub(crate) fn ends(self, interval: &dyn Interval) -> [Endpoint<'_>; 2] {
        let (included, lowest, highest) = match self {
            Self::Score => ("", "-inf", "+inf"),
            Self::Member => ("[", "-", "+"),
            Self::StreamId => ("", "-", "+"),
        };
        let [low, high] = interval.bounds();
        [(low, lowest), (high, highest)].map(|(bound, unbounded)| match bound {
            Bound::Included(value) => Endpoint(included, value),
            Bound::Excluded(value) => Endpoint("(", value),
            Bound::Unbounded => Endpoint(unbounded, &""),
        })
    }
}

/// A prefix and a value, as one argument.
pub(crate) struct Endpoint<'a>(&'static str, &'a dyn Arg);

impl Arg for Endpoint<'_> {
    fn write_arg(&self, out: ArgWriter<'_>) -> Written {
        match Encoder::to_names(&self.1) {
            Ok(value) => out.bytes(&[self.0.as_bytes(), &value.concat()].concat()),
            Err(error) => out.reject(error),
        }
    }
}
