//! Commands that have no method.

use super::builder;
use crate::{
    convert::{Arg, Args},
    exec::Flags,
};

builder! {
    /// A command put together by hand, from [`Client::cmd`](crate::Client::cmd).
    Raw
}

impl<T> Raw<'_, T> {
    /// Adds an argument that is a key. Routing, WATCH and the order of retries go by the keys.
    pub fn key(self, key: impl Arg) -> Self {
        Self(self.0.edit(|command| command.key(key)))
    }

    /// Adds any number of other arguments.
    pub fn arg(self, args: impl Args) -> Self {
        Self(self.0.edit(|command| command.arg(args)))
    }

    /// Vouches that a command the client does not know, such as a module's, changes nothing. It is
    /// then retried after a lost reply, and may be read in a [`Watch`](crate::Watch).
    pub fn read_only(self) -> Self {
        Self(self.0.edit(|command| command.flag(Flags::DECLARED_READ)))
    }
}
