//! Discovers a service's primary from its sentinels. Each is followed by itself, so that a dead or
//! frozen one delays nothing.

mod contact;
mod report;

use super::{Topology, hedge::most_telling, refresh::Requests, table::Kind};
use crate::{
    config::Address,
    connection::Dialer,
    error::{Error, Result},
};
use contact::Contact;
use futures::future::select_all;
use parking_lot::Mutex;
use report::{Belief, Report, weigh};
use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::{sync::Notify, time::Instant};

/// Events can be lost, so each sentinel is also asked this often.
const PERIOD: Duration = Duration::from_secs(1);
/// How long the first answer waits for the others, in case it has missed a failover.
const PATIENCE: Duration = Duration::from_millis(300);

struct Council {
    topology: Weak<Topology>,
    service: String,
    seeds: Vec<Address>,
    began: Instant,
    state: Mutex<State>,
    reported: Notify,
}

#[derive(Default)]
struct State {
    /// Every sentinel that is followed, with how asking it last went.
    latest: HashMap<Address, Option<Result<Report>>>,
    belief: Option<Belief>,
}

/// Keeps the table current until the client is gone.
pub(super) async fn follow(topology: Weak<Topology>, service: String) -> Option<()> {
    let config = Arc::clone(&topology.upgrade()?.nodes.config);
    let seeds: Vec<_> = config.seeds().cloned().collect();
    let (began, state, reported) = (Instant::now(), Mutex::default(), Notify::new());
    let council = Council { topology, service, seeds, began, state, reported };
    let mut followers = Vec::new();
    loop {
        let mut wanted = council.seeds.clone();
        let peers = council.state.lock().peers(&council.seeds);
        wanted.extend(peers.into_iter().map(|peer| config.reachable(peer)));
        for address in wanted {
            let latest = &mut council.state.lock().latest;
            if !latest.contains_key(&address) {
                latest.insert(address.clone(), None);
                followers.push(Box::pin(council.follow(address)));
            }
        }
        // The seeds are always followed, so there is at least one.
        let (ended, index) = tokio::select! {
            (ended, index, _) = select_all(&mut followers) => (ended, index),
            () = council.reported.notified() => continue,
        };
        ended?;
        drop(followers.remove(index));
    }
}

impl State {
    fn reports(&self) -> impl Iterator<Item = (&Address, &Report)> {
        self.latest.iter().filter_map(|(at, latest)| Some((at, latest.as_ref()?.as_ref().ok()?)))
    }

    /// The announced addresses of the sentinels that no seed leads to.
    fn peers(&self, seeds: &[Address]) -> Vec<Address> {
        let is_seed =
            |id: &str| self.reports().any(|(at, report)| report.id == id && seeds.contains(at));
        let peers = self.reports().flat_map(|(_, report)| &report.peers);
        peers.filter(|(id, _)| !is_seed(id)).map(|(_, address)| address.clone()).collect()
    }
}

impl Council {
    /// `Some` if this sentinel is no longer worth following, and `None` if the client is gone.
    async fn follow(&self, address: Address) -> Option<()> {
        let (dialer, mut pace) = {
            let topology = self.topology.upgrade()?;
            let (config, sockets) = (&topology.nodes.config, topology.nodes.sockets.clone());
            let dialer = Dialer::new(address.clone(), Arc::new(config.for_sentinels()), sockets);
            (dialer, topology.refresher.pace())
        };
        let mut kept: Option<Contact<'_>> = None;
        loop {
            let requests = pace.begin();
            let outcome = async {
                let contact = match kept.take() {
                    Some(contact) => contact,
                    None => Contact::open(&dialer, &self.service).await?,
                };
                let report = contact.report().await?;
                kept = Some(contact);
                Ok(report)
            };
            let outcome = outcome.await;
            if !self.take_in(&*self.topology.upgrade()?, &address, outcome, requests) {
                return Some(());
            }
            let is_urgent = self.state.lock().belief.is_none();
            match &kept {
                Some(contact) if contact.hears_events && !is_urgent => tokio::select! {
                    () = contact.news() => {}
                    () = pace.rest(PERIOD) => {}
                },
                Some(_) => pace.rest(Duration::ZERO).await,
                None => pace.rest(PERIOD).await,
            }
        }
    }

    /// Returns whether to go on following the sentinel.
    fn take_in(
        &self,
        topology: &Topology,
        from: &Address,
        outcome: Result<Report>,
        requests: Requests,
    ) -> bool {
        let mut state = self.state.lock();
        if let Err(cause) = &outcome {
            tracing::debug!(sentinel = %from, %cause, "cannot ask the sentinel");
        }
        let has_failed = outcome.is_err();
        let twin = outcome.as_ref().ok().and_then(|new| {
            state.reports().find(|(at, report)| report.id == new.id && *at != from).map(drop)
        });
        state.latest.insert(from.clone(), Some(outcome));
        // While none answers, nobody can say that a sentinel has been removed.
        let is_forgotten = || {
            let mut peers = state.peers(&self.seeds).into_iter();
            state.reports().next().is_some()
                && !peers.any(|peer| topology.nodes.config.reachable(peer) == *from)
        };
        if !self.seeds.contains(from) && (twin.is_some() || has_failed) && is_forgotten() {
            state.latest.remove(from);
            return false;
        }
        self.reported.notify_one();
        self.decide(topology, &mut state, requests);
        true
    }

    fn decide(&self, topology: &Topology, state: &mut State, requests: Requests) {
        let mut ids = HashSet::new();
        let reports = state.reports().map(|(_, report)| report);
        let reports: Vec<_> = reports.filter(|report| ids.insert(&report.id)).collect();
        let all_tried =
            self.seeds.iter().all(|seed| matches!(state.latest.get(seed), Some(Some(_))));
        if reports.is_empty() {
            if all_tried {
                let failures = state.latest.values().flatten().filter_map(|it| it.as_ref().err());
                let cause = most_telling(failures);
                let error =
                    Error::new(cause.kind(), "no sentinel names the primary").because(cause);
                topology.refresher.answer(requests, Err(error));
            }
            return;
        }
        let has_majority = reports.iter().all(|report| reports.len() * 2 > report.peers.len() + 1);
        if state.belief.is_none() && !(has_majority && all_tried) && self.began.elapsed() < PATIENCE
        {
            return;
        }
        if let Some(belief) = weigh(&reports, state.belief.as_ref()) {
            topology.install(Kind::Sentinel, std::slice::from_ref(&belief.shard));
            topology.check_on_replicas();
            state.belief = Some(belief);
        }
        topology.refresher.answer(requests, Ok(()));
    }
}
