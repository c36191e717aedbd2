//! Finds where a frame ends, resuming where the last call stopped. It builds no tree and keeps no
//! stack: a count of the elements still owed is enough at any depth.

use super::head::{Head, Stop, line_end, read_head};
use crate::error::Result;

#[derive(Default)]
pub(crate) struct Scanner {
    /// How much of the frame is behind us.
    scanned: usize,
    /// Elements still to come, besides the next one.
    owed: usize,
    /// Bytes left of the blob that we are in, without its line end.
    blob_left: Option<usize>,
    /// How much of an unfinished line is known to hold no line end.
    searched: usize,
    saw_error: bool,
}

impl Scanner {
    /// `input` starts at the frame, and only grows between calls. Returns the frame's length once it
    /// is whole, and is then ready for the next frame.
    #[inline(always)]
    pub(crate) fn scan(&mut self, input: &[u8]) -> Result<Option<usize>> {
        if self.scanned == 0
            && self.searched == 0
            && self.owed == 0
            && self.blob_left.is_none()
            && let Some(rest) = after_flat_frame(input)
        {
            return Ok(Some(input.len() - rest.len()));
        }
        self.resume(input)
    }

    #[inline(never)]
    fn resume(&mut self, input: &[u8]) -> Result<Option<usize>> {
        let mut rest = input.get(self.scanned..).unwrap_or_default();
        let outcome = self.advance(&mut rest);
        let scanned = input.len() - rest.len();
        match outcome {
            Ok(()) => {
                self.scanned = 0;
                Ok(Some(scanned))
            }
            Err(Stop::Incomplete) => {
                self.scanned = scanned;
                Ok(None)
            }
            Err(malformed) => Err(malformed.into()),
        }
    }

    #[inline]
    fn advance(&mut self, rest: &mut &[u8]) -> Result<(), Stop> {
        if self.searched > 0 {
            let fresh = rest.get(self.searched..).unwrap_or_default();
            if memchr::memchr(b'\n', fresh).is_none() {
                self.searched = rest.len();
                return Err(Stop::Incomplete);
            }
            self.searched = 0;
        }
        let mut blob = self.blob_left.take();
        loop {
            if blob.is_none() {
                while self.owed > 0
                    && let Some(tail) = after_flat_frame(rest)
                {
                    (*rest, self.owed) = (tail, self.owed - 1);
                }
                let (head, tail) = read_head(rest).inspect_err(|_| self.searched = rest.len())?;
                *rest = tail;
                match head {
                    Head::Blob(kind, len) => {
                        self.saw_error |= kind == b'!';
                        blob = Some(len);
                    }
                    Head::Line(kind, _) => self.saw_error |= kind == b'-',
                    // An attribute is no element itself: the one it describes is still to come.
                    Head::Aggregate(kind, n) => {
                        self.owed = self.owed.saturating_add(n + usize::from(kind == b'|'));
                    }
                    Head::Nil => {}
                }
            }
            if let Some(len) = blob.take() {
                let here = len.min(rest.len());
                *rest = rest.get(here..).unwrap_or_default();
                *rest = line_end(rest).inspect_err(|_| self.blob_left = Some(len - here))?;
            }
            match self.owed.checked_sub(1) {
                Some(owed) => self.owed = owed,
                None => return Ok(()),
            }
        }
    }

    /// How many more bytes the frame has declared.
    pub(crate) fn declared(&self) -> usize {
        self.blob_left.unwrap_or(0)
    }

    /// Lets the caller drop what has been scanned of the frame, and says how much that is.
    pub(crate) fn forget(&mut self) -> usize {
        std::mem::take(&mut self.scanned)
    }

    /// Whether there was an error, at any depth, since this was last asked.
    #[inline]
    pub(crate) fn take_saw_error(&mut self) -> bool {
        std::mem::take(&mut self.saw_error)
    }
}

/// What follows the first frame, if that is whole and one of the common single values.
#[inline(always)]
pub(crate) fn after_flat_frame(input: &[u8]) -> Option<&[u8]> {
    if !matches!(input.first(), Some(b'$' | b'+' | b':' | b'_')) {
        return None;
    }
    match read_head(input).ok()? {
        (Head::Blob(_, len), rest) => line_end(rest.get(len..)?).ok(),
        (_, rest) => Some(rest),
    }
}

/// Splits bytes that hold only whole frames.
pub(crate) fn frames(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = Scanner::default().scan(input).ok()??;
        let (frame, rest) = input.split_at_checked(len)?;
        input = rest;
        Some(frame)
    })
}

/// The text of a frame that is an error.
#[inline]
pub(crate) fn error_line(frame: &[u8]) -> Option<&[u8]> {
    if !matches!(frame.first(), Some(b'-' | b'!')) {
        return None;
    }
    match read_head(frame).ok()? {
        (Head::Line(_, line), _) => Some(line),
        (Head::Blob(_, len), rest) => rest.get(..len),
        _ => None,
    }
}
