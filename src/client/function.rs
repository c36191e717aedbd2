//! Functions: Lua code that the server keeps under a name, with its data. They need Redis 7.

use super::{Client, server::Flush};
use crate::{
    command::{Cmd, builder},
    convert::{Arg, Args, FromReply, record},
    error::Result,
    exec::{Choice, spec},
};
use bytes::Bytes;
use std::{collections::BTreeMap, time::Duration};

/// These need Redis 7.
impl Client {
    /// Runs a function with its keys and arguments; pass `()` for none.
    pub fn fcall<T: FromReply>(
        &self,
        function: impl Arg,
        keys: impl Args,
        args: impl Args,
    ) -> Cmd<'_, T> {
        self.call(spec!("FCALL"), |c| c.arg(function).counted_keys(keys).arg(args))
    }

    /// Like [`fcall`](Self::fcall) for a function with the `no-writes` flag. It is retried after a lost
    /// reply, and may be read in a [`Watch`](crate::Watch).
    pub fn fcall_ro<T: FromReply>(
        &self,
        function: impl Arg,
        keys: impl Args,
        args: impl Args,
    ) -> Cmd<'_, T> {
        self.call(spec!("FCALL_RO"), |c| c.arg(function).counted_keys(keys).arg(args))
    }

    /// Installs a library of functions, and returns its name. It is an error if that name is taken.
    pub fn function_load(&self, source: impl Arg) -> FunctionLoad<'_, String> {
        FunctionLoad(self.call(spec!("FUNCTION LOAD"), |c| c.options_here().arg(source)))
    }

    /// Removes a library. It is an error if there is none of that name.
    pub fn function_delete(&self, library: impl Arg) -> Cmd<'_, ()> {
        self.call(spec!("FUNCTION DELETE"), |c| c.arg(library))
    }

    /// Removes every library.
    pub fn function_flush(&self) -> Flush<'_, ()> {
        Flush(self.call(spec!("FUNCTION FLUSH"), |c| c))
    }

    /// The libraries, in no order.
    #[inline]
    pub fn function_list(&self) -> FunctionList<'_, Vec<Library>> {
        FunctionList(self.call(spec!("FUNCTION LIST"), |c| c))
    }

    /// Every library in the server's own format, for [`function_restore`](Self::function_restore).
    pub fn function_dump(&self) -> Cmd<'_, Bytes> {
        self.call(spec!("FUNCTION DUMP"), |c| c)
    }

    /// Installs the libraries of a dump. It is an error if one of their names is taken.
    pub fn function_restore(&self, dump: impl Arg) -> FunctionRestore<'_, ()> {
        FunctionRestore(self.call(spec!("FUNCTION RESTORE"), |c| c.arg(dump)))
    }

    /// The function that is running, and how many are installed. Ask a [`dedicated`](Self::dedicated)
    /// view if this client may be the one that waits for that function.
    #[inline]
    pub fn function_stats(&self) -> Cmd<'_, FunctionStats> {
        self.call(spec!("FUNCTION STATS"), |c| c)
    }

    /// Like [`script_kill`](Self::script_kill), for a function.
    pub async fn function_kill(&self) -> Result<()> {
        self.kill(spec!("FUNCTION KILL")).await
    }
}

builder! {
    /// A FUNCTION LOAD with its option, from [`Client::function_load`].
    FunctionLoad
}

impl<T> FunctionLoad<'_, T> {
    /// Replaces a library of the same name.
    pub fn replace(self) -> Self {
        Self(self.0.option("REPLACE"))
    }
}

builder! {
    /// A FUNCTION RESTORE with its options, from [`Client::function_restore`].
    FunctionRestore
}

impl<T> FunctionRestore<'_, T> {
    /// Replaces libraries of the same names.
    pub fn replace(self) -> Self {
        Self(self.0.choose(Choice::Policy, "REPLACE"))
    }

    /// Removes every library first.
    pub fn flush(self) -> Self {
        Self(self.0.choose(Choice::Policy, "FLUSH"))
    }
}

builder! {
    /// A FUNCTION LIST with its options, from [`Client::function_list`].
    FunctionList
}

impl<T> FunctionList<'_, T> {
    /// Keeps the libraries whose names match a glob pattern.
    pub fn matching(self, pattern: impl Arg) -> Self {
        Self(self.0.option(("LIBRARYNAME", pattern)))
    }

    /// Fills in [`Library::code`].
    pub fn with_code(self) -> Self {
        Self(self.0.option("WITHCODE"))
    }
}

/// A library of functions, from [`Client::function_list`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Library {
    /// Its name.
    pub name: String,
    /// Its language, such as `LUA`.
    pub engine: String,
    /// Its functions, in no order.
    pub functions: Vec<Function>,
    /// Its source, if that was asked for.
    pub code: Option<String>,
}

record!(Library { "library_name" => name, "engine" => engine, "functions" => functions, "library_code" => code });

/// One function of a [`Library`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Function {
    /// Its name.
    pub name: String,
    /// What its author says about it.
    pub description: Option<String>,
    /// Its flags, such as `no-writes`.
    pub flags: Vec<String>,
}

record!(Function { "name" => name, "description" => description, "flags" => flags });

/// The result of [`Client::function_stats`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionStats {
    /// The function that is running.
    pub running: Option<RunningFunction>,
    /// What is installed, by language.
    pub engines: BTreeMap<String, EngineStats>,
}

record!(FunctionStats { "running_script" => running, "engines" => engines });

/// A call that has not returned, in [`FunctionStats`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunningFunction {
    /// The function's name.
    pub name: String,
    /// The command that called it, with its arguments.
    pub command: Vec<Bytes>,
    /// How long it has run.
    pub duration: Duration,
}

record!(RunningFunction { "name" => name, "command" => command, "duration_ms" => duration by elapsed });

/// What is installed in one language, in [`FunctionStats`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EngineStats {
    /// The number of libraries.
    pub libraries: u64,
    /// The number of functions.
    pub functions: u64,
}

record!(EngineStats { "libraries_count" => libraries, "functions_count" => functions });
