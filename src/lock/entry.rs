//! What the callers of one lock share inside a client, for as long as the lock is in use.

use super::{
    Lock,
    machine::{Action, Machine, Ticket, Verdict},
    names::{Names, parse_grant},
    protocol::{Push, Request},
    task::{self, Running},
};
use crate::{
    durable::{Heard, Link, LinkId, Links, Listening, Time, now},
    error::{Error, ErrorKind, Result},
    exec::{Handle, Mark},
};
use bytes::Bytes;
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    task::Waker,
};
use tokio::sync::{Notify, oneshot};

type Wake = oneshot::Sender<Result<Verdict>>;

/// A client's locks that are in use. Its tasks do not keep it alive.
#[derive(Default)]
pub(crate) struct Locks {
    /// Locked before the state of an entry, never after.
    entries: Mutex<HashMap<Bytes, Arc<Entry>>>,
}

pub(super) struct Entry {
    pub(super) names: Names,
    pub(super) handle: Handle,
    pub(super) links: Arc<Links>,
    pub(super) on_loss: Notify,
    locks: Weak<Locks>,
    /// Set while the task lives. Locked before the state.
    pub(super) running: Mutex<Option<Running>>,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    pub(super) machine: Machine<Wake>,
    /// What the task has yet to start, in order.
    pub(super) jobs: Vec<Job>,
    /// Why the last request got nowhere.
    pub(super) setback: Option<Error>,
    /// Where the machine's requests last went.
    pub(super) link: Option<Arc<Link>>,
    pub(super) listening: Option<Listening>,
    /// The task, if it is waiting, and the time at which it wakes by itself.
    pub(super) task: Option<(Waker, Option<Time>)>,
    pub(super) closed: bool,
}

pub(super) enum Job {
    Send(Request),
    Subscribe,
    Release(Release),
}

pub(super) struct Release {
    pub(super) request: Request,
    /// The writes abandoned since then must be answered first.
    pub(super) after: Option<Mark>,
    /// Hears whether the token was still the owner.
    pub(super) report: Option<oneshot::Sender<Result<bool>>>,
}

/// A place among the local waiters, given up on drop.
pub(super) struct Waiter {
    pub(super) entry: Arc<Entry>,
    /// `None` once it has become a guard.
    pub(super) ticket: Option<Ticket>,
}

impl Locks {
    pub(super) fn enqueue(
        self: &Arc<Self>,
        lock: &Lock,
        name: &Bytes,
        waits: bool,
    ) -> Result<(Waiter, oneshot::Receiver<Result<Verdict>>)> {
        lock.handle.ensure_open()?;
        let (wake, verdict) = oneshot::channel();
        let mut entries = self.entries.lock();
        let (entry, is_new) = match entries.get(name) {
            Some(entry) => (Arc::clone(entry), false),
            None => (self.new_entry(lock, name)?, true),
        };
        let (ticket, has_jobs) = entry.update_as_caller(|state, now| {
            (!state.closed).then(|| state.machine.enqueue(lock.terms, waits, wake, now))
        });
        if is_new {
            entries.insert(name.clone(), Arc::clone(&entry));
        }
        drop(entries);
        let waiter = Waiter { entry, ticket: Some(ticket.ok_or_else(Error::closed)?) };
        if is_new {
            task::spawn(&waiter.entry)?;
        } else if has_jobs {
            task::start_jobs(&waiter.entry);
        }
        Ok((waiter, verdict))
    }

    fn new_entry(self: &Arc<Self>, lock: &Lock, name: &Bytes) -> Result<Arc<Entry>> {
        let mut nonce = [0; 16];
        getrandom::fill(&mut nonce).map_err(Error::no_randomness)?;
        Ok(Arc::new(Entry {
            names: Names::new(name.clone(), u128::from_ne_bytes(nonce)),
            handle: Handle::default_view(Arc::clone(&lock.handle.core)),
            links: Arc::clone(&lock.links),
            on_loss: Notify::new(),
            locks: Arc::downgrade(self),
            running: Mutex::default(),
            state: Mutex::new(State {
                machine: Machine::new(fastrand::u64(..)),
                jobs: Vec::new(),
                setback: None,
                link: None,
                listening: None,
                task: None,
                closed: false,
            }),
        }))
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        self.entries.get_mut().values().for_each(|entry| entry.close(Error::closed));
    }
}

