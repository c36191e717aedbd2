//! Decides what each server is sent in one round.

use super::{Progress, State, Unit};
use crate::{
    exec::{
        catalog::Flags,
        part::{Item, Part},
        plan::Plan,
        route::Aim,
    },
    node::Node,
    topology::{Slot, Table},
};
use std::{collections::HashMap, sync::Arc};

/// What one server is sent in one round.
pub(in crate::exec) struct Share {
    pub(in crate::exec) node: Arc<Node>,
    pub(super) units: Vec<usize>,
    pub(super) items: Vec<Item>,
    writes: bool,
}

impl Share {
    pub(in crate::exec) fn part<'a>(&'a self, plan: &'a Plan) -> Part<'a> {
        Part { plan, items: &self.items }
    }

    #[inline]
    fn add(&mut self, plan: &Plan, index: usize, unit: &Unit, is_asking: bool) {
        self.units.push(index);
        // One ASKING covers one command, or one whole transaction.
        let mut in_transaction = false;
        for (step, of_plan) in unit.steps.clone().zip(plan.steps.iter().skip(unit.steps.start)) {
            let (flags, asking) = (of_plan.flags, is_asking && !in_transaction);
            self.items.push(Item { step, flags, asking, needs_body: unit.needs_body });
            self.writes |= flags.contains(Flags::WRITES);
            in_transaction = flags.within_transaction(in_transaction);
        }
    }
}

/// In a slot that is being migrated, a unit can be refused while the one behind it runs, which would
/// fail the first. So behind one that is at such risk, the rest of its slot waits for the next round.
#[derive(Default)]
struct Traffic(HashMap<Slot, Option<*const Node>>);

impl Traffic {
    fn lets_pass(&mut self, plan: &Plan, unit: &Unit, node: &Arc<Node>) -> bool {
        let Some(slot) = unit.slot else { return true };
        let open_to = self.0.entry(slot).or_insert(Some(Arc::as_ptr(node)));
        let passes = *open_to == Some(Arc::as_ptr(node));
        let mut keys = plan.keys_of(unit.steps.clone());
        let first = keys.next();
        if !passes || (unit.is_migrating && keys.any(|key| Some(key) != first)) {
            *open_to = None;
        }
        passes
    }
}

impl Progress<'_> {
    /// Groups what is still to do by server, keeping its order. `in_one` makes a single group.
    pub(in crate::exec) fn shares(&mut self, table: &Table, aim: Aim, in_one: bool) -> Vec<Share> {
        let (plan, mut shares) = (self.plan, Vec::<Share>::new());
        let room = if table.is_cluster() { self.units.len() / 2 } else { self.units.len() };
        let mut room = if self.answers.is_empty() { room } else { 0 };
        let is_migrating = |unit: &Unit| unit.is_migrating && unit.is_open();
        let mut traffic = self.units.iter().any(is_migrating).then(Traffic::default);
        (self.has_advanced, self.must_pause) = (false, false);
        for (index, unit) in self.units.iter_mut().enumerate() {
            // WAIT speaks of the writes on its own connection, so it goes wherever they do.
            if unit.is_wait && shares.iter().any(|share| share.writes) {
                let writing = shares.iter_mut().filter(|share| share.writes);
                writing.for_each(|share| share.add(plan, index, unit, false));
                continue;
            } else if !unit.is_open() {
                continue;
            }
            let node = match (&unit.ask, aim) {
                (Some(importer), _) => importer,
                (None, Aim::Replicas { .. }) if unit.needs_primary => table.primary(unit.slot),
                (None, aim) => aim.node(table, unit.slot),
            };
            if traffic.as_mut().is_some_and(|traffic| !traffic.lets_pass(plan, unit, node)) {
                continue;
            }
            let known = shares.iter().position(|share| in_one || Arc::ptr_eq(&share.node, node));
            let position = known.unwrap_or_else(|| {
                let (units, items) = (Vec::with_capacity(room), Vec::with_capacity(room));
                room -= room / 4;
                shares.push(Share { node: Arc::clone(node), units, items, writes: false });
                shares.len() - 1
            });
            let is_asking = unit.ask.is_some();
            shares
                .get_mut(position)
                .into_iter()
                .for_each(|it| it.add(plan, index, unit, is_asking));
            unit.state = State::Unanswered;
        }
        shares
    }
}
