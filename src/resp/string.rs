//! One argument on the wire. redis-protocol takes a logarithm for every string that it encodes, so
//! what it puts in front of a short one is asked for once and kept.

use redis_protocol::resp2::{encode::encode_borrowed, types::BorrowedFrame};
use std::sync::LazyLock;

/// `$`, up to twenty digits, and two line ends.
pub(super) const MAX_FRAMING: usize = 25;
const LINE_END: [u8; 2] = *b"\r\n";
const SHORT: usize = 256;

/// The first line of a short string. Even the empty string is as long as `bytes`.
#[derive(Clone, Copy, Default)]
struct Prefix {
    bytes: [u8; 6],
    len: u8,
}

static PREFIXES: LazyLock<[Prefix; SHORT]> = LazyLock::new(|| {
    let mut wire = Vec::new();
    std::array::from_fn(|size| {
        wire.clear();
        encode(&mut wire, [0; SHORT].get(..size).unwrap_or_default());
        let len = (wire.len() - size - LINE_END.len()) as u8;
        Prefix { bytes: wire.first_chunk().copied().unwrap_or_default(), len }
    })
});

/// Writes a short string at the start of `room`, if it fits, and returns how much that took.
#[inline(always)]
pub(super) fn write_short(room: &mut [u8], string: &[u8]) -> Option<usize> {
    let prefix = PREFIXES.get(string.len())?;
    let start = usize::from(prefix.len);
    let place = room.get_mut(..start + string.len() + LINE_END.len())?;
    *place.first_chunk_mut()? = prefix.bytes;
    place.get_mut(start..start + string.len())?.copy_from_slice(string);
    *place.last_chunk_mut()? = LINE_END;
    Some(place.len())
}

#[inline]
pub(super) fn append(wire: &mut Vec<u8>, string: &[u8]) {
    let Some(prefix) = PREFIXES.get(string.len()) else { return encode(wire, string) };
    let start = wire.len() + usize::from(prefix.len);
    wire.extend_from_slice(&prefix.bytes);
    wire.truncate(start);
    wire.extend_from_slice(string);
    wire.extend_from_slice(&LINE_END);
}

#[expect(clippy::expect_used, reason = "it fails only for want of room")]
fn encode(wire: &mut Vec<u8>, string: &[u8]) {
    let start = wire.len();
    wire.resize(start + string.len() + MAX_FRAMING, 0);
    let room = wire.get_mut(start..).unwrap_or_default();
    let written = encode_borrowed(room, &BorrowedFrame::BulkString(string), false);
    wire.truncate(start + written.expect("room for any framing"));
}
