//! One command, as it is put together.

use super::catalog::{self, Flags, Spec};
use crate::{
    convert::{Arg, Args},
    error::{Error, Result},
    resp::{Encoder, KeyMarks, arguments, write_renamed},
};
use std::{borrow::Cow, ops::Range, sync::Arc};

/// A script's source and digest.
pub(crate) struct ScriptBody {
    pub(crate) source: Cow<'static, str>,
    pub(crate) sha1: String,
}

impl ScriptBody {
    /// Turns an encoded EVALSHA of this script into the same call by EVAL.
    pub(super) fn write_eval(&self, evalsha: &[u8], out: &mut Vec<u8>) {
        let only_reads = arguments(evalsha).next() == Some(b"EVALSHA_RO");
        let name: &[u8] = if only_reads { b"EVAL_RO" } else { b"EVAL" };
        write_renamed(evalsha, [name, self.source.as_bytes()], out);
    }
}

/// The reply to a command that has nothing to act on, which the server would call an arity error.
#[derive(Clone, Copy)]
pub(crate) enum Local {
    Zero,
    EmptyList,
    Nil,
    Ok,
}

impl Local {
    pub(crate) fn frame(self) -> &'static [u8] {
        match self {
            Self::Zero => b":0\r\n",
            Self::EmptyList => b"*0\r\n",
            Self::Nil => b"_\r\n",
            Self::Ok => b"+OK\r\n",
        }
    }
}

/// A set of options of which a command takes one at most.
#[derive(Clone, Copy)]
pub(crate) enum Choice {
    Aggregate,
    Comparison,
    Condition,
    Count,
    Delivery,
    Eviction,
    FieldCondition,
    Idempotence,
    Lifetime,
    Login,
    Order,
    Policy,
    Range,
    Shape,
    Timeout,
    Trim,
}

const _: () = assert!((Choice::Trim as u32) < u16::BITS, "each choice needs a bit");

impl Choice {
    #[cold]
    fn conflict(self) -> Error {
        let what = match self {
            Self::Aggregate => "one way to combine scores",
            Self::Comparison => "one of nx, gt and lt",
            Self::Condition => "one condition",
            Self::Count => "one count",
            Self::Delivery => "one time of delivery",
            Self::Eviction => "one of an idle time and a frequency",
            Self::FieldCondition => "one condition on its fields",
            Self::Idempotence => "one of an id and an idempotence key",
            Self::Lifetime => "one lifetime",
            Self::Login => "one login",
            Self::Order => "one order",
            Self::Policy => "one policy",
            Self::Range => "one range",
            Self::Shape => "one shape of reply",
            Self::Timeout => "one timeout",
            Self::Trim => "one way to trim",
        };
        Error::usage(format!("two options exclude each other: the command takes only {what}"))
    }
}

#[derive(Clone)]
pub(crate) struct Command {
    pub(crate) encoder: Encoder,
    pub(crate) flags: Flags,
    pub(crate) script: Option<Arc<ScriptBody>>,
    /// Set if the command is not to be sent.
    pub(crate) local: Option<Local>,
    /// How many arguments the last call added.
    added: u32,
    /// The argument in front of which options go, or 0 if they go last.
    options_at: u16,
    /// One bit for each [`Choice`] that has been made.
    chosen: u16,
}

impl Command {
    #[inline]
    pub(crate) fn new(spec: &Spec) -> Self {
        Self::from_parts(Encoder::new(&spec.name), spec.flags)
    }

    /// The name may hold a subcommand.
    pub(crate) fn raw(name: &str) -> Self {
        Self::from_parts(Encoder::of(name.split_whitespace().map(str::as_bytes)), Flags::RAW)
    }

    #[inline]
    fn from_parts(encoder: Encoder, flags: Flags) -> Self {
        Self { encoder, flags, script: None, local: None, added: 0, options_at: 0, chosen: 0 }
    }

    /// An EVALSHA that falls back to the source. Its keys go in next, with `counted_keys`.
    pub(crate) fn script(script: &Arc<ScriptBody>) -> Self {
        let mut command = Self::new(catalog::spec!("EVALSHA"));
        command.arg(&script.sha1).script = Some(Arc::clone(script));
        command
    }

    #[inline]
    fn add(&mut self, marks: KeyMarks, args: &impl Args) -> &mut Self {
        let before = self.encoder.count();
        self.encoder.marked(marks, args);
        self.added = (self.encoder.count() - before) as u32;
        self
    }

    #[inline]
    pub(crate) fn arg(&mut self, args: impl Args) -> &mut Self {
        self.add(KeyMarks::None, &args)
    }

    #[inline]
    pub(crate) fn key(&mut self, key: impl Arg) -> &mut Self {
        self.keys(key)
    }

    #[inline]
    pub(crate) fn keys(&mut self, keys: impl Args) -> &mut Self {
        self.add(KeyMarks::All, &keys)
    }

    /// Arguments behind the number of `group`-sized groups that they make.
    pub(crate) fn counted(&mut self, group: usize, marks: KeyMarks, args: &dyn Args) -> &mut Self {
        let before = self.encoder.count();
        self.encoder.counted(group, |encoder| encoder.marked(marks, args));
        self.added = (self.encoder.count() - before).saturating_sub(1) as u32;
        self
    }

