//! The survey: every feature and way of calling, at sizes that nothing was tuned to. Each row
//! differs from a usual one in one respect, and its only target is not to be behind a peer.

use crate::{
    deployment::Deployment,
    figures::Metric::*,
    rows::{Row, Target, Target::Times, row},
};
use workloads::{
    Workload::{self, Beside, Commands, OwnLock, Subscriber},
    call::Verb::{self, *},
    commands::Kind,
    features::{
        Feature,
        Way::{self, *},
    },
    subscriber::Topic,
};

const LEVEL: &[Target] = &[Times(Cpu, 1.0), Times(Throughput, 0.95)];
/// The harness sets the pace.
const LEVEL_CPU: &[Target] = &[Times(Cpu, 1.0)];
/// The small calls' wait, and the pace of the bulk beside them.
const LEVEL_WAIT: &[Target] = &[Times(P99, 1.0), Times(Throughput, 0.95)];

const BEST: &[&str] = &["redis-rs", "rustis"];
const ALL: &[&str] = &["redis-rs", "fred", "rustis"];
/// Those whose subscriptions also work over TLS and on a Cluster.
const SUBSCRIBERS: &[&str] = &["fred", "rustis"];
const MIB: usize = 1 << 20;

fn of(name: &str, workload: Workload, tasks: usize, size: usize) -> Row {
    let (peers, targets) = match workload {
        Beside(_) => (BEST, LEVEL_WAIT),
        Subscriber(_) => (ALL, LEVEL_CPU),
        OwnLock => (&["rslock"][..], LEVEL),
        _ => (BEST, LEVEL),
    };
    row(name, workload, (1, tasks, size), peers, targets)
}

fn plain(name: &str, kind: Kind, tasks: usize, size: usize) -> Row {
    of(name, Commands(kind), tasks, size)
}

fn feature(name: &str, feature: Feature, tasks: usize, size: usize) -> Row {
    of(name, Workload::Feature(feature), tasks, size)
}

fn command(name: &str, verb: Verb, way: Way, tasks: usize, size: usize) -> Row {
    feature(name, Feature::Command(verb, way), tasks, size)
}

