//! When keys expire.

use super::{Client, conditions::conditions};
use crate::{
    command::{Cmd, builder},
    convert::{Arg, millis, unix_millis},
    error::Result,
    exec::spec,
    resp::Reply,
};
use std::time::{Duration, SystemTime};

/// How long a key, or a field of a hash, has left.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ttl {
    /// There is no such key or field.
    Missing,
    /// It has no lifetime.
    Forever,
    /// It expires after this long.
    Left(Duration),
}

impl Ttl {
    pub(super) fn read(reply: Reply<'_>) -> Result<Self> {
        if reply.bytes()? == b"-1" {
            return Ok(Self::Forever);
        }
        Ok(reply.duration()?.map_or(Self::Missing, Self::Left))
    }
}

/// When a key, or a field of a hash, expires.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expiry {
    /// There is no such key or field.
    Missing,
    /// It has no lifetime.
    Never,
    /// It expires at this moment of the server's clock.
    At(SystemTime),
}

impl Expiry {
    pub(super) fn read(reply: Reply<'_>) -> Result<Self> {
        if reply.bytes()? == b"-1" {
            return Ok(Self::Never);
        }
        Ok(reply.moment()?.map_or(Self::Missing, Self::At))
    }
}

impl Client {
    /// Gives a key a lifetime, rounded up to a millisecond; zero deletes it. False if it is missing,
    /// or if a condition is not met.
    #[doc(alias = "pexpire")]
    pub fn expire(&self, key: impl Arg, ttl: Duration) -> Expire<'_, bool> {
        Expire(self.call(spec!("PEXPIRE"), |c| c.key(key).arg(millis(ttl))))
    }

    /// Like [`expire`](Self::expire), until a moment of the server's clock. A past one deletes the key.
    #[doc(alias("expireat", "pexpireat"))]
    pub fn expire_at(&self, key: impl Arg, time: SystemTime) -> Expire<'_, bool> {
        Expire(self.call(spec!("PEXPIREAT"), |c| c.key(key).arg(unix_millis(time))))
    }

    /// Removes a key's lifetime, and says whether it had one.
    pub fn persist(&self, key: impl Arg) -> Cmd<'_, bool> {
        self.call(spec!("PERSIST"), |c| c.key(key))
    }

    /// How long a key has left, to the millisecond.
    #[doc(alias = "pttl")]
    pub fn ttl(&self, key: impl Arg) -> Cmd<'_, Ttl> {
        self.call_with(spec!("PTTL"), Ttl::read, |c| c.key(key))
    }

    /// When a key expires, to the millisecond. Redis 7.
    #[doc(alias = "pexpiretime")]
    pub fn expiretime(&self, key: impl Arg) -> Cmd<'_, Expiry> {
        self.call_with(spec!("PEXPIRETIME"), Expiry::read, |c| c.key(key))
    }
}

builder! {
    /// A new lifetime with its conditions, from [`Client::expire`] or [`Client::hexpire`]. The
    /// conditions need Redis 7.
    Expire
}

conditions! { Expire:
    /// Only if there is no lifetime yet.
    nx,
    /// Only if there is a lifetime already.
    xx,
    /// Only if the new lifetime ends later. Having none counts as endless.
    gt,
    /// Only if the new lifetime ends sooner. Having none counts as endless.
    lt,
}

/// Gives a builder `ttl`, `expire_at` and those of `keep_ttl` and `persist` that are named.
macro_rules! lifetime_options {
    ($builder:ident: $($more:ident),*) => {
        impl<T> $builder<'_, T> {
            /// Sets a lifetime, rounded up to a millisecond.
            #[doc(alias("EX", "PX"))]
            #[inline]
            pub fn ttl(self, ttl: std::time::Duration) -> Self {
                Self(self.0.choose($crate::exec::Choice::Lifetime, ("PX", $crate::convert::millis(ttl))))
            }

            /// Sets a lifetime that ends at a moment of the server's clock.
            #[doc(alias("EXAT", "PXAT"))]
            pub fn expire_at(self, time: std::time::SystemTime) -> Self {
                let time = $crate::convert::unix_millis(time);
                Self(self.0.choose($crate::exec::Choice::Lifetime, ("PXAT", time)))
            }

            $(lifetime_options!(@$more);)*
        }
    };
    (@keep_ttl) => {
        /// Keeps the lifetime that there is.
        pub fn keep_ttl(self) -> Self {
            Self(self.0.choose($crate::exec::Choice::Lifetime, "KEEPTTL"))
        }
    };
    (@persist) => {
        /// Removes the lifetime that there is.
        pub fn persist(self) -> Self {
            Self(self.0.choose($crate::exec::Choice::Lifetime, "PERSIST"))
        }
    };
}
pub(super) use lifetime_options;
