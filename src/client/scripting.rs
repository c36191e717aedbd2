//! Lua scripts.

use super::{Client, server::Flush};
use crate::{
    command::{Cmd, Script},
    connection::{Connection, Deadline, Request},
    convert::{Arg, Args, FromReply},
    error::Result,
    exec::{Command, Core, Flags, Local, Spec, spec, within},
    node::Node,
    task::join_all,
};
use futures::FutureExt;

impl Client {
    /// Runs a script with its `KEYS` and `ARGV`; pass `()` for none. It is safe in any batch.
    ///
    /// Lua's `false` and `nil` arrive as nil, and its numbers as whole numbers.
    pub fn eval<T: FromReply>(
        &self,
        script: &Script,
        keys: impl Args,
        args: impl Args,
    ) -> Cmd<'_, T> {
        Cmd::new(&self.handle, script.call(keys, args), T::from_reply)
    }

    /// Like [`eval`](Self::eval) for a script that only reads, which the server enforces. It is retried
    /// after a lost reply, and may be read in a [`Watch`](crate::Watch). Redis 7.
    pub fn eval_ro<T: FromReply>(
        &self,
        script: &Script,
        keys: impl Args,
        args: impl Args,
    ) -> Cmd<'_, T> {
        self.eval(script, keys, args).edit(|c| {
            c.flags -= Flags::WRITES;
            c.splice(0..1, &"EVALSHA_RO")
        })
    }

    /// Runs a script by its digest alone. The error's code is `NOSCRIPT` if the server lacks it.
    pub fn evalsha<T: FromReply>(
        &self,
        digest: impl Arg,
        keys: impl Args,
        args: impl Args,
    ) -> Cmd<'_, T> {
        self.call(spec!("EVALSHA"), |c| c.arg(digest).counted_keys(keys).arg(args))
    }

    /// Like [`eval_ro`](Self::eval_ro), by the digest alone. Redis 7.
    pub fn evalsha_ro<T: FromReply>(
        &self,
        digest: impl Arg,
        keys: impl Args,
        args: impl Args,
    ) -> Cmd<'_, T> {
        self.call(spec!("EVALSHA_RO"), |c| c.arg(digest).counted_keys(keys).arg(args))
    }

    /// The source of a cached script. The error's code is `NOSCRIPT` if there is none. Valkey 8.
    pub fn script_show(&self, digest: impl Arg) -> Cmd<'_, String> {
        self.call(spec!("SCRIPT SHOW"), |c| c.arg(digest))
    }

    /// Compiles and caches a script without running it, and returns its digest.
    pub fn script_load(&self, script: &Script) -> Cmd<'_, String> {
        self.call(spec!("SCRIPT LOAD"), |c| c.arg(script.source()))
    }

    /// Whether each of these digests is cached. No digests give an empty list.
    pub fn script_exists(&self, digests: impl Args) -> Cmd<'_, Vec<bool>> {
        self.call(spec!("SCRIPT EXISTS"), |c| c.arg(digests).or_settle(Local::EmptyList))
    }

    /// Empties the script cache.
    pub fn script_flush(&self) -> Flush<'_, ()> {
        Flush(self.call(spec!("SCRIPT FLUSH"), |c| c))
    }

    /// Stops a script that is running and has not written yet. The error's code is `NOTBUSY` if there
    /// is none.
    ///
    /// It opens a connection of its own, since the others may be waiting for that script. The server
    /// only answers once the script has run for its `busy-reply-threshold`, 5 s by default.
    pub async fn script_kill(&self) -> Result<()> {
        self.kill(spec!("SCRIPT KILL")).await
    }

    pub(super) async fn kill(&self, kill: &Spec) -> Result<()> {
        self.handle.ensure_open()?;
        let Core { config, topology, .. } = &*self.handle.core;
        // With a database of its own a server is in no Cluster, and may be too busy to select it.
        if config.database == 0 || config.service().is_some() {
            topology.settle(self.handle.deadline()).await?;
        }
        let servers = self.handle.route.servers(&topology.table())?;
        let outcomes =
            join_all(servers.iter().map(|node| self.kill_on(node, kill).boxed()).collect()).await;
        let is_idle = |outcome: &Result<()>| {
            outcome.as_ref().is_err_and(|error| error.code() == Some("NOTBUSY"))
        };
        outcomes
            .into_iter()
            .min_by_key(|outcome| (is_idle(outcome), outcome.is_ok()))
            .unwrap_or(Ok(()))
    }

    async fn kill_on(&self, node: &Node, kill: &Spec) -> Result<()> {
        // A busy server refuses SELECT, and may be slow to greet.
        let config = (*node.dialer.config).clone().database(0).connect_timeout(self.handle.timeout);
        let deadline = self.handle.deadline();
        let connection = within(
            deadline,
            "a connection",
            Connection::open(&node.dialer.with_config(config), None),
        )
        .await?;
        connection
            .send(Request::of(Command::new(kill).encoder, Deadline::At(deadline)))
            .await?
            .parse()
    }
}