#[rustfmt::skip]
fn on_loopback() -> Vec<Row> {
    vec![
        plain("get-1", Kind::Get, 1, 100),
        plain("get-3", Kind::Get, 3, 100),
        plain("get-50", Kind::Get, 50, 100),
        plain("get-10k", Kind::Get, 10_000, 100),
        plain("get-8b", Kind::Get, 50, 8),
        plain("get-3kb", Kind::Get, 50, 3000),
        plain("get-100kb", Kind::Get, 8, 100_000),
        plain("get-16mib", Kind::Get, 1, 16 * MIB),
        plain("set-8b", Kind::Set, 50, 8),
        plain("set-3kb", Kind::Set, 50, 3000),
        plain("set-100kb", Kind::Set, 8, 100_000),
        plain("set-16mib", Kind::Set, 1, 16 * MIB),
        plain("lrange-1", Kind::Lrange, 50, 1),
        plain("lrange-3k", Kind::Lrange, 4, 3000),
        // redis-rs takes seconds for one reply.
        Row { peers: &["rustis"], ..plain("lrange-1m", Kind::Lrange, 1, 1_000_000) },
        plain("hgetall-3k", Kind::Hgetall, 4, 3000),
        command("mget", Mget, Alone, 50, 30),
        command("mget-10k", Mget, Alone, 1, 10_000),
        command("mset", Mset, Alone, 50, 30),
        command("mset-10k", Mset, Alone, 1, 10_000),
        command("incr", Incr, Alone, 50, 0),
        command("hset", Hset, Alone, 50, 5),
        command("zadd", Zadd, Alone, 50, 5),
        command("zrange", Zrange, Alone, 8, 300),
        command("xadd", Xadd, Alone, 50, 3),
        command("xrange", Xrange, Alone, 8, 300),
        command("publish", Publish, Alone, 50, 100),
        command("raw", Raw("GET"), Alone, 50, 100),
        command("script", Evalsha, Alone, 50, 0),

        command("pipeline-2", Get, Pipeline(2), 50, 100),
        command("pipeline-10", Get, Pipeline(10), 50, 100),
        command("pipeline-10-lone", Get, Pipeline(10), 1, 100),
        plain("pipeline-100k", Kind::Pipeline, 1, 100_000),
        command("pipeline-set-100kb", Set, Pipeline(10), 1, 100_000),
        command("pipeline-lrange", Lrange, Pipeline(10), 8, 30),
        command("pipeline-script", Evalsha, Pipeline(5), 50, 0),
        command("transaction-2", Incr, Transaction(2), 50, 0),
        command("transaction-2-lone", Incr, Transaction(2), 1, 0),
        command("transaction-3k", Set, Transaction(3000), 1, 100),
        command("transaction-script", Evalsha, Transaction(5), 50, 0),
        feature("watch-lone", Feature::Watch, 1, 2),
        feature("watch", Feature::Watch, 12, 2),
        feature("watch-300", Feature::Watch, 12, 300),
        of("locks-lone", OwnLock, 1, 0),
        of("locks", OwnLock, 50, 0),
        of("locks-1k", OwnLock, 1000, 0),
        of("commit-lone", OwnLock, 1, 2),
        of("commit", OwnLock, 50, 2),
        of("commit-300", OwnLock, 8, 300),

        feature("lpop-lone", Feature::Pop(Lpop), 1, 100),
        feature("lpop", Feature::Pop(Lpop), 50, 100),
        feature("rpop-3kb", Feature::Pop(Rpop), 8, 3000),
        feature("blpop-lone", Feature::Pop(Blpop), 1, 100),
        feature("blpop", Feature::Pop(Blpop), 12, 100),
        feature("consumer-lone", Feature::Consumer, 1, 20_000),
        feature("consumer", Feature::Consumer, 12, 20_000),
        feature("scan", Feature::Scan, 1, 10_000),
        of("subscribe-8b", Subscriber(Topic::Channel), 1, 8),
        of("subscribe-30kb", Subscriber(Topic::Channel), 1, 30_000),
        of("psubscribe", Subscriber(Topic::Pattern), 1, 100),
        Row { peers: SUBSCRIBERS, ..of("ssubscribe", Subscriber(Topic::Shard), 1, 100) },
        feature("json", Feature::Json, 50, 10),
        feature("timeout", Feature::Timeout, 50, 100),
        feature("clone", Feature::Clone, 50, 100),
        feature("connect", Feature::Connect, 1, 100),

        of("beside-set", Beside(Kind::Set), 9, 16 * MIB),
        of("beside-get", Beside(Kind::Get), 9, 16 * MIB),
        of("beside-pipeline", Beside(Kind::Pipeline), 9, 100_000),
    ]
}

pub fn all() -> Vec<Row> {
    let usual = on_loopback();
    let again = |deployment, peers: Option<&'static [&'static str]>, names: &[&str]| {
        let named = |name: &&str| usual.iter().find(|row| row.name == *name).expect("a row");
        let moved = |row: &Row| Row { peers: peers.unwrap_or(row.peers), ..row.clone() };
        names.iter().map(named).map(|row| moved(row).on(deployment)).collect::<Vec<_>>()
    };
    let elsewhere = [
        again(
            Deployment::Delayed,
            None,
            &["get-1", "get-50", "get-10k", "set-100kb", "transaction-2", "watch", "commit"],
        ),
        again(Deployment::Delayed, None, &["blpop", "consumer", "connect"]),
        again(
            Deployment::Tls,
            None,
            &["get-1", "get-50", "get-16mib", "set-100kb", "transaction-2", "watch", "connect"],
        ),
        again(Deployment::Tls, None, &["locks", "commit", "blpop", "ssubscribe"]),
        // rustis speaks only RESP3.
        again(Deployment::Resp2, Some(&["redis-rs", "fred"]), &["get-50", "zrange", "watch"]),
        again(Deployment::Resp2, None, &["commit"]),
        again(
            Deployment::Cluster,
            Some(ALL),
            &["get-1", "get-50", "set-100kb", "script", "lpop", "pipeline-10", "transaction-2"],
        ),
        // fred does not split a command by slot.
        again(Deployment::Cluster, None, &["mget", "connect"]),
        again(Deployment::Cluster, None, &["watch", "locks", "commit", "blpop", "ssubscribe"]),
        // Last, because the subscriber stays.
        again(Deployment::Traced, None, &["get-50"]),
    ];
    usual.iter().cloned().chain(elsewhere.into_iter().flatten()).collect()
}
