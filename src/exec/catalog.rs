//! What the client must know about a command to route it and to decide on a retry. Typed methods look
//! their command up at compile time, and raw ones when they are sent.

use crate::{
    error::{Error, Result},
    resp::{Name, arguments},
};
use std::time::Duration;

bitflags::bitflags! {
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
    pub(crate) struct Flags: u32 {
        /// May change something, so is not sent again once it may have run.
        const WRITES = 1;
        /// A write that does no harm when it runs twice.
        const REPEATABLE = 1 << 1;
        /// A read that would miss something if it were sent again.
        const ONCE = 1 << 2;
        const SCRIPT = 1 << 3;
        /// A script call that carries its source.
        const WITH_BODY = 1 << 4;
        /// Keeps its connection waiting.
        const BLOCKS = 1 << 5;
        /// Blocks if it has the BLOCK option.
        const MAY_BLOCK = 1 << 6;
        /// Takes elements away that must be put back if nobody receives them.
        const POPS = 1 << 7;
        /// WAIT or WAITAOF, which speak of the writes before them on their connection.
        const WAITS = 1 << 8;
        /// May touch keys other than those it has marked.
        const UNKNOWN_KEYS = 1 << 9;
        /// MULTI and EXEC.
        const OPENS = 1 << 10;
        const CLOSES = 1 << 11;
        const WATCHES = 1 << 12;
        /// Put together by the user.
        const RAW = 1 << 13;
        /// The user vouches that it only reads.
        const DECLARED_READ = 1 << 14;
        /// Its error is its result, and does not fail its batch.
        const CAUGHT = 1 << 15;
        /// In a Cluster, concerns every shard.
        const EVERYWHERE = 1 << 24;
    }
}

impl Flags {
    /// Whether a transaction is open after this command, given whether one was before it.
    #[inline]
    pub(super) fn within_transaction(self, before: bool) -> bool {
        (before || self.contains(Self::OPENS)) && !self.contains(Self::CLOSES)
    }
}

/// A command's name and flags, worked out at compile time by [`spec!`].
pub(crate) struct Spec {
    pub(super) name: Name,
    pub(super) flags: Flags,
}

impl Spec {
    pub(crate) const fn new(name: &str) -> Self {
        Self {
            name: Name::new(name),
            flags: flags_of(name.as_bytes()).union(reach_of(name.as_bytes())),
        }
    }
}

/// The [`Spec`] of a command, named in upper case, as in `"GET"` or `"SCRIPT LOAD"`.
macro_rules! spec {
    ($name:literal) => {
        const { &$crate::exec::Spec::new($name) }
    };
}
pub(crate) use spec;

