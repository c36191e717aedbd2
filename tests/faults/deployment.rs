//! The servers of a run, and how to tell that they are in order.

use crate::comes_true;
use fastrand::Rng;
use redlatch::{
    Args, FromReply,
    testing::{Cluster, Sentinel, Server},
};
use std::{collections::HashMap, net::SocketAddr, str::FromStr};

#[derive(Debug, Clone, Copy)]
pub enum Topology {
    Single,
    Sentinel,
    Cluster,
}

impl Topology {
    pub const ALL: [Self; 3] = [Self::Single, Self::Sentinel, Self::Cluster];
}

impl FromStr for Topology {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.into_iter().find(|it| format!("{it:?}").eq_ignore_ascii_case(name));
        found.ok_or("expected single, sentinel or cluster")
    }
}

/// No server fails over unless an outage lets it, however loaded the machine is.
pub enum Deployment {
    Single(Box<Server>),
    Sentinel(Sentinel),
    Cluster(Cluster),
}

/// What a server says in INFO.
pub struct Info(String);

impl Deployment {
    pub async fn start(topology: Topology, dice: &mut Rng) -> Deployment {
        // The log is written before each reply, and a killed process loses nothing that it has written.
        let server = Server::builder().arg("appendonly", "yes").arg("appendfsync", "no");
        let deployment = match topology {
            Topology::Single => Self::Single(Box::new(server.start().await.unwrap())),
            Topology::Sentinel => {
                let builder = Sentinel::builder().replicas(dice.usize(1..=2)).server(server);
                let deployment = builder.start().await.unwrap();
                deployment.hurry().await;
                Self::Sentinel(deployment)
            }
            Topology::Cluster => {
                let server = server
                    .arg("cluster-node-timeout", 1500)
                    .arg("cluster-replica-no-failover", "yes");
                Self::Cluster(Cluster::builder().replicas(1).server(server).start().await.unwrap())
            }
        };
        deployment.until_whole().await;
        deployment
    }

    /// `entrance` says where to dial a server.
    pub fn url(&self, entrance: impl Fn(SocketAddr) -> SocketAddr) -> String {
        let hosts = |servers: Vec<&Server>| {
            Vec::from_iter(servers.iter().map(|it| entrance(it.addr()).to_string())).join(",")
        };
        match self {
            Self::Sentinel(_) => {
                format!("redis+sentinel://{}/{}", hosts(self.sentinels()), Sentinel::SERVICE)
            }
            _ => format!("redis://{}", hosts(self.servers())),
        }
    }

    pub fn servers(&self) -> Vec<&Server> {
        match self {
            Self::Single(server) => vec![server],
            Self::Sentinel(deployment) => deployment.servers().iter().collect(),
            Self::Cluster(cluster) => cluster.servers(),
        }
    }

    pub fn server_mut(&mut self, number: usize) -> &mut Server {
        match self {
            Self::Single(server) => server,
            Self::Sentinel(deployment) => &mut deployment.servers_mut()[number],
            Self::Cluster(cluster) => cluster.servers_mut().swap_remove(number),
        }
    }

    pub fn sentinels(&self) -> Vec<&Server> {
        match self {
            Self::Sentinel(deployment) => deployment.sentinels().iter().collect(),
            _ => Vec::new(),
        }
    }

    /// The number of each primary, with those of the replicas that are linked to it.
    pub async fn shards(&self) -> Vec<(usize, Vec<usize>)> {
        let infos = self.infos().await;
        let numbers = |wanted: &dyn Fn(&Info) -> bool| -> Vec<usize> {
            (0..infos.len()).filter(|&number| wanted(&infos[number])).collect()
        };
        let replicas_of = |primary: usize| {
            let port = infos[primary].number("tcp_port");
            numbers(&|it| it.has("master_link_status:up") && it.number("master_port") == port)
        };
        let primaries = numbers(&|it| it.has("role:master"));
        primaries.into_iter().map(|primary| (primary, replicas_of(primary))).collect()
    }

