//! The read buffer: cuts what arrives into frames, and frames into answers. No I/O.

use super::call::Answer;
use crate::{
    error::Result,
    resp::{Buffer, INLINE, Scanner, after_flat_frame},
};
use bytes::Bytes;
use std::time::Duration;
use tokio::time::Instant;

const SMALLEST: usize = 4 << 10;
/// Reads grow up to this while they fill the buffer.
const LARGEST_READ: usize = 64 << 10;
/// The most that is allocated on a declared length alone.
const LARGEST_TRUST: usize = 4 << 20;
/// From here an answer may take the buffer with it instead of being copied out.
const HAND_OVER: usize = 32 << 10;
/// Large buffers are kept for this long after their last use. Fresh memory costs more in page faults
/// than reading the reply does.
const KEEP_LARGE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Inbound {
    buffer: Vec<u8>,
    /// Where the answer being gathered starts.
    start: usize,
    /// Where the last whole frame starts and ends.
    last: usize,
    framed: usize,
    /// Frames of this answer that came before a notice.
    set_aside: Vec<u8>,
    /// The beginning of the current frame has been discarded, and this was its type.
    is_cut: bool,
    cut_type: [u8; 1],
    has_errors: bool,
    read_size: usize,
    scanner: Scanner,
    /// The buffer that last left with an answer. It is ours again once the caller has dropped that.
    lent: Option<Bytes>,
    /// The capacity of that buffer, and the largest answer since the last `trim`.
    lent_capacity: usize,
    largest: usize,
    keep_until: Option<Instant>,
}

impl Inbound {
    /// The buffer, with room to read into.
    pub(super) fn room(&mut self) -> &mut Vec<u8> {
        if self.buffer.len() == self.buffer.capacity() {
            self.read_size = (self.read_size * 2).clamp(SMALLEST, LARGEST_READ);
        }
        if self.start > 0 {
            self.buffer.drain(..self.start);
            (self.last, self.framed, self.start) = (0, self.framed - self.start, 0);
        }
        let declared = self.scanner.declared().min(LARGEST_TRUST);
        let room = self.buffer.capacity() - self.buffer.len();
        if room <= declared.max(self.read_size / 2) {
            self.grow(declared + self.read_size);
        }
        &mut self.buffer
    }

    fn grow(&mut self, more: usize) {
        if let Some(Ok(mut returned)) =
            self.lent.take_if(|lent| lent.is_unique()).map(Bytes::try_into_mut)
        {
            self.lent_capacity = 0;
            returned.clear();
            let mut returned = Vec::from(returned);
            if returned.capacity() > self.buffer.capacity() {
                returned.extend_from_slice(&self.buffer);
                self.buffer = returned;
            }
        }
        self.buffer.reserve(more);
    }

    /// The next whole frame, which becomes part of the answer being gathered. Of a frame that was
    /// partly discarded there is only the type byte, so that its payload cannot pass for a frame.
    #[inline]
    pub(super) fn next_frame(&mut self) -> Result<Option<&[u8]>> {
        let unframed = self.buffer.get(self.framed..).unwrap_or_default();
        let Some(len) = self.scanner.scan(unframed)? else { return Ok(None) };
        self.last = self.framed;
        self.framed += len;
        self.has_errors |= self.scanner.take_saw_error();
        if std::mem::take(&mut self.is_cut) {
            return Ok(Some(&self.cut_type));
        }
        Ok(unframed.get(..len))
    }

    /// Takes the last frame out of the answer again.
    #[inline]
    pub(super) fn drop_last_frame(&mut self) {
        self.set_aside
            .extend_from_slice(self.buffer.get(self.start..self.last).unwrap_or_default());
        self.start = self.framed;
    }

    /// Adds up to `most` frames to the answer for as long as they are plain values, and returns how many.
    #[inline]
    pub(super) fn skip_flat_frames(&mut self, most: usize) -> usize {
        let (unframed, mut count) = (self.buffer.get(self.framed..).unwrap_or_default(), 0);
        let mut rest = unframed;
        while count < most
            && let Some(tail) = after_flat_frame(rest)
        {
            (rest, count) = (tail, count + 1);
        }
        self.framed += unframed.len() - rest.len();
        count
    }

    /// The answer, if it has no errors and fits inline.
    #[inline]
    pub(super) fn take_small_answer(&mut self) -> Option<&[u8]> {
        let is_small =
            !self.has_errors && self.set_aside.is_empty() && self.framed - self.start <= INLINE;
        is_small.then(|| {
            self.buffer.get(std::mem::replace(&mut self.start, self.framed)..self.framed)
        })?
    }

    pub(super) fn take_answer(&mut self) -> Answer {
        let range = std::mem::replace(&mut self.start, self.framed)..self.framed;
        let bytes = self.buffer.get(range.clone()).unwrap_or_default();
        self.largest = self.largest.max(bytes.len());
        let frames = if !self.set_aside.is_empty() {
            self.set_aside.extend_from_slice(bytes);
            Buffer::Heap(std::mem::take(&mut self.set_aside))
        } else if bytes.len() >= HAND_OVER && bytes.len() >= self.buffer.capacity() / 3 {
            let rest = self.buffer.get(self.framed..).unwrap_or_default().to_vec();
            (self.start, self.last, self.framed) = (0, 0, 0);
            let whole = std::mem::replace(&mut self.buffer, rest);
            self.lent_capacity = whole.capacity();
            Buffer::Shared(self.lent.insert(whole.into()).slice(range))
        } else {
            Buffer::copy_of(bytes)
        };
        Answer { frames, has_errors: std::mem::take(&mut self.has_errors) }
    }

    /// The size of the answer's whole frames.
    #[inline]
    pub(super) fn framed_size(&self) -> usize {
        self.set_aside.len() + self.framed - self.start
    }

    /// The least that the answer will come to, when no further frame is whole.
    pub(super) fn expected_size(&self) -> usize {
        self.set_aside.len() + self.buffer.len() - self.start + self.scanner.declared()
    }

    /// Drops what has come of the answer, and returns how many bytes cannot be dropped yet.
    pub(super) fn discard(&mut self) -> usize {
        let scanned = self.scanner.forget();
        if let (1.., false, Some(&kind)) = (scanned, self.is_cut, self.buffer.get(self.framed)) {
            (self.is_cut, self.cut_type) = (true, [kind]);
        }
        self.framed += scanned;
        self.start = self.framed;
        self.set_aside = Vec::new();
        self.buffer.len() - self.framed
    }

    /// Gives back the memory of a burst, and says when there will be more to give back.
    pub(super) fn trim(&mut self, is_idle: bool, now: Instant) -> Option<Instant> {
        let used = std::mem::take(&mut self.largest).max(self.expected_size());
        if used >= HAND_OVER.max(self.lent_capacity.max(self.buffer.capacity()) / 4) {
            self.keep_until = Some(now + KEEP_LARGE);
        }
        self.keep_until.take_if(|until| *until <= now);
        if self.keep_until.is_none() {
            (self.lent, self.lent_capacity) = (None, 0);
            if is_idle {
                self.read_size = SMALLEST;
            }
            self.room().shrink_to(if is_idle { SMALLEST } else { 2 * LARGEST_READ });
        }
        self.keep_until
    }
}
