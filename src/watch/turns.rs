//! Lets the attempts of one process on a contested key go one after the other, since at most one of
//! them could commit anyway. This only saves work: WATCH alone decides what is applied.

use super::attempt::Leased;
use bytes::Bytes;
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, HashMap},
    panic::Location,
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::{sync::oneshot, time::Instant};

/// How often holders are checked, and the least that each is given.
const TICK: Duration = Duration::from_millis(10);
const LONGEST_TURN: Duration = Duration::from_millis(500);
/// A line that nobody has used for this long is forgotten.
const COOL_DOWN: Duration = Duration::from_millis(100);
/// A line whose holders only read the key this many times in a row is let go.
const MOST_READERS: u32 = 8;
/// Attempts that follow each other without a gap would never let another process in, so after this
/// many commits the next waits for the reply to the last.
const LONGEST_STREAK: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_millis(16);

/// A transaction that only reads a contested key joins its line after losing this often.
const READER_PATIENCE: u32 = 4;

/// Where a transaction is written in the program. What it will write is not known when it starts, but
/// is usually what the last one from there wrote.
pub(crate) type Site = &'static Location<'static>;

/// A transaction, over all its attempts.
pub(super) struct Contender {
    pub(super) site: Site,
    pub(super) started: Instant,
    pub(super) conflicts: u32,
}

#[derive(Default)]
pub(crate) struct Turns(Mutex<State>);

#[derive(Default)]
struct State {
    lines: HashMap<Bytes, Line>,
    last_serial: u64,
    has_warden: bool,
}

struct Line {
    /// Oldest transaction first, however often it has had to start over.
    waiting: BTreeMap<(Instant, u64), oneshot::Sender<Grant>>,
    holder: Option<Holder>,
    last_used: Instant,
    usual_turn: Duration,
    conflicts: u64,
    /// The places in the program whose transactions have meant to write the key.
    writers: Vec<Site>,
    wins_in_row: u32,
    losses_in_row: u32,
    readers_in_row: u32,
}

struct Holder {
    serial: u64,
    /// When its back-off ends.
    start: Instant,
}

pub(super) struct Grant {
    pub(super) turn: Turn,
    /// The last holder's connection, with its EXEC already on the way.
    pub(super) connection: Option<Leased>,
    pause: Duration,
}

/// Dropping it lets the next in line go.
pub(super) struct Turn {
    turns: Arc<Turns>,
    key: Bytes,
    serial: u64,
    writes_key: bool,
}

impl Turns {
    /// Waits in the line of the most contested of these keys, if any has one. Also returns how long to
    /// back off.
    pub(super) async fn wait<'a>(
        self: &Arc<Self>,
        keys: impl Iterator<Item = &'a [u8]>,
        who: &Contender,
    ) -> (Option<Grant>, Duration) {
        let grant = match self.enter(keys, who) {
            Some(granted) => granted.await.ok(),
            None => None,
        };
        let pause =
            grant.as_ref().map_or_else(|| pause_after(who.conflicts, 1), |grant| grant.pause);
        (grant, pause)
    }

    fn enter<'a>(
        self: &Arc<Self>,
        keys: impl Iterator<Item = &'a [u8]>,
        who: &Contender,
    ) -> Option<oneshot::Receiver<Grant>> {
        let mut state = self.0.lock();
        let known = keys.filter_map(|key| state.lines.get_key_value(key));
        let known = known.filter(|(_, line)| {
            who.conflicts >= READER_PATIENCE || line.writers.contains(&who.site)
        });
        let key = known.max_by_key(|(key, line)| (line.conflicts, *key))?.0.clone();
        state.last_serial += 1;
        let (place, (sender, receiver)) = ((who.started, state.last_serial), oneshot::channel());
        let line = state.lines.get_mut(&key)?;
        line.waiting.insert(place, sender);
        let next = line.holder.is_none().then(|| self.next_holder(&mut state, &key));
        drop(state);
        grant(next.flatten(), None);
        Some(receiver)
    }

    /// Ends the current turn and begins the next. The grant is to be sent without the lock, because
    /// dropping one takes it.
    fn next_holder(
        self: &Arc<Self>,
        state: &mut State,
        key: &Bytes,
    ) -> Option<(oneshot::Sender<Grant>, Grant)> {
        state.last_serial += 1;
        let (serial, line) = (state.last_serial, state.lines.get_mut(key)?);
        (line.holder, line.last_used) = (None, Instant::now());
        let sender = std::iter::from_fn(|| line.waiting.pop_first())
            .find(|(_, sender)| !sender.is_closed())?
            .1;
        // A process that pauses misses the gaps in the others' streaks, so one with a line seldom does.
        let free_retries = if line.waiting.is_empty() { 2 } else { 64 * LONGEST_STREAK };
        let pause = pause_after(line.losses_in_row, free_retries);
        line.holder = Some(Holder { serial, start: line.last_used + pause });
        let turn = Turn { turns: Arc::clone(self), key: key.clone(), serial, writes_key: false };
        Some((sender, Grant { turn, connection: None, pause }))
    }

    /// An attempt that took `duration` has lost. It meant to write the `contested` keys.
    pub(super) fn note_conflict(
        self: &Arc<Self>,
        site: Site,
        contested: &[Bytes],
        turn: Option<&Bytes>,
        duration: Duration,
    ) {
        let mut state = self.0.lock();
        for key in contested {
            let line = state.lines.entry(key.clone()).or_insert_with(|| Line::new(duration));
            line.conflicts += 1;
            if !line.writers.contains(&site) {
                line.writers.push(site);
            }
        }
        if let Some(line) = turn.and_then(|key| state.lines.get_mut(key)) {
            (line.wins_in_row, line.losses_in_row) = (0, line.losses_in_row.saturating_add(1));
        }
        let needs_warden =
            !state.lines.is_empty() && !std::mem::replace(&mut state.has_warden, true);
        drop(state);
        if needs_warden {
            drop(crate::task::spawn(Warden(Arc::downgrade(self)).run()));
        }
    }

    pub(super) fn note_success(&self, turn: &Bytes) {
        if let Some(line) = self.0.lock().lines.get_mut(turn) {
            (line.wins_in_row, line.losses_in_row) = (line.wins_in_row.wrapping_add(1), 0);
        }
    }

    /// Passes over slow holders, which also frees an attempt that is nested in one, and forgets lines
    /// that have cooled. Returns whether any line is left.
    fn patrol(self: &Arc<Self>) -> bool {
        let (mut state, now) = (self.0.lock(), Instant::now());
        state.lines.retain(|_, line| line.holder.is_some() || now < line.last_used + COOL_DOWN);
        let overdue =
            state.lines.iter().filter(|(_, line)| line.is_overdue(now)).map(|(key, _)| key.clone());
        let grants: Vec<_> = overdue
            .collect::<Vec<_>>()
            .iter()
            .map(|key| self.next_holder(&mut state, key))
            .collect();
        let is_needed = !state.lines.is_empty();
        state.has_warden = is_needed;
        drop(state);
        grants.into_iter().for_each(|next| grant(next, None));
        is_needed
    }
}