/// What is not listed counts as a write, which is always safe.
#[rustfmt::skip]
const fn flags_of(name: &[u8]) -> Flags {
    const POP: Flags = Flags::WRITES.union(Flags::POPS);
    match name {
        b"GET" | b"MGET" | b"GETRANGE" | b"SUBSTR" | b"STRLEN" | b"LCS" | b"DIGEST"
        | b"EXISTS" | b"TYPE" | b"TTL" | b"PTTL" | b"EXPIRETIME" | b"PEXPIRETIME" | b"DUMP" | b"TOUCH"
        | b"OBJECT ENCODING" | b"OBJECT FREQ" | b"OBJECT IDLETIME" | b"OBJECT REFCOUNT" | b"MEMORY USAGE"
        | b"HGET" | b"HMGET" | b"HGETALL" | b"HKEYS" | b"HVALS" | b"HLEN" | b"HEXISTS" | b"HSTRLEN"
        | b"HRANDFIELD" | b"HSCAN" | b"HTTL" | b"HPTTL" | b"HEXPIRETIME" | b"HPEXPIRETIME"
        | b"LRANGE" | b"LINDEX" | b"LLEN" | b"LPOS"
        | b"SMEMBERS" | b"SISMEMBER" | b"SMISMEMBER" | b"SCARD" | b"SRANDMEMBER" | b"SSCAN"
        | b"SDIFF" | b"SINTER" | b"SINTERCARD" | b"SUNION"
        | b"ZRANGE" | b"ZRANGEBYSCORE" | b"ZRANGEBYLEX" | b"ZREVRANGE" | b"ZREVRANGEBYSCORE"
        | b"ZREVRANGEBYLEX" | b"ZSCORE" | b"ZMSCORE" | b"ZCARD" | b"ZCOUNT" | b"ZLEXCOUNT" | b"ZRANK"
        | b"ZREVRANK" | b"ZRANDMEMBER" | b"ZSCAN" | b"ZDIFF" | b"ZINTER" | b"ZINTERCARD" | b"ZUNION"
        | b"XRANGE" | b"XREVRANGE" | b"XLEN" | b"XPENDING"
        | b"XINFO STREAM" | b"XINFO GROUPS" | b"XINFO CONSUMERS"
        | b"GETBIT" | b"BITCOUNT" | b"BITPOS" | b"BITFIELD_RO" | b"PFCOUNT"
        | b"GEODIST" | b"GEOHASH" | b"GEOPOS" | b"GEOSEARCH" | b"GEORADIUS_RO" | b"GEORADIUSBYMEMBER_RO"
        | b"PING" | b"ECHO" | b"TIME" | b"INFO" | b"ROLE" | b"LASTSAVE" | b"CONFIG GET"
        | b"CLIENT ID" | b"CLIENT INFO" | b"CLIENT LIST" | b"CLIENT GETNAME"
        | b"COMMAND" | b"COMMAND COUNT" | b"COMMAND DOCS" | b"COMMAND INFO" | b"COMMAND GETKEYS"
        | b"CLUSTER INFO" | b"CLUSTER NODES" | b"CLUSTER SLOTS" | b"CLUSTER SHARDS" | b"CLUSTER KEYSLOT"
        | b"SCRIPT EXISTS" | b"SCRIPT SHOW" | b"FUNCTION LIST" | b"FUNCTION DUMP" | b"FUNCTION STATS"
        | b"PUBSUB CHANNELS" | b"PUBSUB NUMSUB" | b"PUBSUB NUMPAT"
        | b"PUBSUB SHARDCHANNELS" | b"PUBSUB SHARDNUMSUB" => Flags::empty(),
        b"KEYS" | b"SCAN" | b"RANDOMKEY" | b"DBSIZE" | b"SORT_RO" => Flags::UNKNOWN_KEYS,
        b"FLUSHDB" | b"FLUSHALL" | b"SWAPDB" => Flags::WRITES.union(Flags::UNKNOWN_KEYS),
        b"SCRIPT LOAD" => Flags::WRITES.union(Flags::REPEATABLE),
        b"EVAL" | b"EVALSHA" | b"FCALL" => Flags::WRITES.union(Flags::SCRIPT),
        b"EVAL_RO" | b"EVALSHA_RO" | b"FCALL_RO" => Flags::SCRIPT,
        b"LPOP" | b"RPOP" | b"LMPOP" | b"ZPOPMIN" | b"ZPOPMAX" | b"ZMPOP" => POP,
        b"BLPOP" | b"BRPOP" | b"BLMPOP" | b"BLMOVE" | b"BRPOPLPUSH"
        | b"BZPOPMIN" | b"BZPOPMAX" | b"BZMPOP" => POP.union(Flags::BLOCKS),
        b"XREAD" => Flags::MAY_BLOCK,
        b"XREADGROUP" => Flags::WRITES.union(Flags::MAY_BLOCK),
        b"WAIT" | b"WAITAOF" => Flags::WAITS.union(Flags::BLOCKS).union(Flags::UNKNOWN_KEYS),
        b"MULTI" => Flags::OPENS,
        b"EXEC" => Flags::CLOSES,
        b"WATCH" => Flags::WATCHES,
        _ => Flags::WRITES,
    }
}

