//! The life of one socket: what to write next, and which answer is whose. No I/O, and the time is an
//! argument.

use super::{
    call::{Call, Expect},
    clock::after,
    detour::{BULK, OnMain, Way},
    inbound::Inbound,
    multi::Multi,
    notice::{self, Listener},
    queue::{Entry, Queue},
};
use crate::{
    config::Config,
    error::{Error, ErrorKind, Result},
    resp::{error_line, frames},
};
use std::{collections::VecDeque, sync::Arc, time::Duration};
use tokio::time::Instant;

/// The most that is copied together for one write. A larger request is written from where it is.
const BATCH: usize = 64 << 10;
/// A server that stays read-only is dialled no more often than this.
const YOUNGEST_TO_RETIRE: Duration = Duration::from_millis(250);
struct Sent {
    entry: Entry,
    /// The caller has had its error, but the reply is still owed.
    released: bool,
    is_probe: bool,
}

impl Sent {
    fn release(&mut self, error: impl FnOnce() -> Error) {
        if !std::mem::replace(&mut self.released, true) {
            self.entry.call.release_early(error().with_may_have_run(true), self.entry.deadline);
        }
    }
}

pub(super) struct Session {
    config: Arc<Config>,
    is_resp3: bool,
    pub(super) inbound: Inbound,
    /// Oldest first. The last `staged` of them are in `batch`, and not written yet.
    sent: VecDeque<Sent>,
    staged: usize,
    sent_weight: usize,
    batch: Vec<u8>,
    /// A request that has been begun, and how much of it is written.
    partial: Option<(Arc<Call>, usize)>,
    /// How many frames the oldest request has had.
    received: usize,
    /// The oldest request's answer is past the limit, and is dropped as it comes.
    discarding: bool,
    /// That answer is bulk, and has not all come.
    is_clogged: bool,
    multi: Multi,
    born: Instant,
    /// From then on no request starts on this socket.
    retire_at: Option<Instant>,
    pub(super) why_retired: &'static str,
    /// Since when the socket has owed something and shown no life.
    quiet_since: Instant,
    pub(super) has_answered: bool,
}

impl Session {
    pub(super) fn new(
        config: Arc<Config>,
        is_resp3: bool,
        inbound: Inbound,
        max_age: Option<Duration>,
        now: Instant,
    ) -> Self {
        Self {
            config,
            is_resp3,
            inbound,
            sent: VecDeque::new(),
            staged: 0,
            sent_weight: 0,
            batch: Vec::new(),
            partial: None,
            received: 0,
            discarding: false,
            is_clogged: false,
            multi: Multi::Unproven,
            born: now,
            retire_at: max_age.map(|age| after(now, age)),
            why_retired: "it reached its max_connection_age",
            quiet_since: now,
            has_answered: false,
        }
    }

    /// The bytes to write next, which may be none. `wrote` must follow, even with 0: what the socket
    /// does not take goes back to the queue, where it can still be withdrawn.
    #[inline]
    pub(super) fn outgoing(&mut self, queue: &mut Queue, now: Instant) -> &[u8] {
        self.batch.clear();
        if self.partial.is_none() && !self.is_retiring(now) {
            self.stage(queue, now);
        }
        match (&self.partial, self.sent.back()) {
            (Some((call, written)), _) => call.request.wire.get(*written..).unwrap_or_default(),
            (None, Some(large)) if self.staged == 1 && self.batch.is_empty() => {
                &large.entry.call.request.wire
            }
            (None, _) => &self.batch,
        }
    }

    #[inline]
    fn stage(&mut self, queue: &mut Queue, now: Instant) {
        let (is_clogged, mut on_main) = (self.is_clogged, OnMain::default());
        while self.sent_weight < self.config.request_budget {
            let Some(mut entry) = queue.pop(now) else { return };
            if let Some(detour) = &queue.detour
                && (is_clogged || detour.may_concern(&entry))
            {
                let sent = self.sent.iter().map(|sent| &sent.entry);
                match detour.way(&entry, is_clogged, || on_main.precedes(&entry, sent, now), now) {
                    Way::Main => {}
                    Way::Wait => return queue.unpop(entry),
                    Way::Side => {
                        detour.divert(entry);
                        continue;
                    }
                }
            }
            if entry.expect == Expect::Login {
                if self.multi == Multi::Asked {
                    return queue.unpop(entry);
                }
                self.multi = Multi::Unproven;
            }
            let is_probe = entry.expect == Expect::Transaction && self.multi != Multi::Allowed;
            if is_probe {
                queue.unpop(entry);
                if self.multi == Multi::Asked {
                    return;
                }
                entry = self.multi.probe(self.config.timeout, now);
            }
            let wire = &entry.call.request.wire;
            let fits = self.batch.len() + wire.len() <= BATCH;
            if fits || is_probe {
                self.batch.extend_from_slice(wire);
            } else if self.staged > 0 {
                return queue.unpop(entry);
            }
            self.staged += 1;
            self.sent_weight += entry.weight;
            self.sent.push_back(Sent { entry, released: false, is_probe });
            if !fits {
                return;
            }
        }
    }

