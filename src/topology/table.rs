//! One moment's view of the deployment. No I/O.

use crate::{
    config::Address,
    error::{Error, Result},
    node::Node,
};
use redis_protocol::redis_keyslot;
use std::{ops::RangeInclusive, sync::Arc};

/// A hash slot of a Cluster.
pub(crate) type Slot = u16;

pub(crate) const SLOTS: Slot = 16_384;
/// In place of a shard's index.
pub(super) const UNOWNED: u16 = u16::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// No server has been reached. The one node writes nothing before that has changed.
    Unknown,
    /// A server that has not said whether it is part of a Cluster.
    Presumed,
    Single,
    Sentinel,
    Cluster,
}

#[derive(Clone)]
pub(crate) struct Shard {
    pub(crate) primary: Arc<Node>,
    /// Those that are fit to be read.
    pub(crate) replicas: Vec<Arc<Node>>,
}

#[derive(Clone)]
pub(crate) struct Table {
    pub(crate) kind: Kind,
    /// Takes the commands without keys.
    pub(super) first: Shard,
    pub(super) others: Vec<Shard>,
    /// For each slot of a Cluster, the index of its shard, where 0 is `first`.
    pub(super) owners: Box<[u16]>,
}

impl Table {
    pub(super) fn of_one(kind: Kind, primary: Arc<Node>) -> Self {
        let first = Shard { primary, replicas: Vec::new() };
        Self { kind, first, others: Vec::new(), owners: Box::default() }
    }

    #[inline]
    pub(crate) fn is_cluster(&self) -> bool {
        self.kind == Kind::Cluster
    }

    /// The slot that all these keys are in: `None` if there are no keys, or no slots.
    #[inline]
    pub(crate) fn common_slot<'a>(
        &self,
        keys: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Option<Slot>> {
        self.one_slot(keys).map_err(mixed_slots)
    }

    /// The same, with two of the slots in place of an error.
    #[inline]
    pub(crate) fn one_slot<'a>(
        &self,
        keys: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Option<Slot>, (Slot, Slot)> {
        if self.is_cluster() { one_slot(keys) } else { Ok(None) }
    }

    /// The shard that owns a slot, or for `None` the one that takes commands without keys.
    #[inline]
    pub(crate) fn shard(&self, slot: Option<Slot>) -> &Shard {
        let index = slot.and_then(|slot| self.owners.get(usize::from(slot))?.checked_sub(1));
        index.and_then(|index| self.others.get(usize::from(index))).unwrap_or(&self.first)
    }

    #[inline]
    pub(crate) fn primary(&self, slot: Option<Slot>) -> &Arc<Node> {
        &self.shard(slot).primary
    }

    pub(crate) fn shards(&self) -> impl Iterator<Item = &Shard> + Clone {
        std::iter::once(&self.first).chain(&self.others)
    }

    pub(crate) fn primaries(&self) -> impl Iterator<Item = &Arc<Node>> + Clone {
        self.shards().map(|shard| &shard.primary)
    }

    pub(crate) fn replicas(&self) -> impl Iterator<Item = &Arc<Node>> + Clone {
        self.shards().flat_map(|shard| &shard.replicas)
    }

    pub(crate) fn node_at(&self, address: &Address) -> Option<&Arc<Node>> {
        self.primaries().chain(self.replicas()).find(|node| node.address == *address)
    }

    /// The slots of each of the `shards`.
    pub(crate) fn slot_ranges(&self) -> Vec<Vec<RangeInclusive<Slot>>> {
        let (mut ranges, mut start) = (vec![Vec::new(); self.others.len() + 1], 0);
        for run in self.owners.chunk_by(|a, b| a == b) {
            let end = start + run.len() as Slot;
            let owned = run.first().and_then(|&owner| ranges.get_mut(usize::from(owner)));
            owned.into_iter().for_each(|owned| owned.push(start..=end - 1));
            start = end;
        }
        ranges
    }
}

impl Shard {
    /// A replica that seems well, or else the primary. `turn` picks among several.
    #[inline]
    pub(crate) fn reader(&self, turn: usize) -> &Arc<Node> {
        let mut well = self.replicas.iter().filter(|replica| !replica.is_suspect());
        let turn = turn.checked_rem(well.clone().count());
        turn.and_then(|turn| well.nth(turn)).unwrap_or(&self.primary)
    }
}

#[inline]
pub(crate) fn slot_of(key: &[u8]) -> Slot {
    redis_keyslot(key)
}

fn one_slot<'a>(keys: impl Iterator<Item = &'a [u8]>) -> Result<Option<Slot>, (Slot, Slot)> {
    let mut slots = keys.map(slot_of);
    let Some(first) = slots.next() else { return Ok(None) };
    slots.find(|slot| *slot != first).map_or(Ok(Some(first)), |other| Err((first, other)))
}

#[cold]
fn mixed_slots((one, other): (Slot, Slot)) -> Error {
    Error::usage(format!(
        "the keys must be in one slot of the Cluster, but are in {one} and {other}; give them the \
         same hash tag, as in {{user:1}}:cart and {{user:1}}:orders"
    ))
}
