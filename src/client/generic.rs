//! Commands for keys of any type.

use super::Client;
use crate::{
    command::{Cmd, builder},
    convert::{Arg, ArgWriter, Args, FromReply, Written, millis, unix_millis, whole_seconds},
    error::Result,
    exec::{Choice, Local, spec},
    resp::Reply,
};
use bytes::Bytes;
use std::time::{Duration, SystemTime};

/// What a key holds.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum KeyType {
    /// A string, which counters, bitmaps and HyperLogLogs are too.
    String,
    /// A list.
    List,
    /// A set.
    Set,
    /// A sorted set, which a geo index is too.
    SortedSet,
    /// A hash.
    Hash,
    /// A stream.
    Stream,
    /// Any other, by the server's name for it.
    Other(String),
}

impl KeyType {
    fn name(&self) -> &str {
        match self {
            Self::String => "string",
            Self::List => "list",
            Self::Set => "set",
            Self::SortedSet => "zset",
            Self::Hash => "hash",
            Self::Stream => "stream",
            Self::Other(name) => name,
        }
    }

    fn read(reply: Reply<'_>) -> Result<Option<Self>> {
        let name = reply.str()?;
        let known =
            [Self::String, Self::List, Self::Set, Self::SortedSet, Self::Hash, Self::Stream];
        let known = known.into_iter().find(|known| known.name() == name);
        Ok(known.or_else(|| (name != "none").then(|| Self::Other(name.to_owned()))))
    }
}

impl Arg for KeyType {
    fn write_arg(&self, out: ArgWriter<'_>) -> Written {
        self.name().write_arg(out)
    }
}

impl Client {
    /// Deletes keys, and returns how many existed. No keys give 0.
    pub fn del(&self, keys: impl Args) -> Cmd<'_, u64> {
        self.call(spec!("DEL"), |c| c.keys(keys).or_settle(Local::Zero))
    }

    /// Like [`del`](Self::del), but the server frees the memory in the background.
    pub fn unlink(&self, keys: impl Args) -> Cmd<'_, u64> {
        self.call(spec!("UNLINK"), |c| c.keys(keys).or_settle(Local::Zero))
    }

    /// Whether the key exists.
    pub fn exists(&self, key: impl Arg) -> Cmd<'_, bool> {
        self.call(spec!("EXISTS"), |c| c.key(key))
    }

    /// How many of these keys exist. One that is named twice counts twice, and no keys give 0.
    pub fn exists_count(&self, keys: impl Args) -> Cmd<'_, u64> {
        self.call(spec!("EXISTS"), |c| c.keys(keys).or_settle(Local::Zero))
    }

    /// Marks keys as just used, for eviction, and returns how many exist. No keys give 0.
    pub fn touch(&self, keys: impl Args) -> Cmd<'_, u64> {
        self.call(spec!("TOUCH"), |c| c.keys(keys).or_settle(Local::Zero))
    }

    /// What a key holds, or `None` if it is missing.
    #[doc(alias = "type")]
    pub fn key_type(&self, key: impl Arg) -> Cmd<'_, Option<KeyType>> {
        self.call_with(spec!("TYPE"), KeyType::read, |c| c.key(key))
    }

    /// The keys that match a glob pattern. The server does nothing else while it looks at every key,
    /// so prefer [`scan`](Self::scan).
    pub fn keys<K: FromReply>(&self, pattern: impl Arg) -> Cmd<'_, Vec<K>> {
        self.call(spec!("KEYS"), |c| c.arg(pattern))
    }

    /// Some key, or `None` if there is none.
    pub fn randomkey<K: FromReply>(&self) -> Cmd<'_, Option<K>> {
        self.call(spec!("RANDOMKEY"), |c| c)
    }

    /// Gives a key another name, and replaces what had that name. A missing key is an error.
    pub fn rename(&self, key: impl Arg, new_name: impl Arg) -> Cmd<'_, ()> {
        self.call(spec!("RENAME"), |c| c.keys((key, new_name)))
    }

    /// Gives a key another name if that name is free, and says whether it did.
    pub fn renamenx(&self, key: impl Arg, new_name: impl Arg) -> Cmd<'_, bool> {
        self.call(spec!("RENAMENX"), |c| c.keys((key, new_name)))
    }

    /// Copies a key. False if the source is missing or the destination exists.
    pub fn copy(&self, source: impl Arg, destination: impl Arg) -> CopyKey<'_, bool> {
        CopyKey(self.call(spec!("COPY"), |c| c.keys((source, destination))))
    }

    /// Moves a key to another database. False if it is missing here or exists there.
    #[doc(alias = "move")]
    pub fn move_key(&self, key: impl Arg, database: u32) -> Cmd<'_, bool> {
        self.call(spec!("MOVE"), |c| c.key(key).arg(database))
    }

    /// A key's value in the server's own format, without its lifetime, for [`restore`](Self::restore).
    pub fn dump(&self, key: impl Arg) -> Cmd<'_, Option<Bytes>> {
        self.call(spec!("DUMP"), |c| c.key(key))
    }

    /// Creates a key from a [`dump`](Self::dump). The error's code is `BUSYKEY` if it exists.
    pub fn restore(&self, key: impl Arg, dump: impl Arg) -> Restore<'_, ()> {
        Restore(self.call(spec!("RESTORE"), |c| c.key(key).arg((0, dump))))
    }

    /// Has the server move keys to database 0 of another server, and says whether any of them existed.
    /// Both servers do nothing else meanwhile; `patience` bounds each pause in the transfer.
    pub fn migrate(
        &self,
        keys: impl Args,
        host: &str,
        port: u16,
        patience: Duration,
    ) -> Migrate<'_, bool> {
        let moved = |reply: Reply<'_>| Ok(reply.bytes()? == b"OK");
        Migrate(self.call_with(spec!("MIGRATE"), moved, |c| {
            c.arg((host, port, "", 0, millis(patience).max(1))).options_here();
            c.arg("KEYS").keys(keys).or_settle(Local::Zero)
        }))
    }

    /// How the server stores a key, such as `listpack`, or `None` if it is missing.
    pub fn object_encoding(&self, key: impl Arg) -> Cmd<'_, Option<String>> {
        self.call(spec!("OBJECT ENCODING"), |c| c.key(key))
    }

    /// How often a key is used, on a logarithmic scale. It needs an LFU `maxmemory-policy`.
    pub fn object_freq(&self, key: impl Arg) -> Cmd<'_, Option<u64>> {
        self.call(spec!("OBJECT FREQ"), |c| c.key(key))
    }

    /// How long ago a key was last used, to the second. It is an error under an LFU policy.
    pub fn object_idletime(&self, key: impl Arg) -> Cmd<'_, Option<Duration>> {
        let read = |reply: Reply<'_>| Ok(reply.parse::<Option<u64>>()?.map(Duration::from_secs));
        self.call_with(spec!("OBJECT IDLETIME"), read, |c| c.key(key))
    }

    /// How many references the server holds to a key's value.
    pub fn object_refcount(&self, key: impl Arg) -> Cmd<'_, Option<u64>> {
        self.call(spec!("OBJECT REFCOUNT"), |c| c.key(key))
    }
}

