//! HyperLogLogs, which estimate how many different elements they have seen.

use super::Client;
use crate::{
    command::Cmd,
    convert::{Arg, Args},
    exec::{Local, spec},
};

impl Client {
    /// Notes elements, and says whether the estimate may have changed. No elements only create the key.
    pub fn pfadd(&self, key: impl Arg, elements: impl Args) -> Cmd<'_, bool> {
        self.call(spec!("PFADD"), |c| c.key(key).arg(elements))
    }

    /// About how many different elements these keys have seen between them. No keys give 0.
    pub fn pfcount(&self, keys: impl Args) -> Cmd<'_, u64> {
        self.call(spec!("PFCOUNT"), |c| c.keys(keys).or_settle(Local::Zero))
    }

    /// Adds what `sources` have seen to `destination`. No sources only create it.
    pub fn pfmerge(&self, destination: impl Arg, sources: impl Args) -> Cmd<'_, ()> {
        self.call(spec!("PFMERGE"), |c| c.key(destination).keys(sources))
    }
}
