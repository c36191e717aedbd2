//! What to write next.

use super::{BATCH, Sent, Session};
use crate::connection::{
    call::Expect,
    detour::OnMain,
    multi::Multi,
    queue::{Entry, Queue},
};
use tokio::time::Instant;

impl Session {
    /// The bytes to write next, which may be none. `wrote` must follow, even with 0: what the socket
    /// does not take goes back to the queue, where it can still be withdrawn.
    #[inline]
    pub(in crate::connection) fn outgoing(&mut self, queue: &mut Queue, now: Instant) -> &[u8] {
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
        let mut on_main = OnMain::default();
        while self.sent_weight < self.config.request_budget {
            let must_follow = |entry: &Entry| {
                on_main.precedes(entry, self.sent.iter().map(|sent| &sent.entry), now)
            };
            let Some(entry) = queue.first_for_main(self.is_clogged, must_follow, now) else {
                return;
            };
            match (entry.expect, self.multi) {
                (Expect::Login | Expect::Transaction, Multi::Asked) => return,
                (Expect::Login, _) => self.multi = Multi::Unproven,
                (Expect::Transaction, Multi::Unproven) => return self.stage_probe(now),
                _ => {}
            }
            let wire = &entry.call.request.wire;
            let fits = self.batch.len() + wire.len() <= BATCH;
            if fits {
                self.batch.extend_from_slice(wire);
            } else if self.staged > 0 {
                return;
            }
            let Some(entry) = queue.pop() else { return };
            self.note_staged(entry, false);
            if !fits {
                return;
            }
        }
    }

    #[cold]
    fn stage_probe(&mut self, now: Instant) {
        let probe = self.multi.probe(self.config.timeout, now);
        self.batch.extend_from_slice(&probe.call.request.wire);
        self.note_staged(probe, true);
    }

    #[inline(always)]
    fn note_staged(&mut self, entry: Entry, is_probe: bool) {
        self.staged += 1;
        self.sent_weight += entry.weight;
        self.sent.push_back(Sent { entry, released: false, is_probe });
    }

    #[inline]
    pub(in crate::connection) fn wrote(&mut self, count: usize, queue: &mut Queue, now: Instant) {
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
            self.partial = (count < len).then(|| (entry.call.clone(), count));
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
}
