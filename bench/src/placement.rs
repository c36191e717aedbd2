//! Which runtime a client gets, and which cores.

use anyhow::Result;
use std::fmt;
use tokio::runtime::Builder;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Runtime {
    /// tokio's multi-thread runtime, sharing all cores with the server.
    Multi,
    /// tokio's current-thread runtime. On Linux it has a core apart from the server's.
    Single,
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Multi => "multi-thread",
            Self::Single => "current-thread",
        })
    }
}

/// The cores that this process started with.
#[derive(Clone)]
pub struct Placement(Vec<usize>);

impl Placement {
    pub fn new() -> Result<Self> {
        affinity::get().map(Self)
    }

    pub fn cores(&self) -> usize {
        self.0.len()
    }

    /// The cores of the client, and those of everything else.
    fn split(&self, runtime: Runtime) -> (&[usize], &[usize]) {
        match runtime {
            Runtime::Single if self.cores() > 1 => self.0.split_at(1),
            _ => (&self.0, &self.0),
        }
    }

    /// Moves the calling thread, and so whatever it starts, off the client's core.
    pub fn place_harness(&self, runtime: Runtime) -> Result<()> {
        affinity::set(self.split(runtime).1)
    }

    /// Moves the calling thread to the client's cores, and builds the client's runtime there.
    pub fn client_runtime(&self, runtime: Runtime) -> Result<tokio::runtime::Runtime> {
        affinity::set(self.split(runtime).0)?;
        let mut builder = match runtime {
            Runtime::Multi => Builder::new_multi_thread(),
            Runtime::Single => Builder::new_current_thread(),
        };
        Ok(builder.thread_name(CLIENT_THREAD).enable_all().build()?)
    }
}

/// The name of every thread that runs a client, for `perf report --comm client`.
pub const CLIENT_THREAD: &str = "client";

#[cfg(target_os = "linux")]
mod affinity {
    use anyhow::Result;
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    pub fn get() -> Result<Vec<usize>> {
        let set = sched_getaffinity(None)?;
        Ok((0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core)).collect())
    }

    pub fn set(cores: &[usize]) -> Result<()> {
        let mut set = CpuSet::new();
        cores.iter().for_each(|&core| set.set(core));
        Ok(sched_setaffinity(None, &set)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod affinity {
    use anyhow::Result;

    pub fn get() -> Result<Vec<usize>> {
        Ok((0..std::thread::available_parallelism()?.get()).collect())
    }

    pub fn set(_: &[usize]) -> Result<()> {
        Ok(())
    }
}
