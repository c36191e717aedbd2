//! Which servers a scan has to visit. A cursor means nothing to another server, so each is scanned
//! from the start, and a key's server is scanned again if that has changed meanwhile.

use super::Client;
use crate::{
    error::Result,
    exec::{Route, within},
    node::Node,
    topology::{SLOTS, Slot, Table, slot_of},
};
use bytes::Bytes;
use std::sync::Arc;

pub(super) struct Tour {
    client: Client,
    /// The key whose contents are scanned, if it is not the keys themselves.
    key: Option<Bytes>,
    /// The table by which this pass was planned, and the slots that the pass is for.
    pass: Option<(Arc<Table>, Vec<Option<Slot>>)>,
    /// For each shard that is left, the server to scan and the primary.
    stops: Vec<(Arc<Node>, Arc<Node>)>,
}

/// One server's part of a scan.
pub(super) struct Stop {
    pub(super) client: Client,
    /// `None` where the user has chosen the server.
    servers: Option<(Arc<Node>, Arc<Node>)>,
}

impl Tour {
    pub(super) fn new(client: Client, key: Option<&[u8]>) -> Self {
        Self { client, key: key.map(Bytes::copy_from_slice), pass: None, stops: Vec::new() }
    }

    pub(super) async fn next_stop(&mut self) -> Result<Option<Stop>> {
        if self.client.handle.route.is_pinned() {
            let table = self.client.settled_table().await?;
            let is_first = self.pass.replace((table, Vec::new())).is_none();
            return Ok(is_first.then(|| Stop { client: self.client.clone(), servers: None }));
        }
        if self.stops.is_empty() {
            self.plan_pass().await?;
        }
        Ok(self.stops.pop().map(|(server, primary)| {
            // A key's commands must be free to follow it, and only its primary says where it went.
            let route = match self.key {
                Some(_) => Route::Primaries,
                None => Route::Node(Arc::new(server.address.clone())),
            };
            Stop { client: self.client.routed(route), servers: Some((server, primary)) }
        }))
    }

    /// Whether the rest of a stop is to be dropped, after a page that came or `failed`. Its keys are
    /// then found on another server.
    pub(super) fn moves_on(&mut self, stop: &Stop, failed: bool) -> bool {
        let Some((server, primary)) = &stop.servers else { return false };
        if let Some(key) = &self.key {
            let table = self.client.handle.core.topology.table();
            return !failed && !Arc::ptr_eq(table.primary(Some(slot_of(key))), primary);
        }
        let is_replica = !Arc::ptr_eq(server, primary);
        if is_replica && (failed || server.is_retired()) {
            self.stops.push((Arc::clone(primary), Arc::clone(primary)));
            return true;
        }
        server.is_retired()
    }

    async fn plan_pass(&mut self) -> Result<()> {
        let handle = &self.client.handle;
        if self.key.is_none() && self.pass.as_ref().is_some_and(|(table, _)| table.is_cluster()) {
            // SCAN is never redirected, so nothing else would show that slots have moved.
            within(handle.deadline(), "the Cluster's slots", handle.core.topology.refresh())
                .await?;
        }
        let table = self.client.settled_table().await?;
        let slots = match (self.pass.take(), &self.key) {
            (Some((before, mut slots)), _) => {
                slots.retain(|&slot| !Arc::ptr_eq(before.primary(slot), table.primary(slot)));
                slots
            }
            (None, Some(key)) => vec![Some(slot_of(key))],
            (None, None) if table.is_cluster() => (0..SLOTS).map(Some).collect(),
            (None, None) => vec![None],
        };
        let reads_replicas = handle.route == Route::Replicas && self.key.is_none();
        for shard in slots.iter().map(|&slot| table.shard(slot)) {
            if !self.stops.iter().rev().any(|(_, primary)| Arc::ptr_eq(primary, &shard.primary)) {
                let server =
                    if reads_replicas { shard.reader(fastrand::usize(..)) } else { &shard.primary };
                self.stops.push((Arc::clone(server), Arc::clone(&shard.primary)));
            }
        }
        self.pass = Some((table, slots));
        Ok(())
    }
}
