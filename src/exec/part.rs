//! The share of a plan that goes to one server in one request.

use super::{
    catalog::{self, Flags},
    plan::{Plan, SentScripts, expectation},
};
use crate::{
    connection::{Deadline, Request},
    convert::{millis, seconds},
    resp::{Buffer, Encoder, arguments},
};
use smallvec::SmallVec;
use std::time::Duration;
use tokio::time::Instant;

const ASKING: &[u8] = b"*1\r\n$6\r\nASKING\r\n";

#[derive(Clone, Copy)]
pub(super) struct Item {
    pub(super) step: usize,
    pub(super) flags: Flags,
    /// ASKING goes first, and is answered by a frame of its own.
    pub(super) asking: bool,
    /// The server has said that it lacks the script.
    pub(super) needs_body: bool,
}

impl Item {
    pub(super) fn all_of(plan: &Plan) -> SmallVec<Self, 8> {
        let item = |(step, flags)| Self { step, flags, asking: false, needs_body: false };
        plan.steps.iter().map(|step| step.flags).enumerate().map(item).collect()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    pub(super) plan: &'a Plan,
    pub(super) items: &'a [Item],
}

impl<'a> Part<'a> {
    pub(crate) fn flags(&self) -> Flags {
        self.items.iter().map(|item| item.flags).collect()
    }

    pub(crate) fn writes(&self) -> bool {
        self.flags().contains(Flags::WRITES)
    }

    /// Whether the server is one that a slot is moving to.
    pub(crate) fn is_asking(&self) -> bool {
        self.items.iter().any(|item| item.asking)
    }

    pub(super) fn is_the_plan(&self) -> bool {
        self.items.len() == self.plan.steps.len()
            && !self.items.iter().any(|item| item.asking || item.needs_body)
    }

    pub(crate) fn request(&self, deadline: Instant) -> Request {
        if self.is_the_plan() {
            self.plan.request(Deadline::At(deadline))
        } else {
            self.encode(deadline, None)
        }
    }

    /// With `wait`, no command blocks for longer than that.
    pub(super) fn encode(&self, deadline: Instant, wait: Option<Duration>) -> Request {
        let (mut wire, mut replies, mut sent_scripts) = (Vec::new(), 0, SentScripts::default());
        for item in self.items {
            if item.asking {
                wire.extend_from_slice(ASKING);
            }
            replies += 1 + usize::from(item.asking);
            let command = self.plan.wire_of(item.step);
            let script = self.plan.steps.get(item.step).and_then(|step| step.script.as_ref());
            let script = script.filter(|script| sent_scripts.is_first(script) || item.needs_body);
            match (script, wait) {
                (Some(script), _) if !item.flags.contains(Flags::WITH_BODY) => {
                    script.write_eval(command, &mut wire)
                }
                (None, Some(wait)) if item.flags.contains(Flags::BLOCKS) => {
                    write_with_wait(command, wait, &mut wire)
                }
                _ => wire.extend_from_slice(command),
            }
        }
        Request {
            wire: Buffer::Heap(wire),
            replies,
            deadline: Deadline::At(deadline),
            expect: expectation(self.flags()),
        }
    }

    /// Puts ASKING in front of a request, which adds a frame to its answer.
    pub(crate) fn asking_first(request: Request) -> Request {
        let wire = Buffer::Heap([ASKING, &request.wire].concat());
        Request { wire, replies: request.replies + 1, ..request }
    }

    /// Runs of other commands, and each blocking pop by itself.
    pub(super) fn split_at_pops(self) -> impl Iterator<Item = Part<'a>> {
        let is_pop = |item: &Item| item.flags.contains(Flags::POPS | Flags::BLOCKS);
        let runs = self.items.chunk_by(move |a, b| !is_pop(a) && !is_pop(b));
        runs.map(move |items| Part { plan: self.plan, items })
    }

    /// The last command, as the plan has it.
    pub(super) fn last_command(&self) -> &'a [u8] {
        self.items.last().map_or(&[], |item| self.plan.wire_of(item.step))
    }
}

fn write_with_wait(command: &[u8], longest: Duration, wire: &mut Vec<u8>) {
    let Some(own) = catalog::wait_of(command).filter(|own| own.duration > longest) else {
        return wire.extend_from_slice(command);
    };
    let mut shortened = Encoder::empty();
    for (index, argument) in arguments(command).enumerate() {
        match index == own.position {
            true if own.is_in_seconds => shortened.args(&seconds(Some(longest))),
            true => shortened.args(&millis(longest).max(1)),
            false => shortened.push(argument),
        }
    }
    wire.extend_from_slice(shortened.wire());
}
