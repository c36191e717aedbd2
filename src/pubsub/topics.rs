//! Who reads what. No I/O.

use super::{event::Message, mailbox::Mailbox};
use crate::{
    connection::Notice,
    error::{Error, Result},
    telemetry::Discreet,
};
use bytes::Bytes;
use std::{collections::HashMap, sync::Arc};
use tokio::sync::{Notify, oneshot};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Channel,
    Pattern,
    Shard,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Name(pub(super) Kind, pub(super) Bytes);

pub(super) type ReaderId = u64;
pub(super) type LinkId = u64;

#[derive(Default)]
pub(super) struct Topics {
    channels: HashMap<Bytes, Topic>,
    patterns: HashMap<Bytes, Topic>,
    shards: HashMap<Bytes, Topic>,
    mailboxes: HashMap<ReaderId, Arc<Mailbox>>,
    last_id: u64,
    closed: bool,
}

#[derive(Default)]
pub(super) struct Topic {
    readers: HashMap<ReaderId, Arc<Mailbox>>,
    /// Each becomes a reader on a confirmation asked for after it came, so it gets no earlier message.
    joiners: HashMap<ReaderId, Joiner>,
    /// Dropped once the server has been told, or no longer needs to be.
    leavers: Vec<oneshot::Sender<()>>,
    /// The only connection whose messages count.
    link: Option<LinkId>,
    health: Health,
    /// Wakes the topic's keeper.
    pub(super) changed: Arc<Notify>,
    /// Why it is not subscribed, for the timeouts of its joiners.
    pub(super) obstacle: Option<Error>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Health {
    #[default]
    Live,
    /// Its readers hold their gap until it is back.
    Interrupted,
    /// It may never be back, so its readers have had their gap.
    Refused,
}

struct Joiner {
    mailbox: Arc<Mailbox>,
    asked: bool,
    outcome: oneshot::Sender<Result<()>>,
}

impl Topics {
    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn register(&mut self, mailbox: &Arc<Mailbox>) -> ReaderId {
        let id = self.next_id();
        self.mailboxes.insert(id, Arc::clone(mailbox));
        if self.closed {
            mailbox.close();
        }
        id
    }

    pub(super) fn unregister(&mut self, id: ReaderId) {
        self.mailboxes.remove(&id);
    }

    pub(super) fn close(&mut self) {
        self.closed = true;
        self.mailboxes.values().for_each(|mailbox| mailbox.close());
    }

    #[inline]
    fn of_kind(&mut self, kind: Kind) -> &mut HashMap<Bytes, Topic> {
        match kind {
            Kind::Channel => &mut self.channels,
            Kind::Pattern => &mut self.patterns,
            Kind::Shard => &mut self.shards,
        }
    }

    pub(super) fn get(&mut self, Name(kind, name): &Name) -> Option<&mut Topic> {
        self.of_kind(*kind).get_mut(name)
    }

    /// Also says whether the topic is new, and so needs a keeper.
    pub(super) fn get_or_add(&mut self, Name(kind, name): &Name) -> (&mut Topic, bool) {
        let topics = self.of_kind(*kind);
        let is_new = !topics.contains_key(name);
        (topics.entry(name.clone()).or_default(), is_new)
    }

    pub(super) fn remove(&mut self, Name(kind, name): &Name) -> Option<Topic> {
        let topics = self.of_kind(*kind);
        let topic = topics.remove(name);
        if topics.len() < topics.capacity() / 8 {
            topics.shrink_to_fit();
        }
        topic
    }

