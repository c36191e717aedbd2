//! Commands about the connection and the server.

use super::Client;
use crate::{
    command::{Cmd, builder},
    convert::{Arg, Args, FromReply, timeout_millis},
    error::Result,
    exec::{Choice, Local, spec},
    resp::Reply,
};
use std::{
    collections::BTreeMap,
    str::FromStr,
    time::{Duration, SystemTime},
};

impl Client {
    /// Checks that the server answers.
    pub fn ping(&self) -> Cmd<'_, ()> {
        self.call(spec!("PING"), |c| c)
    }

    /// Has the server send a message back.
    pub fn echo<V: FromReply>(&self, message: impl Arg) -> Cmd<'_, V> {
        self.call(spec!("ECHO"), |c| c.arg(message))
    }

    /// The server's report on itself: the usual sections for `()`, or those that are named, such as
    /// `"memory"` or `"all"`. More than one name needs Redis 7.
    pub fn info(&self, sections: impl Args) -> Cmd<'_, Info> {
        self.call(spec!("INFO"), |c| c.arg(sections))
    }

    /// The server's clock.
    pub fn time(&self) -> Cmd<'_, SystemTime> {
        let read = |reply: Reply<'_>| {
            let (seconds, micros): (u32, u32) = reply.parse()?;
            Ok(SystemTime::UNIX_EPOCH
                + Duration::from_secs(seconds.into())
                + Duration::from_micros(micros.into()))
        };
        self.call_with(spec!("TIME"), read, |c| c)
    }

    /// The number of keys.
    pub fn dbsize(&self) -> Cmd<'_, u64> {
        self.call(spec!("DBSIZE"), |c| c)
    }

    /// The server's settings whose names match a glob pattern. No patterns give none, and more than one
    /// needs Redis 7.
    pub fn config_get(&self, patterns: impl Args) -> Cmd<'_, BTreeMap<String, String>> {
        self.call(spec!("CONFIG GET"), |c| c.arg(patterns).or_settle(Local::EmptyList))
    }

    /// Deletes every key of this database.
    pub fn flushdb(&self) -> Flush<'_, ()> {
        Flush(self.call(spec!("FLUSHDB"), |c| c))
    }

    /// Deletes every key of every database.
    pub fn flushall(&self) -> Flush<'_, ()> {
        Flush(self.call(spec!("FLUSHALL"), |c| c))
    }

    /// In a [`pipeline`](Self::pipeline), waits until this many replicas have the writes before it, and
    /// returns how many do: fewer if `timeout` passes first. `None` waits for ever.
    ///
    /// Outside a pipeline it has no writes to speak of, and is a [`Usage`](crate::ErrorKind::Usage) error.
    pub fn wait(&self, replicas: u32, timeout: impl Into<Option<Duration>>) -> Cmd<'_, u64> {
        self.call(spec!("WAIT"), |c| c.arg((replicas, timeout_millis(timeout.into()))))
    }

    /// Like [`wait`](Self::wait), until the writes are in the append-only file on disk: that of the
    /// server itself if `local`, and those of this many replicas. Redis 7.2.
    pub fn waitaof(
        &self,
        local: bool,
        replicas: u32,
        timeout: impl Into<Option<Duration>>,
    ) -> Cmd<'_, OnDisk> {
        let read =
            |reply: Reply<'_>| reply.parse().map(|(local, replicas)| OnDisk { local, replicas });
        self.call_with(spec!("WAITAOF"), read, |c| {
            c.arg((local, replicas, timeout_millis(timeout.into())))
        })
    }
}

builder! {
    /// A command that deletes all of something, such as [`Client::flushdb`]. Without an option the
    /// server's settings decide when the memory is freed.
    Flush
}

impl<T> Flush<'_, T> {
    /// Answers at once, and frees the memory afterwards.
    #[doc(alias = "ASYNC")]
    pub fn in_background(self) -> Self {
        Self(self.0.choose(Choice::Policy, "ASYNC"))
    }

    /// Frees the memory before it answers.
    #[doc(alias = "SYNC")]
    pub fn in_foreground(self) -> Self {
        Self(self.0.choose(Choice::Policy, "SYNC"))
    }
}

/// The result of [`Client::waitaof`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OnDisk {
    /// Whether the server itself has the writes on disk.
    pub local: bool,
    /// How many replicas do.
    pub replicas: u64,
}

/// The result of [`Client::info`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Info(String);

impl Info {
    /// A field such as `used_memory`, or `None` if there is none that parses as `T`.
    pub fn get<T: FromStr>(&self, name: &str) -> Option<T> {
        self.fields().find(|(field, _)| *field == name)?.1.parse().ok()
    }

    /// The name and value of every field.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once(':'))
    }

    /// The report as the server wrote it.
    pub fn text(&self) -> &str {
        &self.0
    }
}

impl FromReply for Info {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        // A path in it need not be UTF-8.
        Ok(Self(String::from_utf8_lossy(reply.bytes()?).into_owned()))
    }
}
