//! Commands encoded back to back, with what the request loop needs to take them apart again.

use super::{
    catalog::{self, Flags, spec},
    command::{Command, ScriptBody},
};
use crate::{
    connection::{Deadline, Expect, Request},
    error::{Error, Result},
    resp::Buffer,
};
use std::{ops::Range, sync::Arc, time::Duration};

/// The most that is reserved for commands that have not been seen yet.
const LARGEST_GUESS: usize = 4 << 20;

/// One command on the wire, answered by one frame.
#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) flags: Flags,
    /// The command's place among those that the user listed.
    pub(crate) index: u32,
    pub(crate) script: Option<Arc<ScriptBody>>,
    wire_end: usize,
    keys_end: usize,
}

#[derive(Clone)]
pub(crate) struct Plan {
    wire: Buffer,
    pub(crate) steps: Vec<Step>,
    keys: Vec<Range<usize>>,
    /// Those of all the steps together.
    pub(crate) flags: Flags,
    /// How many commands the user listed, or `None` for a command that is in no batch.
    pub(crate) listed: Option<u32>,
    /// Goes to one server and is retried as one, instead of command by command.
    pub(crate) whole: bool,
}

impl Plan {
    /// A finished command by itself.
    pub(crate) fn lone(command: &mut Command) -> Self {
        let wire = command.encoder.share_wire();
        let keys: Vec<_> = command.encoder.key_ranges().collect();
        let Command { flags, ref script, .. } = *command;
        let step = Step {
            flags,
            index: 0,
            script: script.clone(),
            wire_end: wire.len(),
            keys_end: keys.len(),
        };
        Self { wire, steps: vec![step], keys, flags, listed: None, whole: false }
    }

    /// The same batch with nothing to send.
    pub(crate) fn emptied(self) -> Self {
        Self {
            wire: Buffer::EMPTY,
            steps: Vec::new(),
            keys: Vec::new(),
            flags: Flags::empty(),
            ..self
        }
    }

    pub(crate) fn request(&self, deadline: Deadline) -> Request {
        Request {
            wire: self.wire.clone(),
            replies: self.steps.len(),
            deadline,
            expect: expectation(self.flags),
        }
    }

    fn ends(&self, steps: &Range<usize>, end: fn(&Step) -> usize) -> Range<usize> {
        let before =
            |step: usize| step.checked_sub(1).and_then(|last| self.steps.get(last)).map_or(0, end);
        before(steps.start)..before(steps.end)
    }

    /// One step as it is sent; `resp::arguments` takes it apart.
    pub(crate) fn wire_of(&self, step: usize) -> &[u8] {
        self.wire.get(self.ends(&(step..step + 1), |step| step.wire_end)).unwrap_or_default()
    }

    pub(crate) fn keys_of(&self, steps: Range<usize>) -> impl Iterator<Item = &[u8]> {
        let keys = self.keys.get(self.ends(&steps, |step| step.keys_end)).unwrap_or_default();
        keys.iter().filter_map(|key| self.wire.get(key.clone()))
    }

    #[inline]
    pub(super) fn key_count(&self, step: usize) -> usize {
        self.ends(&(step..step + 1), |step| step.keys_end).len()
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.keys_of(0..self.steps.len())
    }

    pub(crate) fn flags_of(&self, steps: Range<usize>) -> Flags {
        self.steps.get(steps).unwrap_or_default().iter().map(|step| step.flags).collect()
    }

    pub(crate) fn writes_in(&self, steps: Range<usize>) -> usize {
        self.steps
            .get(steps)
            .unwrap_or_default()
            .iter()
            .filter(|step| step.flags.contains(Flags::WRITES))
            .count()
    }

    /// The sum of what the blocking commands may wait.
    pub(super) fn wait(&self) -> Duration {
        let blocking =
            self.steps.iter().enumerate().filter(|(_, step)| step.flags.contains(Flags::BLOCKS));
        let waits = blocking.filter_map(|(step, _)| catalog::wait_of(self.wire_of(step)));
        waits.fold(Duration::ZERO, |sum, wait| sum.saturating_add(wait.duration))
    }

