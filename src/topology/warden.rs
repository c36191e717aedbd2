//! Makes nodes, vets each of their sockets, and reports their trouble.

use super::{Topology, cluster, table::Kind};
use crate::{
    config::{Address, Config, Peer},
    connection::{Deadline, Dialer, Mode, Overseer, Oversight, Request, Socket, Sockets},
    error::{Error, Result},
    node::Node,
    resp::{Cursor, Encoder},
};
use futures::{FutureExt, future::BoxFuture};
use std::sync::{Arc, Weak};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Post {
    /// The address that the user gave. It is a single server, or holds requests until discovery.
    Seed,
    Primary,
    Replica,
    ClusterReplica,
}

pub(super) struct NodeMaker {
    pub(super) topology: Weak<Topology>,
    pub(super) config: Arc<Config>,
    pub(super) sockets: Sockets,
}

impl NodeMaker {
    pub(super) fn at(&self, address: &Address, post: Post) -> Arc<Node> {
        let (reachable, peer) = match post {
            Post::Seed => (address.clone(), Peer::Any),
            Post::Primary => (self.config.reachable(address.clone()), Peer::Primary),
            Post::Replica => (self.config.reachable(address.clone()), Peer::Any),
            Post::ClusterReplica => (self.config.reachable(address.clone()), Peer::ClusterReplica),
        };
        Arc::new_cyclic(|node| {
            let warden = Warden { topology: self.topology.clone(), node: node.clone(), post };
            let (config, sockets) = (Arc::new(self.config.for_peer(peer)), self.sockets.clone());
            let oversight = Arc::new(Oversight::by(warden));
            Node::new(address.clone(), Dialer::overseen(reachable, config, sockets, oversight))
        })
    }
}

struct Warden {
    topology: Weak<Topology>,
    node: Weak<Node>,
    post: Post,
}

impl Overseer for Warden {
    fn dial<'a>(&'a self, dialer: &'a Dialer) -> BoxFuture<'a, Result<Socket>> {
        match self.post {
            Post::Seed => self.dial_seed(dialer).boxed(),
            _ => self.dial_member(dialer).boxed(),
        }
    }

    fn stalled(&self) {
        self.report_trouble();
    }

    fn has_stand_in(&self) -> bool {
        matches!(self.post, Post::Replica | Post::ClusterReplica)
    }
}

impl Warden {
    fn report_trouble(&self) {
        self.node.upgrade().inspect(|node| node.set_suspect(true));
        if self.post == Post::Primary {
            self.topology.upgrade().inspect(|topology| topology.refresh_soon());
        }
    }

    async fn dial_member(&self, dialer: &Dialer) -> Result<Socket> {
        // This dial may be the first on a new runtime.
        self.topology.upgrade().inspect(|topology| topology.start_refresher());
        let socket = async {
            let mut socket = dialer.dial_unvetted().await?;
            // Where there is HELLO, the handshake has checked this.
            if self.post == Post::Primary
                && socket.role.is_none()
                && !dialer.config.minimal_handshake
                && is_replica(&mut socket, &dialer.config).await?
            {
                return Err(Error::connection(format!("{} is a replica", dialer.address)));
            }
            Ok(socket)
        };
        socket.await.inspect_err(|_| self.report_trouble())
    }

    /// Yields a socket only if the server stands alone.
    async fn dial_seed(&self, dialer: &Dialer) -> Result<Socket> {
        let topology = || self.topology.upgrade().ok_or_else(Error::closed);
        if dialer.config.service().is_none() && dialer.config.seeds().count() == 1 {
            let kind = topology()?.table().kind;
            match detect(dialer, kind).await? {
                (_, Kind::Cluster) => {}
                (socket, kind) => {
                    topology()?.classify(kind);
                    return Ok(socket);
                }
            }
        }
        let refreshed = topology()?.refresh();
        refreshed.await?;
        Err(dialer.retirement())
    }
}

async fn detect(dialer: &Dialer, known: Kind) -> Result<(Socket, Kind)> {
    let mut socket = dialer.dial_unvetted().await?;
    let kind = match socket.mode {
        Some(Mode::Cluster) => Kind::Cluster,
        Some(_) => Kind::Single,
        None if known != Kind::Unknown => known,
        None if dialer.config.minimal_handshake => Kind::Presumed,
        None => match socket.ask(cluster::slots_command(), dialer.config.connect_timeout).await {
            Ok(answer) => match answer.parse::<Vec<()>>() {
                Ok(_) => Kind::Cluster,
                Err(error) if error.code() == Some("ERR") => Kind::Single,
                Err(_) => Kind::Presumed,
            },
            // Some proxies hang up on a command that they lack.
            Err(_) => return Ok((dialer.dial_unvetted().await?, Kind::Presumed)),
        },
    };
    Ok((socket, kind))
}

/// A user who may not ask ROLE has to take the deployment's word.
async fn is_replica(socket: &mut Socket, config: &Config) -> Result<bool> {
    let answer = socket.ask(Encoder::of([&b"ROLE"[..]]), config.connect_timeout).await?;
    let mut cursor = Cursor::over(&answer.frames);
    let role = cursor.reply().and_then(|reply| reply.items()?.next_as::<String>());
    Ok(role.is_ok_and(|role| role == "slave" || role == "replica"))
}

impl Topology {
    /// Reads avoid a suspect replica, so it takes a request of ours to find that it is well again.
    pub(super) fn check_on_replicas(&self) {
        for replica in self.table().replicas().filter(|replica| replica.is_suspect()) {
            let deadline = Deadline::After(self.nodes.config.connect_timeout);
            let ping = replica.shared.send(Request::of(Encoder::of([&b"PING"[..]]), deadline));
            let replica = Arc::downgrade(replica);
            ping.detach(move |outcome| {
                replica.upgrade().inspect(|replica| replica.set_suspect(outcome.is_err()));
            });
        }
    }
}
