//! The tie between the connections to one server and whoever knows that server's place in the
//! deployment: trouble is reported one way, and retirement the other.

use super::{
    call::Answer,
    dial::{Dialer, Socket},
    inbox::{Inbox, Order},
};
use crate::{
    error::{Error, Result},
    resp::Encoder,
};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use std::{
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::watch,
    time::timeout,
};

/// Room for CLUSTER SLOTS with every slot in a range of its own.
const LARGEST_ANSWER: usize = 16 << 20;

pub(crate) trait Overseer: Send + Sync {
    /// Stands in for every dial, and so can vet the socket that `Dialer::dial_unvetted` gives.
    fn dial<'a>(&'a self, dialer: &'a Dialer) -> BoxFuture<'a, Result<Socket>>;

    /// The shared connection owes a reply and has been silent for a while.
    fn stalled(&self);

    /// Whether another server can take its requests, so that they should not wait for this one.
    fn has_stand_in(&self) -> bool;
}

#[derive(Default)]
pub(crate) struct Oversight {
    overseer: Option<Box<dyn Overseer>>,
    retired: watch::Sender<bool>,
    inboxes: Mutex<Vec<Weak<Inbox>>>,
}

impl Oversight {
    pub(crate) fn by(overseer: impl Overseer + 'static) -> Self {
        Self { overseer: Some(Box::new(overseer)), ..Self::default() }
    }

    /// Ends the use of the server for good. No connection starts another request, those that are
    /// unwritten fail as such, and each socket closes once its replies are in or have stopped coming.
    pub(crate) fn retire(&self) {
        let mut inboxes = self.inboxes.lock();
        self.retired.send_replace(true);
        inboxes.drain(..).filter_map(|inbox| inbox.upgrade()).for_each(|it| it.order(Order::Leave));
    }

    pub(crate) fn is_retired(&self) -> bool {
        *self.retired.borrow()
    }

    /// Cancel-safe.
    pub(crate) async fn retired(&self) {
        let _ = self.retired.subscribe().wait_for(|retired| *retired).await;
    }

    pub(super) fn report_stall(&self) {
        self.overseer.iter().for_each(|overseer| overseer.stalled());
    }

    pub(super) fn enlist(&self, inbox: &Arc<Inbox>) {
        let mut inboxes = self.inboxes.lock();
        if self.is_retired() {
            return inbox.order(Order::Leave);
        }
        inboxes.retain(|inbox| inbox.strong_count() > 0);
        inboxes.push(Arc::downgrade(inbox));
    }
}

impl Socket {
    /// One exchange ahead of any request. After an error the socket is of no more use.
    pub(crate) async fn ask(&mut self, command: Encoder, limit: Duration) -> Result<Answer> {
        let failed = |cause| Error::connection("the socket failed").with_source(cause);
        let exchange = async {
            self.stream.write_all(command.wire()).await.map_err(failed)?;
            self.stream.flush().await.map_err(failed)?;
            while self.inbound.next_frame()?.is_none() {
                let count = self.stream.read_buf(self.inbound.room()).await.map_err(failed)?;
                if count == 0 || self.inbound.expected_size() > LARGEST_ANSWER {
                    return Err(Error::connection("the server gave no answer that can be read"));
                }
            }
            Ok(self.inbound.take_answer())
        };
        let late = |_| Error::connection("the server did not answer in time");
        timeout(limit, exchange).await.map_err(late)?
    }
}

impl Dialer {
    /// What a request gets that was meant for a retired server.
    pub(crate) fn retirement(&self) -> Error {
        Error::connection(format!("{} has lost its place in the deployment", self.address))
    }

    /// Only an error of kind `Connection` is worth another try.
    pub(crate) async fn dial(&self) -> Result<Socket> {
        let Some(overseer) = &self.oversight.overseer else { return self.dial_unvetted().await };
        tokio::select! {
            biased;
            () = self.oversight.retired() => Err(self.retirement()),
            socket = overseer.dial(self) => socket,
        }
    }

    pub(super) fn has_stand_in(&self) -> bool {
        self.oversight.overseer.as_ref().is_some_and(|overseer| overseer.has_stand_in())
    }
}