    /// Says in an error which command it is about.
    #[cold]
    pub(crate) fn blame(&self, step: usize, error: Error) -> Error {
        let error = error.with_command(&catalog::name_of(self.wire_of(step)));
        match self.steps.get(step) {
            Some(Step { flags, .. })
                if flags.intersects(Flags::OPENS | Flags::CLOSES | Flags::WATCHES) =>
            {
                error
            }
            Some(Step { index, .. }) if self.listed.is_some() => error.with_index(*index as usize),
            _ => error,
        }
    }

    /// Refuses the plan if one of its steps has one of these flags.
    pub(crate) fn forbid(&self, flags: Flags, reason: &'static str) -> Result<()> {
        let mut steps = self.steps.iter().take_while(|_| self.flags.intersects(flags));
        match steps.position(|step| step.flags.intersects(flags)) {
            Some(step) => Err(self.blame(step, Error::usage(reason))),
            None => Ok(()),
        }
    }
}

#[inline]
pub(crate) fn expectation(flags: Flags) -> Expect {
    if flags.intersects(Flags::OPENS | Flags::WATCHES) {
        Expect::Transaction
    } else if flags.contains(Flags::POPS) {
        Expect::Pop
    } else {
        Expect::Replies
    }
}

/// The scripts whose source has just been sent.
#[derive(Default)]
pub(super) struct SentScripts(Vec<Arc<ScriptBody>>);

impl SentScripts {
    /// Servers keep only the last 500 scripts that came by EVAL.
    const REMEMBERED: usize = 64;

    pub(super) fn is_first(&mut self, script: &Arc<ScriptBody>) -> bool {
        let is_first = !self.0.iter().any(|sent| sent.sha1 == script.sha1);
        if is_first {
            if self.0.len() == Self::REMEMBERED {
                self.0.clear();
            }
            self.0.push(Arc::clone(script));
        }
        is_first
    }
}

/// In a plan that it builds, the first call of each script carries the source, so that a flushed cache
/// cannot leave a transaction half applied.
#[derive(Default)]
pub(crate) struct PlanBuilder {
    wire: Vec<u8>,
    steps: Vec<Step>,
    keys: Vec<Range<usize>>,
    flags: Flags,
    listed: u32,
    sent_scripts: SentScripts,
    fault: Option<Error>,
}

impl PlanBuilder {
    pub(crate) fn reserve(&mut self, commands: usize) {
        self.steps.reserve(commands);
        self.keys.reserve(commands);
        self.wire.reserve(commands * 40);
    }

    /// Adds a command that the user listed.
    pub(crate) fn push(&mut self, command: &mut Command) {
        match command.finish() {
            Err(error) => self.reject(error),
            Ok(()) if command.local.is_some() => {}
            Ok(()) => self.push_own(command),
        }
        self.listed = self.listed.saturating_add(1);
    }

    /// Adds a command of ours, which takes no index.
    #[inline(always)]
    pub(crate) fn push_own(&mut self, command: &Command) {
        let (mut flags, wire) = (command.flags, command.encoder.wire());
        if self.wire.capacity() - self.wire.len() < wire.len() {
            self.grow(wire.len());
        }
        match command.script.as_ref().filter(|script| self.sent_scripts.is_first(script)) {
            Some(script) => {
                flags |= Flags::WITH_BODY;
                script.write_eval(wire, &mut self.wire);
            }
            None => self.wire.extend_from_slice(wire),
        }
        // Keys follow the source, so they keep their distance from the end.
        let end = self.wire.len();
        let place = |offset: usize| end - (wire.len() - offset);
        command
            .encoder
            .key_ranges()
            .for_each(|key| self.keys.push(place(key.start)..place(key.end)));
        self.flags |= flags;
        let (wire_end, keys_end) = (self.wire.len(), self.keys.len());
        self.steps.push(Step {
            flags,
            index: self.listed,
            script: command.script.clone(),
            wire_end,
            keys_end,
        });
    }

