//! Commands that are sent together.

use super::{
    cmd::Cmd,
    decode::{Decode, Exec, Then},
};
use crate::{
    convert::for_each_tuple,
    error::{Error, Result},
    exec::{Handle, Plan, PlanBuilder},
};
use std::iter;

/// A command, or a tuple (up to 12), array, `Vec` or `Option` of batches. Results have the same shape.
///
/// An iterator that ends in `map`, `filter_map` or `flat_map` is one too, and gives a `Vec`. It is
/// faster than collecting the commands first.
///
/// It cannot be implemented outside this crate.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a batch of commands",
    note = "pass commands without awaiting them, alone or in a tuple, array, `Vec` or `Option`; collect an iterator that does not end in `map`"
)]
pub trait Batch {
    /// The results.
    type Output: Send + 'static;

    #[doc(hidden)]
    type Decoder: Decode<Output = Self::Output> + 'static;

    #[doc(hidden)]
    fn append(&mut self, to: &mut Appender<'_>) -> Self::Decoder;
}

/// Collects a batch. It is `pub` only because `Batch` names it.
pub struct Appender<'a> {
    pub(crate) handle: &'a Handle,
    pub(crate) plan: &'a mut PlanBuilder,
}

impl Batch for () {
    type Output = ();
    type Decoder = ();

    fn append(&mut self, _: &mut Appender<'_>) {}
}

impl<B: Batch> Batch for Option<B> {
    type Output = Option<B::Output>;
    type Decoder = Option<B::Decoder>;

    fn append(&mut self, to: &mut Appender<'_>) -> Self::Decoder {
        self.as_mut().map(|batch| batch.append(to))
    }
}

impl<B: Batch> Batch for Vec<B> {
    type Output = Vec<B::Output>;
    type Decoder = Vec<B::Decoder>;

    fn append(&mut self, to: &mut Appender<'_>) -> Self::Decoder {
        to.plan.reserve(self.len());
        self.iter_mut().map(|batch| batch.append(to)).collect()
    }
}

macro_rules! iterators {
    ($($adapter:ident<$($parameter:ident $(: $bound:ident)?),+>),+) => {$(
        impl<B: Batch, $($parameter $(: $bound)?),+> Batch for iter::$adapter<$($parameter),+>
        where
            Self: Iterator<Item = B>,
        {
            type Output = Vec<B::Output>;
            type Decoder = Vec<B::Decoder>;

            fn append(&mut self, to: &mut Appender<'_>) -> Self::Decoder {
                to.plan.reserve(self.size_hint().0);
                self.map(|mut batch| batch.append(to)).collect()
            }
        }
    )+};
}
iterators!(Map<I, F>, FilterMap<I, F>, FlatMap<I, U: IntoIterator, F>);

impl<B: Batch, const N: usize> Batch for [B; N] {
    type Output = [B::Output; N];
    type Decoder = [B::Decoder; N];

    fn append(&mut self, to: &mut Appender<'_>) -> Self::Decoder {
        to.plan.reserve(N);
        self.each_mut().map(|batch| batch.append(to))
    }
}

macro_rules! tuple {
    ($($field:ident $index:tt),+) => {
        impl<$($field: Batch),+> Batch for ($($field,)+) {
            type Output = ($($field::Output,)+);
            type Decoder = ($($field::Decoder,)+);

            fn append(&mut self, to: &mut Appender<'_>) -> Self::Decoder {
                to.plan.reserve([$($index),+].len());
                ($(self.$index.append(to),)+)
            }
        }
    };
}
for_each_tuple!(tuple);

/// Encodes a batch, and returns what reads its replies.
pub(crate) fn encode<B: Batch>(handle: &Handle, mut batch: B) -> Result<(Plan, B::Decoder)> {
    let mut plan = PlanBuilder::default();
    let decoder = batch.append(&mut Appender { handle, plan: &mut plan });
    Ok((plan.build()?, decoder))
}

/// The same between MULTI and EXEC.
pub(crate) fn encode_transaction<B: Batch>(
    handle: &Handle,
    mut batch: B,
) -> Result<(Plan, Exec<B::Decoder>)> {
    let (plan, decoder) =
        PlanBuilder::transaction(|plan| batch.append(&mut Appender { handle, plan }));
    plan.map(|plan| {
        let queued = plan.steps.len() - 2;
        (plan, Exec { decoder, queued })
    })
}

pub(crate) fn pipeline<B: Batch>(handle: &Handle, batch: B) -> Cmd<'_, B::Output> {
    encode(handle, batch)
        .map_or_else(Cmd::failed, |(plan, decoder)| Cmd::planned(handle, plan, decoder))
}

pub(crate) fn transaction<B: Batch>(handle: &Handle, batch: B) -> Cmd<'_, B::Output> {
    match encode_transaction(handle, batch) {
        Err(error) => Cmd::failed(error),
        Ok((plan, exec)) if exec.queued == 0 => Cmd::planned(handle, plan.emptied(), exec.decoder),
        Ok((plan, decoder)) => {
            let then = |results: Result<Option<_>>| {
                results?.ok_or_else(|| Error::protocol("EXEC was aborted without a WATCH"))
            };
            let steps = plan.steps.len();
            Cmd::planned(handle, plan, Then { decoder, steps, then })
        }
    }
}
