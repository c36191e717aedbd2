//! A cursor that reads whole frames in place. Whatever a conversion leaves unread is skipped, so one
//! value can never shift the next.

use super::{
    buffer::Buffer,
    head::{Head, Stop, read_head},
};
use crate::error::{Error, ErrorKind, Result};
use bytes::Bytes;

/// Conversions recurse, and so does dropping a `Value`.
const MAX_DEPTH: u8 = 128;

/// One element, with the differences between RESP2 and RESP3 that no conversion needs left out.
#[derive(Clone, Copy)]
pub(crate) enum Token<'a> {
    Nil,
    Bool(bool),
    /// Decimal digits, parsed only by a conversion that wants a number.
    Int(&'a [u8]),
    Double(&'a [u8]),
    Bytes(&'a [u8]),
    Array(usize),
    /// Counts keys and values.
    Map(usize),
}

#[derive(Clone, Copy)]
struct Position {
    offset: usize,
    /// Elements not yet read, over all the aggregates that have been entered.
    owed: usize,
}

impl Position {
    /// Reads one head, and for a blob its bytes.
    #[inline(always)]
    fn step<'a>(&mut self, input: &'a [u8]) -> Result<(Head<'a>, &'a [u8]), Stop> {
        let (head, mut rest) = read_head(input.get(self.offset..).unwrap_or_default())?;
        let mut blob: &[u8] = &[];
        match head {
            Head::Blob(_, len) => {
                blob = rest.get(..len).ok_or(Stop::Incomplete)?;
                rest = rest.get(len + 2..).ok_or(Stop::Incomplete)?;
            }
            Head::Aggregate(kind, n) => {
                self.owed = self.owed.saturating_add(n + usize::from(kind == b'|'));
            }
            Head::Line(..) | Head::Nil => {}
        }
        self.owed = self.owed.saturating_sub(1);
        self.offset = input.len() - rest.len();
        Ok((head, blob))
    }

    #[inline(never)]
    fn skip_until(&mut self, owed: usize, input: &[u8]) -> Result<(), Stop> {
        while self.owed > owed {
            self.step(input)?;
        }
        Ok(())
    }
}

/// Reads a run of whole frames.
pub(crate) struct Cursor<'a> {
    input: &'a [u8],
    owner: Option<&'a Bytes>,
    position: Position,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub(crate) fn new(input: &'a [u8]) -> Self {
        Self { input, owner: None, position: Position { offset: 0, owed: 0 } }
    }

    /// Like `new`, but a large string can become `Bytes` without a copy.
    #[inline]
    pub(crate) fn over(buffer: &'a Buffer) -> Self {
        let owner = if let Buffer::Shared(bytes) = buffer { Some(bytes) } else { None };
        Self { owner, ..Self::new(buffer) }
    }

    /// The leading strings of one frame that is a list, which is all there is to a pub/sub message.
    #[inline]
    pub(crate) fn strings<const N: usize>(frame: &'a [u8]) -> [Option<&'a [u8]>; N] {
        let mut position = Position { offset: 0, owed: 1 };
        let mut in_run = matches!(position.step(frame), Ok((Head::Aggregate(..), _)));
        std::array::from_fn(|_| {
            let step = in_run.then(|| position.step(frame));
            let string =
                if let Some(Ok((Head::Blob(b'$', _), bytes))) = step { Some(bytes) } else { None };
            in_run = string.is_some();
            string
        })
    }

    /// The first `count` frames.
    #[inline]
    pub(crate) fn frames(&mut self, count: usize) -> Items<'_> {
        self.position = Position { offset: 0, owed: count };
        let Self { input, owner, position } = self;
        Items { input, owner: *owner, position, left: count, outer: 0, depth: 0 }
    }

    /// The whole input as one string, instead of as frames.
    pub(crate) fn string(&mut self) -> Reply<'_> {
        let Self { input, owner, position } = self;
        Reply { token: Token::Bytes(input), input, owner: *owner, position, depth: 0 }
    }

    /// The first frame.
    #[inline]
    pub(crate) fn reply(&mut self) -> Result<Reply<'_>> {
        let Items { input, owner, position, .. } = self.frames(1);
        Reply::read(input, owner, position, 0)
    }
}

/// One reply, or one element of it, as [`FromReply`](crate::FromReply) receives it.
///
/// It is never an error: those are reported before a conversion sees them.
pub struct Reply<'a> {
    token: Token<'a>,
    input: &'a [u8],
    owner: Option<&'a Bytes>,
    position: &'a mut Position,
    depth: u8,
}

impl<'a> Reply<'a> {
    #[inline(always)]
    fn read(
        input: &'a [u8],
        owner: Option<&'a Bytes>,
        position: &'a mut Position,
        depth: u8,
    ) -> Result<Self> {
        let token = loop {
            break match position.step(input)? {
                (Head::Blob(b'$', _), bytes) => Token::Bytes(bytes),
                // A verbatim string starts with its format, such as `txt:`.
                (Head::Blob(b'=', _), text) => Token::Bytes(text.get(4..).unwrap_or_default()),
                (Head::Blob(..), line) | (Head::Line(b'-', line), _) => {
                    return Err(Error::from_server(line));
                }
                (Head::Line(b':', digits), _) => Token::Int(digits),
                (Head::Line(b',', digits), _) => Token::Double(digits),
                (Head::Line(b'#', flag), _) => Token::Bool(flag == b"t"),
                (Head::Line(_, text), _) => Token::Bytes(text),
                (Head::Aggregate(b'|', n), _) => {
                    position.skip_until(position.owed.saturating_sub(n), input)?;
                    continue;
                }
                (Head::Aggregate(b'%', n), _) => Token::Map(n),
                (Head::Aggregate(_, n), _) => Token::Array(n),
                (Head::Nil, _) => Token::Nil,
            };
        };
        Ok(Self { token, input, owner, position, depth })
    }

