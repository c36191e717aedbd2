//! Each client's own list and sorted set, with pops that are often cancelled.

use crate::{
    comes_true,
    evidence::{Loss, Span},
    ms,
    round::Round,
    step::{Call, Fate, Step},
};
use redlatch::Result;
use std::{cell::RefCell, collections::HashMap};

/// The most elements that one pop takes.
const MOST_AT_ONCE: u64 = 2;

struct Queue {
    list: String,
    sorted: String,
    pushes: RefCell<Vec<Call>>,
    delivered: RefCell<Vec<u64>>,
    /// The pops that were dropped, or failed and may have run.
    unanswered: RefCell<Vec<Call>>,
    connections_lost_before: u64,
}

pub async fn run(round: &Round<'_>) {
    let queues =
        Vec::from_iter(round.clients.tested.iter().enumerate().map(|(client, db)| Queue {
            list: round.key(client, &format!("list:{client}")),
            sorted: round.key(client, &format!("sorted:{client}")),
            pushes: RefCell::default(),
            delivered: RefCell::default(),
            unanswered: RefCell::default(),
            connections_lost_before: db.stats().connections_lost,
        }));
    tokio::join!(
        round.repeat("push", async |step| {
            let (db, queue) = (&step.db, &queues[step.client]);
            let (call, answer) = match step.one_in(3) {
                true => step.call(db.zadd(&queue.sorted, (step.id, step.id))).await,
                false => step.call(db.rpush(&queue.list, step.id)).await,
            };
            queue.pushes.borrow_mut().push(call);
            answer.map(drop)
        }),
        round.repeat("pop", async |step| {
            let (db, queue) = (&step.db, &queues[step.client]);
            match step.roll(..3) {
                0 => queue.pop(&step, db.rpop(&queue.list)).await,
                1 => queue.pop(&step, db.lpop_count(&queue.list, MOST_AT_ONCE)).await,
                _ => {
                    let pop = async { Ok(db.zpopmax(&queue.sorted).await?.map(|(id, _)| id)) };
                    queue.pop(&step, pop).await
                }
            }
        }),
        round.repeat("blocking pop", async |step| {
            let (db, queue, wait) = (&step.db, &queues[step.client], ms(step.roll(10..250)));
            let pop = async {
                Ok(match step.one_in(3) {
                    true => db.bzpopmin::<(), _>(&queue.sorted, wait).await?.map(|(_, id, _)| id),
                    false => db.blpop::<(), _>(&queue.list, wait).await?.map(|(_, id)| id),
                })
            };
            queue.pop(&step, pop).await
        }),
    );
    for (queue, db) in queues.iter().zip(&round.clients.tested) {
        queue.audit(round, db).await;
    }
}

impl Queue {
    async fn pop<T: IntoIterator<Item = u64>>(
        &self,
        step: &Step<'_>,
        pop: impl IntoFuture<Output = Result<T>>,
    ) -> Option<()> {
        let (call, elements) = step.call(pop).await;
        if matches!(call.fate, Fate::Dropped | Fate::MayHaveRun) {
            self.unanswered.borrow_mut().push(call);
        }
        elements.map(|elements| self.delivered.borrow_mut().extend(elements))
    }

    /// Every element is delivered once or still there. Only a broken socket or a failover can lose
    /// one, and only through a pop that was not answered.
    async fn audit(&self, round: &Round<'_>, db: &redlatch::Client) {
        let (evidence, pushes) = (&round.evidence, self.pushes.take());
        let (mut copies, mut missing) = (HashMap::new(), Vec::new());
        // The last put-backs may still be on their way.
        let is_accounted_for = comes_true(async || {
            copies = self.count_copies(round).await;
            missing = Vec::from_iter(pushes.iter().filter(|push| {
                push.fate == Fate::Answered
                    && !copies.contains_key(&push.id)
                    && !evidence.allows(Loss::UnreplicatedWrites, push.span)
            }));
            let may_lose = db.stats().connections_lost > self.connections_lost_before
                || evidence.allows(Loss::UnreplicatedWrites, Span::since(round.began));
            let losable = self.unanswered.borrow().len() as u64 * MOST_AT_ONCE;
            missing.len() as u64 <= if may_lose { losable } else { 0 }
        });
        if !is_accounted_for.await {
            for push in missing {
                evidence.report(format!("the element of {push} is lost"));
            }
        }
        for push in &pushes {
            match (push.fate, copies.remove(&push.id).unwrap_or(0)) {
                (Fate::Unrun, 1..) => evidence.report(format!("{push} has run")),
                // A failover can undo its pop, at any time after the push.
                (_, 2..) => {
                    let what = format!("the element of {push} has doubled");
                    evidence.report_unless(
                        Loss::UnreplicatedWrites,
                        Span::since(push.span.from),
                        what,
                    );
                }
                _ => {}
            }
        }
        if !copies.is_empty() {
            evidence.report(format!("nobody pushed {:?} to {}", copies.keys(), self.list));
        }
    }

    async fn count_copies(&self, round: &Round<'_>) -> HashMap<u64, usize> {
        let admin = round.admin();
        let reads =
            (admin.lrange::<u64>(&self.list, 0, -1), admin.zrange::<u64>(&self.sorted, 0, -1));
        let (list, sorted) = admin.pipeline(reads).await.unwrap();
        let mut copies = HashMap::new();
        for id in [list, sorted, self.delivered.borrow().clone()].concat() {
            *copies.entry(id).or_default() += 1;
        }
        copies
    }
}
