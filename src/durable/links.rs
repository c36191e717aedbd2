//! A client's links, one for each primary.

use super::{Link, failure_of, history::History, link::unconfirmed};
use crate::{
    config::Address,
    connection::Answer,
    error::{Error, Result},
    exec::{Command, Flags, Handle, Lane, Part, Plan, run, within},
    node::{Kept, Node},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::{collections::HashMap, sync::Arc};
use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct Links {
    endpoints: Mutex<HashMap<Address, Arc<Endpoint>>>,
}

#[derive(Default)]
struct Endpoint {
    history: Arc<Mutex<History>>,
    link: Kept<Arc<Link>>,
    /// It is fair, so requests keep their order while the link is opened or its server is checked.
    turn: tokio::sync::Mutex<()>,
}

impl Endpoint {
    /// The link, if it needs no waiting for.
    fn ready(&self, node: &Arc<Node>) -> Option<Arc<Link>> {
        self.link.current().filter(|link| link.is_ready(node))
    }

    async fn link(&self, node: &Arc<Node>) -> Result<Arc<Link>> {
        let renew = |old: Option<Arc<Link>>| {
            let (node, history) = (Arc::clone(node), Arc::clone(&self.history));
            async move {
                match old.filter(|link| link.is_usable(&node)) {
                    Some(link) => link.refresh().await.map(|()| link),
                    None => Link::open(&node, history).await.map(Arc::new),
                }
            }
        };
        let link = self.link.get(|link| link.is_ready(node), renew).await;
        // Whatever failed, it was none of the caller's requests.
        link.map_err(|error| error.with_may_have_run(false))
    }
}

impl Links {
    /// The link to a node, with recent facts about its server. Callers get it in the order they asked,
    /// so each must be polled for as long as it waits.
    pub(crate) async fn to(&self, node: &Arc<Node>, deadline: Instant) -> Result<Arc<Link>> {
        let endpoint = self.endpoint(&node.dialer.address);
        if let Some(link) = endpoint.turn.try_lock().ok().and_then(|_turn| endpoint.ready(node)) {
            return Ok(link);
        }
        let in_turn = async {
            let _turn = endpoint.turn.lock().await;
            endpoint.link(node).await
        };
        Box::pin(within(deadline, "a connection", in_turn)).await
    }

    /// The same in no order, for a user's future, which may be left unpolled.
    pub(crate) async fn out_of_turn(
        &self,
        node: &Arc<Node>,
        deadline: Instant,
    ) -> Result<Arc<Link>> {
        let endpoint = self.endpoint(&node.dialer.address);
        match endpoint.ready(node) {
            Some(link) => Ok(link),
            None => Box::pin(within(deadline, "a connection", endpoint.link(node))).await,
        }
    }

    fn endpoint(&self, address: &Address) -> Arc<Endpoint> {
        let mut endpoints = self.endpoints.lock();
        match endpoints.get(address) {
            Some(endpoint) => Arc::clone(endpoint),
            None => Arc::clone(endpoints.entry(address.clone()).or_default()),
        }
    }

    /// Runs a script on a server that will not evict its keys, and waits until the replicas have it.
    ///
    /// The script is sent again after any lost reply, so it must be idempotent. It must also write on
    /// every run, because WAIT speaks only of the writes of its own connection.
    pub(crate) async fn write(
        &self,
        handle: &Handle,
        mut script: Command,
        deadline: Instant,
        observer: &impl Observer,
    ) -> Result<Answer> {
        script.flag(Flags::REPEATABLE).finish()?;
        run(handle, &Plan::lone(&mut script), &Replicated { links: self, observer }, deadline).await
    }
}

/// Follows a [`Links::write`] for callers that may stop waiting before it ends.
pub(crate) trait Observer: Sync {
    /// Called right before each attempt is queued. An error of any kind but `Connection` ends the write.
    fn sending(&self) -> Result<()>;

    /// Hears of each failed attempt and error reply, and of the wait for replicas before it begins.
    fn delayed(&self, why: &Error);

    /// Called in place of `sending` while the server is out of reach, and can end the write likewise.
    fn unreachable(&self) -> Result<()>;
}

struct Replicated<'a, O> {
    links: &'a Links,
    observer: &'a O,
}

#[async_trait]
impl<O: Observer> Lane for Replicated<'_, O> {
    async fn send(&self, node: &Arc<Node>, part: Part<'_>, deadline: Instant) -> Result<Answer> {
        let delayed = |why: &Error| self.observer.delayed(why);
        let link = self.links.to(node, deadline).await.inspect_err(delayed);
        let link = link.or_else(|error| self.observer.unreachable().and(Err(error)))?;
        link.refuse_eviction()?;
        self.observer.sending()?;
        let answer = link.send(part, deadline).await.inspect_err(delayed)?;
        if let Some(line) = failure_of(&answer) {
            delayed(&Error::from_server(line));
        } else if link.required_replicas() > 0 {
            delayed(&unconfirmed());
            link.replicated_by(deadline).await.inspect_err(delayed)?;
        }
        Ok(answer)
    }
}