builder! {
    /// A COPY with its options, from [`Client::copy`].
    CopyKey
}

impl<T> CopyKey<'_, T> {
    /// Overwrites the destination.
    pub fn replace(self) -> Self {
        Self(self.0.option("REPLACE"))
    }

    /// Copies into another database.
    pub fn database(self, database: u32) -> Self {
        Self(self.0.option(("DB", database)))
    }
}

builder! {
    /// A RESTORE with its options, from [`Client::restore`].
    Restore
}

impl<T> Restore<'_, T> {
    /// Sets a lifetime, rounded up to at least a millisecond.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self(self.0.edit(|c| c.choose(Choice::Lifetime).splice(2..3, &millis(ttl).max(1))))
    }

    /// Sets a lifetime that ends at a moment of the server's clock.
    pub fn expire_at(self, time: SystemTime) -> Self {
        Self(self.0.choose(Choice::Lifetime, "ABSTTL").edit(|c| c.splice(2..3, &unix_millis(time))))
    }

    /// Overwrites the key.
    pub fn replace(self) -> Self {
        Self(self.0.option("REPLACE"))
    }

    /// Sets how long ago the key was last used, rounded up to a second, for LRU eviction.
    pub fn idle(self, idle: Duration) -> Self {
        Self(self.0.choose(Choice::Eviction, ("IDLETIME", whole_seconds(idle))))
    }

    /// Sets how often the key is used, for LFU eviction.
    pub fn frequency(self, frequency: u8) -> Self {
        Self(self.0.choose(Choice::Eviction, ("FREQ", u16::from(frequency))))
    }
}

builder! {
    /// A MIGRATE with its options, from [`Client::migrate`].
    Migrate
}

impl<T> Migrate<'_, T> {
    /// Leaves the keys on this server too.
    pub fn copy(self) -> Self {
        Self(self.0.option("COPY"))
    }

    /// Overwrites keys on the other server.
    pub fn replace(self) -> Self {
        Self(self.0.option("REPLACE"))
    }

    /// Moves them into this database of the other server.
    pub fn database(self, database: u32) -> Self {
        Self(self.0.edit(|c| c.splice(4..5, &database)))
    }

    /// Logs in to the other server as its default user.
    pub fn password(self, password: impl Arg) -> Self {
        Self(self.0.choose(Choice::Login, ("AUTH", password)))
    }

    /// Logs in to the other server as this user.
    pub fn login(self, username: impl Arg, password: impl Arg) -> Self {
        Self(self.0.choose(Choice::Login, ("AUTH2", username, password)))
    }
}