    /// The commands that are still expected are likely to be as large, and growing copies the others.
    #[cold]
    fn grow(&mut self, command: usize) {
        let expected = self.steps.capacity() - self.steps.len();
        self.wire.reserve(command.saturating_mul(expected).min(LARGEST_GUESS).max(command));
    }

    pub(crate) fn extend(&mut self, plan: &Plan) {
        let (wire, keys, listed) = (self.wire.len(), self.keys.len(), self.listed);
        self.wire.extend_from_slice(&plan.wire);
        self.keys.extend(plan.keys.iter().map(|key| key.start + wire..key.end + wire));
        self.steps.extend(plan.steps.iter().map(|step| Step {
            index: step.index.saturating_add(listed),
            wire_end: step.wire_end + wire,
            keys_end: step.keys_end + keys,
            ..step.clone()
        }));
        self.flags |= plan.flags;
        self.listed = listed.saturating_add(plan.listed.unwrap_or(1));
        // Its own scripts may have pushed ours out of the server's cache.
        self.sent_scripts.0.clear();
    }

    pub(super) fn len(&self) -> usize {
        self.steps.len()
    }

    /// Adds a step of another plan as it is.
    pub(crate) fn copy(&mut self, plan: &Plan, step: usize) {
        let start = plan.ends(&(step..step + 1), |step| step.wire_end).start;
        let keys = plan.keys.get(plan.ends(&(step..step + 1), |step| step.keys_end));
        let keys = keys.unwrap_or_default().iter().map(|key| key.start - start..key.end - start);
        self.push_like(plan, step, plan.wire_of(step), keys);
    }

    /// Adds a command that has the flags and index of a step of another plan.
    pub(super) fn push_like(
        &mut self,
        plan: &Plan,
        step: usize,
        wire: &[u8],
        keys: impl Iterator<Item = Range<usize>>,
    ) {
        let (Some(like), start) = (plan.steps.get(step), self.wire.len()) else { return };
        self.wire.extend_from_slice(wire);
        self.keys.extend(keys.map(|key| key.start + start..key.end + start));
        self.flags |= like.flags;
        let (wire_end, keys_end) = (self.wire.len(), self.keys.len());
        self.steps.push(Step { wire_end, keys_end, ..like.clone() });
    }

    /// Fails the whole plan because of the command that comes next. The first reason stands.
    #[cold]
    pub(crate) fn reject(&mut self, error: Error) {
        let index = self.listed as usize + error.index().unwrap_or(0);
        self.fault.get_or_insert(error.with_index(index));
    }

    pub(crate) fn build(self) -> Result<Plan> {
        let Self { wire, steps, keys, flags, listed, fault, .. } = self;
        let plan = Plan {
            wire: Buffer::Shared(wire.into()),
            steps,
            keys,
            flags,
            listed: Some(listed),
            whole: false,
        };
        fault.map_or(Ok(plan), Err)
    }

    /// MULTI, what `commands` adds, and EXEC.
    pub(crate) fn transaction<T>(commands: impl FnOnce(&mut Self) -> T) -> (Result<Plan>, T) {
        let mut builder = Self::default();
        builder.push_own(&Command::new(spec!("MULTI")));
        builder.flags = Flags::empty();
        let output = commands(&mut builder);
        if builder.flags.contains(Flags::OPENS) {
            builder.fault.get_or_insert(Error::usage("a transaction cannot be inside another"));
        }
        builder.flags |= Flags::OPENS;
        builder.push_own(&Command::new(spec!("EXEC")));
        let plan = builder.build().and_then(|plan| {
            plan.forbid(
                Flags::BLOCKS,
                "a command cannot block inside a transaction: it would return at once",
            )?;
            Ok(plan)
        });
        (plan, output)
    }
}
