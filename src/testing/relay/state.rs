//! The faults in force and the counts so far. No I/O.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};
use tokio::sync::Notify;

/// One of the two ways that bytes travel through a [`Relay`](super::Relay).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// From the client to the server.
    Requests,
    /// From the server to the client.
    Replies,
}

pub(super) type LinkId = usize;

#[derive(Debug)]
pub(super) struct Shared {
    state: Mutex<State>,
    changed: Notify,
}

impl Shared {
    pub(super) fn new(server: SocketAddr) -> Shared {
        let state = State {
            server,
            refuse: false,
            small_buffers: false,
            bytes_per_second: 0,
            requests: Flow::default(),
            replies: Flow::default(),
            triggers: Vec::new(),
            links: BTreeMap::new(),
            total_links: 0,
            round_trips: 0,
            recording: None,
        };
        Shared { state: Mutex::new(state), changed: Notify::new() }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.changed.notify_waiters();
    }

    /// Waits for a [`change`](Self::change) that makes `condition` true.
    pub(super) async fn until(&self, condition: impl Fn(&mut State) -> bool) {
        loop {
            let changed = self.changed.notified();
            if condition(&mut self.state()) {
                return;
            }
            changed.await;
        }
    }
}

#[derive(Debug)]
pub(super) struct State {
    pub(super) server: SocketAddr,
    pub(super) refuse: bool,
    pub(super) small_buffers: bool,
    pub(super) bytes_per_second: u32,
    requests: Flow,
    replies: Flow,
    triggers: Vec<(Vec<u8>, Action)>,
    pub(super) links: BTreeMap<LinkId, LinkState>,
    pub(super) total_links: usize,
    pub(super) round_trips: usize,
    pub(super) recording: Option<BTreeMap<LinkId, Vec<u8>>>,
}

/// One direction of all links.
#[derive(Debug, Default)]
pub(super) struct Flow {
    pub(super) delay: Duration,
    pub(super) held: bool,
    pub(super) cut_after: Option<usize>,
    pub(super) bytes: usize,
}

#[derive(Debug, Default)]
pub(super) struct LinkState {
    pub(super) cut: bool,
    pub(super) frozen: bool,
    pub(super) hung_up: bool,
    replies_held: bool,
    cut_at_reply: bool,
    awaits_reply: bool,
    /// The latest request bytes, for patterns that span two reads.
    tail: Vec<u8>,
}

/// What happens to a link that sends a pattern.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Ban,
    CutBeforeRequest,
    CutBeforeReply,
    HoldReplies,
}

impl State {
    pub(super) fn flow(&mut self, direction: Direction) -> &mut Flow {
        match direction {
            Direction::Requests => &mut self.requests,
            Direction::Replies => &mut self.replies,
        }
    }

    pub(super) fn link(&mut self, id: LinkId) -> &mut LinkState {
        self.links.entry(id).or_default()
    }

    /// Counts a new link, and admits it unless links are refused.
    pub(super) fn admit(&mut self) -> Option<LinkId> {
        self.total_links += 1;
        (!self.refuse).then(|| {
            self.links.insert(self.total_links, LinkState::default());
            self.total_links
        })
    }

    pub(super) fn arm(&mut self, pattern: &[u8], action: Action) {
        self.triggers.push((pattern.to_vec(), action));
    }

    pub(super) fn release(&mut self) {
        self.requests.held = false;
        self.replies.held = false;
        for link in self.links.values_mut() {
            link.frozen = false;
            link.replies_held = false;
        }
    }

    pub(super) fn heal(&mut self) {
        (self.refuse, self.small_buffers, self.bytes_per_second) = (false, false, 0);
        for flow in [&mut self.requests, &mut self.replies] {
            *flow = Flow { bytes: flow.bytes, ..Flow::default() };
        }
        self.triggers.clear();
        self.links.values_mut().for_each(|link| link.cut_at_reply = false);
        self.release();
    }

    pub(super) fn is_held(&mut self, id: LinkId, direction: Direction) -> bool {
        let link = self.link(id);
        link.frozen
            || (direction == Direction::Replies && link.replies_held)
            || self.flow(direction).held
    }

    /// Records bytes from a client and fires the first trigger they match. False cuts the link.
    pub(super) fn inspect_request(&mut self, id: LinkId, bytes: &[u8]) -> bool {
        if let Some(recording) = &mut self.recording {
            recording.entry(id).or_default().extend_from_slice(bytes);
        }
        match self.fire_trigger(id, bytes) {
            Some(Action::Ban | Action::CutBeforeRequest) => return false,
            Some(Action::CutBeforeReply) => self.link(id).cut_at_reply = true,
            Some(Action::HoldReplies) => self.link(id).replies_held = true,
            None => {}
        }
        true
    }

    fn fire_trigger(&mut self, id: LinkId, bytes: &[u8]) -> Option<Action> {
        let mut window = std::mem::take(&mut self.link(id).tail);
        let longest = self.triggers.iter().map(|(pattern, _)| pattern.len()).max()?;
        let seen = window.len();
        window.extend_from_slice(bytes);
        let matched = self.triggers.iter().enumerate().find_map(|(index, (pattern, action))| {
            let unseen = window.get(seen.saturating_sub(pattern.len().saturating_sub(1))..)?;
            memchr::memmem::find(unseen, pattern).map(|_| (index, *action))
        });
        self.link(id).tail = window.split_off(window.len().saturating_sub(longest));
        let (index, action) = matched?;
        if action != Action::Ban {
            self.triggers.remove(index);
        }
        Some(action)
    }

    /// Whether a reply that has just arrived is to be replaced by a cut.
    pub(super) fn cuts_at_reply(&mut self, id: LinkId) -> bool {
        self.link(id).cut_at_reply
    }

    /// Counts and returns how many of `len` bytes may be forwarded. Fewer than `len` cuts the link.
    pub(super) fn pass(&mut self, id: LinkId, direction: Direction, len: usize) -> usize {
        if self.link(id).cut {
            return 0;
        }
        let flow = self.flow(direction);
        let passed = flow.cut_after.map_or(len, |left| left.min(len));
        flow.cut_after = flow.cut_after.and_then(|left| left.checked_sub(len));
        flow.bytes += passed;
        let awaited_reply =
            std::mem::replace(&mut self.link(id).awaits_reply, direction == Direction::Requests);
        self.round_trips += usize::from(awaited_reply && direction == Direction::Replies);
        passed
    }
}
