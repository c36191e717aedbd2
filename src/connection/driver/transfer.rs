//! Moving requests from the callers to the socket, and replies back.

use super::{Driver, Role, deadlines::RECHECK};
use crate::{
    connection::{call::Call, dial::Stream, inbox::Order},
    error::{Error, Result},
};
use futures::FutureExt;
use std::{
    pin::pin,
    task::{Context, Poll},
};
use tokio::{io::AsyncReadExt, time::Instant};

/// After reading this much the driver lets those run who have something to read.
const READ_QUANTUM: usize = 32 << 10;
/// The same for a subscriber, whose readers send nothing that the server would be waiting for.
const NOTICE_QUANTUM: usize = 128 << 10;
/// After moving this much it lets every other socket and task have a turn.
const BULK_QUANTUM: usize = 512 << 10;

impl Driver {
    pub(super) fn read(
        &mut self,
        cx: &mut Context<'_>,
        stream: &mut Stream,
        now: Instant,
    ) -> Result<()> {
        let (mut total, mut answered) = (0, 0);
        let quantum = if self.listener.is_some() { NOTICE_QUANTUM } else { READ_QUANTUM };
        while total < quantum || (answered == 0 && self.listener.is_none()) {
            let Some(session) = self.session.as_mut().filter(|_| self.pace.allowance() > 0) else {
                return Ok(());
            };
            let Poll::Ready(count) = pin!(stream.read_buf(session.inbound.room())).poll(cx) else {
                return Ok(());
            };
            let count = count.map_err(broken)?;
            if count == 0 {
                return Err(Error::connection("the server closed the connection"));
            }
            total += count;
            self.pace.hearing(count, || (session.owed(), session.owed_work()), now);
            answered += self.receive(now)?;
            if total >= BULK_QUANTUM {
                let_others_run(cx);
                return Ok(());
            }
        }
        cx.waker().wake_by_ref();
        Ok(())
    }

    /// Hands out what has been read, as far as the pace allows.
    pub(super) fn receive(&mut self, now: Instant) -> Result<usize> {
        let Some(session) = &mut self.session else { return Ok(0) };
        let most = self.pace.allowance();
        let answered = session.receive(most, &mut self.queue, &mut self.listener, now)?;
        self.pace.answered(answered);
        Ok(answered)
    }

    /// Takes in new requests and orders. Returns false if it has put that off until the tasks that
    /// are ready have run.
    pub(super) fn collect(&mut self, cx: &mut Context<'_>, now: Instant) -> bool {
        let order = match self.inbox.collect(&mut self.collected, self.pace.too_few(), cx.waker()) {
            Ok(order) => order,
            Err(waiting) => {
                self.pace.put_off(waiting);
                let_others_run(cx);
                return false;
            }
        };
        self.pace.collected(self.collected.len());
        self.order = self.order.max(order);
        if self.order == Order::Serve
            && !self.role.is_side()
            && self.client_closing.poll_unpin(cx).is_ready()
        {
            self.order = Order::Finish;
        }
        let earliest = match self.role {
            Role::Side(_) => self.queue.admit(&mut self.collected, Call::diverted_deadline, now),
            _ => self.queue.admit(&mut self.collected, |call| call.request.deadline, now),
        };
        if let Some(deadline) = earliest {
            self.check_by(deadline.min(now + RECHECK));
        }
        true
    }

    pub(super) fn write(
        &mut self,
        cx: &mut Context<'_>,
        stream: &mut Stream,
        now: Instant,
    ) -> Result<()> {
        let Some(session) = &mut self.session else { return Ok(()) };
        let mut total = 0;
        loop {
            let was_idle = session.owed() == 0;
            let bytes = session.outgoing(&mut self.queue, now);
            if bytes.is_empty() {
                break;
            }
            let bytes = bytes.get(..BULK_QUANTUM).unwrap_or(bytes);
            let written = match stream.as_mut().poll_write(cx, bytes) {
                Poll::Ready(Ok(0)) => Err(std::io::ErrorKind::WriteZero.into()),
                Poll::Ready(written) => written,
                Poll::Pending => Ok(0),
            };
            session.wrote(written.as_ref().map_or(0, |count| *count), &mut self.queue, now);
            match written.map_err(broken)? {
                0 => return Ok(()),
                count => total += count,
            }
            self.pace.wrote(was_idle, now);
            if total >= BULK_QUANTUM {
                let_others_run(cx);
                return Ok(());
            }
        }
        match stream.as_mut().poll_flush(cx) {
            Poll::Ready(flushed) => flushed.map_err(broken),
            Poll::Pending => Ok(()),
        }
    }
}

/// Wakes this task once the ready ones have run and the runtime has looked for new events.
fn let_others_run(cx: &mut Context<'_>) {
    let _ = pin!(tokio::task::yield_now()).poll(cx);
}

fn broken(cause: std::io::Error) -> Error {
    Error::connection("the socket failed").with_source(cause)
}