    #[inline]
    pub(super) fn wrote(&mut self, count: usize, queue: &mut Queue, now: Instant) {
        // Only progress on the oldest request is a sign of life: later ones just fill a buffer.
        if count > 0 && self.sent.len() == self.staged + usize::from(self.partial.is_some()) {
            self.quiet_since = now;
        }
        if let Some((call, written)) = self.partial.take() {
            self.partial =
                (written + count < call.request.wire.len()).then_some((call, written + count));
        } else if count > 0 && count == self.batch.len() {
            self.staged = 0;
        } else {
            self.unstage_after(count, queue);
        }
    }

    fn unstage_after(&mut self, mut count: usize, queue: &mut Queue) {
        for Sent { entry, .. } in self.sent.iter().skip(self.sent.len() - self.staged) {
            if count == 0 {
                break;
            }
            let len = entry.call.request.wire.len();
            self.partial = (count < len).then(|| (Arc::clone(&entry.call), count));
            count = count.saturating_sub(len);
            self.staged -= 1;
        }
        for unwritten in self.sent.drain(self.sent.len() - std::mem::take(&mut self.staged)..).rev()
        {
            self.sent_weight -= unwritten.entry.weight;
            if unwritten.is_probe {
                self.multi = Multi::Unproven;
            } else {
                queue.unpop(unwritten.entry);
            }
        }
    }

    /// Hands out what has arrived to `most` requests at most, and returns to how many. After an error
    /// the stream cannot be followed.
    pub(super) fn receive(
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
            entry.call.answer(|place| place.overwrite(frames));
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
        entry.call.settle(outcome, Some(entry.deadline));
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

    /// Lets overdue callers go, and returns when to look again. Fails if the socket counts as dead.
    pub(super) fn check(&mut self, now: Instant) -> Result<Option<Instant>> {
        let mut next = None;
        for sent in &mut self.sent {
            if sent.entry.deadline <= now {
                sent.release(|| Error::timeout("the reply", None));
            } else if next.is_none_or(|next| sent.entry.deadline < next) {
                next = Some(sent.entry.deadline);
            }
        }
        let silence = self.config.timeout;
        if self.sent.front().is_some_and(|oldest| oldest.entry.deadline <= now)
            && after(self.quiet_since, silence) <= now
        {
            return Err(Error::connection(format!("the server has sent nothing for {silence:?}")));
        }
        if self.sent.is_empty() {
            self.batch = Vec::new();
        }
        self.sent.shrink_to(self.sent.len() * 4);
        Ok(next.into_iter().chain(self.inbound.trim(self.sent.is_empty(), now)).min())
    }

    /// Starts no further request, and ends once those under way are answered.
    pub(super) fn retire(&mut self, now: Instant) {
        self.retire_at = Some(now);
    }

    /// For how long the socket has owed a reply and shown no life.
    pub(super) fn silence(&self, now: Instant) -> Duration {
        if self.sent.is_empty() { Duration::ZERO } else { now - self.quiet_since }
    }

    pub(super) fn owed(&self) -> usize {
        self.sent.len()
    }

    /// The server's work on what is in flight, in small commands. A long one counts as several.
    pub(super) fn owed_work(&self) -> usize {
        let work = |entry: &Entry| entry.replies.max(entry.call.request.wire.len() / 100);
        self.sent.iter().map(|sent| work(&sent.entry)).sum()
    }

    pub(super) fn owes_pop(&self) -> bool {
        self.sent.iter().any(|sent| sent.entry.expect == Expect::Pop)
    }

    /// Lets every caller go, while their replies are still owed.
    pub(super) fn release_all(&mut self, cause: &Error) {
        for sent in &mut self.sent {
            sent.release(|| lost(cause));
            sent.entry.call.leave_detour();
        }
    }

    /// Whether some caller may still get its reply.
    pub(super) fn is_awaited(&self) -> bool {
        self.sent.iter().any(|sent| !sent.released)
    }

    #[inline]
    fn is_retiring(&self, now: Instant) -> bool {
        self.has_answered && self.retire_at.is_some_and(|at| at <= now)
    }

    #[inline]
    pub(super) fn has_retired(&self, now: Instant) -> bool {
        self.sent.is_empty() && self.is_retiring(now)
    }

    /// Fails what was written and not answered. Only the request whose answer could not be read
    /// learns of a protocol error as its own.
    pub(super) fn end(&mut self, cause: &Error) {
        let lost = lost(cause);
        let mut own = (cause.kind() == ErrorKind::Protocol).then(|| cause.clone());
        for sent in self.sent.drain(..) {
            sent.entry.fail(own.take().unwrap_or_else(|| lost.clone()).with_may_have_run(true));
        }
    }
}

fn lost(cause: &Error) -> Error {
    Error::connection("the connection broke before the reply").because(cause.clone())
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
