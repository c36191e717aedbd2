//! redlatch's own method for each command and feature.

use crate::Redlatch;
use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures::TryStreamExt;
use redlatch::{Client, Cmd, Commit, Entry, FromReply, Json, Script, StreamId, options::Trim};
use std::time::Duration;
use workloads::{
    call::{Call, Calls, SCRIPT, STREAM_LENGTH, Verb},
    features::Featured,
    helpers::{Helpers, JOB_FIELD, Profile},
};

static INCREMENT: Script = Script::new(SCRIPT);

/// A type of result, which knows the methods that give it.
pub(crate) trait Typed: FromReply {
    fn cmd<'a>(db: &'a Client, call: &Call) -> Cmd<'a, Self>;
}

fn raw<'a, T: FromReply>(db: &'a Client, call: &Call) -> Cmd<'a, T> {
    assert!(matches!(call.verb, Verb::Raw(_)), "{} has a method, of another type", call.name);
    db.cmd(call.name).arg(&call.leading).key(&call.keys[0]).arg(&call.args).into()
}

macro_rules! methods {
    (|$db:ident, $call:ident| $($result:ty { $($verb:ident => $cmd:expr,)+ })+) => {$(
        impl Typed for $result {
            #[inline]
            fn cmd<'a>($db: &'a Client, $call: &Call) -> Cmd<'a, Self> {
                match $call.verb {
                    $(Verb::$verb => $cmd,)+
                    _ => raw($db, $call),
                }
            }
        }
    )+};
}

methods! { |db, call|
    () {
        Set => db.set(&call.keys[0], &call.args[0]).into(),
        Mset => db.mset(&call.args),
    }
    i64 {
        Incr => db.incr(&call.keys[0]),
        Evalsha => db.eval(&INCREMENT, &call.keys, ()),
    }
    u64 {
        Hset => db.hset(&call.keys[0], &call.args),
        Zadd => db.zadd(&call.keys[0], &call.scored).into(),
        Rpush => db.rpush(&call.keys[0], &call.args),
        Publish => db.publish(&call.keys[0], &call.args[0]),
    }
    Option<String> {
        Get => db.get(&call.keys[0]),
        Lpop => db.lpop(&call.keys[0]),
        Rpop => db.rpop(&call.keys[0]),
    }
    Option<(String, String)> { Blpop => db.blpop(&call.keys, None), }
    Vec<Option<String>> { Mget => db.mget(&call.keys), }
    Vec<String> { Lrange => db.lrange(&call.keys[0], 0, -1), }
    Vec<(String, f64)> { Zrange => db.zrange(&call.keys[0], 0, -1).with_scores().into(), }
    Vec<Entry<Vec<String>>> { Xrange => db.xrange(&call.keys[0], ..).into(), }
    StreamId {
        Xadd => db.xadd(&call.keys[0], &call.args).trim(Trim::max_len(STREAM_LENGTH).approximate()).into(),
    }
}

pub(crate) fn cmds<'a, R: Typed>(db: &'a Client, calls: &[Call]) -> Vec<Cmd<'a, R>> {
    calls.iter().map(|call| R::cmd(db, call)).collect()
}

impl<R: Typed> Calls<R> for Redlatch {
    async fn call(&mut self, call: &Call) -> Result<R> {
        Ok(R::cmd(&self.0, call).await?)
    }

    async fn batch(&mut self, calls: &[Call], is_atomic: bool) -> Result<Vec<R>> {
        let (db, cmds) = (&self.0, cmds(&self.0, calls));
        Ok(if is_atomic { db.transaction(cmds) } else { db.pipeline(cmds) }.await?)
    }
}

impl Featured for Redlatch {}

impl Helpers for Redlatch {
    type StreamId = StreamId;
    type Entry = Entry<Vec<String>>;
    const NEEDS_OWN_CONNECTION: bool = false;

    fn fields(entry: &Self::Entry) -> &[String] {
        &entry.fields
    }

    async fn get_within(&mut self, key: &str, limit: Duration) -> Result<Option<Bytes>> {
        Ok(self.0.with_timeout(limit).get(key).await?)
    }

    async fn set_and_get(&mut self, key: &str, value: &Profile) -> Result<Option<Profile>> {
        self.0.set(key, Json(value)).await?;
        Ok(self.0.get(key).await?.map(|Json(stored)| stored))
    }

    async fn scan(&mut self, mut each: impl FnMut(String) + Send) -> Result<()> {
        let mut keys = self.0.scan_keys();
        while let Some(key) = keys.try_next().await? {
            each(key);
        }
        Ok(())
    }

    async fn attempt(
        Self(db, _): &mut Self,
        read: &Call,
        writes: &[Call],
    ) -> Result<(Option<String>, Vec<i64>)> {
        let mut tx = db.watch();
        let seen = tx.read(Typed::cmd(db, read)).await?;
        let Commit::Done(counts) = tx.commit(cmds(db, writes)).await? else { bail!("a conflict") };
        Ok((seen, counts))
    }

    async fn consume(
        &mut self,
        _: &mut Self,
        stream: &str,
        group: &str,
        mut each: impl FnMut(&str) -> Result<bool> + Send,
    ) -> Result<()> {
        let mut jobs = self.0.consumer(stream, group).start().await?;
        loop {
            let job = jobs.try_next().await?.context("the stream ended")?;
            let number: String = job.field(JOB_FIELD)?.context("the job has no field")?;
            job.ack().await?;
            if !each(&number)? {
                return Ok(());
            }
        }
    }
}
