//! Checked conversions from replies.

use super::for_each_tuple;
use crate::{
    error::{Error, ErrorKind, Result},
    resp::{Items, Reply, Token, Value},
};
use bytes::{Bytes, BytesMut};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    hash::{BuildHasher, Hash},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    num::NonZero,
    sync::Arc,
};

/// A type that a reply converts to.
///
/// Conversions are checked: nil, overflow and bad UTF-8 are errors. Only `Option`, [`Value`] and `()`
/// take nil. A map or a list of tuples accepts all the ways in which servers send pairs, so results
/// are the same under RESP2 and RESP3.
///
/// ```
/// use redlatch::{FromReply, Reply, Result};
///
/// enum Plan { Free, Paid }
///
/// impl FromReply for Plan {
///     fn from_reply(reply: Reply<'_>) -> Result<Self> {
///         match reply.str()? {
///             "free" => Ok(Plan::Free),
///             "paid" => Ok(Plan::Paid),
///             _ => Err(reply.mismatch("a plan")),
///         }
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "a Redis reply cannot be converted to `{Self}`",
    note = "ask for an owned type such as `String`, `Vec<u8>`, `i64` or `redlatch::Value`, or implement `redlatch::FromReply`",
    note = "for a struct, enable the `serde` feature and ask for `Json<T>` or `Fields<T>`; for one small number, `u16` instead of `u8`"
)]
pub trait FromReply: Sized + Send + 'static {
    /// Converts one reply.
    fn from_reply(reply: Reply<'_>) -> Result<Self>;

    /// How many items of a flat list make one value.
    #[doc(hidden)]
    const WIDTH: usize = 1;

    /// Whether `Option` reads an empty list or map as `None`, which is how a missing hash comes.
    #[doc(hidden)]
    const EMPTY_IS_MISSING: bool = false;

    /// Takes `WIDTH` items of a flat list.
    #[doc(hidden)]
    #[inline]
    fn from_flat(items: &mut Items<'_>) -> Result<Self> {
        items.next_as()
    }
}

impl Reply<'_> {
    /// Converts to another type, for a conversion that builds on it.
    #[inline]
    pub fn parse<T: FromReply>(self) -> Result<T> {
        T::from_reply(self)
    }

    /// A list, for the commands that answer nil instead of an empty one.
    pub(crate) fn list_or_nil<T: FromReply>(self) -> Result<Vec<T>> {
        self.parse().map(Option::unwrap_or_default)
    }

    /// Each element of a list, read in a way of its own.
    pub(crate) fn each<T>(self, read: fn(Reply<'_>) -> Result<T>) -> Result<Vec<T>> {
        let mut items = self.items()?;
        (0..items.len()).map(|_| read(items.next_reply()?)).collect()
    }

    /// A number that is negative where there is none.
    pub(crate) fn unless_negative(self) -> Result<Option<u64>> {
        Ok(u64::try_from(self.parse::<i64>()?).ok())
    }
}

impl Items<'_> {
    /// Converts the next element.
    #[inline]
    pub fn next_as<T: FromReply>(&mut self) -> Result<T> {
        T::from_reply(self.next_reply()?)
    }
}

impl FromReply for () {
    #[inline]
    fn from_reply(_: Reply<'_>) -> Result<Self> {
        Ok(())
    }
}

impl FromReply for Value {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        Self::read(reply)
    }
}

impl<T: FromReply> FromReply for Option<T> {
    #[inline]
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        let is_empty = || matches!(reply.token(), Token::Array(0) | Token::Map(0));
        if reply.is_nil() || (T::EMPTY_IS_MISSING && is_empty()) {
            Ok(None)
        } else {
            reply.parse().map(Some)
        }
    }
}

impl FromReply for bool {
    #[inline]
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        match reply.scalar("a bool")? {
            b"1" | b"true" | b"OK" => Ok(true),
            b"0" | b"false" => Ok(false),
            _ => Err(reply.mismatch("a bool (1 or 0)")),
        }
    }
}

#[inline]
fn parse<T: std::str::FromStr>(reply: &Reply<'_>, wanted: &str) -> Result<T> {
    let text = std::str::from_utf8(reply.scalar(wanted)?).ok();
    text.and_then(|text| text.parse().ok()).ok_or_else(|| reply.mismatch(wanted))
}

macro_rules! integers {
    ($($integer:ty),+) => {$(
        impl FromReply for $integer {
            #[inline]
            fn from_reply(reply: Reply<'_>) -> Result<Self> {
                parse(&reply, concat!("a whole number that fits ", stringify!($integer)))
            }
        }

        impl FromReply for NonZero<$integer> {
            #[inline]
            fn from_reply(reply: Reply<'_>) -> Result<Self> {
                parse(&reply, concat!("a whole number other than 0 that fits ", stringify!($integer)))
            }
        }
    )+};
}
integers!(i8, i16, i32, i64, i128, isize, u16, u32, u64, u128, usize);

