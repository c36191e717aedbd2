//! The server process that gave out a scan's cursor. Each hashes with a seed of its own, so after a
//! restart, a failover behind one address or a key's migration, the cursor would skip elements.

use super::Client;
use crate::{
    command::Cmd,
    error::{Error, ErrorKind, Result},
    topology::Kind,
};

/// How often one server's part of a scan starts over before it fails.
const MOST_CHANGES: usize = 8;

#[derive(Default)]
pub(super) struct Issuer {
    /// Whoever answered last, unless the scan is at its start.
    last: Option<Identity>,
    refuses_info: bool,
    changes: usize,
}

struct Identity {
    run_id: Option<String>,
    /// By the client, before it asked. Without a run id, any loss may have been a restart.
    connections_lost: u64,
}

impl Issuer {
    /// Gives the answer to `request`, or `None` if it may have come from another process than the last.
    pub(super) async fn fetch<'a, T: Send + 'static>(
        &mut self,
        client: &'a Client,
        has_key: bool,
        request: impl Fn() -> Cmd<'a, T>,
    ) -> Result<Option<T>> {
        let lost = || client.handle.core.telemetry().connections_lost.get();
        let connections_lost = lost();
        let (page, run_id) = self.with_run_id(client, has_key, request).await?;
        let is_same = self.last.take().is_none_or(|last| match (last.run_id, &run_id) {
            (Some(before), Some(now)) => before == *now,
            _ => last.connections_lost == lost(),
        });
        if is_same {
            self.last = Some(Identity { run_id, connections_lost });
            return Ok(Some(page));
        }
        self.changes += 1;
        if self.changes > MOST_CHANGES {
            return Err(Error::connection("the scan keeps starting over, as its server changes"));
        }
        Ok(None)
    }

    async fn with_run_id<'a, T: Send + 'static>(
        &mut self,
        client: &'a Client,
        has_key: bool,
        request: impl Fn() -> Cmd<'a, T>,
    ) -> Result<(T, Option<String>)> {
        let core = &client.handle.core;
        let kind = core.topology.table().kind;
        // A strict proxy hangs up on INFO.
        if !(self.refuses_info || core.config.minimal_handshake || kind == Kind::Presumed) {
            let batch = (request(), client.info("server"));
            // Only a transaction follows a redirect as a whole.
            let both = match has_key && kind == Kind::Cluster {
                true => client.transaction(batch),
                false => client.pipeline(batch),
            };
            match both.await {
                Ok((page, info)) => return Ok((page, info.get("run_id"))),
                Err(error) if matches!(error.kind(), ErrorKind::Server | ErrorKind::Conversion) => {
                    self.refuses_info = true
                }
                Err(error) => return Err(error),
            }
        }
        Ok((request().await?, None))
    }
}
