//! Decides what a consumer fetches next, and what to do when that fails.

use super::{
    delivery::Delivery,
    member::{Fetched, Member},
    sweep::Sweep,
};
use crate::{
    connection::{Backoff, after},
    error::{Error, ErrorKind, Result},
};
use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};
use tokio::time::{Instant, sleep};

/// A read that waited longer would be slow to notice a dead socket or a new primary.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Reader {
    member: Arc<Member>,
    batch_size: u64,
    ready: VecDeque<Fetched>,
    /// When the server last started the idle time of what is ready.
    ready_since: Instant,
    sweep: Option<Sweep>,
    next_sweep: Instant,
    /// The last read of new entries gave all that it asked for, so the next need not wait.
    has_backlog: bool,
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
            has_backlog: false,
            group_is_gone: false,
            backoff: Backoff::new(Duration::from_millis(10), LONGEST_WAIT),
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
                return Some(Ok(Delivery::new(Arc::clone(&self.member), fetched)));
            }
        }
    }

    /// Makes at most one step towards having entries ready.
    async fn refill(&mut self) -> Result<()> {
        if self.ready.is_empty() {
            self.fetch().await?;
        }
        // The caller may have been away during the first renewal too. More could go on for ever.
        self.renew_ready().await?;
        self.renew_ready().await
    }

    async fn fetch(&mut self) -> Result<()> {
        if self.group_is_gone {
            self.member.perform(|it| async move { it.create_group("0").await }).await?;
            self.group_is_gone = false;
        }
        let (fetched, at) = match self.sweep {
            Some(sweep) => self.sweep_a_page(sweep).await?,
            None => self.read_new().await?,
        };
        (self.ready, self.ready_since) = (fetched.into(), at);
        Ok(())
    }

    /// Entries that wait behind slow jobs would otherwise be overdue before their own job starts.
    async fn renew_ready(&mut self) -> Result<()> {
        if !self.ready.is_empty() && self.ready_since.elapsed() > self.member.claim_after / 4 {
            let ids = Vec::from_iter(self.ready.iter().map(|(entry, _)| entry.id));
            let (kept, at) = self.member.perform(|it| async move { it.renew(&ids).await }).await?;
            let kept: HashSet<_> = kept.into_iter().collect();
            self.ready.retain(|(entry, _)| kept.contains(&entry.id));
            self.ready_since = at;
        }
        Ok(())
    }

    /// Comes between any two sweeps, so that entries which keep failing cannot starve new ones.
    async fn read_new(&mut self) -> Result<(Vec<Fetched>, Instant)> {
        let wait = self.next_sweep.saturating_duration_since(Instant::now()).min(LONGEST_WAIT);
        let (count, wait) = (self.batch_size, (!self.has_backlog).then_some(wait));
        let fetched =
            self.member.perform(|it| async move { it.read_new(count, wait).await }).await?;
        self.has_backlog = fetched.0.len() as u64 == count;
        self.backoff.reset();
        if Instant::now() >= self.next_sweep {
            self.sweep = Some(Sweep::OVERDUE);
        }
        Ok(fetched)
    }

    async fn sweep_a_page(&mut self, sweep: Sweep) -> Result<(Vec<Fetched>, Instant)> {
        let size = self.batch_size;
        let page = self.member.perform(|it| async move { sweep.claim_page(&it, size).await });
        let ((fetched, rest), at) = page.await?;
        self.sweep = rest;
        if rest.is_none() && !sweep.own {
            self.next_sweep = after(at, self.member.claim_after / 2);
        }
        Ok((fetched, at))
    }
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
