//! The task that keeps one topic subscribed for as long as somebody reads it.

use super::{
    Hub,
    link::Link,
    topics::{Kind, Name, Topic},
};
use crate::{
    connection::{Answer, Backoff, Deadline, Pending, Request},
    error::{ErrorKind, Result},
    exec::{Command, Flags, Handle, Lane, Part, Plan, run, spec, within},
    node::Node,
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::{sync::Notify, time::Instant};

pub(super) struct Keeper {
    hub: Arc<Hub>,
    handle: Handle,
    name: Name,
    changed: Arc<Notify>,
    /// Where the topic was last asked for.
    place: Mutex<Option<(Arc<Node>, Arc<Link>)>>,
}

impl Keeper {
    pub(super) fn new(hub: &Arc<Hub>, handle: &Handle, name: Name, topic: &Topic) -> Self {
        let handle = Handle::default_view(Arc::clone(&handle.core));
        Self {
            hub: Arc::clone(hub),
            handle,
            name,
            changed: Arc::clone(&topic.changed),
            place: Mutex::default(),
        }
    }

    pub(super) async fn run(self) {
        let mut hold = self.handle.core.work.hold();
        tokio::select! {
            biased;
            () = hold.stopping() => {}
            () = self.keep() => {}
        }
    }

    async fn keep(&self) {
        loop {
            tokio::select! {
                biased;
                () = self.until(|topic| !topic.is_wanted()) => {}
                () = self.stay_subscribed() => {}
            }
            self.with_topic(|topic| topic.attach(None));
            if let Some(unsubscribed) = self.unsubscribe() {
                let _ = unsubscribed.await;
            }
            let mut topics = self.hub.topics.lock();
            if topics.get(&self.name).is_none_or(|topic| !topic.is_wanted()) {
                topics.remove(&self.name);
                return;
            }
        }
    }

    /// Returns when the topic is no longer wanted. Most of the time that is for `keep` to notice.
    async fn stay_subscribed(&self) {
        let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));
        while self.with_topic(|topic| topic.is_wanted()).unwrap_or(false) {
            // Boxed, so that a topic at rest is small.
            match Box::pin(self.subscribe()).await {
                Ok(()) => {
                    self.with_topic(Topic::confirmed);
                    backoff.reset();
                    self.wait_for_trouble().await;
                }
                Err(error)
                    if matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Connection) => {}
                Err(error) => {
                    self.with_topic(|topic| topic.refused(&error));
                    backoff.pause().await;
                }
            }
        }
    }

    async fn subscribe(&self) -> Result<()> {
        let Name(kind, name) = &self.name;
        let mut command = Command::new(match kind {
            Kind::Channel => spec!("SUBSCRIBE"),
            Kind::Pattern => spec!("PSUBSCRIBE"),
            Kind::Shard => spec!("SSUBSCRIBE"),
        });
        if *kind == Kind::Shard { command.key(name) } else { command.arg(name) }.flags =
            Flags::empty();
        let plan = Plan::lone(&mut command);
        let answer = run(&self.handle, &plan, self, self.handle.deadline()).await?;
        answer.parse().map_err(|error| plan.blame(0, error))
    }

    fn unsubscribe(&self) -> Option<Pending> {
        let (_, link) = self.place.lock().take()?;
        let (Name(kind, name), deadline) = (&self.name, Deadline::After(self.handle.timeout));
        let mut command = match kind {
            Kind::Channel => Command::new(spec!("UNSUBSCRIBE")),
            Kind::Pattern => Command::new(spec!("PUNSUBSCRIBE")),
            Kind::Shard => {
                return Some(link.connection.send(Request::sunsubscribe(name, deadline)));
            }
        };
        command.arg(name);
        Some(link.connection.send(Request::of(command.encoder, deadline)))
    }

    /// Waits until the topic has to be asked for again.
    async fn wait_for_trouble(&self) {
        let Some((node, link)) = self.place.lock().clone() else { return };
        let mut changes = self.handle.core.topology.changes();
        let moved = async { while self.belongs_on(&node) && changes.changed().await.is_ok() {} };
        tokio::select! {
            () = self.until(Topic::needs_asking) => return,
            _ = link.connection.closed() => {}
            () = moved => {}
        }
        self.with_topic(|topic| topic.attach(None));
    }

    fn belongs_on(&self, node: &Arc<Node>) -> bool {
        let (table, Name(kind, name)) = (self.handle.core.topology.table(), &self.name);
        match table.common_slot(std::iter::once(&name[..]).filter(|_| *kind == Kind::Shard)) {
            Ok(slot @ Some(_)) => Arc::ptr_eq(table.primary(slot), node),
            _ => table.primaries().any(|primary| Arc::ptr_eq(primary, node)),
        }
    }

    async fn until(&self, condition: fn(&Topic) -> bool) {
        loop {
            let changed = self.changed.notified();
            if self.with_topic(|topic| condition(topic)).unwrap_or(true) {
                return;
            }
            changed.await;
        }
    }

    fn with_topic<T>(&self, action: impl FnOnce(&mut Topic) -> T) -> Option<T> {
        self.hub.topics.lock().get(&self.name).map(action)
    }
}

#[async_trait]
impl Lane for Keeper {
    async fn send(&self, node: &Arc<Node>, part: Part<'_>, deadline: Instant) -> Result<Answer> {
        let link =
            within(deadline, "a connection", self.hub.links.to(node, &self.hub.topics)).await;
        let link = link.inspect_err(|error| {
            self.with_topic(|topic| topic.obstacle = Some(error.clone()));
        })?;
        if self.place.lock().as_ref().is_some_and(|(_, old)| old.id != link.id) {
            self.unsubscribe().into_iter().for_each(|unsubscribed| unsubscribed.detach(drop));
        }
        *self.place.lock() = Some((Arc::clone(node), Arc::clone(&link)));
        self.with_topic(|topic| {
            topic.attach(Some(link.id));
            topic.asking();
        });
        link.connection.send(part.request(deadline)).await
    }
}

impl Drop for Keeper {
    /// When the client closes or the runtime shuts down, the topic must not stay without a keeper.
    fn drop(&mut self) {
        let mut topics = self.hub.topics.lock();
        if topics.get(&self.name).is_some_and(|topic| Arc::ptr_eq(&topic.changed, &self.changed)) {
            topics.remove(&self.name).into_iter().for_each(Topic::end);
        }
    }
}
