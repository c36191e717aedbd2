//! The subscriber connection to each server.

use super::topics::{LinkId, Topics};
use crate::{
    config::Address,
    connection::{Connection, Deadline, Dialer, Listener, Notice, Request},
    error::Result,
    exec::{Command, spec},
    node::{Kept, Node},
    task::{Owned, spawn},
};
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

/// A subscriber owes no replies, so only a ping can show that its socket has died.
const PING_EVERY: Duration = Duration::from_secs(3);

pub(super) struct Link {
    pub(super) id: LinkId,
    pub(super) connection: Connection,
    _pinger: Owned,
}

type Place = Kept<Arc<Link>>;

#[derive(Default)]
pub(super) struct Links(Mutex<HashMap<Address, Arc<Place>>>);

impl Links {
    pub(super) async fn to(&self, node: &Node, topics: &Arc<Mutex<Topics>>) -> Result<Arc<Link>> {
        let place = Arc::clone(self.0.lock().entry(node.dialer.address.clone()).or_default());
        let open = |_| open(Arc::clone(&node.dialer), Arc::clone(topics), Arc::downgrade(&place));
        place.get(|link| !link.connection.is_closed(), open).await
    }
}

async fn open(
    dialer: Arc<Dialer>,
    topics: Arc<Mutex<Topics>>,
    place: Weak<Place>,
) -> Result<Arc<Link>> {
    let id = topics.lock().next_id();
    let connection =
        Connection::open(&dialer, Some(Box::new(Postman { link: id, topics }))).await?;
    let _pinger = Owned(spawn(ping(place, dialer.config.timeout))?);
    Ok(Arc::new(Link { id, connection, _pinger }))
}

/// Also closes the connection once no topic is on it.
async fn ping(place: Weak<Place>, timeout: Duration) {
    loop {
        tokio::time::sleep(PING_EVERY).await;
        let Some(place) = place.upgrade() else { return };
        place.forget_if(|link| Arc::strong_count(link) == 1);
        let Some(link) = place.current() else { return };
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