impl Line {
    fn new(usual_turn: Duration) -> Self {
        Self {
            waiting: BTreeMap::new(),
            holder: None,
            last_used: Instant::now(),
            usual_turn: usual_turn.min(LONGEST_TURN),
            conflicts: 0,
            writers: Vec::new(),
            wins_in_row: 0,
            losses_in_row: 0,
            readers_in_row: 0,
        }
    }

    fn is_overdue(&self, now: Instant) -> bool {
        let patience = (self.usual_turn * 3).clamp(TICK, LONGEST_TURN);
        self.holder.as_ref().is_some_and(|holder| now > holder.start + patience)
    }
}

fn grant(next: Option<(oneshot::Sender<Grant>, Grant)>, connection: Option<Leased>) {
    if let Some((sender, grant)) = next {
        // If the waiter has just gone, dropping the grant passes the turn on.
        let _ = sender.send(Grant { connection, ..grant });
    }
}

fn pause_after(losses: u32, free_retries: u32) -> Duration {
    match losses.checked_sub(free_retries + 1) {
        Some(doublings) => {
            LONGEST_PAUSE.min(Duration::from_millis(1 << doublings.min(8))).mul_f64(fastrand::f64())
        }
        None => Duration::ZERO,
    }
}

impl Turn {
    /// Notes what the holder is about to write, and returns the line's key.
    pub(super) fn note_writes(&mut self, keys: &[Bytes]) -> Bytes {
        self.writes_key = keys.contains(&self.key);
        self.key.clone()
    }

    /// Lets the next in line send its WATCH right behind this attempt's EXEC, which saves it a round
    /// trip. Gives the connection back if it is not wanted.
    pub(super) fn hand_on_early(&mut self, connection: Leased) -> Option<Leased> {
        let next = self.end(|line| {
            !line.waiting.is_empty() && line.wins_in_row % LONGEST_STREAK != LONGEST_STREAK - 1
        });
        if next.is_none() {
            return Some(connection);
        }
        grant(next, Some(connection));
        None
    }

    fn end(
        &self,
        condition: impl FnOnce(&Line) -> bool,
    ) -> Option<(oneshot::Sender<Grant>, Grant)> {
        let mut state = self.turns.0.lock();
        let line = state.lines.get_mut(&self.key).filter(|line| condition(line))?;
        let start = line.holder.as_ref().filter(|holder| holder.serial == self.serial)?.start;
        line.usual_turn = (line.usual_turn * 3 + start.elapsed()) / 4;
        line.readers_in_row = if self.writes_key { 0 } else { line.readers_in_row + 1 };
        if line.readers_in_row == MOST_READERS {
            state.lines.remove(&self.key);
        }
        self.turns.next_holder(&mut state, &self.key)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        grant(self.end(|_| true), None);
    }
}

/// Patrols for as long as there are lines.
struct Warden(Weak<Turns>);

impl Warden {
    async fn run(mut self) {
        loop {
            tokio::time::sleep(TICK).await;
            if !self.0.upgrade().is_some_and(|turns| turns.patrol()) {
                self.0 = Weak::new();
                return;
            }
        }
    }
}

impl Drop for Warden {
    /// If its runtime shuts down, nobody may be left waiting in a line without a warden.
    fn drop(&mut self) {
        if let Some(turns) = self.0.upgrade() {
            let mut state = turns.0.lock();
            state.lines.clear();
            state.has_warden = false;
        }
    }
}