    #[inline]
    pub(crate) fn token(&self) -> Token<'a> {
        self.token
    }

    /// Whether this is nil, which is how a server says "missing".
    #[inline]
    pub fn is_nil(&self) -> bool {
        matches!(self.token, Token::Nil)
    }

    /// The bytes of a string, or the digits of a number.
    #[inline]
    pub fn bytes(&self) -> Result<&'a [u8]> {
        self.scalar("a string")
    }

    /// Like [`bytes`](Self::bytes), checked to be UTF-8.
    #[inline]
    pub fn str(&self) -> Result<&'a str> {
        simdutf8::basic::from_utf8(self.bytes()?).map_err(|_| self.mismatch("UTF-8 text"))
    }

    #[inline]
    pub(crate) fn scalar(&self, wanted: &str) -> Result<&'a [u8]> {
        match self.token {
            Token::Bytes(bytes) | Token::Int(bytes) | Token::Double(bytes) => Ok(bytes),
            Token::Bool(flag) => Ok(if flag { b"1" } else { b"0" }),
            Token::Nil | Token::Array(_) | Token::Map(_) => Err(self.mismatch(wanted)),
        }
    }

    /// Shares the reply's memory only where the string is most of it, so that little is pinned.
    #[inline]
    pub(crate) fn shared_bytes(&self) -> Result<Bytes> {
        Ok(match (self.token, self.owner) {
            (Token::Bytes(bytes), Some(owner)) if bytes.len() > owner.len() / 2 => {
                owner.slice_ref(bytes)
            }
            _ => Bytes::copy_from_slice(self.bytes()?),
        })
    }

    /// The elements of an array or set, or the keys and values of a map in turn.
    #[inline]
    pub fn items(self) -> Result<Items<'a>> {
        let (Token::Array(left) | Token::Map(left)) = self.token else {
            return Err(self.mismatch("a list"));
        };
        if self.depth == MAX_DEPTH {
            return Err(Error::protocol(format!(
                "the reply is nested deeper than the limit of {MAX_DEPTH}"
            )));
        }
        let Self { input, owner, position, depth, .. } = self;
        let outer = position.owed.saturating_sub(left);
        Ok(Items { input, owner, position, left, outer, depth: depth + 1 })
    }

    /// The error for a reply that is not the `wanted` thing. It describes the reply's type and size,
    /// never its content.
    #[cold]
    pub fn mismatch(&self, wanted: &str) -> Error {
        let found = match self.token {
            Token::Nil => "nil (ask for an Option where it can be missing)".to_owned(),
            Token::Bool(_) => "a boolean".to_owned(),
            Token::Int(_) => "an integer".to_owned(),
            Token::Double(_) => "a floating-point number".to_owned(),
            Token::Bytes(bytes) => format!("a string of {} bytes", bytes.len()),
            Token::Array(len) => format!("a list of {len} items"),
            Token::Map(len) => format!("a map of {} entries", len / 2),
        };
        Error::new(ErrorKind::Conversion, format!("wanted {wanted}, but the reply is {found}"))
    }
}

/// The elements of a list, set or map, read one after the other.
pub struct Items<'a> {
    input: &'a [u8],
    owner: Option<&'a Bytes>,
    position: &'a mut Position,
    left: usize,
    /// What the aggregates around this one still owe.
    outer: usize,
    depth: u8,
}

impl Items<'_> {
    /// How many elements are left.
    #[inline]
    pub fn len(&self) -> usize {
        self.left
    }

    /// Whether every element has been read.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.left == 0
    }

    /// The next element. It is an error if there is none, or if the server put an error there.
    #[inline(always)]
    pub fn next_reply(&mut self) -> Result<Reply<'_>> {
        let owed = self.outer + self.left;
        self.left = self.left.checked_sub(1).ok_or_else(too_few_items)?;
        if self.position.owed > owed {
            self.position.skip_until(owed, self.input)?;
        }
        Reply::read(self.input, self.owner, self.position, self.depth)
    }

    /// `next_reply` for where one more copy of its code would cost more than the call.
    #[inline(never)]
    pub(crate) fn next_rare(&mut self) -> Result<Reply<'_>> {
        self.next_reply()
    }

    /// Passes over elements, errors included.
    #[inline]
    pub fn skip(&mut self, count: usize) {
        self.left = self.left.saturating_sub(count);
    }

    /// Whether the next element is itself a list or map.
    pub(crate) fn next_is_nested(&self) -> bool {
        let mut position = *self.position;
        position.skip_until(self.outer + self.left, self.input).is_ok()
            && Reply::read(self.input, None, &mut position, 0)
                .is_ok_and(|next| matches!(next.token, Token::Array(_) | Token::Map(_)))
    }
}

#[cold]
fn too_few_items() -> Error {
    Error::new(ErrorKind::Conversion, "the reply has fewer items than were wanted")
}
