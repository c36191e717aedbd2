//! The callers of the lock, and what must be true of their guards.

use super::{MS, World};
use crate::lock::{
    machine::{Ticket, Verdict},
    protocol::{Terms, Token},
};

pub(super) struct Task {
    process: usize,
    terms: Terms,
    rounds: u8,
    waits: bool,
    state: State,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    Away,
    Waiting(Ticket),
    Holding(Guard),
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Guard {
    ticket: Ticket,
    token: Token,
    fence: u64,
    seen_lost: bool,
    unanswered_commit: bool,
}

impl Task {
    pub(super) fn is_done(&self) -> bool {
        self.rounds == 0
    }
}

impl World<'_> {
    pub(super) fn spawn_task(&mut self, process: usize, terms: Terms) {
        let rounds = self.rng.u8(2..=4);
        self.tasks.push(Task { process, terms, rounds, waits: true, state: State::Away });
        self.next_round(self.tasks.len() - 1);
    }

    fn next_round(&mut self, task: usize) {
        let this = &mut self.tasks[task];
        this.state = State::Away;
        this.rounds -= 1;
        if this.rounds > 0 {
            let (process, pause) = (this.process, self.some_time(self.ttl / 2));
            self.tasks[task].waits = self.chance(85);
            self.after(pause, Some(process), move |world| world.acquire(task));
        }
    }

    fn acquire(&mut self, task: usize) {
        let Task { process, terms, waits, .. } = self.tasks[task];
        let ticket = self.tell(process, |machine, now| machine.enqueue(terms, waits, task, now));
        self.tasks[task].state = State::Waiting(ticket);
        if self.chance(25) {
            let patience = self.some_time(self.ttl);
            self.after(patience, Some(process), move |world| {
                if world.tasks[task].state == State::Waiting(ticket) {
                    world.tally.count("cancellations");
                    world.tell(process, |machine, now| machine.cancel(ticket, now));
                    world.next_round(task);
                }
            });
        }
    }

    pub(super) fn wake(&mut self, task: usize, verdict: Verdict) {
        let Task { process, waits, state: State::Waiting(ticket), .. } = self.tasks[task] else {
            return;
        };
        if verdict != Verdict::Offered {
            assert!(!waits, "seed {}: a waiter was turned away: {verdict:?}", self.seed);
            return self.next_round(task);
        }
        let parked =
            if self.chance(3) { self.rng.u64(0..2 * self.ttl) } else { self.rng.u64(0..50) };
        self.after(parked, Some(process), move |world| {
            if world.tasks[task].state == State::Waiting(ticket) {
                match world.tell(process, |machine, now| machine.accept(ticket, now)) {
                    Some((token, fence)) => {
                        world.hold(
                            task,
                            Guard {
                                ticket,
                                token,
                                fence,
                                seen_lost: false,
                                unanswered_commit: false,
                            },
                        );
                    }
                    None => {
                        world.tally.count("lapsed offers");
                        world.acquire(task);
                    }
                }
            }
        });
    }

    fn hold(&mut self, task: usize, guard: Guard) {
        assert!(guard.fence > self.last_fence, "seed {}: the fence did not rise", self.seed);
        self.last_fence = guard.fence;
        self.tally.count(if guard.fence.is_multiple_of(64) { "guards" } else { "passes" });
        self.tasks[task].state = State::Holding(guard);
        let process = self.tasks[task].process;
        let work =
            if self.chance(50) { self.rng.u64(0..3 * MS) } else { self.some_time(3 * self.ttl) };
        if self.chance(40) {
            let commit_at = self.rng.u64(0..=work);
            self.after(commit_at, Some(process), move |world| world.commit(task));
        }
        self.after(work + 1, Some(process), move |world| {
            let State::Holding(guard) = world.tasks[task].state else { unreachable!() };
            let settled = !guard.unanswered_commit;
            if let Some(release) =
                world.tell(process, |machine, now| machine.dropped(guard.ticket, settled, now))
            {
                world.release(process, release, world.now);
            }
            world.next_round(task);
        });
    }

    /// Sent without a look at the clock, as by a task that was paused just after it had looked.
    fn commit(&mut self, task: usize) {
        let Task { process, state: State::Holding(ref mut guard), .. } = self.tasks[task] else {
            return;
        };
        guard.unanswered_commit = true;
        let Guard { ticket, token, fence, .. } = *guard;
        let token = self.processes[process].names.token(token);
        let apply = move |world: &mut Self, link: usize| {
            let server = world.links[link].server;
            let applied = world.servers[server]
                .data_at(world.now)
                .lock
                .is_some_and(|(owner, _)| owner == token);
            // A deposed primary, or one that went back to a snapshot, has an outdated owner.
            if applied && server == world.primary && fence > world.last_fence_before_restart {
                assert_eq!(
                    fence, world.last_fence,
                    "seed {}: a commit landed in a later guard's time",
                    world.seed
                );
            }
            (applied, None)
        };
        self.call(process, apply, move |world, reply| {
            if reply.is_some_and(|(applied, _)| applied) {
                if let State::Holding(guard) = &mut world.tasks[task].state {
                    guard.unanswered_commit &= guard.ticket != ticket;
                }
            } else {
                world.tally.count("refused commits");
                world.tell(process, |machine, now| machine.disown(ticket, now));
            }
        });
    }

    pub(super) fn check_guards(&mut self) {
        let (seed, mut valid) = (self.seed, 0);
        for task in &mut self.tasks {
            let State::Holding(guard) = &mut task.state else { continue };
            let process = &self.processes[task.process];
            let Some(until) = process.machine.valid_until(guard.ticket, process.clock(self.now))
            else {
                guard.seen_lost = true;
                continue;
            };
            valid += 1;
            assert!(!guard.seen_lost, "seed {seed}: a lost guard came back");
            if guard.fence / 64 > self.last_fence_before_restart / 64 {
                let server = &self.servers[self.primary];
                let backed = server.data.lock.as_ref().is_some_and(|(owner, expiry)| {
                    *owner == process.names.token(guard.token)
                        && server.clock(process.true_time(until)) <= expiry * MS
                });
                assert!(
                    backed,
                    "seed {seed}: a guard is valid for longer than the primary keeps its key"
                );
            }
        }
        assert!(valid <= 1, "seed {seed}: two guards are valid at once");
    }
}
