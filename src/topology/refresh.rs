//! The one background task that keeps the table current, and the ways to hurry it.

use super::{Topology, cluster, sentinel, table::Kind};
use crate::{
    config::Address,
    error::{Error, Result},
    task::Owned,
};
use parking_lot::Mutex;
use std::{sync::Weak, time::Duration};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

/// However much trouble there is, looks are this far apart, give or take a quarter.
const LEAST_GAP: Duration = Duration::from_millis(200);
/// The same for news that calls can do without.
const LEISURELY_GAP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Refresher {
    /// Counts the requests for a look.
    asked: watch::Sender<u64>,
    /// The last request that has been seen to, and how that failed.
    answered: watch::Sender<(u64, Option<Error>)>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    task: Option<Owned>,
    last_asked: Option<Instant>,
    /// A server that is likely to know more than the others.
    lead: Option<Address>,
}

/// Stands for the requests that were made before a look began.
#[derive(Clone, Copy)]
pub(super) struct Requests(u64);

impl Refresher {
    pub(super) fn pace(&self) -> Pace {
        Pace(self.asked.subscribe())
    }

    pub(super) fn answer(&self, Requests(requests): Requests, outcome: Result<()>) {
        self.answered.send_modify(|answered| *answered = (requests.max(answered.0), outcome.err()));
    }

    pub(super) fn has_lead(&self) -> bool {
        self.state.lock().lead.is_some()
    }

    pub(super) fn take_lead(&self) -> Option<Address> {
        self.state.lock().lead.take()
    }
}

/// Tells a loop when to look.
pub(super) struct Pace(watch::Receiver<u64>);

impl Pace {
    pub(super) fn begin(&mut self) -> Requests {
        Requests(*self.0.borrow_and_update())
    }

    /// Waits for a request, or for about `period`.
    pub(super) async fn rest(&mut self, period: Duration) {
        let jittered = |duration: Duration| duration.mul_f64(0.75 + fastrand::f64() / 2.0);
        sleep(jittered(LEAST_GAP)).await;
        let _ = timeout(jittered(period.saturating_sub(LEAST_GAP)), self.0.changed()).await;
    }
}

impl Topology {
    /// Has the deployment looked at again, and gives the outcome of that look. The future does not
    /// keep the client alive.
    pub(crate) fn refresh(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        let (request, mut hold) = (self.ask(), self.nodes.sockets.hold());
        let mut answered = self.refresher.answered.subscribe();
        async move {
            let answer = async {
                let answer = answered.wait_for(|(answered, _)| *answered >= request).await;
                answer.map_err(|_| Error::closed())?.1.clone().map_or(Ok(()), Err)
            };
            tokio::select! {
                outcome = answer => outcome,
                () = hold.stopping() => Err(Error::closed()),
            }
        }
    }

    /// For signs that the table is wrong in a way that holds calls up. It is rate-limited, and does
    /// nothing on a single server.
    pub(crate) fn refresh_soon(&self) {
        if matches!(self.table().kind, Kind::Cluster | Kind::Sentinel) {
            self.ask();
        }
    }

    /// For signs that may mean nothing, or that have been dealt with.
    pub(crate) fn refresh_eventually(&self) {
        let last_asked = self.refresher.state.lock().last_asked;
        if last_asked.is_none_or(|at| at.elapsed() >= LEISURELY_GAP) {
            self.refresh_soon();
        }
    }

    /// For a redirect from a server that has not said what it is.
    pub(crate) fn suspect_cluster(&self) {
        self.ask();
    }

    pub(super) fn refresh_from(&self, lead: &Address) {
        self.refresher.state.lock().lead = Some(lead.clone());
        self.ask();
    }

    pub(super) fn ask(&self) -> u64 {
        let mut request = 0;
        self.refresher.state.lock().last_asked = Some(Instant::now());
        self.refresher.asked.send_modify(|asked| {
            *asked += 1;
            request = *asked;
        });
        self.start_refresher();
        request
    }

    pub(super) fn start_refresher(&self) {
        Owned::keep_running(&mut self.refresher.state.lock().task, || self.keep_current());
    }

    fn keep_current(&self) -> impl Future<Output = ()> + Send + use<> {
        let (topology, mut hold) = (Weak::clone(&self.nodes.topology), self.nodes.sockets.hold());
        let service = self.nodes.config.service().map(str::to_owned);
        async move {
            let work = async {
                match service {
                    Some(service) => sentinel::follow(topology, service).await,
                    None => cluster::follow(topology).await,
                }
            };
            tokio::select! {
                biased;
                () = hold.stopping() => {}
                _ = work => {}
            }
        }
    }
}