/// `spread` knows how to combine the replies.
#[rustfmt::skip]
const fn reach_of(name: &[u8]) -> Flags {
    match name {
        b"DBSIZE" | b"KEYS" | b"SCAN" | b"RANDOMKEY" | b"FLUSHDB" | b"FLUSHALL"
        | b"SCRIPT LOAD" | b"SCRIPT EXISTS" | b"SCRIPT FLUSH" | b"SCRIPT KILL"
        | b"FUNCTION LOAD" | b"FUNCTION DELETE" | b"FUNCTION FLUSH" | b"FUNCTION RESTORE" | b"FUNCTION KILL"
        | b"PUBSUB CHANNELS" | b"PUBSUB NUMSUB" | b"PUBSUB NUMPAT"
        | b"PUBSUB SHARDCHANNELS" | b"PUBSUB SHARDNUMSUB" => Flags::EVERYWHERE,
        _ => Flags::empty(),
    }
}

/// What to use instead of a command that would change or desynchronise its connection.
fn alternative(name: &[u8]) -> Option<&'static str> {
    Some(match name {
        b"SUBSCRIBE" | b"PSUBSCRIBE" | b"SSUBSCRIBE" => {
            "use Client::subscribe, psubscribe or ssubscribe"
        }
        b"UNSUBSCRIBE" | b"PUNSUBSCRIBE" | b"SUNSUBSCRIBE" => "use Subscription::unsubscribe",
        b"MULTI" | b"EXEC" | b"DISCARD" => "use Client::transaction",
        b"WATCH" | b"UNWATCH" => "use Client::watch or check_and_set",
        b"SELECT" => "set the database in the URL, or with Config::database",
        b"AUTH" => "set the credentials in the URL, or with Config::username and password",
        b"HELLO" => "use Config::protocol",
        b"CLIENT SETNAME" | b"CLIENT SETINFO" => "use Config::client_name",
        b"QUIT" | b"RESET" => "use Client::close",
        b"ASKING" | b"READONLY" | b"READWRITE" => "the client routes commands itself",
        b"CLIENT REPLY" => "use ignore() to drop a reply",
        b"MONITOR" | b"SYNC" | b"PSYNC" | b"REPLCONF" | b"SCRIPT DEBUG" | b"POST" | b"HOST:" => {
            "use redis-cli"
        }
        b"CLIENT TRACKING"
        | b"CLIENT CACHING"
        | b"CLIENT NO-EVICT"
        | b"CLIENT NO-TOUCH"
        | b"CLIENT CAPA"
        | b"CLIENT IMPORT-SOURCE" => "redlatch does not offer it",
        _ => return None,
    })
}

/// An encoded command's name in upper case, with its subcommand if it has one.
pub(crate) fn name_of(wire: &[u8]) -> smallvec::SmallVec<u8, 32> {
    const LONGEST: usize = 64;
    let mut words =
        arguments(wire).map(|word| word.iter().take(LONGEST).map(u8::to_ascii_uppercase));
    let mut name: smallvec::SmallVec<_, _> = words.next().into_iter().flatten().collect();
    #[rustfmt::skip]
    let has_subcommands = matches!(&name[..],
        b"ACL" | b"CLIENT" | b"CLUSTER" | b"COMMAND" | b"CONFIG" | b"FUNCTION" | b"MEMORY" | b"OBJECT"
        | b"PUBSUB" | b"SCRIPT" | b"XGROUP" | b"XINFO");
    if has_subcommands && let Some(subcommand) = words.next() {
        name.push(b' ');
        name.extend(subcommand);
    }
    name
}

