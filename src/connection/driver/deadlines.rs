//! One timer for the deadlines of all requests, and for the checks that go with it.

use super::{Driver, STALL};
use crate::{
    connection::{clock::after, session::Session},
    error::Result,
};
use std::{task::Context, time::Duration};
use tokio::time::Instant;

/// How often a connection with work looks for callers that have gone, and for a dead socket.
pub(super) const RECHECK: Duration = Duration::from_millis(100);
/// Spaces out the checks of a long queue, so that they take a small share of the time.
const CHECK_SPACING_PER_REQUEST: Duration = Duration::from_nanos(500);

impl Driver {
    pub(super) fn check_by(&mut self, when: Instant) {
        let when = when.max(self.earliest_check);
        if self.next_check.is_none_or(|next| when < next) {
            self.next_check = Some(when);
            match &mut self.timer {
                Some(timer) => timer.as_mut().reset(when),
                none => *none = Some(Box::pin(tokio::time::sleep_until(when))),
            }
        }
    }

    /// Enforces the deadlines. Fails if the socket counts as dead.
    pub(super) fn keep_time(&mut self, cx: &mut Context<'_>, now: Instant) -> Result<()> {
        while let (Some(due), Some(timer)) = (self.next_check, &mut self.timer) {
            if timer.as_mut().poll(cx).is_pending() {
                break;
            }
            let now = now.max(due);
            let requests = self.queue.len() + self.session.as_ref().map_or(0, Session::owed);
            let spacing = CHECK_SPACING_PER_REQUEST
                .saturating_mul(u32::try_from(requests).unwrap_or(u32::MAX));
            (self.next_check, self.earliest_check) = (None, after(now, spacing));
            self.collected.shrink_to(requests * 4);
            self.inbox.shrink_to(requests * 4);
            if requests > 0 {
                self.check_by(now + RECHECK);
            }
            if self.role.is_shared()
                && self.session.as_ref().is_some_and(|it| it.silence(now) >= STALL)
            {
                self.dialer.oversight.report_stall();
            }
            self.queue.sweep(now).into_iter().for_each(|deadline| self.check_by(deadline));
            if let Some(deadline) =
                self.session.as_mut().map(|session| session.check(now)).transpose()?.flatten()
            {
                self.check_by(deadline);
            }
        }
        Ok(())
    }
}
