//! Lua scripts that are called by their digest.

use crate::{
    convert::Args,
    exec::{Command, ScriptBody},
};
use sha1::{Digest, Sha1};
use std::{
    borrow::Cow,
    fmt,
    sync::{Arc, OnceLock},
};

/// A Lua script, run with [`Client::eval`](crate::Client::eval).
///
/// It needs no loading. A call sends the digest, and the source only if the server lacks it.
///
/// ```
/// use redlatch::{Client, Result, Script};
///
/// static SWAP: Script = Script::new("return redis.call('SET', KEYS[1], ARGV[1], 'GET')");
///
/// async fn swap(db: &Client) -> Result<Option<String>> {
///     db.eval(&SWAP, "slot", "new").await
/// }
/// ```
#[derive(Clone)]
pub struct Script {
    /// Empty where the body is made at once.
    source: &'static str,
    body: OnceLock<Arc<ScriptBody>>,
}

impl Script {
    /// A script from a literal. Pass data as keys and arguments, never as source.
    pub const fn new(source: &'static str) -> Self {
        Self { source, body: OnceLock::new() }
    }

    /// The SHA-1 digest by which servers know the script, in hexadecimal.
    pub fn sha1(&self) -> &str {
        &self.body().sha1
    }

    pub(crate) fn source(&self) -> &str {
        &self.body().source
    }

    /// A call of the script.
    pub(crate) fn call(&self, keys: impl Args, args: impl Args) -> Command {
        let mut command = Command::script(self.body());
        command.counted_keys(keys).arg(args);
        command
    }

    fn body(&self) -> &Arc<ScriptBody> {
        self.body.get_or_init(|| digest(self.source.into()))
    }
}

fn digest(source: Cow<'static, str>) -> Arc<ScriptBody> {
    let sha1 = Sha1::digest(source.as_bytes()).iter().map(|byte| format!("{byte:02x}")).collect();
    Arc::new(ScriptBody { source, sha1 })
}

impl From<String> for Script {
    fn from(source: String) -> Self {
        Self { source: "", body: digest(source.into()).into() }
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Script").field(&self.sha1()).finish()
    }
}
