//! Decides what a consumer fetches next, and what to do when that fails.

use super::{
    delivery::Delivery,
    member::{Fetched, Member},
};
use crate::{
    client::StreamId,
    connection::{Backoff, after},
    error::{Error, ErrorKind, Result},
};
use std::{
    collections::{HashSet, VecDeque},
    ops::Bound,
    sync::Arc,
    time::Duration,
};
use tokio::time::{Instant, sleep};

/// A read that waited longer would be slow to notice a dead socket or a new primary.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// A walk through pending entries, a page at a time.
#[derive(Clone, Copy)]
struct Sweep {
    /// This consumer's own, however recent, instead of everybody's overdue ones.
    own: bool,
    after: StreamId,
}

impl Sweep {
    const OWN: Self = Self { own: true, after: StreamId::ZERO };
    const OVERDUE: Self = Self { own: false, after: StreamId::ZERO };
}

pub(super) struct Reader {
    member: Arc<Member>,
    batch_size: u64,
    ready: VecDeque<Fetched>,
    /// When the server last started the idle time of what is ready.
    ready_since: Instant,
    sweep: Option<Sweep>,
    next_sweep: Instant,
    group_is_gone: bool,
    backoff: Backoff,
    /// Owed before the next attempt. It is kept here so that an error reaches the caller first.
    pause: Duration,
}

impl Reader {
    pub(super) fn new(member: Arc<Member>, batch_size: u64, has_past: bool) -> Self {
        Self {
            member,
            batch_size,
            ready: VecDeque::new(),
            ready_since: Instant::now(),
            sweep: has_past.then_some(Sweep::OWN),
            next_sweep: Instant::now(),
            group_is_gone: false,
            backoff: fresh_backoff(),
            pause: Duration::ZERO,
        }
    }

    /// `None` once the client is closed.
    pub(super) async fn next(&mut self) -> Option<Result<Delivery>> {
        loop {
            self.member.client.handle.ensure_open().ok()?;
            if !self.pause.is_zero() {
                sleep(std::mem::take(&mut self.pause)).await;
            }
            match self.refill().await {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::Closed => return None,
                Err(error) => {
                    // The reply that was lost may have held entries.
                    self.sweep = Some(Sweep::OWN);
                    self.ready.clear();
                    self.group_is_gone |= error.code() == Some("NOGROUP");
                    self.pause = self.backoff.next_pause();
                    if !may_pass(&error) {
                        return Some(Err(error));
                    }
                    // The server's own text names the key and the group.
                    let (kind, code) = (error.kind(), error.code());
                    tracing::warn!(
                        ?kind,
                        code,
                        "a consumer cannot read its stream, and tries again"
                    );
                }
            }
            if let Some(fetched) = self.ready.pop_front() {
                return Some(Ok(Delivery::new(
                    Arc::clone(&self.member),
                    fetched,
                    self.ready_since,
                )));
            }
        }
    }

    /// Makes at most one step towards having entries ready.
    async fn refill(&mut self) -> Result<()> {
        if !self.ready.is_empty() {
            return self.renew_ready().await;
        }
        if self.group_is_gone {
            self.member.create_group("0").await?;
            self.group_is_gone = false;
        }
        let fetched = match self.sweep {
            Some(sweep) => self.sweep_a_page(sweep).await?,
            None => self.read_new().await?,
        };
        (self.ready, self.ready_since) = (fetched.into(), Instant::now());
        Ok(())
    }

    /// Entries that wait behind slow jobs would otherwise be overdue before their own job starts.
    async fn renew_ready(&mut self) -> Result<()> {
        if self.ready_since.elapsed() > self.member.claim_after / 4 {
            let ids = Vec::from_iter(self.ready.iter().map(|(entry, _)| entry.id));
            let kept: HashSet<_> =
                self.member.renew(&ids, self.ready_since).await?.into_iter().collect();
            self.ready.retain(|(entry, _)| kept.contains(&entry.id));
            self.ready_since = Instant::now();
        }
        Ok(())
    }

    /// Comes between any two sweeps, so that entries which keep failing cannot starve new ones.
    async fn read_new(&mut self) -> Result<Vec<Fetched>> {
        let wait = self.next_sweep.saturating_duration_since(Instant::now()).min(LONGEST_WAIT);
        let fetched = self.member.read_new(self.batch_size, wait).await?;
        self.backoff = fresh_backoff();
        if Instant::now() >= self.next_sweep {
            self.sweep = Some(Sweep::OVERDUE);
        }
        Ok(fetched)
    }

    async fn sweep_a_page(&mut self, sweep: Sweep) -> Result<Vec<Fetched>> {
        let Member { client, key, group, name, claim_after, in_hand } = &*self.member;
        let ids = (Bound::Excluded(sweep.after), Bound::Unbounded);
        let page = client.xpending_range(key, group, ids, self.batch_size);
        let (min_idle, page) =
            if sweep.own { (Duration::ZERO, page.consumer(name)) } else { (*claim_after, page) };
        let mut page = page.min_idle(min_idle).await?;
        let is_full = page.len() as u64 == self.batch_size;
        self.sweep = page.last().filter(|_| is_full).map(|last| Sweep { after: last.id, ..sweep });
        if self.sweep.is_none() && !sweep.own {
            self.next_sweep = after(Instant::now(), *claim_after / 2);
            // Tidying is optional: a user who may not run scripts can still consume.
            let _ = self.member.forget_idle_names().await;
        }
        page.retain(|entry| !in_hand.lock().contains(&entry.id));
        self.member.claim(&page, min_idle).await
    }
}

fn fresh_backoff() -> Backoff {
    Backoff::new(Duration::from_millis(10), LONGEST_WAIT)
}

/// Whether trying again can cure this without anybody's help.
fn may_pass(error: &Error) -> bool {
    const PASSING: [&str; 8] = [
        "NOGROUP",
        "UNBLOCKED",
        "READONLY",
        "LOADING",
        "BUSY",
        "MASTERDOWN",
        "CLUSTERDOWN",
        "TRYAGAIN",
    ];
    matches!(error.kind(), ErrorKind::Connection | ErrorKind::Timeout)
        || error.code().is_some_and(|code| PASSING.contains(&code))
}
