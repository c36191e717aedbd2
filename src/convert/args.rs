//! Values that are any number of arguments.

use super::{Arg, ArgWriter, for_each_tuple};
use crate::{
    error::Result,
    resp::{Encoder, KeyMarks, arguments},
};
use bytes::Bytes;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

/// Any number of arguments: one [`Arg`], or an array, slice, tuple or collection of them. A map gives
/// its keys and values in turn, and `()` gives none.
///
/// ```
/// use redlatch::{Args, ArgsWriter};
///
/// struct Score { points: f64, player: String }
///
/// impl Args for Score {
///     fn write_args(&self, out: &mut ArgsWriter<'_>) {
///         out.arg(&self.points);
///         out.arg(&self.player);
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of Redis arguments",
    note = "pass one `Arg`, or an array, slice, `Vec`, tuple or map of them; collect an iterator first",
    note = "`u8` and `Option` are not arguments; for a struct, enable the `serde` feature and wrap it in `Fields(..)` or `Json(..)`"
)]
pub trait Args {
    /// Writes each argument in order.
    fn write_args(&self, out: &mut ArgsWriter<'_>);
}

/// Takes any number of arguments.
pub struct ArgsWriter<'a>(&'a mut Encoder);

impl ArgsWriter<'_> {
    /// Adds one argument.
    #[inline]
    pub fn arg(&mut self, arg: &(impl Arg + ?Sized)) {
        arg.write_arg(ArgWriter(self.0));
    }

    /// Fails the call with [`ErrorKind::Usage`](crate::ErrorKind::Usage) before anything is sent.
    pub fn reject(&mut self, reason: impl std::fmt::Display) {
        ArgWriter(self.0).reject(reason);
    }
}

impl Encoder {
    #[inline]
    pub(crate) fn args(&mut self, args: &(impl Args + ?Sized)) {
        args.write_args(&mut ArgsWriter(self));
    }

    #[inline]
    pub(crate) fn marked(&mut self, marks: KeyMarks, args: &(impl Args + ?Sized)) {
        self.mark(marks);
        self.args(args);
        self.mark(KeyMarks::None);
    }

    /// The bytes of each argument, for names that are kept rather than sent at once.
    pub(crate) fn to_names(args: &(impl Args + ?Sized)) -> Result<Vec<Bytes>> {
        let mut encoder = Self::empty();
        encoder.args(args);
        match encoder.fault() {
            Some(fault) => Err(fault.clone()),
            None => Ok(arguments(encoder.wire()).map(Bytes::copy_from_slice).collect()),
        }
    }

    pub(crate) fn to_name(name: &impl Arg) -> Result<Bytes> {
        Self::to_names(name).map(|mut names| names.pop().unwrap_or_default())
    }
}

impl<T: Arg> Args for T {
    #[inline]
    fn write_args(&self, out: &mut ArgsWriter<'_>) {
        out.arg(self);
    }
}

impl Args for () {
    fn write_args(&self, _: &mut ArgsWriter<'_>) {}
}

macro_rules! sequences {
    ($([$($generics:tt)*] $sequence:ty),+ $(,)?) => {$(
        impl<T: Args, $($generics)*> Args for $sequence {
            fn write_args(&self, out: &mut ArgsWriter<'_>) {
                self.iter().for_each(|item| item.write_args(out));
            }
        }
    )+};
}
sequences!(
    [] &[T],
    [const N: usize] [T; N],
    [const N: usize] &[T; N],
    [] Box<[T]>,
    [] Vec<T>,
    [] &Vec<T>,
    [] VecDeque<T>,
    [] &VecDeque<T>,
    [] BTreeSet<T>,
    [] &BTreeSet<T>,
    [S] HashSet<T, S>,
    [S] &HashSet<T, S>,
);

macro_rules! maps {
    ($([$($generics:tt)*] $map:ty),+) => {$(
        impl<K: Arg, V: Arg, $($generics)*> Args for $map {
            fn write_args(&self, out: &mut ArgsWriter<'_>) {
                self.iter().for_each(|entry| entry.write_args(out));
            }
        }
    )+};
}
maps!([S] HashMap<K, V, S>, [S] &HashMap<K, V, S>, [] BTreeMap<K, V>, [] &BTreeMap<K, V>);

macro_rules! tuple {
    ($($field:ident $index:tt),+) => {
        impl<$($field: Args),+> Args for ($($field,)+) {
            #[inline]
            fn write_args(&self, out: &mut ArgsWriter<'_>) {
                $(self.$index.write_args(out);)+
            }
        }

        impl<$($field: Args),+> Args for &($($field,)+) {
            fn write_args(&self, out: &mut ArgsWriter<'_>) {
                (**self).write_args(out);
            }
        }
    };
}
for_each_tuple!(tuple);
