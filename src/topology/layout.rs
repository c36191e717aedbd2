//! What discovery finds, and how that becomes the table.

use super::{
    Topology,
    table::{Kind, SLOTS, Shard, Slot, Table, UNOWNED},
    warden::Post,
};
use crate::{config::Address, node::Node};
use std::{
    ops::RangeInclusive,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};
use tokio::time::Instant;

/// How long a primary without slots is kept after the last redirect to it.
const GUEST_STAY: Duration = Duration::from_mins(1);

/// One shard, by announced addresses.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct ShardLayout {
    pub(super) primary: Address,
    pub(super) replicas: Vec<Address>,
    pub(super) promotable: usize,
    pub(super) slots: Vec<RangeInclusive<Slot>>,
}

/// Primaries that an ASK has named and that own no slot yet, each with when that was.
pub(super) type Guests = Vec<(Arc<Node>, Instant)>;

impl Topology {
    /// Replaces the table. Nodes that keep their role keep their connections, and the rest retire.
    pub(super) fn install(&self, kind: Kind, layout: &[ShardLayout]) {
        let mut guests = self.editing.lock();
        let old = self.table.load_full();
        let kept = Some(&*old).filter(|old| old.kind == kind);
        let mut shards = layout.iter().map(|shard| {
            let primary = self.primary_at(&shard.primary, kept, &guests);
            primary.set_promotable(Some(shard.promotable));
            let replicas = shard.replicas.iter().map(|at| self.replica_at(at, kept, kind));
            Shard { primary, replicas: replicas.collect() }
        });
        let Some(first) = shards.next() else { return };
        let owners = if kind == Kind::Cluster { owners(layout) } else { Box::default() };
        let new = Arc::new(Table { kind, first, others: shards.collect(), owners });
        guests.retain(|(guest, named)| {
            named.elapsed() < GUEST_STAY && new.node_at(&guest.address).is_none()
        });
        self.table.store(Arc::clone(&new));
        self.is_single.store(false, Ordering::Release);

        let nodes = |table: &'_ Table| -> Vec<Arc<Node>> {
            table.primaries().chain(table.replicas()).cloned().collect()
        };
        let staying = nodes(&new);
        for node in nodes(&old) {
            if !staying.iter().any(|stays| Arc::ptr_eq(stays, &node)) {
                tracing::info!(server = %node.address, "the server has left or changed its role");
                node.dialer.oversight.retire();
            }
        }
        if old.kind == kind {
            self.report_failovers(&old, &new);
        }
        let same_primaries = old.primaries().map(Arc::as_ptr).eq(new.primaries().map(Arc::as_ptr));
        if !same_primaries || old.owners != new.owners {
            self.changes.send_replace(());
        }
    }

    /// In a Cluster, slots that go to any server but a replica of their owner were just moved.
    fn report_failovers(&self, old: &Table, new: &Table) {
        for shard in old.shards() {
            let was_its_replica =
                |it: &Node| shard.replicas.iter().any(|r| r.address == it.address);
            let heir = new.primaries().find(|it| !new.is_cluster() || was_its_replica(it));
            let from = &shard.primary.address;
            if let Some(heir) = heir.filter(|_| new.primaries().all(|it| it.address != *from)) {
                self.nodes.sockets.telemetry.failover(from, &heir.address);
            }
        }
    }

    /// Notes what the one server has turned out to be.
    pub(super) fn classify(&self, kind: Kind) {
        let _editing = self.editing.lock();
        let old = self.table.load_full();
        if matches!(old.kind, Kind::Unknown | Kind::Presumed) {
            let new = Arc::new(Table { kind, ..Table::clone(&old) });
            self.table.store(Arc::clone(&new));
            let is_single = kind == Kind::Single && self.single.set(new).is_ok();
            self.is_single.store(is_single, Ordering::Release);
        }
    }

    /// Follows a MOVED: gives the slot to that server now, and has the rest looked up later.
    pub(crate) fn moved(&self, slot: Slot, to: &Address) {
        let guests = self.editing.lock();
        let old = self.table.load_full();
        if slot >= SLOTS || old.primary(Some(slot)).address == *to {
            return;
        }
        let mut new = Table::clone(&old);
        let known = old.primaries().position(|primary| primary.address == *to);
        let index = known.unwrap_or_else(|| {
            let primary = self.primary_at(to, None, &guests);
            // Until the next look, the best guess is what the last owner had.
            primary.set_promotable(old.primary(Some(slot)).promotable());
            new.others.push(Shard { primary, replicas: Vec::new() });
            new.others.len()
        });
        new.owners.get_mut(usize::from(slot)).into_iter().for_each(|owner| *owner = index as u16);
        self.table.store(Arc::new(new));
        drop(guests);
        self.changes.send_replace(());
        match known {
            Some(_) => self.refresh_eventually(),
            None => self.refresh_from(to),
        }
    }

    /// The node to which an ASK points.
    pub(crate) fn importer(&self, address: &Address) -> Arc<Node> {
        let mut guests = self.editing.lock();
        let table = self.table();
        let node = self.primary_at(address, Some(&table), &guests);
        if !table.primaries().any(|primary| Arc::ptr_eq(primary, &node)) {
            guests.retain(|(guest, _)| guest.address != *address);
            guests.push((Arc::clone(&node), Instant::now()));
        }
        node
    }

    fn primary_at(&self, address: &Address, table: Option<&Table>, guests: &Guests) -> Arc<Node> {
        let known = table.into_iter().flat_map(Table::primaries);
        let mut known = known.chain(guests.iter().map(|(guest, _)| guest));
        let found = known.find(|node| node.address == *address && !node.is_retired());
        found.cloned().unwrap_or_else(|| self.nodes.at(address, Post::Primary))
    }

    fn replica_at(&self, address: &Address, table: Option<&Table>, kind: Kind) -> Arc<Node> {
        let post = if kind == Kind::Cluster { Post::ClusterReplica } else { Post::Replica };
        let found = table.and_then(|table| table.replicas().find(|node| node.address == *address));
        found.cloned().unwrap_or_else(|| self.nodes.at(address, post))
    }
}

fn owners(layout: &[ShardLayout]) -> Box<[u16]> {
    let mut owners = vec![UNOWNED; usize::from(SLOTS)];
    for (index, shard) in (0..UNOWNED).zip(layout) {
        for range in &shard.slots {
            let range = usize::from(*range.start())..=usize::from(*range.end());
            owners.get_mut(range).unwrap_or_default().fill(index);
        }
    }
    owners.into()
}
