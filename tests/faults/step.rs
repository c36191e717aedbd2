//! One turn of one worker, whose calls may be dropped at any await or given almost no time.

use crate::{evidence::Span, ms, round::Round};
use fastrand::Rng;
use redlatch::{Client, Error, ErrorKind, Result};
use std::{
    cell::RefCell,
    fmt::Debug,
    future::poll_fn,
    ops::RangeBounds,
    pin::pin,
    task::Poll,
    time::{Duration, Instant},
};
use tokio::time::timeout;

/// What a caller knows of its call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Answered,
    Unrun,
    MayHaveRun,
    Dropped,
}

#[derive(Debug, Clone)]
pub struct Call {
    pub id: u64,
    pub feature: &'static str,
    pub client: usize,
    pub fate: Fate,
    pub span: Span,
    pub error: Option<Error>,
}

pub struct Step<'a> {
    pub db: Client,
    /// Tells this step's writes and replies from all others.
    pub id: u64,
    pub client: usize,
    round: &'a Round<'a>,
    feature: &'static str,
    dice: RefCell<Rng>,
}

impl<'a> Step<'a> {
    pub fn new(round: &'a Round<'a>, feature: &'static str, client: usize, mut dice: Rng) -> Self {
        let db = &round.clients.tested[client];
        let is_hasty = dice.u8(..10) == 0 && !round.is_calm();
        let db = if is_hasty { db.with_timeout(ms(dice.u64(1..20))) } else { db.clone() };
        Step { db, id: round.new_id(), client, round, feature, dice: dice.into() }
    }

    /// Whether its client is behind the faulty network.
    pub fn is_relayed(&self) -> bool {
        self.client < self.round.clients.tested.len() / 2
    }

    pub fn roll(&self, range: impl RangeBounds<u64>) -> u64 {
        self.dice.borrow_mut().u64(range)
    }

    pub fn one_in(&self, times: u64) -> bool {
        self.roll(..times) == 0
    }

    /// Gives the call's answer, unless it failed or was dropped.
    pub async fn attempt<T>(&self, call: impl IntoFuture<Output = Result<T>>) -> Option<T> {
        self.call(call).await.1
    }

    /// The same, with a record for the audit.
    pub async fn call<T>(&self, call: impl IntoFuture<Output = Result<T>>) -> (Call, Option<T>) {
        let began = Instant::now();
        let (fate, answer, error) = match self.perhaps_drop(call.into_future()).await {
            Some(Ok(answer)) => (Fate::Answered, Some(answer), None),
            Some(Err(error)) if error.may_have_run() => (Fate::MayHaveRun, None, Some(error)),
            Some(Err(error)) => (Fate::Unrun, None, Some(error)),
            None => (Fate::Dropped, None, None),
        };
        if let Some(error) = error.as_ref().filter(|error| !comes_of_a_fault(error)) {
            self.report(format!("no fault explains the error {error:?}"));
        }
        self.round.tally.called(fate);
        let Self { id, feature, client, .. } = *self;
        (Call { id, feature, client, fate, span: Span::since(began), error }, answer)
    }

    pub async fn perhaps_drop<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        if self.round.is_calm() {
            return Some(future.await);
        }
        match self.roll(..16) {
            0 => drop_after_polls(future, self.roll(1..4), false).await,
            1 | 2 => drop_after_polls(future, self.roll(1..4), true).await,
            3 => {
                let patience = Duration::from_micros(1 << self.roll(8..18));
                timeout(patience, future).await.ok()
            }
            _ => Some(future.await),
        }
    }

    pub fn expect_reply<T: PartialEq + Debug>(&self, found: T, wanted: T) {
        if found != wanted {
            let [found, wanted] = [found, wanted].map(|it| format!("{it:?}"));
            self.report(format!("the reply is {found:.80}, in place of {wanted:.80}"));
        }
    }

    pub fn report(&self, what: String) {
        self.round.evidence.report(self.describe(&what));
    }

    pub fn describe(&self, what: &str) -> String {
        format!("{} {} of client {}: {what}", self.feature, self.id, self.client)
    }
}

impl std::fmt::Display for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { id, feature, client, fate, error, .. } = self;
        write!(f, "{feature} {id} of client {client} ({fate:?}")?;
        error.iter().try_for_each(|error| write!(f, ": {error}"))?;
        f.write_str(")")
    }
}

/// With `once_woken`, the future is dropped only when what it waits for has come.
async fn drop_after_polls<T>(
    future: impl Future<Output = T>,
    mut polls: u64,
    once_woken: bool,
) -> Option<T> {
    let mut future = pin!(future);
    poll_fn(|cx| {
        let Some(left) = polls.checked_sub(1) else { return Poll::Ready(None) };
        polls = left;
        match future.as_mut().poll(cx) {
            Poll::Pending if polls == 0 && !once_woken => Poll::Ready(None),
            outcome => outcome.map(Some),
        }
    })
    .await
}

fn comes_of_a_fault(error: &Error) -> bool {
    use ErrorKind::*;
    matches!(error.kind(), Connection | Timeout | Conflict | LockLost | NotReplicated)
}