    /// Returns once the replicas have everything that was written before the call.
    pub async fn replicate(&self) {
        let servers = self.servers();
        for (primary, replicas) in self.shards().await {
            let written = Info::of(servers[primary]).await.number("master_repl_offset");
            for replica in replicas {
                let offset = async || Info::of(servers[replica]).await.number("slave_repl_offset");
                assert!(comes_true(async || offset().await >= written).await, "a replica lags");
            }
        }
    }

    /// Waits until every server has its role and its data, and all agree on that.
    pub async fn until_whole(&self) {
        if !comes_true(async || self.is_whole().await).await {
            let logs = self.servers().into_iter().chain(self.sentinels());
            let logs = logs.map(|server| format!("{}\n{}", server.addr(), server.log().unwrap()));
            panic!("the deployment does not recover:\n{}", logs.collect::<String>());
        }
    }

    async fn is_whole(&self) -> bool {
        let (servers, shards, infos) = (self.servers(), self.shards().await, self.infos().await);
        let is_at_rest = |info: &Info| {
            ["loading:0", "aof_rewrite_in_progress:0", "aof_rewrite_scheduled:0"]
                .into_iter()
                .all(|line| info.has(line))
        };
        let linked: usize = shards.iter().map(|(_, replicas)| 1 + replicas.len()).sum();
        if linked < servers.len() || !infos.iter().all(is_at_rest) {
            return false;
        }
        match self {
            Self::Single(_) => true,
            Self::Sentinel(_) => match shards[..] {
                [(primary, _)] => self.sentinels_agree_on(servers[primary]).await,
                _ => false,
            },
            Self::Cluster(_) => shards.len() == 3 && self.nodes_agree_on(&shards).await,
        }
    }

    async fn sentinels_agree_on(&self, primary: &Server) -> bool {
        type Fields = HashMap<String, String>;
        for sentinel in self.sentinels() {
            let master: Fields =
                sentinel.ask(("SENTINEL", "MASTER", Sentinel::SERVICE)).await.unwrap();
            let replicas: Vec<Fields> =
                sentinel.ask(("SENTINEL", "REPLICAS", Sentinel::SERVICE)).await.unwrap();
            let is_fit = |it: &Fields| it["flags"] == "slave" && it["master-link-status"] == "ok";
            if master["port"] != primary.addr().port().to_string()
                || master["flags"] != "master"
                || !replicas.iter().all(is_fit)
            {
                return false;
            }
        }
        true
    }

    async fn nodes_agree_on(&self, shards: &[(usize, Vec<usize>)]) -> bool {
        let servers = self.servers();
        for server in &servers {
            let nodes: String = server.ask(("CLUSTER", "NODES")).await.unwrap();
            let state: String = server.ask(("CLUSTER", "INFO")).await.unwrap();
            let is_right = |line: &str| {
                let names = |number: usize| line.contains(&format!("{}@", servers[number].addr()));
                line.contains("master") == shards.iter().any(|(primary, _)| names(*primary))
                    && !line.contains("fail ")
                    && !line.contains("fail?")
                    && line.contains(" connected")
            };
            let mut nodes = nodes.lines().map(|line| line.replace("nofailover", ""));
            if !state.contains("cluster_state:ok") || !nodes.all(|line| is_right(&line)) {
                return false;
            }
        }
        true
    }

    async fn infos(&self) -> Vec<Info> {
        futures::future::join_all(self.servers().into_iter().map(Info::of)).await
    }
}

/// Repeats a command until it succeeds: a server may be loading, or Sentinel may close its clients.
pub async fn insist<T: FromReply>(server: &Server, words: impl Args + Copy) -> T {
    let mut outcome = None;
    comes_true(async || outcome.insert(server.ask(words).await).is_ok()).await;
    outcome.unwrap().unwrap()
}

impl Info {
    pub async fn of(server: &Server) -> Info {
        Info(insist(server, "INFO").await)
    }

    pub fn has(&self, line: &str) -> bool {
        self.0.lines().any(|it| it == line)
    }

    fn number(&self, field: &str) -> Option<u64> {
        self.0.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.parse().ok())
    }
}