macro_rules! floats {
    ($($float:ty),+) => {$(
        impl FromReply for $float {
            fn from_reply(reply: Reply<'_>) -> Result<Self> {
                let wanted = concat!("a number that fits ", stringify!($float));
                let number: Self = parse(&reply, wanted)?;
                let fits = match reply.token() {
                    Token::Int(_) => number as i128 == parse::<i128>(&reply, wanted)?,
                    // Parsing turns an overflow into infinity, which is spelt without digits.
                    _ => !number.is_infinite() || !reply.bytes()?.iter().any(u8::is_ascii_digit),
                };
                if fits { Ok(number) } else { Err(reply.mismatch(wanted)) }
            }
        }
    )+};
}
floats!(f32, f64);

macro_rules! parsed {
    ($($value:ty: $wanted:literal),+) => {$(
        impl FromReply for $value {
            #[inline]
            fn from_reply(reply: Reply<'_>) -> Result<Self> {
                parse(&reply, $wanted)
            }
        }
    )+};
}
parsed!(
    char: "one character",
    IpAddr: "an IP address",
    Ipv4Addr: "an IPv4 address",
    Ipv6Addr: "an IPv6 address",
    SocketAddr: "an IP address with a port"
);

impl<const N: usize> FromReply for [u8; N] {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        reply.bytes()?.try_into().map_err(|_| reply.mismatch(&format!("a string of {N} bytes")))
    }
}

macro_rules! strings {
    ($read:ident: $($string:ty),+) => {$(
        impl FromReply for $string {
            #[inline]
            fn from_reply(reply: Reply<'_>) -> Result<Self> {
                reply.$read().map(Into::into)
            }
        }
    )+};
}
strings!(str: String, Box<str>, Arc<str>);
strings!(bytes: Vec<u8>, Box<[u8]>, Arc<[u8]>);
strings!(shared_bytes: Bytes, BytesMut);

/// Fills a collection, whether tuples come nested, flat or as a map.
#[inline]
fn collect<T: FromReply, C>(
    reply: Reply<'_>,
    with_capacity: impl FnOnce(usize) -> C,
    mut add: impl FnMut(&mut C, T),
) -> Result<C> {
    let is_map = matches!(reply.token(), Token::Map(_));
    let mut items = reply.items()?;
    let flat = T::WIDTH > 1 && (is_map || !items.next_is_nested());
    // The frame is whole, so its length is backed by bytes that really came.
    let mut collection = with_capacity(if flat { items.len() / T::WIDTH } else { items.len() });
    while !items.is_empty() {
        // Not `next_as`, which a long list would pay a call for.
        let item = if flat { T::from_flat(&mut items) } else { T::from_reply(items.next_reply()?) };
        add(&mut collection, item?);
    }
    Ok(collection)
}

impl<T: FromReply> FromReply for Vec<T> {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        collect(reply, Self::with_capacity, Self::push)
    }
}

impl<T: FromReply, const N: usize> FromReply for [T; N] {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        reply.parse::<Vec<T>>()?.try_into().map_err(|items: Vec<T>| {
            let message = format!("wanted a list of {N} items, but the reply has {}", items.len());
            Error::new(ErrorKind::Conversion, message)
        })
    }
}

impl<T: FromReply> FromReply for Box<[T]> {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        reply.parse::<Vec<T>>().map(Into::into)
    }
}

impl<T: FromReply> FromReply for VecDeque<T> {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        reply.parse::<Vec<T>>().map(Into::into)
    }
}

impl<T: FromReply + Ord> FromReply for BTreeSet<T> {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        reply.parse::<Vec<T>>().map(Self::from_iter)
    }
}

impl<K: FromReply + Ord, V: FromReply> FromReply for BTreeMap<K, V> {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        reply.parse::<Vec<(K, V)>>().map(Self::from_iter)
    }
}

impl<T, S> FromReply for HashSet<T, S>
where
    T: FromReply + Eq + Hash,
    S: BuildHasher + Default + Send + 'static,
{
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        let with_capacity = |len| Self::with_capacity_and_hasher(len, S::default());
        collect(reply, with_capacity, |set, member| set.extend([member]))
    }
}

impl<K, V, S> FromReply for HashMap<K, V, S>
where
    K: FromReply + Eq + Hash,
    V: FromReply,
    S: BuildHasher + Default + Send + 'static,
{
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        let with_capacity = |len| Self::with_capacity_and_hasher(len, S::default());
        collect(reply, with_capacity, |map, (key, value)| drop(map.insert(key, value)))
    }
}

macro_rules! tuple {
    ($($field:ident $index:tt),+) => {
        impl<$($field: FromReply),+> FromReply for ($($field,)+) {
            const WIDTH: usize = [$($index),+].len();

            #[inline]
            fn from_reply(reply: Reply<'_>) -> Result<Self> {
                match reply.token() {
                    Token::Array(len) | Token::Map(len) if len == Self::WIDTH => {
                        Self::from_flat(&mut reply.items()?)
                    }
                    _ => Err(reply.mismatch(&format!("a list of {} items", Self::WIDTH))),
                }
            }

            #[inline]
            fn from_flat(items: &mut Items<'_>) -> Result<Self> {
                Ok(($(items.next_as::<$field>()?,)+))
            }
        }
    };
}
for_each_tuple!(tuple);
