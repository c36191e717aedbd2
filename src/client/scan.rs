//! Iteration over keys, and over the contents of one key.

use super::{Client, generic::KeyType, issuer::Issuer, tour::Tour};
use crate::{
    command::Cmd,
    convert::{Arg, Args, FromReply, signed},
    error::Result,
    exec::{Command, Spec, name_of, spec},
    resp::{KeyMarks, Reply},
};
use bytes::Bytes;
use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

/// How many elements the server looks at for one page, unless told otherwise.
const PAGE: u32 = 1000;

/// The cursor that starts a scan, and that ends it.
const START: Bytes = Bytes::from_static(b"0");

impl Client {
    /// The keys that match a glob pattern, with the guarantees of a [`Scan`].
    /// [`scan_keys`](Self::scan_keys) has more options.
    pub fn scan<K: FromReply>(&self, pattern: impl Arg) -> BoxStream<'static, Result<K>> {
        self.scan_keys().matching(pattern).boxed()
    }

    /// Every key.
    pub fn scan_keys<K: FromReply>(&self) -> KeyScan<K> {
        KeyScan(self.scan_of(spec!("SCAN"), &()))
    }

    /// The fields of a hash, with their values.
    pub fn hscan<F: FromReply, V: FromReply>(&self, key: impl Arg) -> Scan<(F, V)> {
        self.scan_of(spec!("HSCAN"), &key)
    }

    /// The fields of a hash, without their values. Redis 7.4, Valkey 8.
    #[doc(alias = "NOVALUES")]
    pub fn hscan_fields<F: FromReply>(&self, key: impl Arg) -> Scan<F> {
        self.scan_of(spec!("HSCAN"), &key).option(&"NOVALUES")
    }

    /// The members of a set.
    pub fn sscan<V: FromReply>(&self, key: impl Arg) -> Scan<V> {
        self.scan_of(spec!("SSCAN"), &key)
    }

    /// The members of a sorted set, with their scores, in no order.
    pub fn zscan<V: FromReply>(&self, key: impl Arg) -> Scan<(V, f64)> {
        self.scan_of(spec!("ZSCAN"), &key)
    }

    /// The members of a sorted set, without their scores. Valkey 8.
    #[doc(alias = "NOSCORES")]
    pub fn zscan_members<V: FromReply>(&self, key: impl Arg) -> Scan<V> {
        self.scan_of(spec!("ZSCAN"), &key).option(&"NOSCORES")
    }

    fn scan_of<T>(&self, spec: &Spec, key: &dyn Args) -> Scan<T> {
        let mut command = Command::new(spec);
        command.encoder.marked(KeyMarks::All, key);
        // Of two counts the server takes the last.
        command.options_here().arg((START, "COUNT", PAGE));
        Scan { pager: Pager { client: self.clone(), command }, items: None }
    }
}

/// A stream that fetches a page at a time, from [`Client::hscan`], [`sscan`](Client::sscan) or
/// [`zscan`](Client::zscan).
///
/// An element that is there throughout comes at least once, and can come more often: after a restart or
/// a failover the scan starts over. One that is added or removed meanwhile may or may not come.
/// An element that does not convert is an error item, and
/// the scan goes on. A page that cannot be fetched is an error item too, and the last.
///
/// Setting an option starts the scan over.
#[must_use = "a scan does nothing until it is polled"]
pub struct Scan<T> {
    pager: Pager,
    items: Option<BoxStream<'static, Result<T>>>,
}

impl<T> Scan<T> {
    /// Keeps the fields or members that match a glob pattern.
    pub fn matching(self, pattern: impl Arg) -> Self {
        self.option(&("MATCH", pattern))
    }

    /// About how many elements the server looks at for one page: 1000 by default, and at least 1.
    #[doc(alias = "COUNT")]
    pub fn page_size(self, elements: u64) -> Self {
        // The server multiplies it by ten.
        self.option(&("COUNT", signed(elements).clamp(1, i32::MAX.into())))
    }