impl Entry {
    /// Changes the state, wakes those whom that concerns, and leaves any I/O to the task.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut State, Time) -> T) -> T {
        self.apply(change, true).0
    }

    /// The same, but also says whether there are jobs, which [`task::start_jobs`] must then see to.
    pub(super) fn update_as_caller<T>(
        &self,
        change: impl FnOnce(&mut State, Time) -> T,
    ) -> (T, bool) {
        self.apply(change, false)
    }

    fn apply<T>(&self, change: impl FnOnce(&mut State, Time) -> T, delegates: bool) -> (T, bool) {
        let state = &mut *self.state.lock();
        // Read under the lock, so that the machine never sees time go back.
        let now = now();
        let result = change(state, now);
        self.follow_up(state, now, delegates);
        (result, !state.jobs.is_empty())
    }

    fn follow_up(&self, state: &mut State, now: Time, delegates: bool) {
        self.carry_out(state);
        let (machine, timer) = (&state.machine, state.machine.next_timer(now));
        let has_work =
            (delegates && !state.jobs.is_empty()) || state.closed || machine.is_finished(now);
        let is_sooner = |armed: Option<Time>| {
            timer.is_some_and(|timer| armed.is_none_or(|armed| timer < armed))
        };
        if let Some((task, _)) = state.task.take_if(|(_, armed)| has_work || is_sooner(*armed)) {
            task.wake();
        }
    }

    /// Wakes whom the machine wants woken, and queues its requests for the task.
    pub(super) fn carry_out(&self, state: &mut State) {
        while let Some(action) = state.machine.next_action() {
            match action {
                Action::Send(request) => state.jobs.push(Job::Send(request)),
                Action::Subscribe => state.jobs.push(Job::Subscribe),
                Action::Release(request) => {
                    state.jobs.push(Job::Release(Release { request, after: None, report: None }))
                }
                Action::Wake(waiter, Verdict::Failed) => {
                    let error = state.setback.clone().unwrap_or_else(Error::closed);
                    drop(waiter.send(Err(error.with_may_have_run(false))));
                }
                Action::Wake(waiter, verdict) => drop(waiter.send(Ok(verdict))),
                Action::Lost => {
                    self.handle.core.telemetry().lock_lost();
                    self.on_loss.notify_waiters();
                }
            }
        }
    }

    /// Since when the server has owed an answer, and the last thing that went wrong.
    pub(super) fn troubles(&self) -> (Option<Time>, Option<Error>) {
        let state = self.state.lock();
        (state.machine.unanswered_since(), state.setback.clone())
    }

    pub(super) fn close(&self, reason: impl FnOnce() -> Error) {
        self.update(|state, now| {
            if !std::mem::replace(&mut state.closed, true) {
                state.setback = Some(reason());
                state.machine.close(now);
            }
        });
    }

    /// Takes the entry out of use if `may` says so, in one step that no caller can enter during.
    pub(super) fn retire(self: &Arc<Self>, may: impl FnOnce(&State) -> bool) -> bool {
        let locks = self.locks.upgrade();
        let mut entries = locks.as_ref().map(|locks| locks.entries.lock());
        let retires = may(&self.state.lock());
        if let Some(entries) = entries.as_mut().filter(|_| retires)
            && entries.get(&self.names.lock).is_some_and(|entry| Arc::ptr_eq(entry, self))
        {
            entries.remove(&self.names.lock);
        }
        retires
    }

    /// Notes the link that a request of the machine is about to take.
    pub(super) fn uses(&self, link: &Arc<Link>) {
        if self.state.lock().link.as_ref().is_some_and(|current| current.id == link.id) {
            return;
        }
        self.update(|state, now| {
            if state.link.replace(Arc::clone(link)).is_some_and(|previous| previous.id != link.id) {
                state.listening = None;
                state.machine.link_lost(now);
            }
        });
    }

    pub(super) fn link_lost(&self, link: LinkId) {
        self.update(|state, now| {
            if state.link.take_if(|current| current.id == link).is_some() {
                state.listening = None;
                state.machine.link_lost(now);
            }
        });
    }

    pub(super) fn heard(&self, link: LinkId, heard: Heard<'_>) {
        let Heard::Message(message) = heard else { return self.link_lost(link) };
        let Some((serial, stamp)) = parse_grant(message) else { return };
        self.update(|state, now| {
            let current = state.link.as_ref().filter(|current| current.id == link);
            let is_final =
                current.is_some_and(|link| link.hears_in_order() && link.required_replicas() == 0);
            state.machine.pushed(Push { serial, stamp, final_on: is_final.then_some(link) }, now);
        });
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.entry.update(|state, now| state.machine.cancel(ticket, now));
        }
    }
}

pub(super) fn lock_lost(message: &'static str) -> Error {
    Error::new(ErrorKind::LockLost, message)
}