/// Completes the flags that depend on a command's arguments, and refuses what must not be sent.
pub(super) fn inspect(wire: &[u8], mut flags: Flags, has_keys: bool) -> Result<Flags> {
    if flags.contains(Flags::RAW) {
        let name = name_of(wire);
        if name.is_empty() {
            return Err(Error::usage("the command has no name"));
        } else if let Some(instead) = alternative(&name) {
            let message = format!(
                "refused, because it would change a connection that other calls use; {instead}"
            );
            return Err(Error::usage(message).with_command(&name));
        }
        let known = flags_of(&name);
        flags |= known | reach_of(&name);
        if flags.contains(Flags::DECLARED_READ) && !known.contains(Flags::POPS) {
            flags -= Flags::WRITES;
        }
        if !has_keys && arguments(wire).nth(1).is_some() {
            flags |= Flags::UNKNOWN_KEYS;
        }
    }
    if flags.contains(Flags::MAY_BLOCK) && wait_of(wire).is_some() {
        flags |= Flags::BLOCKS;
        // These ids go by the newest entry, and a second attempt may find a newer one.
        flags.set(Flags::ONCE, arguments(wire).any(|argument| matches!(argument, b"$" | b"+")));
    }
    Ok(flags)
}

/// The timeout argument of a blocking command.
pub(super) struct Wait {
    pub(super) position: usize,
    /// `Duration::MAX` for ever.
    pub(super) duration: Duration,
    pub(super) is_in_seconds: bool,
}

/// `None` if the command has no timeout that the server would accept.
pub(super) fn wait_of(wire: &[u8]) -> Option<Wait> {
    let mut words = arguments(wire).enumerate();
    let (_, name) = words.next()?;
    let is = |names: [&[u8]; 2]| names.iter().any(|known| name.eq_ignore_ascii_case(known));
    let ((position, text), seconds_per_unit) = if is([b"BLMPOP", b"BZMPOP"]) {
        (words.next()?, 1.0)
    } else if is([b"XREAD", b"XREADGROUP"]) {
        (words.nth(block_option(wire)?)?, 0.001)
    } else {
        (words.last()?, if is([b"WAIT", b"WAITAOF"]) { 0.001 } else { 1.0 })
    };
    let number: f64 = std::str::from_utf8(text).ok()?.parse().ok()?;
    let duration =
        Duration::try_from_secs_f64(number * seconds_per_unit).ok().filter(|_| number != 0.0);
    (number >= 0.0).then(|| Wait {
        position,
        duration: duration.unwrap_or(Duration::MAX),
        is_in_seconds: seconds_per_unit == 1.0,
    })
}

/// Where BLOCK is, minding that a group, consumer or stream may have that name.
fn block_option(wire: &[u8]) -> Option<usize> {
    let mut options = arguments(wire).enumerate().skip(1);
    loop {
        match options.next()? {
            (position, word) if word.eq_ignore_ascii_case(b"BLOCK") => return Some(position),
            (_, word) if word.eq_ignore_ascii_case(b"STREAMS") => return None,
            (_, word) if word.eq_ignore_ascii_case(b"GROUP") => options.nth(1)?,
            other => other,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resp::Encoder;

    fn wait(command: &str) -> Option<(usize, Duration)> {
        let encoded = Encoder::of(command.split(' ').map(str::as_bytes));
        wait_of(encoded.wire()).map(|wait| (wait.position, wait.duration))
    }

    #[test]
    fn the_timeout_is_found_wherever_the_command_keeps_it() {
        assert_eq!(wait("blpop a b 1.5"), Some((3, Duration::from_millis(1500))));
        assert_eq!(wait("BLMPOP 0 1 a LEFT"), Some((1, Duration::MAX)));
        assert_eq!(wait("WAIT 1 250"), Some((2, Duration::from_millis(250))));
        assert_eq!(
            wait("XREADGROUP GROUP block streams BLOCK 20 STREAMS s >"),
            Some((5, Duration::from_millis(20)))
        );
        assert_eq!(wait("XREAD STREAMS block 0"), None);
        assert_eq!(wait("BLPOP a -1"), None);
        assert_eq!(wait("BLPOP a soon"), None);
    }
}
