//! Read-then-commit under one lock, by the lasting clients and by new ones.

use crate::{
    evidence::Loss,
    journal::{Journal, check_no_update_is_lost},
    ms,
    outages::Outage,
    round::Round,
    step::Step,
};
use redlatch::{Client, LockGuard};
use std::{
    cell::{Cell, RefCell},
    rc::{Rc, Weak},
    time::Duration,
};
use tokio::time::sleep;

const LEASE: Duration = ms(700);
const SHORT_LEASE: Duration = ms(200);

struct Section {
    lock: String,
    journal: Journal,
    guards: RefCell<Vec<Weak<LockGuard>>>,
    last_fence: Cell<u64>,
}

pub async fn run(round: &Round<'_>) {
    // A lost write leaves its lease to run out, so a lock with holders on the faulty network is slow.
    let sections = [0, 1, 2, 3].map(|place| Section {
        lock: round.key(place, &format!("lock:{place}")),
        journal: Journal::new(round.key(place, &format!("committed:{place}")), Loss::Everything),
        guards: RefCell::default(),
        last_fence: Cell::default(),
    });
    let (shared, of_its_network) =
        (&sections[2], |step: &Step<'_>| &sections[usize::from(step.is_relayed())]);
    let newcomers = async {
        // A new client cannot know of a holder that an empty server has forgotten.
        if round.outage != Outage::EmptyRestart {
            let visit = async |step: Step<'_>| {
                sleep(ms(step.roll(..400))).await;
                let db = round.clients.newcomer(step.roll(2..=3) as u8);
                let outcome = shared.pass(&step, &db).await;
                if step.one_in(2) {
                    db.close().await;
                }
                outcome
            };
            round.repeat("lock of a new client", visit).await;
        }
    };
    tokio::join!(
        round.repeat("lock", async |step| of_its_network(&step).pass(&step, &step.db).await),
        round.repeat("lock of a second task", async |step| {
            if step.one_in(3) { shared } else { of_its_network(&step) }.pass(&step, &step.db).await
        }),
        round.repeat("lock that is renewed", async |step| sections[3].linger(&step).await),
        newcomers,
    );

    for Section { journal, .. } in sections {
        let entries = journal.audit(round).await;
        check_no_update_is_lost(round, &journal.key, &entries);
        let fences =
            entries.iter().map(|it| it.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
        if !fences.is_sorted_by(|earlier, later| earlier < later) {
            round.evidence.report(format!("the fences in {} do not rise", journal.key));
        }
    }
}

impl Section {
    async fn pass(&self, step: &Step<'_>, db: &Client) -> Option<()> {
        let lock = db.lock(&self.lock).ttl(LEASE).timeout(ms(1500));
        let guard = Rc::new(match step.one_in(5) {
            true => step.attempt(lock.try_acquire()).await??,
            false => step.attempt(lock.acquire()).await?,
        });
        self.admit(step, &guard);

        let key = &self.journal.key;
        let length = step.attempt(db.llen(key)).await?;
        sleep(ms(if step.one_in(100) { step.roll(..400) } else { step.roll(..4) })).await;
        let append = db.rpush(key, format!("{} {length} {}", step.id, guard.fence()));
        let outcome = self.journal.append(step, guard.commit(append)).await;
        if step.one_in(2) {
            step.attempt(Rc::into_inner(guard).unwrap().release()).await;
        }
        outcome
    }

    /// Behind the faulty network it holds on for many leases, so that renewals fail while rivals wait.
    async fn linger(&self, step: &Step<'_>) -> Option<()> {
        let lock = step.db.lock(&self.lock).ttl(SHORT_LEASE).timeout(ms(1000));
        let guard = Rc::new(step.attempt(lock.acquire()).await?);
        self.admit(step, &guard);
        if step.is_relayed() {
            let _ = guard.run(sleep(ms(step.roll(400..1200)))).await;
        }
        Some(())
    }

    /// Loss is final, so a guard that is held after another was seen held has overlapped with it.
    fn admit(&self, step: &Step<'_>, guard: &Rc<LockGuard>) {
        let mut guards = self.guards.borrow_mut();
        guards.retain(|other| other.upgrade().is_some_and(|other| other.is_held()));
        if guard.is_held() {
            if let Some(other) = guards.iter().find_map(Weak::upgrade) {
                step.report(format!("two holders: {guard:?} and {other:?}"));
            }
            let last = self.last_fence.replace(guard.fence());
            if guard.fence() <= last {
                step.report(format!("{guard:?} follows the fence {last}"));
            }
        }
        guards.push(Rc::downgrade(guard));
    }
}
