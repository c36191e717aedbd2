//! From a plan's frames to typed results, and from a failed frame to an error that tells the truth.
//!
//! The `pub` items here are named by the hidden part of `Batch`, and are not exported.

use crate::{
    connection::Answer,
    convert::{FromReply, for_each_tuple},
    error::{Error, ErrorKind, Result},
    exec::{Flags, Local, Plan, proves_unrun},
    resp::{Buffer, Cursor, Items, Reply},
};
use std::sync::Arc;

/// Converts the reply to one command.
pub(crate) type Read<T> = fn(Reply<'_>) -> Result<T>;

/// Converts the next reply. The outer error is the server's. Unlike a [`Read`], it can be compiled
/// together with the cursor, which matters in a long batch.
type ReadNext<T> = fn(&mut Items<'_>) -> Result<Result<T>>;

/// The frames of a plan, one for each step.
pub struct Replies<'a> {
    items: Items<'a>,
    plan: &'a Plan,
    step: usize,
    /// How many writes are known not to have run.
    unrun_writes: usize,
}

impl<'a> Replies<'a> {
    /// `items` are the replies to the plan's steps, from `step` on.
    pub(crate) fn new(items: Items<'a>, plan: &'a Plan, step: usize) -> Self {
        Self { items, plan, step, unrun_writes: 0 }
    }

    #[inline]
    pub(crate) fn read<T>(&mut self, read: Read<T>) -> Result<T> {
        self.read_next(|items| items.next_reply().map(read))
    }

    #[inline]
    fn read_next<T>(
        &mut self,
        read: impl FnOnce(&mut Items<'_>) -> Result<Result<T>>,
    ) -> Result<T> {
        self.step += 1;
        match read(&mut self.items) {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(unconverted)) => Err(self.explain(unconverted, true)),
            Err(failed) => Err(self.explain(failed, false)),
        }
    }

    #[cold]
    fn explain(&mut self, error: Error, succeeded: bool) -> Error {
        let step = self.step - 1;
        let flags = self.plan.flags_of(step..self.step);
        let writes = flags.contains(Flags::WRITES);
        let ran = writes && (succeeded || !proves_unrun(error.message(), flags));
        self.unrun_writes += usize::from(writes && !ran);
        self.plan.blame(step, error.with_may_have_run(ran))
    }

    /// Decodes the next `steps` steps. If that fails, it passes over the rest of them, and the error
    /// speaks for them all.
    #[inline]
    pub(crate) fn group<T>(
        &mut self,
        steps: usize,
        decode: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let (start, unrun_before) = (self.step, self.unrun_writes);
        decode(self).map_err(|error| {
            self.items.skip((start + steps).saturating_sub(self.step));
            self.step = start + steps;
            error.or_may_have_run(
                self.plan.writes_in(start..self.step) > self.unrun_writes - unrun_before,
            )
        })
    }
}

/// Decodes all the frames that answer a plan.
pub(crate) fn decode_answer<D: Decode + ?Sized>(
    decoder: &D,
    plan: &Plan,
    answer: &Answer,
) -> Result<D::Output> {
    let (mut cursor, steps) = (Cursor::over(&answer.frames), plan.steps.len());
    Replies::new(cursor.frames(steps), plan, 0).group(steps, |replies| decoder.decode(replies))
}

/// Has the shape of a batch, and reads results of that shape.
pub trait Decode: Send + Sync {
    type Output;
    fn decode(&self, replies: &mut Replies<'_>) -> Result<Self::Output>;
}

/// The decoder of a `Cmd`.
pub enum Decoder<T> {
    Typed(ReadNext<T>),
    One(Read<T>),
    Composite(Arc<dyn Decode<Output = T>>),
}

impl<T> Decoder<T> {
    #[inline]
    pub(crate) fn typed() -> Self
    where
        T: FromReply,
    {
        Self::Typed(|items| items.next_reply().map(T::from_reply))
    }

    /// Converts the reply to a command that is in no batch, and says nothing of why that fails.
    #[inline]
    pub(super) fn try_lone(&self, frames: &Buffer) -> Option<T> {
        let mut cursor = Cursor::over(frames);
        match self {
            Self::Typed(read) => read(&mut cursor.frames(1)).ok()?.ok(),
            Self::One(read) => cursor.reply().and_then(read).ok(),
            Self::Composite(_) => None,
        }
    }
}

/// Reads the reply of a command that was settled without being sent.
pub(super) struct Settled<T>(pub(super) Decoder<T>, pub(super) Local);

impl<T> Decode for Settled<T> {
    type Output = T;

    fn decode(&self, replies: &mut Replies<'_>) -> Result<T> {
        let mut cursor = Cursor::new(self.1.frame());
        self.0.decode(&mut Replies::new(cursor.frames(1), replies.plan, replies.plan.steps.len()))
    }
}

impl<T> Clone for Decoder<T> {
    fn clone(&self) -> Self {
        match self {
            Self::One(read) => Self::One(*read),
            Self::Typed(read) => Self::Typed(*read),
            Self::Composite(decoder) => Self::Composite(Arc::clone(decoder)),
        }
    }
}

impl<T> Decode for Decoder<T> {
    type Output = T;

    #[inline]
    fn decode(&self, replies: &mut Replies<'_>) -> Result<T> {
        match self {
            Self::One(read) => replies.read(*read),
            Self::Typed(read) => replies.read_next(*read),
            Self::Composite(decoder) => decoder.decode(replies),
        }
    }
}

/// Applies a function to the outcome of `steps` steps.
pub(super) struct Then<D: Decode, T> {
    pub(super) decoder: D,
    pub(super) steps: usize,
    pub(super) then: fn(Result<D::Output>) -> Result<T>,
}

impl<D: Decode, T> Decode for Then<D, T> {
    type Output = T;

    fn decode(&self, replies: &mut Replies<'_>) -> Result<T> {
        (self.then)(replies.group(self.steps, |replies| self.decoder.decode(replies)))
    }
}

/// Reads MULTI, `queued` commands and EXEC. `None` means that a watched key had changed.
pub(crate) struct Exec<D> {
    pub(super) decoder: D,
    pub(super) queued: usize,
}

impl<D: Decode> Decode for Exec<D> {
    type Output = Option<D::Output>;

    fn decode(&self, replies: &mut Replies<'_>) -> Result<Self::Output> {
        let (plan, multi) = (replies.plan, replies.step);
        let exec = multi + self.queued + 1;
        if let Err(error) = replies.read(|_| Ok(())) {
            return Err(Error::new(
                ErrorKind::Server,
                "MULTI was refused, so the commands ran one by one",
            )
            .because(error));
        }
        let mut first_refusal = None;
        for step in multi + 1..exec {
            if let Err(error) = replies.items.next_reply() {
                first_refusal.get_or_insert((step, error));
            }
        }
        replies.step = exec + 1;
        match replies.items.next_reply() {
            Ok(aborted) if aborted.is_nil() => Ok(None),
            Ok(results) => {
                let results = results.items().ok().filter(|results| results.len() == self.queued);
                let results = results.ok_or_else(|| {
                    Error::protocol("EXEC did not answer with one result a command")
                })?;
                self.decoder.decode(&mut Replies::new(results, plan, multi + 1)).map(Some)
            }
            Err(aborted) => {
                replies.unrun_writes += plan.writes_in(multi..exec);
                let (step, cause) = first_refusal.unwrap_or((exec, aborted));
                Err(plan.blame(step, cause))
            }
        }
    }
}

impl Decode for () {
    type Output = ();

    fn decode(&self, _: &mut Replies<'_>) -> Result<()> {
        Ok(())
    }
}

impl<D: Decode> Decode for Option<D> {
    type Output = Option<D::Output>;

    fn decode(&self, replies: &mut Replies<'_>) -> Result<Self::Output> {
        self.as_ref().map(|decoder| decoder.decode(replies)).transpose()
    }
}

fn decode_each<D: Decode>(decoders: &[D], replies: &mut Replies<'_>) -> Result<Vec<D::Output>> {
    let mut results = Vec::with_capacity(decoders.len());
    for decoder in decoders {
        results.push(decoder.decode(replies)?);
    }
    Ok(results)
}

impl<D: Decode> Decode for Vec<D> {
    type Output = Vec<D::Output>;

    fn decode(&self, replies: &mut Replies<'_>) -> Result<Self::Output> {
        decode_each(self, replies)
    }
}

impl<D: Decode, const N: usize> Decode for [D; N] {
    type Output = [D::Output; N];

    fn decode(&self, replies: &mut Replies<'_>) -> Result<Self::Output> {
        decode_each(self, replies)?.try_into().map_err(|_| Error::protocol("a result is missing"))
    }
}

macro_rules! tuple {
    ($($field:ident $index:tt),+) => {
        impl<$($field: Decode),+> Decode for ($($field,)+) {
            type Output = ($($field::Output,)+);

            fn decode(&self, replies: &mut Replies<'_>) -> Result<Self::Output> {
                Ok(($(self.$index.decode(replies)?,)+))
            }
        }
    };
}
for_each_tuple!(tuple);
