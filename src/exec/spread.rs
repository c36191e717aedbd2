//! Rewrites a plan for a Cluster: a command over several slots becomes one for each slot, and one
//! about the whole data set one for each shard. The request loop then treats them like any others.

use super::{
    catalog::{Flags, name_of},
    merge::Merge,
    plan::{Plan, PlanBuilder},
};
use crate::{
    connection::Answer,
    error::{Error, Result},
    resp::{Buffer, Encoder, KeyMarks, arguments, frames},
    topology::{Slot, Table, slot_of},
};
use std::{collections::HashMap, ops::Range};

pub(super) struct Spread {
    pub(super) plan: Plan,
    /// For steps without keys, a slot of the shard that they are for. That follows a failover.
    pub(super) slots: HashMap<usize, Slot>,
    /// The runs of steps that stand for one command each.
    groups: Vec<(Range<usize>, Merge)>,
}

enum Way {
    BySlot,
    ByShard(Merge),
}

impl Spread {
    /// `None` if the plan can go as it is.
    pub(super) fn of(plan: &Plan, table: &Table) -> Result<Option<Self>> {
        let ways = ways(plan, table)?;
        if ways.is_empty() {
            return Ok(None);
        }
        let (mut ways, mut builder) = (ways.into_iter().peekable(), PlanBuilder::default());
        let (mut slots, mut groups, mut shards) = (HashMap::new(), Vec::new(), None);
        for step in 0..plan.steps.len() {
            let start = builder.len();
            let merge = match ways.next_if(|(at, _)| *at == step) {
                None => {
                    builder.copy(plan, step);
                    continue;
                }
                Some((_, Way::BySlot)) => split(plan, step, &mut builder),
                Some((_, Way::ByShard(merge))) => {
                    let shards = shards.get_or_insert_with(|| table.slot_ranges());
                    for range in shards.iter().filter_map(|ranges| ranges.first()) {
                        slots.insert(builder.len(), *range.start());
                        builder.copy(plan, step);
                    }
                    merge
                }
            };
            groups.push((start..builder.len(), merge));
        }
        let mut spread = builder.build()?;
        spread.listed = plan.listed;
        Ok(Some(Self { plan: spread, slots, groups }))
    }

    /// From the answer to this plan, the answer to the original.
    pub(super) fn gather(&self, answer: &Answer) -> Answer {
        let (mut out, mut next) = (Vec::with_capacity(answer.frames.len()), 0);
        let mut replies = frames(&answer.frames);
        let mut has_errors = answer.has_errors;
        for (steps, merge) in &self.groups {
            replies.by_ref().take(steps.start - next).for_each(|it| out.extend_from_slice(it));
            let (pieces, start) =
                (replies.by_ref().take(steps.len()).collect::<Vec<_>>(), out.len());
            merge.write(&pieces, self.plan.writes_in(steps.clone()) > 0, &mut out);
            has_errors |= out.get(start) == Some(&b'-');
            next = steps.end;
        }
        replies.for_each(|reply| out.extend_from_slice(reply));
        Answer { frames: Buffer::Heap(out), has_errors }
    }
}

/// The steps that have to be spread. Other mixes of slots are left for the request loop to refuse.
fn ways(plan: &Plan, table: &Table) -> Result<Vec<(usize, Way)>> {
    let (mut ways, mut is_atomic) = (Vec::new(), plan.whole);
    for (step, flags) in plan.steps.iter().map(|step| step.flags).enumerate() {
        is_atomic = plan.whole || flags.within_transaction(is_atomic);
        let way = if flags.contains(Flags::EVERYWHERE) {
            everywhere(plan.wire_of(step), is_atomic).map_err(|it| plan.blame(step, it))?
        } else if !is_atomic && plan.key_count(step) > 1 {
            let keys = plan.keys_of(step..step + 1);
            let is_split = is_splittable(plan, step) && table.one_slot(keys).is_err();
            is_split.then_some(Way::BySlot)
        } else {
            None
        };
        ways.extend(way.map(|way| (step, way)));
    }
    Ok(ways)
}

fn everywhere(command: &[u8], is_atomic: bool) -> Result<Option<Way>> {
    let name = name_of(command);
    let is_about_scripts = name.starts_with(b"SCRIPT") || name.starts_with(b"FUNCTION");
    let merge = match &name[..] {
        b"SCAN" => {
            return Err(Error::usage(
                "in a Cluster a cursor belongs to one node; use Client::scan, or Client::on_node",
            ));
        }
        // Such as loading a script for the commands behind it.
        _ if is_atomic && is_about_scripts => return Ok(None),
        _ if is_atomic => {
            return Err(Error::usage(
                "in a Cluster this covers several nodes, and so cannot be part of a transaction",
            ));
        }
        b"DBSIZE" | b"PUBSUB NUMPAT" => Merge::Sum,
        b"KEYS" | b"PUBSUB CHANNELS" | b"PUBSUB SHARDCHANNELS" => Merge::Union,
        b"PUBSUB NUMSUB" | b"PUBSUB SHARDNUMSUB" => Merge::Tally,
        b"SCRIPT EXISTS" => Merge::Least,
        b"RANDOMKEY" | b"SCRIPT KILL" | b"FUNCTION KILL" => Merge::Any,
        _ => Merge::Same,
    };
    Ok(Some(Way::ByShard(merge)))
}

/// These take nothing but keys, and treat each by itself.
fn is_splittable(plan: &Plan, step: usize) -> bool {
    let command = plan.wire_of(step);
    matches!(&name_of(command)[..], b"MGET" | b"DEL" | b"UNLINK" | b"EXISTS" | b"TOUCH")
        && arguments(command).count() == plan.key_count(step) + 1
}

fn split(plan: &Plan, step: usize, builder: &mut PlanBuilder) -> Merge {
    let name = name_of(plan.wire_of(step));
    let keys = plan.keys_of(step..step + 1).enumerate();
    let mut keys: Vec<_> = keys.map(|(place, key)| (slot_of(key), place, key)).collect();
    keys.sort_unstable_by_key(|&(slot, place, _)| (slot, place));
    let (mut sources, mut start) = (vec![0; keys.len()], Encoder::of([&name[..]]));
    start.mark(KeyMarks::All);
    for (source, keys) in keys.chunk_by(|a, b| a.0 == b.0).enumerate() {
        let mut piece = start.clone();
        for &(_, place, key) in keys {
            piece.push(key);
            sources.get_mut(place).into_iter().for_each(|it| *it = source);
        }
        builder.push_like(plan, step, piece.wire(), piece.key_ranges());
    }
    if &name[..] == b"MGET" { Merge::Interleave(sources) } else { Merge::Sum }
}
