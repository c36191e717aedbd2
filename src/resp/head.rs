//! The first line of a RESP element. The scanner and the cursor both build on it.

use crate::error::Error;

/// The `u8` in each variant is the element's type byte.
#[derive(Clone, Copy)]
pub(super) enum Head<'a> {
    /// The whole element is on this line.
    Line(u8, &'a [u8]),
    /// This many bytes and a line end follow.
    Blob(u8, usize),
    /// This many elements follow; a map counts its keys and its values.
    Aggregate(u8, usize),
    Nil,
}

#[derive(Clone, Copy)]
pub(super) enum Stop {
    Incomplete,
    Malformed(&'static str),
}

impl From<Stop> for Error {
    #[cold]
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Incomplete => Error::protocol("the reply ends early"),
            Stop::Malformed(what) => Error::protocol(format!("the reply is not RESP: {what}")),
        }
    }
}

/// No sum of lengths can overflow below this, and no real reply comes near it.
const MAX_LENGTH: usize = usize::MAX >> 4;

/// Returns the head and the input behind it.
#[inline(always)]
pub(super) fn read_head(input: &[u8]) -> Result<(Head<'_>, &[u8]), Stop> {
    let (&kind, rest) = input.split_first().ok_or(Stop::Incomplete)?;
    match kind {
        b'$' | b'*' if rest.first() == Some(&b'-') => match read_line(rest)? {
            (b"-1", rest) => Ok((Head::Nil, rest)),
            _ => Err(Stop::Malformed("a negative length")),
        },
        b'$' | b'=' | b'!' => read_length(rest).map(|(len, rest)| (Head::Blob(kind, len), rest)),
        b'*' | b'~' | b'>' => read_length(rest).map(|(n, rest)| (Head::Aggregate(kind, n), rest)),
        b'%' | b'|' => read_length(rest).map(|(n, rest)| (Head::Aggregate(kind, n * 2), rest)),
        b'+' | b'-' | b':' | b',' | b'#' | b'(' => {
            read_line(rest).map(|(line, rest)| (Head::Line(kind, line), rest))
        }
        b'_' => line_end(rest).map(|rest| (Head::Nil, rest)),
        _ => Err(Stop::Malformed("an unknown type byte")),
    }
}

#[inline(always)]
pub(super) fn line_end(input: &[u8]) -> Result<&[u8], Stop> {
    match input {
        [b'\r', b'\n', rest @ ..] => Ok(rest),
        [] | [b'\r'] => Err(Stop::Incomplete),
        _ => Err(Stop::Malformed("a missing line end")),
    }
}

#[inline(always)]
fn read_length(input: &[u8]) -> Result<(usize, &[u8]), Stop> {
    match input {
        [ones @ b'0'..=b'9', b'\r', b'\n', rest @ ..] => return Ok(((ones - b'0').into(), rest)),
        [tens @ b'0'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', rest @ ..] => {
            return Ok((((tens - b'0') * 10 + (ones - b'0')).into(), rest));
        }
        _ => {}
    }
    read_long_length(input)
}

fn read_long_length(input: &[u8]) -> Result<(usize, &[u8]), Stop> {
    let (mut length, mut rest) = (0, input);
    while let [digit @ b'0'..=b'9', tail @ ..] = rest {
        length = length * 10 + usize::from(digit - b'0');
        if length > MAX_LENGTH {
            return Err(Stop::Malformed("an impossible length"));
        }
        rest = tail;
    }
    if rest.len() == input.len() && !input.is_empty() {
        return Err(Stop::Malformed("a length without digits"));
    }
    Ok((length, line_end(rest)?))
}

#[inline]
fn read_line(input: &[u8]) -> Result<(&[u8], &[u8]), Stop> {
    // Most lines are `OK` or a small number, too short to repay a vector search.
    const SHORT: usize = 16;
    let end = match input.iter().take(SHORT).position(|&byte| byte == b'\r') {
        Some(end) => end,
        None => memchr::memchr(b'\r', input).ok_or(Stop::Incomplete)?,
    };
    let (line, rest) = input.split_at_checked(end).ok_or(Stop::Incomplete)?;
    Ok((line, line_end(rest)?))
}