    fn option(mut self, option: &dyn Args) -> Self {
        self.pager.command.encoder.args(option);
        Self { items: None, ..self }
    }
}

impl<T: FromReply> Stream for Scan<T> {
    type Item = Result<T>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        let Self { pager, items } = self.get_mut();
        items.get_or_insert_with(|| pager.clone().items()).poll_next_unpin(cx)
    }
}

impl<T> fmt::Debug for Scan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan").finish_non_exhaustive()
    }
}

/// A [`Scan`] of the keys, from [`Client::scan_keys`].
#[must_use = "a scan does nothing until it is polled"]
#[derive(Debug)]
pub struct KeyScan<K>(Scan<K>);

impl<K> KeyScan<K> {
    /// Keeps the keys that match a glob pattern.
    pub fn matching(self, pattern: impl Arg) -> Self {
        Self(self.0.matching(pattern))
    }

    /// Keeps the keys of one type.
    pub fn of_type(self, key_type: KeyType) -> Self {
        Self(self.0.option(&("TYPE", key_type)))
    }

    /// See [`Scan::page_size`].
    pub fn page_size(self, keys: u64) -> Self {
        Self(self.0.page_size(keys))
    }
}

impl<K: FromReply> Stream for KeyScan<K> {
    type Item = Result<K>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<K>>> {
        self.0.poll_next_unpin(cx)
    }
}

/// The request for a first page.
#[derive(Clone)]
struct Pager {
    client: Client,
    command: Command,
}

impl Pager {
    fn items<T: FromReply>(self) -> BoxStream<'static, Result<T>> {
        let tour = Tour::new(self.client.clone(), self.command.encoder.keys().next());
        let pages = stream::unfold(Some((self, tour, None)), |state| async move {
            let (pager, mut tour, place) = state?;
            let (stop, cursor, mut issuer) = match place {
                Some(place) => place,
                None => match tour.next_stop().await {
                    Ok(stop) => (stop?, START, Issuer::default()),
                    Err(error) => return Some((vec![Err(error)], None)),
                },
            };
            let page = pager.page(&stop.client, cursor, &mut issuer).await;
            let (next, items) = match (tour.moves_on(&stop, page.is_err()), page) {
                (true, _) => (START, Vec::new()),
                (false, Ok(page)) => page,
                (false, Err(error)) => return Some((vec![Err(error)], None)),
            };
            Some((items, Some((pager, tour, (next != START).then_some((stop, next, issuer))))))
        });
        pages.flat_map(stream::iter).fuse().boxed()
    }

    /// The page at `cursor`, or else the first, if the server that gave out the cursor is gone.
    async fn page<T: FromReply>(
        &self,
        client: &Client,
        mut cursor: Bytes,
        issuer: &mut Issuer,
    ) -> Result<(Bytes, Vec<Result<T>>)> {
        let (next, items) = loop {
            let mut command = self.command.clone();
            command.replace_after_options(&cursor);
            let has_key = command.encoder.keys().next().is_some();
            let request = || Cmd::new(&client.handle, command.clone(), read_page);
            match issuer.fetch(client, has_key, request).await? {
                Some(page) => break page,
                None => cursor = START,
            }
        };
        let name = name_of(self.command.encoder.wire());
        Ok((next, items.into_iter().map(|item| item.map_err(|e| e.with_command(&name))).collect()))
    }
}

fn read_page<T: FromReply>(reply: Reply<'_>) -> Result<(Bytes, Vec<Result<T>>)> {
    let mut parts = reply.items()?;
    let cursor = parts.next_as()?;
    let mut items = parts.next_reply()?.items()?;
    let page = (0..items.len().div_ceil(T::WIDTH)).map(|_| {
        let rest = items.len().saturating_sub(T::WIDTH);
        let item = T::from_flat(&mut items);
        items.skip(items.len().saturating_sub(rest));
        item
    });
    Ok((cursor, page.collect()))
}
