//! A server that has stalled still runs what it was sent. If that is a pop, its reply is the only
//! record of the element, so the socket is read for a while after it has been given up.

use super::{dial::Stream, queue::Queue, session::Session, shutdown::Hold};
use crate::error::Error;
use std::time::Duration;
use tokio::{io::AsyncReadExt, time::Instant};

const LONGEST: Duration = Duration::from_mins(1);

pub(super) struct Lingering {
    pub(super) session: Session,
    pub(super) stream: Stream,
    pub(super) cause: Error,
}

impl Lingering {
    pub(super) async fn run(mut self, mut hold: Hold) {
        let Self { session, stream, .. } = &mut self;
        let reading = async {
            while session.owes_pop()
                && matches!(stream.read_buf(session.inbound.room()).await, Ok(1..))
                && session
                    .receive(usize::MAX, &mut Queue::default(), &mut None, Instant::now())
                    .is_ok()
            {}
        };
        tokio::select! {
            _ = tokio::time::timeout(LONGEST, reading) => {}
            () = hold.stopping() => {}
        }
    }
}

impl Drop for Lingering {
    fn drop(&mut self) {
        self.session.end(&self.cause);
    }
}
