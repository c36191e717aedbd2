//! The subscriber connection to each server.

use super::topics::{LinkId, Topics};
use crate::{
    config::Address,
    connection::{Connection, Deadline, Listener, Notice, Request},
    error::{Error, Result},
    exec::{Command, spec},
    node::Node,
};
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::{task::AbortHandle, time::Instant};

/// A subscriber owes no replies, so only a ping can show that its socket has died.
const PING_EVERY: Duration = Duration::from_secs(3);
/// Thousands of topics may be waiting for one server, and they share each attempt to reach it.
const SHARE_FAILURE_FOR: Duration = Duration::from_millis(50);

pub(super) struct Link {
    pub(super) id: LinkId,
    pub(super) connection: Connection,
    pinger: AbortHandle,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.pinger.abort();
    }
}

#[derive(Default)]
enum Place {
    #[default]
    Empty,
    Open(Arc<Link>),
    Failed(Instant, Error),
}

type SharedPlace = tokio::sync::Mutex<Place>;

#[derive(Default)]
pub(super) struct Links(Mutex<HashMap<Address, Arc<SharedPlace>>>);

impl Links {
    pub(super) async fn to(&self, node: &Node, topics: &Arc<Mutex<Topics>>) -> Result<Arc<Link>> {
        let shared = Arc::clone(self.0.lock().entry(node.dialer.address.clone()).or_default());
        let mut place = shared.lock().await;
        match &*place {
            Place::Open(link) if !link.connection.is_closed() => return Ok(Arc::clone(link)),
            Place::Failed(when, error) if when.elapsed() < SHARE_FAILURE_FOR => {
                return Err(error.clone());
            }
            _ => {}
        }
        let id = topics.lock().next_id();
        let postman = Box::new(Postman { link: id, topics: Arc::clone(topics) });
        let opened = Connection::open(&node.dialer, Some(postman)).await.map(|connection| {
            let pinger = tokio::spawn(ping(Arc::downgrade(&shared), node.dialer.config.timeout))
                .abort_handle();
            Arc::new(Link { id, connection, pinger })
        });
        *place =
            opened.clone().map_or_else(|error| Place::Failed(Instant::now(), error), Place::Open);
        opened
    }
}

/// Also closes the connection once no topic is on it.
async fn ping(place: Weak<SharedPlace>, timeout: Duration) {
    loop {
        tokio::time::sleep(PING_EVERY).await;
        let Some(shared) = place.upgrade() else { return };
        let mut place = shared.lock().await;
        let Place::Open(link) = &*place else { return };
        if Arc::strong_count(link) == 1 {
            *place = Place::Empty;
            return;
        }
        // The driver ends a socket that leaves this unanswered. Any answer will do, even a refusal.
        link.connection
            .send(Request::of(Command::new(spec!("PING")).encoder, Deadline::After(timeout)))
            .detach(drop);
    }
}

struct Postman {
    link: LinkId,
    topics: Arc<Mutex<Topics>>,
}

impl Listener for Postman {
    fn notice(&mut self, notice: Notice<'_>) {
        self.topics.lock().deliver(self.link, notice);
    }
}
