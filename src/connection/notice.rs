//! Frames that answer no request.

use super::call::{Expect, Request};
use crate::resp::{Cursor, arguments};

/// What a subscribed connection receives unasked, under either protocol.
///
/// Confirmations are no notices: a (P|S)SUBSCRIBE or (P)UNSUBSCRIBE of exactly one channel is answered
/// by exactly one frame, its confirmation or an error, and so pairs up like any other command. For
/// SUNSUBSCRIBE there is `Request::sunsubscribe`.
pub(crate) enum Notice<'a> {
    Message {
        channel: &'a [u8],
        payload: &'a [u8],
    },
    PatternMessage {
        pattern: &'a [u8],
        channel: &'a [u8],
        payload: &'a [u8],
    },
    ShardMessage {
        channel: &'a [u8],
        payload: &'a [u8],
    },
    /// The server ended a sharded subscription, because its slot has moved.
    ShardEnded {
        channel: &'a [u8],
    },
}

/// Receives notices on the driver's task, so it must not wait.
pub(crate) trait Listener: Send {
    fn notice(&mut self, notice: Notice<'_>);
}

/// Returns whether the frame was a notice. `oldest` is the request that is to be answered next.
#[inline]
pub(super) fn deliver(
    frame: &[u8],
    is_resp3: bool,
    oldest: Option<&Request>,
    listener: &mut dyn Listener,
) -> bool {
    if frame.first() != Some(if is_resp3 { &b'>' } else { &b'*' }) {
        return false;
    }
    let notice = match Cursor::strings(frame) {
        [Some(b"message"), Some(channel), Some(payload), None] => {
            Notice::Message { channel, payload }
        }
        [Some(b"smessage"), Some(channel), Some(payload), None] => {
            Notice::ShardMessage { channel, payload }
        }
        [Some(b"pmessage"), Some(pattern), Some(channel), Some(payload)] => {
            Notice::PatternMessage { pattern, channel, payload }
        }
        [Some(b"sunsubscribe"), Some(channel), ..] => {
            let asked = oldest.filter(|request| request.expect == Expect::Fence);
            if asked.is_some_and(|request| arguments(&request.wire).nth(1) == Some(channel)) {
                return true;
            }
            Notice::ShardEnded { channel }
        }
        [Some(kind), ..] if kind.ends_with(b"subscribe") => return false,
        // A push that we do not know is still no reply.
        _ => return is_resp3,
    };
    listener.notice(notice);
    true
}
