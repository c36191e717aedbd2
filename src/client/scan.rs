//! Iteration over keys.

use super::Client;
use crate::{
    convert::{Arg, FromReply},
    error::Result,
    exec::spec,
    resp::{Encoder, Reply},
};
use bytes::Bytes;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};

/// How many keys the server looks at for one page.
const PAGE: u32 = 1000;

impl Client {
    /// The keys that match a glob pattern.
    ///
    /// As with SCAN itself, a key can come more than once, and one that is added or removed meanwhile
    /// may or may not come. A key that does not convert is an error item, and the scan goes on. A page
    /// that cannot be fetched is an error item too, and the last.
    pub fn scan<K: FromReply>(&self, pattern: impl Arg) -> BoxStream<'static, Result<K>> {
        let pattern = match Encoder::to_names(&pattern) {
            Ok(pattern) => pattern,
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        let start = Some((self.clone(), pattern, Bytes::from_static(b"0")));
        let pages = stream::unfold(start, |state| async move {
            let (client, pattern, cursor) = state?;
            let page = client
                .call_with(spec!("SCAN"), page, |c| {
                    c.arg((cursor, "MATCH", &pattern, "COUNT", PAGE))
                })
                .await;
            Some(match page {
                Ok((cursor, keys)) => (keys, (cursor != "0").then_some((client, pattern, cursor))),
                Err(error) => (vec![Err(error)], None),
            })
        });
        pages.flat_map(stream::iter).boxed()
    }
}

fn page<K: FromReply>(reply: Reply<'_>) -> Result<(Bytes, Vec<Result<K>>)> {
    let mut parts = reply.items()?;
    let cursor = parts.next_as()?;
    let mut keys = parts.next_reply()?.items()?;
    Ok((
        cursor,
        (0..keys.len())
            .map(|_| keys.next_as().map_err(|error| error.with_command(b"SCAN")))
            .collect(),
    ))
}