    #[inline]
    pub(super) fn deliver(&mut self, link: LinkId, notice: Notice<'_>) {
        let (kind, name, message) = match notice {
            Notice::Message { channel, payload } => {
                (Kind::Channel, channel, Some(Message::new(channel, None, payload)))
            }
            Notice::ShardMessage { channel, payload } => {
                (Kind::Shard, channel, Some(Message::new(channel, None, payload)))
            }
            Notice::PatternMessage { pattern, channel, payload } => {
                (Kind::Pattern, pattern, Some(Message::new(channel, Some(pattern), payload)))
            }
            Notice::ShardEnded { channel } => (Kind::Shard, channel, None),
        };
        let Some(topic) = self.of_kind(kind).get_mut(name).filter(|topic| topic.link == Some(link))
        else {
            return;
        };
        let Some(message) = message else {
            topic.attach(None);
            return topic.changed.notify_waiters();
        };
        // A message proves the subscription, and can come before its keeper has seen the confirmation.
        topic.resume();
        let mut readers = topic.readers.values();
        if let Some(last) = readers.next() {
            readers.for_each(|reader| reader.push(message.clone()));
            last.push(message);
        }
    }
}

impl Topic {
    pub(super) fn join(
        &mut self,
        id: ReaderId,
        mailbox: &Arc<Mailbox>,
    ) -> oneshot::Receiver<Result<()>> {
        let (outcome, receiver) = oneshot::channel();
        self.joiners.insert(id, Joiner { mailbox: Arc::clone(mailbox), asked: false, outcome });
        self.leavers.clear();
        self.changed.notify_waiters();
        receiver
    }

    /// The receiver ends when the server no longer sends the topic for this reader's sake.
    pub(super) fn leave(&mut self, id: ReaderId) -> oneshot::Receiver<()> {
        self.joiners.remove(&id);
        if let Some(mailbox) =
            self.readers.remove(&id).filter(|_| self.health == Health::Interrupted)
        {
            mailbox.resume();
        }
        let (done, receiver) = oneshot::channel();
        if !self.is_wanted() {
            self.leavers.push(done);
            self.changed.notify_waiters();
        }
        receiver
    }

    pub(super) fn is_wanted(&self) -> bool {
        !self.readers.is_empty() || !self.joiners.is_empty()
    }

    pub(super) fn needs_asking(&self) -> bool {
        self.link.is_none() || self.health != Health::Live || !self.joiners.is_empty()
    }

    /// Notes the connection that the topic is on, or is about to be.
    pub(super) fn attach(&mut self, link: Option<LinkId>) {
        if std::mem::replace(&mut self.link, link) != link {
            self.interrupt();
        }
    }

    pub(super) fn asking(&mut self) {
        self.joiners.values_mut().for_each(|joiner| joiner.asked = true);
    }

    pub(super) fn confirmed(&mut self) {
        self.obstacle = None;
        // The server may have ended the subscription again already.
        if self.link.is_none() {
            return;
        }
        self.resume();
        for (id, joiner) in std::mem::take(&mut self.joiners) {
            if joiner.asked {
                self.readers.insert(id, joiner.mailbox);
                let _ = joiner.outcome.send(Ok(()));
            } else {
                self.joiners.insert(id, joiner);
            }
        }
    }

    /// The server said no. Joiners fail; readers hear of a gap now, as there may be no later chance.
    pub(super) fn refused(&mut self, error: &Error) {
        for joiner in std::mem::take(&mut self.joiners).into_values() {
            let _ = joiner.outcome.send(Err(error.clone()));
        }
        if self.health == Health::Interrupted && !self.readers.is_empty() {
            let cause = Discreet(error);
            tracing::warn!(%cause, "a subscription cannot be restored, and keeps trying");
            self.resume();
            self.health = Health::Refused;
        }
    }

    /// For a topic that has lost its keeper.
    pub(super) fn end(self) {
        self.readers.values().for_each(|reader| reader.close());
    }

    fn interrupt(&mut self) {
        if self.health == Health::Live {
            self.health = Health::Interrupted;
            self.readers.values().for_each(|reader| reader.interrupt());
        }
    }

    #[inline]
    fn resume(&mut self) {
        let was = std::mem::take(&mut self.health);
        if was == Health::Refused {
            self.readers.values().for_each(|reader| reader.interrupt());
        }
        if was != Health::Live {
            self.readers.values().for_each(|reader| reader.resume());
        }
    }
}
