//! Which answer is whose.

use super::{BATCH, Sent, Session};
use crate::{
    config::Config,
    connection::{
        call::{Call, Expect},
        detour::BULK,
        notice::{self, Listener},
        queue::Queue,
    },
    error::{Error, Result},
    resp::{error_line, frames},
};
use std::time::Duration;
use tokio::time::Instant;

/// A server that stays read-only is dialled no more often than this.
const YOUNGEST_TO_RETIRE: Duration = Duration::from_millis(250);
impl Session {
    /// Hands out what has arrived to `most` requests at most, and returns to how many. After an error
    /// the stream cannot be followed.
    pub(in crate::connection) fn receive(
        &mut self,
        most: usize,
        queue: &mut Queue,
        listener: &mut Option<Box<dyn Listener>>,
        now: Instant,
    ) -> Result<usize> {
        self.quiet_since = now;
        let mut answered = 0;
        while answered < most
            && let Some(frame) = self.inbound.next_frame()?
        {
            let oldest = self.sent.front().map(|sent| &sent.entry);
            let is_notice = match listener {
                Some(listener) => {
                    let request = oldest.map(|entry| &entry.call.request);
                    notice::deliver(frame, self.is_resp3, request, listener.as_mut())
                }
                None => frame.first() == Some(&b'>'),
            };
            if is_notice {
                self.inbound.drop_last_frame();
                continue;
            }
            let Some(oldest) = oldest else { return Err(unasked(frame)) };
            if oldest.expect == Expect::Fence
                && let Some(line) = error_line(frame)
            {
                // Any other error could be either command's, which leaves the pairing in doubt.
                if ![&b"MOVED "[..], b"ASK ", b"CLUSTERDOWN "]
                    .iter()
                    .any(|code| line.starts_with(code))
                {
                    return Err(unasked(frame));
                }
                self.inbound.drop_last_frame();
                continue;
            }
            self.received += 1;
            if listener.is_none() && self.received < oldest.replies {
                self.received += self.inbound.skip_flat_frames(oldest.replies - self.received);
            }
            if self.received >= oldest.replies {
                self.answer_oldest(queue, now)?;
                answered += 1;
            }
        }
        let unfinished = if answered < most { self.inbound.expected_size() } else { 0 };
        self.is_clogged = self.discarding || unfinished >= BULK;
        if self.discarding || unfinished > self.config.max_reply_size {
            self.discard(listener.is_some())?;
        }
        Ok(answered)
    }

    #[inline]
    fn answer_oldest(&mut self, queue: &mut Queue, now: Instant) -> Result<()> {
        let Some(Sent { entry, is_probe, .. }) = self.sent.pop_front() else { return Ok(()) };
        (self.received, self.has_answered) = (0, true);
        self.sent_weight -= entry.weight;
        let too_large = std::mem::take(&mut self.discarding)
            || self.inbound.framed_size() > self.config.max_reply_size;
        if !too_large
            && !is_probe
            && let Some(frames) = self.inbound.take_small_answer()
        {
            Call::answer(entry.call, |place| place.overwrite(frames));
            return Ok(());
        }
        self.answer_other(Sent { entry, is_probe, released: false }, too_large, queue, now)
    }

    #[inline(never)]
    fn answer_other(
        &mut self,
        Sent { entry, is_probe, .. }: Sent,
        too_large: bool,
        queue: &mut Queue,
        now: Instant,
    ) -> Result<()> {
        let answer = self.inbound.take_answer();
        // At any depth, and also where Redis 6.2 has wrapped it in a script error.
        if answer.has_errors && memchr::memmem::find(&answer.frames, b"-READONLY ").is_some() {
            let earliest = self.born + YOUNGEST_TO_RETIRE;
            self.retire_at = Some(self.retire_at.map_or(earliest, |at| at.min(earliest)));
            self.why_retired = "the server answered READONLY";
        }
        // The server closes the socket behind this error, and would take the next request with it.
        if answer.has_errors && frames(&answer.frames).any(|f| f.starts_with(b"-UNBLOCKED force "))
        {
            (self.retire_at, self.why_retired) = (Some(now), "the server became a replica");
        }
        if is_probe {
            return self.multi.judge(&answer, queue, now);
        }
        if let Some(detour) = queue.detour.as_mut().filter(|_| answer.frames.len() >= BULK) {
            detour.note_bulk_reply(&entry, now);
        }
        let outcome = if too_large { Err(too_large_for(&self.config)) } else { Ok(answer) };
        Call::settle(entry.call, outcome, Some(entry.deadline));
        Ok(())
    }

    /// Fails the oldest request at once, and follows the stream to the end of its answer.
    #[cold]
    fn discard(&mut self, may_be_notice: bool) -> Result<()> {
        let error = too_large_for(&self.config);
        let can_follow =
            !may_be_notice && self.inbound.discard() <= self.config.max_reply_size.max(BATCH);
        let Some(oldest) = self.sent.front_mut().filter(|_| can_follow) else { return Err(error) };
        self.discarding = true;
        oldest.release(|| error);
        Ok(())
    }
}

fn too_large_for(config: &Config) -> Error {
    let limit = config.max_reply_size;
    Error::protocol(format!("the reply is past the max_reply_size limit of {limit} bytes"))
        .with_may_have_run(true)
}

fn unasked(frame: &[u8]) -> Error {
    match error_line(frame) {
        Some(line) => {
            Error::connection("the server ended the connection").because(Error::from_server(line))
        }
        None => Error::protocol("the server sent a reply to no request"),
    }
}
