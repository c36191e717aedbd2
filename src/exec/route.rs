//! Which servers a view of the client sends its calls to.

use super::catalog::Flags;
use crate::{
    config::Address,
    error::{Error, Result},
    node::Node,
    telemetry::spans_are_on,
    topology::{Slot, Table},
};
use std::sync::Arc;

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) enum Route {
    #[default]
    Primaries,
    /// For calls that only read.
    Replicas,
    /// That server, whatever the keys. Nothing is split, repeated on others or redirected.
    Node(Arc<Address>),
}

/// A route, worked out for one attempt at one call.
#[derive(Clone, Copy)]
pub(super) enum Aim<'a> {
    Primaries,
    Replicas { turn: usize },
    Node(&'a Arc<Node>),
}

impl Route {
    pub(crate) fn is_pinned(&self) -> bool {
        matches!(self, Self::Node(_))
    }

    /// Where a command about every shard goes.
    pub(crate) fn servers(&self, table: &Table) -> Result<Vec<Arc<Node>>> {
        Ok(match self.aim(table, Flags::WRITES)? {
            Aim::Node(node) => vec![Arc::clone(node)],
            _ => table.primaries().cloned().collect(),
        })
    }

    /// The server for a whole call, if a first attempt can be made without the request loop.
    #[inline]
    pub(super) fn sole_node<'a, 'k>(
        &self,
        table: &'a Table,
        flags: Flags,
        keys: impl Iterator<Item = &'k [u8]>,
    ) -> Option<&'a Arc<Node>> {
        // Spans live in the loop, so that a call carries nothing for them while they are off.
        if flags.contains(Flags::EVERYWHERE) || spans_are_on() {
            return None;
        }
        let slot = table.one_slot(keys).ok()?;
        match self {
            Self::Primaries => Some(table.primary(slot)),
            route => Some(route.aim(table, flags).ok()?.node(table, slot)),
        }
    }

    /// `flags` are those of the whole call, so that a batch reads its own writes.
    #[inline]
    pub(super) fn aim<'a>(&self, table: &'a Table, flags: Flags) -> Result<Aim<'a>> {
        match self {
            Self::Replicas if !flags.intersects(Flags::WRITES | Flags::WAITS) => {
                Ok(Aim::Replicas { turn: fastrand::usize(..) })
            }
            Self::Primaries | Self::Replicas => Ok(Aim::Primaries),
            Self::Node(address) => {
                table.node_at(address).map(Aim::Node).ok_or_else(|| gone(address))
            }
        }
    }
}

impl<'a> Aim<'a> {
    #[inline]
    pub(super) fn node(self, table: &'a Table, slot: Option<Slot>) -> &'a Arc<Node> {
        match self {
            Self::Primaries => table.primary(slot),
            Self::Replicas { turn } => table.shard(slot).reader(turn),
            Self::Node(node) => node,
        }
    }
}

#[cold]
fn gone(address: &Address) -> Error {
    Error::connection(format!("{address} is not among the servers of the deployment"))
}
