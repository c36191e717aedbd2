//! Proof that a socket may use MULTI. Where it may not, the commands of a transaction would run one
//! by one, so the first transaction waits behind an empty one.

use super::{
    call::{Answer, Call, Expect, Request},
    clock::Deadline,
    queue::{Entry, Queue},
};
use crate::{
    error::{Error, Result},
    resp::{Buffer, error_line, frames},
};
use std::time::Duration;
use tokio::time::Instant;

const PROBE: &[u8] = b"*1\r\n$5\r\nMULTI\r\n*1\r\n$4\r\nEXEC\r\n";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Multi {
    Unproven,
    Asked,
    Allowed,
}

impl Multi {
    pub(super) fn probe(&mut self, timeout: Duration, now: Instant) -> Entry {
        *self = Self::Asked;
        let deadline = Deadline::After(timeout);
        let request =
            Request { wire: Buffer::copy_of(PROBE), replies: 2, deadline, expect: Expect::Replies };
        Entry::new(Call::new(request, None).0, deadline.resolve(now))
    }

    /// Takes the probe's answer. After an error the socket is of no more use.
    pub(super) fn judge(&mut self, answer: &Answer, queue: &mut Queue, now: Instant) -> Result<()> {
        let mut errors = frames(&answer.frames).map(error_line);
        match (errors.next().flatten(), errors.next().flatten()) {
            (Some(refusal), _) => {
                *self = Self::Unproven;
                if queue.first(now).is_some_and(|next| next.expect == Expect::Transaction)
                    && let Some(next) = queue.pop()
                {
                    next.fail(Error::from_server(refusal).with_command(b"MULTI"));
                }
            }
            (None, Some(stuck)) if !stuck.starts_with(b"EXECABORT") => {
                return Err(Error::connection("EXEC did not end a transaction")
                    .because(Error::from_server(stuck)));
            }
            (None, _) => *self = Self::Allowed,
        }
        Ok(())
    }
}
