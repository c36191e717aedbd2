//! What a subscription yields.

use crate::{convert::FromReply, error::Result, resp::Cursor};
use bytes::Bytes;
use std::fmt;

/// An item of a [`Subscription`](crate::Subscription).
#[derive(Debug, Clone)]
pub enum Event {
    /// Something was published.
    Message(Message),
    /// Messages may be missing here.
    Gap(Gap),
}

/// A published message. Clones share its bytes.
#[derive(Clone)]
pub struct Message {
    /// Payload, channel and pattern, in one allocation.
    bytes: Bytes,
    payload_len: usize,
    pattern_start: Option<usize>,
}

impl Message {
    #[inline]
    pub(super) fn new(channel: &[u8], pattern: Option<&[u8]>, payload: &[u8]) -> Self {
        let bytes = [payload, channel, pattern.unwrap_or_default()].concat().into();
        Self {
            bytes,
            payload_len: payload.len(),
            pattern_start: pattern.map(|_| payload.len() + channel.len()),
        }
    }

    /// The channel that it was published on.
    pub fn channel(&self) -> &[u8] {
        self.bytes
            .get(self.payload_len..self.pattern_start.unwrap_or(self.bytes.len()))
            .unwrap_or_default()
    }

    /// The pattern that matched the channel, if it came through one.
    pub fn pattern(&self) -> Option<&[u8]> {
        self.bytes.get(self.pattern_start?..)
    }

    /// What was published.
    #[inline]
    pub fn payload(&self) -> &[u8] {
        self.bytes.get(..self.payload_len).unwrap_or_default()
    }

    /// Converts the payload, as if it were the value of a key.
    pub fn parse<T: FromReply>(&self) -> Result<T> {
        Cursor::new(self.payload()).string().parse()
    }

    /// The memory that it takes while it waits, allocator's share included.
    pub(super) fn weight(&self) -> usize {
        self.bytes.len() + 2 * size_of::<Event>()
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let channel = String::from_utf8_lossy(self.channel());
        f.debug_struct("Message")
            .field("channel", &channel)
            .field("payload_len", &self.payload_len)
            .finish()
    }
}

/// Messages may be missing at this point of the stream: after a reconnect, or because the buffer was
/// full. A reader that reloads its state on each gap misses nothing.
#[derive(Debug, Clone)]
pub struct Gap {
    pub(super) dropped: Option<u64>,
}

impl Gap {
    /// How many were dropped from a full buffer. `None` after a reconnect, where nobody can know.
    pub fn dropped(&self) -> Option<u64> {
        self.dropped
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dropped {
            Some(count) => write!(
                f,
                "{count} messages were dropped because the subscription was not read in time"
            ),
            None => {
                f.write_str("messages may have been missed while the subscription was interrupted")
            }
        }
    }
}