    /// Keys behind their number.
    pub(crate) fn counted_keys(&mut self, keys: impl Args) -> &mut Self {
        self.counted(1, KeyMarks::All, &keys)
    }

    /// A word, and arguments behind their number.
    pub(crate) fn listed(&mut self, word: &str, args: &dyn Args) -> &mut Self {
        self.arg(word).counted(1, KeyMarks::None, args)
    }

    /// Makes options go here, in front of the arguments that follow.
    pub(crate) fn options_here(&mut self) -> &mut Self {
        self.options_at = self.encoder.count() as u16;
        self
    }

    /// Adds an option where the command takes them.
    #[inline]
    pub(crate) fn option(&mut self, option: impl Args) -> &mut Self {
        if self.options_at == 0 { self.arg(option) } else { self.insert_option(&option) }
    }

    fn insert_option(&mut self, option: &dyn Args) -> &mut Self {
        let (at, before) = (usize::from(self.options_at), self.encoder.count());
        let added = self.splice(at..at, option).encoder.count().saturating_sub(before);
        match u16::try_from(at + added) {
            Ok(next) => self.options_at = next,
            Err(_) => return self.reject("the command has too many options"),
        }
        self
    }

    /// Replaces the argument that follows the options.
    pub(crate) fn replace_after_options(&mut self, with: &dyn Args) -> &mut Self {
        let at = usize::from(self.options_at);
        self.splice(at..at + 1, with)
    }

    /// Refuses the command if this choice has been made before.
    #[inline]
    pub(crate) fn choose(&mut self, choice: Choice) -> &mut Self {
        let bit = 1 << choice as u16;
        if self.chosen & bit != 0 {
            self.encoder.reject(choice.conflict());
        }
        self.chosen |= bit;
        self
    }

    /// The argument at a position, where the name is at 0. Empty past the end.
    pub(crate) fn word(&self, position: usize) -> &[u8] {
        arguments(self.encoder.wire()).nth(position).unwrap_or_default()
    }

    /// Encodes the command again, with others in place of the arguments at these positions.
    pub(crate) fn splice(&mut self, positions: Range<usize>, with: &dyn Args) -> &mut Self {
        if self.encoder.fault().is_some() {
            return self;
        }
        let old = std::mem::replace(&mut self.encoder, Encoder::empty());
        let mut keys = old.keys().peekable();
        for (position, word) in arguments(old.wire()).enumerate() {
            let is_key = keys.next_if(|key| std::ptr::eq(*key, word)).is_some();
            if position == positions.start {
                self.encoder.args(with);
            }
            if !positions.contains(&position) {
                self.encoder.marked(if is_key { KeyMarks::All } else { KeyMarks::None }, &word);
            }
        }
        if positions.start >= old.count() {
            self.encoder.args(with);
        }
        self
    }

    pub(crate) fn keys_and_values(&mut self, pairs: impl Args) -> &mut Self {
        self.add(KeyMarks::KeyThenValue, &pairs).in_pairs()
    }

    /// Refuses the command unless the last call added an even number of arguments.
    pub(crate) fn in_pairs(&mut self) -> &mut Self {
        if self.added.is_multiple_of(2) {
            self
        } else {
            self.reject("the arguments must come in pairs")
        }
    }

    /// The same for groups of three.
    pub(crate) fn in_triples(&mut self, reason: &'static str) -> &mut Self {
        if self.added.is_multiple_of(3) { self } else { self.reject(reason) }
    }

    /// Whether the last call added no argument.
    pub(crate) fn added_nothing(&self) -> bool {
        self.added == 0 && self.encoder.fault().is_none()
    }

    /// Settles the command here if the last call added no argument.
    pub(crate) fn or_settle(&mut self, reply: Local) -> &mut Self {
        self.settle_if(self.added_nothing(), reply)
    }

    /// Settles the command here if it asks for nothing. To the server, a count of 0 often means all.
    pub(crate) fn settle_if(&mut self, asks_for_nothing: bool, reply: Local) -> &mut Self {
        if asks_for_nothing {
            self.local = Some(reply);
        }
        self
    }

    /// Refuses the command if the last call added no argument.
    pub(crate) fn or_reject(&mut self, reason: &'static str) -> &mut Self {
        if self.added_nothing() { self.reject(reason) } else { self }
    }

    pub(crate) fn flag(&mut self, flags: Flags) -> &mut Self {
        self.flags |= flags;
        self
    }

    pub(crate) fn reject(&mut self, reason: &'static str) -> &mut Self {
        self.encoder.reject(Error::usage(reason));
        self
    }

    /// Checks the command and settles its flags. Must precede sending.
    #[inline]
    pub(crate) fn finish(&mut self) -> Result<()> {
        if self.encoder.fault().is_none() && !self.flags.intersects(Flags::RAW | Flags::MAY_BLOCK) {
            return Ok(());
        }
        self.inspect()
    }

    fn inspect(&mut self) -> Result<()> {
        if let Some(fault) = self.encoder.fault() {
            return Err(fault.clone().with_command(&catalog::name_of(self.encoder.wire())));
        }
        let has_keys = self.encoder.keys().next().is_some();
        self.flags = catalog::inspect(self.encoder.wire(), self.flags, has_keys)?;
        Ok(())
    }
}
