//! A client's links, one for each primary.

use super::{Link, Time, failure_of, history::History, link::unconfirmed, now};
use crate::{
    config::Address,
    connection::Answer,
    error::{Error, Result},
    exec::{Command, Flags, Handle, Lane, Part, Plan, run, within},
    node::Node,
};
use parking_lot::Mutex;
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::time::Instant;

/// For this long a failure to connect also answers those who ask next.
const FAILURE_STANDS: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Links {
    endpoints: Mutex<HashMap<Address, Arc<Endpoint>>>,
}

#[derive(Default)]
struct Endpoint {
    history: Arc<Mutex<History>>,
    /// It is fair, so requests keep their order while one caller connects or checks the server.
    current: tokio::sync::Mutex<Current>,
}

#[derive(Default)]
enum Current {
    #[default]
    Unopened,
    Open(Arc<Link>),
    Failed(Time, Error),
}

impl Links {
    /// The link to a node, with recent facts about its server.
    pub(crate) async fn to(&self, node: &Arc<Node>, deadline: Instant) -> Result<Arc<Link>> {
        let endpoint = self.endpoint(&node.dialer.address);
        let asked = now();
        let link = async {
            let mut current = endpoint.current.lock().await;
            let link = match &*current {
                Current::Open(link) if link.is_usable(node) => {
                    link.refresh().await.map(|()| Arc::clone(link))
                }
                Current::Failed(at, error) if asked < *at + FAILURE_STANDS => {
                    return Err(error.clone());
                }
                _ => Box::pin(Link::open(node, Arc::clone(&endpoint.history))).await.map(Arc::new),
            };
            // Whatever failed, it was none of the caller's requests.
            let link = link.map_err(|error| error.with_may_have_run(false));
            *current =
                link.clone().map_or_else(|error| Current::Failed(now(), error), Current::Open);
            link
        };
        within(deadline, "a connection", link).await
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
}

struct Replicated<'a, O> {
    links: &'a Links,
    observer: &'a O,
}

impl<O: Observer> Lane for Replicated<'_, O> {
    async fn send(&self, node: &Arc<Node>, part: Part<'_>, deadline: Instant) -> Result<Answer> {
        let delayed = |why: &Error| self.observer.delayed(why);
        let link = self.links.to(node, deadline).await.inspect_err(delayed)?;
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
