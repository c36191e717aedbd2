//! Discovers a Cluster by asking one of its nodes.

mod view;

pub(crate) use view::endpoint;

use super::{Topology, hedge::first_success, table::Kind};
use crate::{
    config::Address,
    connection::{Connection, Deadline, Dialer, Request},
    error::{Error, ErrorKind, Result},
    node::Node,
    resp::Encoder,
};
use parking_lot::Mutex;
use std::{
    sync::{Arc, Weak},
    time::Duration,
};
use view::View;

/// Finds what no call stumbles over, such as a new replica.
const PERIOD: Duration = Duration::from_secs(5);
/// How many known nodes are tried before the seeds, whose names may lead somewhere else by now.
const BEFORE_SEEDS: usize = 3;

pub(super) fn slots_command() -> Encoder {
    Encoder::of([&b"CLUSTER"[..], b"SLOTS"])
}

enum Source {
    Member(Arc<Node>),
    Seed { dialer: Arc<Dialer>, may_be_proxy: bool },
}

/// Keeps the table current until the client is gone, or turns out to have a single server.
pub(super) async fn follow(topology: Weak<Topology>) -> Option<()> {
    let mut pace = topology.upgrade()?.refresher.pace();
    let mut current: Option<View> = None;
    loop {
        let requests = pace.begin();
        let sources = sources(&*topology.upgrade()?);
        let found = survey(sources, current.as_ref()).await;
        // A redirect has meanwhile named a primary, which this view may be too old to have.
        if !topology.upgrade()?.refresher.has_lead() {
            let topology = topology.upgrade()?;
            topology.refresher.answer(requests, adopt(&topology, found, &mut current));
        }
        // Without a Cluster to watch, only a request is worth a look.
        pace.rest(if current.is_some() { PERIOD } else { Duration::MAX / 2 }).await;
    }
}

fn adopt(topology: &Topology, found: Result<View>, current: &mut Option<View>) -> Result<()> {
    match found {
        Ok(view) => {
            topology.install(Kind::Cluster, &current.insert(view).shards);
            topology.check_on_replicas();
        }
        Err(error) if topology.table().kind == Kind::Presumed && rules_out(&error) => {
            topology.classify(Kind::Single);
        }
        Err(cause) => {
            tracing::debug!(%cause, "cannot look up the Cluster's slots");
            return Err(cause);
        }
    }
    Ok(())
}

/// Whether the server was reached, and would not tell of any slots.
fn rules_out(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Config | ErrorKind::Protocol)
}

/// Random, so that the load is spread and no one node's view prevails, but suspects last.
fn sources(topology: &Topology) -> Vec<Source> {
    let (table, lead) = (topology.table(), topology.refresher.take_lead());
    let shuffled = |nodes: &mut dyn Iterator<Item = &Arc<Node>>| {
        let mut nodes: Vec<_> = nodes.filter(|_| table.is_cluster()).cloned().collect();
        fastrand::shuffle(&mut nodes);
        nodes
    };
    let mut members = [shuffled(&mut table.primaries()), shuffled(&mut table.replicas())].concat();
    members.sort_by_cached_key(|node| (Some(&node.address) != lead.as_ref(), node.is_suspect()));
    table.primaries().for_each(|primary| primary.set_suspect(false));

    let (config, sockets) = (&topology.nodes.config, &topology.nodes.sockets);
    let dialer = |seed: &Address| Dialer::new(seed.clone(), Arc::clone(config), sockets.clone());
    let mut sources: Vec<_> = members.into_iter().map(Source::Member).collect();
    let place = BEFORE_SEEDS.min(sources.len());
    let may_be_proxy = table.kind == Kind::Presumed;
    let seeds = config.seeds().map(dialer).map(|dialer| Source::Seed { dialer, may_be_proxy });
    sources.splice(place..place, seeds);
    sources
}

/// The first view that is not behind the current one. If all are, the Cluster has really gone back.
async fn survey(sources: Vec<Source>, current: Option<&View>) -> Result<View> {
    let behind = Mutex::new(None);
    let attempts = sources.into_iter().map(|source| async {
        let view = ask(source).await?;
        if current.is_some_and(|current| view.is_behind(current)) {
            *behind.lock() = Some(view);
            return Err(Error::connection("the node has an old view of the Cluster"));
        }
        Ok(view)
    });
    let found = first_success(attempts.collect()).await;
    found.or_else(|error| behind.into_inner().ok_or(error))
}

async fn ask(source: Source) -> Result<View> {
    let opened;
    let (connection, dialer, address) = match &source {
        Source::Member(node) => (&node.shared, &node.dialer, &node.address),
        Source::Seed { dialer, .. } => {
            opened = Connection::open(dialer, None).await?;
            (&opened, dialer, &dialer.address)
        }
    };
    let deadline = Deadline::After(dialer.config.connect_timeout);
    let slots = connection.send(Request::of(slots_command(), deadline));
    let nodes = connection.send(Request::of(Encoder::of([&b"CLUSTER"[..], b"NODES"]), deadline));
    let slots = slots.await.map_err(|error| match &source {
        // It greeted us and then hung up, as proxies do on a command that they lack.
        Source::Seed { may_be_proxy: true, .. } if error.kind() == ErrorKind::Connection => {
            Error::config(format!("{address} hung up on CLUSTER SLOTS")).because(error)
        }
        _ => error,
    })?;
    slots.parse::<()>().map_err(|error| explain(error, address))?;
    let nodes: String = nodes.await?.parse().unwrap_or_default();
    View::parse(&slots.frames, &nodes, address)
}

fn explain(refusal: Error, address: &Address) -> Error {
    match refusal.code() {
        Some("NOPERM") => {
            Error::config("on a Cluster the user needs the ACL rules +cluster|slots and +asking")
        }
        Some("LOADING" | "BUSY" | "CLUSTERDOWN" | "MASTERDOWN" | "NOAUTH") => return refusal,
        _ => Error::config(format!(
            "{address} does not answer as a node of a Cluster; several addresses must be those of \
             one, or of sentinels in a redis+sentinel:// URL"
        )),
    }
    .because(refusal)
}
