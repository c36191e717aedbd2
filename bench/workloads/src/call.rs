//! A command that belongs to no client, and the one interface through which each client sends it.

use crate::Connect;
use anyhow::Result;

/// Tells a client which of its methods to use.
#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Get,
    Set,
    Mget,
    Mset,
    Incr,
    Hset,
    Zadd,
    /// All of it, with scores.
    Zrange,
    /// All of it.
    Lrange,
    Rpush,
    Lpop,
    Rpop,
    Blpop,
    /// Trims to about [`STREAM_LENGTH`].
    Xadd,
    /// All of it.
    Xrange,
    Publish,
    /// Runs [`SCRIPT`].
    Evalsha,
    /// Goes through the client's interface for commands without a method.
    Raw(&'static str),
}

pub const SCRIPT: &str = "return redis.call('INCR', KEYS[1])";
const SCRIPT_DIGEST: &str = "61636018f4e6b5817b89791bbed242f93fa089e3";
pub const STREAM_LENGTH: u64 = 100;

/// On the wire: the name, `leading`, `keys`, `options`, `args`, then `scored`.
#[derive(Clone)]
pub struct Call {
    pub verb: Verb,
    pub name: &'static str,
    pub leading: Vec<String>,
    pub keys: Vec<String>,
    /// What a method for the verb adds by itself.
    pub options: Vec<String>,
    pub args: Vec<String>,
    pub scored: Vec<(f64, String)>,
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}

impl Call {
    pub(crate) fn new(verb: Verb, key: &str) -> Self {
        Self { keys: vec![key.into()], ..Self::keyless(verb) }
    }

    pub fn keyless(verb: Verb) -> Self {
        let length = STREAM_LENGTH.to_string();
        let (name, options): (_, &[&str]) = match verb {
            Verb::Get => ("GET", &[]),
            Verb::Set => ("SET", &[]),
            Verb::Mget => ("MGET", &[]),
            Verb::Mset => ("MSET", &[]),
            Verb::Incr => ("INCR", &[]),
            Verb::Hset => ("HSET", &[]),
            Verb::Zadd => ("ZADD", &[]),
            Verb::Zrange => ("ZRANGE", &["0", "-1", "WITHSCORES"]),
            Verb::Lrange => ("LRANGE", &["0", "-1"]),
            Verb::Rpush => ("RPUSH", &[]),
            Verb::Lpop => ("LPOP", &[]),
            Verb::Rpop => ("RPOP", &[]),
            Verb::Blpop => ("BLPOP", &["0"]),
            Verb::Xadd => ("XADD", &["MAXLEN", "~", &length, "*"]),
            Verb::Xrange => ("XRANGE", &["-", "+"]),
            Verb::Publish => ("PUBLISH", &[]),
            Verb::Evalsha => ("EVALSHA", &[]),
            Verb::Raw(name) => (name, &[]),
        };
        let leading = words(if verb == Verb::Evalsha { &[SCRIPT_DIGEST, "1"] } else { &[] });
        let (keys, args, scored) = Default::default();
        Self { verb, name, leading, keys, options: words(options), args, scored }
    }

    pub(crate) fn after(self, leading: &[&str]) -> Self {
        Self { leading: words(leading), ..self }
    }

    pub(crate) fn with(self, args: impl IntoIterator<Item = String>) -> Self {
        Self { args: args.into_iter().collect(), ..self }
    }
}

/// A client that reads replies as `R`. It encodes each call anew, as it would a caller's.
pub trait Calls<R>: Connect {
    fn call(&mut self, call: &Call) -> impl Future<Output = Result<R>> + Send;
    /// A transaction if `is_atomic`, or else a pipeline.
    fn batch(
        &mut self,
        calls: &[Call],
        is_atomic: bool,
    ) -> impl Future<Output = Result<Vec<R>>> + Send;
}
