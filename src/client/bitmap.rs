//! Strings as rows of bits. Bit 0 is the highest bit of the first byte.

use super::{Client, set::NO_SOURCE};
use crate::{
    command::{Cmd, builder},
    convert::{Arg, Args},
    exec::{Choice, spec},
};

impl Client {
    /// Sets or clears a bit, and returns what it was. The string grows to hold it.
    pub fn setbit(&self, key: impl Arg, offset: u64, bit: bool) -> Cmd<'_, bool> {
        self.call(spec!("SETBIT"), |c| c.key(key).arg((offset, bit)))
    }

    /// Whether a bit is set. Past the end none is.
    pub fn getbit(&self, key: impl Arg, offset: u64) -> Cmd<'_, bool> {
        self.call(spec!("GETBIT"), |c| c.key(key).arg(offset))
    }

    /// How many bits are set.
    pub fn bitcount(&self, key: impl Arg) -> BitRange<'_, u64> {
        BitRange(self.call(spec!("BITCOUNT"), |c| c.key(key)))
    }

    /// The offset of the first bit with this value. Unless a range has an end, the string counts as
    /// followed by clear bits.
    pub fn bitpos(&self, key: impl Arg, bit: bool) -> BitRange<'_, Option<u64>> {
        BitRange(self.call_with(
            spec!("BITPOS"),
            |reply| reply.unless_negative(),
            |c| c.key(key).arg(bit),
        ))
    }

    /// Replaces `destination` with the keys combined bit by bit, and returns its length in bytes. No keys
    /// are an error.
    pub fn bitop(&self, operation: BitOp, destination: impl Arg, keys: impl Args) -> Cmd<'_, u64> {
        self.call(spec!("BITOP"), |c| {
            c.arg(operation.word()).key(destination).keys(keys).or_reject(NO_SOURCE)
        })
    }

    /// Reads and writes integers inside a string, with one result for each step that is added. A result
    /// is `None` only under [`Overflow::Fail`].
    ///
    /// ```
    /// # async fn example(db: redlatch::Client) -> redlatch::Result<()> {
    /// use redlatch::options::{Bits, Overflow};
    ///
    /// let level = Bits::unsigned(4).nth(7);
    /// let results = db.bitfield("levels").overflow(Overflow::Saturate).incrby(level, 1).await?;
    /// # Ok(()) }
    /// ```
    pub fn bitfield(&self, key: impl Arg) -> BitField<'_, Vec<Option<i64>>> {
        BitField(self.call(spec!("BITFIELD"), |c| c.key(key)))
    }

    /// Like [`bitfield`](Self::bitfield), for reading only.
    pub fn bitfield_ro(&self, key: impl Arg) -> BitField<'_, Vec<i64>> {
        BitField(self.call(spec!("BITFIELD_RO"), |c| c.key(key)))
    }
}

builder! {
    /// A search of a bitmap, from [`Client::bitcount`] or [`Client::bitpos`].
    BitRange
}

impl<T> BitRange<'_, T> {
    /// Looks only at the bytes from `start` to `stop`, both included. Negative ones count from the end.
    pub fn bytes(self, start: i64, stop: i64) -> Self {
        Self(self.0.choose(Choice::Range, (start, stop)))
    }

    /// Like [`bytes`](Self::bytes), counting bits. Redis 7.
    pub fn bits(self, start: i64, stop: i64) -> Self {
        Self(self.0.choose(Choice::Range, (start, stop, "BIT")))
    }
}

impl BitRange<'_, Option<u64>> {
    /// Starts at this byte, with no end.
    pub fn starting_at(self, byte: i64) -> Self {
        Self(self.0.choose(Choice::Range, byte))
    }
}

/// Which bits [`Client::bitop`] sets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum BitOp {
    /// Those that are set in every key.
    And,
    /// Those that are set in any key.
    Or,
    /// Those that are set in an odd number of keys.
    Xor,
    /// Those that are clear in the one key.
    Not,
    /// Those that are set in the first key and in no other. Redis 8.2.
    Diff,
    /// Those that are clear in the first key and set in another. Redis 8.2.
    Diff1,
    /// Those that are set in the first key and in another. Redis 8.2.
    AndOr,
    /// Those that are set in exactly one key. Redis 8.2.
    One,
}

impl BitOp {
    fn word(self) -> &'static str {
        match self {
            Self::And => "AND",
            Self::Or => "OR",
            Self::Xor => "XOR",
            Self::Not => "NOT",
            Self::Diff => "DIFF",
            Self::Diff1 => "DIFF1",
            Self::AndOr => "ANDOR",
            Self::One => "ONE",
        }
    }
}

/// An integer inside a string, for [`Client::bitfield`]. It starts at bit 0 unless it is moved.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Bits {
    sign: char,
    width: u8,
    offset: u64,
}

impl Bits {
    /// A signed integer of 1 to 64 bits.
    pub const fn signed(width: u8) -> Self {
        Self { sign: 'i', width, offset: 0 }
    }

    /// An unsigned integer of 1 to 63 bits.
    pub const fn unsigned(width: u8) -> Self {
        Self { sign: 'u', width, offset: 0 }
    }

    /// The one that starts at this bit.
    pub const fn at(self, offset: u64) -> Self {
        Self { offset, ..self }
    }

    /// The one at this index, if the string is an array of them.
    pub const fn nth(self, index: u64) -> Self {
        self.at(index.saturating_mul(self.width as u64))
    }

    fn args(self) -> impl Args {
        (format!("{}{}", self.sign, self.width), self.offset)
    }
}

/// What a write does with a number that does not fit its [`Bits`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overflow {
    /// It wraps around, which is the default.
    Wrap,
    /// It stops at the lowest or highest number that fits.
    Saturate,
    /// It writes nothing, and its result is `None`.
    Fail,
}

builder! {
    /// A BITFIELD with its steps, from [`Client::bitfield`].
    BitField
}

impl<T> BitField<'_, T> {
    /// Reads an integer.
    pub fn get(self, bits: Bits) -> Self {
        Self(self.0.option(("GET", bits.args())))
    }
}

impl BitField<'_, Vec<Option<i64>>> {
    /// Writes an integer. The result is what it was before.
    pub fn set(self, bits: Bits, value: i64) -> Self {
        Self(self.0.option(("SET", bits.args(), value)))
    }

    /// Adds to an integer. The result is its new value.
    pub fn incrby(self, bits: Bits, by: i64) -> Self {
        Self(self.0.option(("INCRBY", bits.args(), by)))
    }

    /// Applies to the writes that are added after it, and has no result.
    pub fn overflow(self, overflow: Overflow) -> Self {
        let word = match overflow {
            Overflow::Wrap => "WRAP",
            Overflow::Saturate => "SAT",
            Overflow::Fail => "FAIL",
        };
        Self(self.0.option(("OVERFLOW", word)))
    }
}
