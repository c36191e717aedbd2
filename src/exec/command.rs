//! One command, as it is put together.

use super::catalog::{self, Flags, Spec};
use crate::{
    convert::{Arg, Args},
    error::{Error, Result},
    resp::{Encoder, KeyMarks, arguments},
};
use std::{borrow::Cow, sync::Arc};

/// A script's source and digest.
pub(crate) struct ScriptBody {
    pub(crate) source: Cow<'static, str>,
    pub(crate) sha1: String,
}

impl ScriptBody {
    /// Turns an encoded EVALSHA of this script into the same call by EVAL.
    pub(super) fn write_eval(&self, evalsha: &[u8], out: &mut Vec<u8>) {
        let mut words = arguments(evalsha);
        let name: &[u8] = if words.next() == Some(b"EVALSHA_RO") { b"EVAL_RO" } else { b"EVAL" };
        let eval = Encoder::of([name, self.source.as_bytes()].into_iter().chain(words.skip(1)));
        out.extend_from_slice(eval.wire());
    }
}

/// The reply to a command that has nothing to act on, which the server would call an arity error.
#[derive(Clone, Copy)]
pub(crate) enum Local {
    Zero,
    EmptyList,
    Ok,
}

impl Local {
    pub(crate) fn frame(self) -> &'static [u8] {
        match self {
            Self::Zero => b":0\r\n",
            Self::EmptyList => b"*0\r\n",
            Self::Ok => b"+OK\r\n",
        }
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
        Self { encoder, flags, script: None, local: None, added: 0 }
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

    /// Keys behind their number.
    pub(crate) fn counted_keys(&mut self, keys: impl Args) -> &mut Self {
        let before = self.encoder.count();
        self.encoder.counted(1, |encoder| encoder.marked(KeyMarks::All, &keys));
        self.added = (self.encoder.count() - before).saturating_sub(1) as u32;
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

    /// Whether the last call added no argument.
    pub(crate) fn added_nothing(&self) -> bool {
        self.added == 0 && self.encoder.fault().is_none()
    }

    /// Settles the command here if the last call added no argument.
    pub(crate) fn or_settle(&mut self, reply: Local) -> &mut Self {
        if self.added_nothing() {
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
        if let Some(fault) = self.encoder.fault() {
            return Err(fault.clone().with_command(&catalog::name_of(self.encoder.wire())));
        }
        if self.flags.intersects(Flags::RAW | Flags::MAY_BLOCK) {
            self.flags = catalog::inspect(
                self.encoder.wire(),
                self.flags,
                self.encoder.keys().next().is_some(),
            )?;
        }
        Ok(())
    }
}
