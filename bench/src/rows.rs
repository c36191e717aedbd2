//! The rows of the benchmark, and their targets.

use crate::{
    deployment::Deployment,
    figures::Metric::{self, *},
};
use Target::*;
use std::time::Duration;
use workloads::{
    Contender, Shape, Workload,
    commands::Kind::{Get, Hgetall, Lrange, Pipeline, Set},
    subscriber::Topic,
    watch::Kind::{HotKey, OwnKey},
};

#[derive(Clone)]
pub struct Row {
    pub name: String,
    pub workload: Workload,
    pub shape: Shape,
    pub deployment: Deployment,
    pub peers: &'static [&'static str],
    pub targets: &'static [Target],
}

#[derive(Clone, Copy)]
pub enum Target {
    /// At least this many times better than the peer that is best at the metric.
    Times(Metric, f64),
    /// Better than this figure.
    Beyond(Metric, f64),
    /// About the CPU per item of the named, smaller row.
    LinearFrom(&'static str),
}

const MULTIPLEXERS: &[&str] = &["redis-rs", "fred", "rustis"];
const POOL: &[&str] = &["deadpool-redis"];
const LOCKS: &[&str] = &["rslock", "rslock-10ms"];

#[rustfmt::skip]
pub fn all() -> Vec<Row> {
    let plain = |name, kind, tasks, size, targets| {
        row(name, Workload::Commands(kind), (1, tasks, size), MULTIPLEXERS, targets)
    };
    let lock = |name, clients, tasks, targets| row(name, Workload::Lock, (clients, tasks, 0), LOCKS, targets);
    let watch = |name, kind, clients, tasks, targets| {
        row(name, Workload::Watch(kind), (clients, tasks, 0), POOL, targets)
    };
    let stock = |name, shape, peers, targets| row(name, Workload::Stock, shape, peers, targets);

    let mut rows = vec![
        plain("get-1024", Get, 1024, 64, &[Times(Cpu, 2.0), Times(Throughput, 1.6)]),
        plain("get-64", Get, 64, 64, &[Times(Cpu, 2.0), Times(Throughput, 1.4)]),
        plain("get-16", Get, 16, 64, &[Times(Cpu, 2.0)]),
        plain("get-1", Get, 1, 64, &[Times(Throughput, 0.95)]),
        Row { peers: POOL, ..plain("get-64-pool", Get, 64, 64, &[Times(Throughput, 10.0)]) },
        plain("set-256", Set, 256, 64, &[Times(Cpu, 2.0)]),
        plain("pipeline", Pipeline, 4, 1000, &[Times(Cpu, 2.0)]),
        plain("lrange-100", Lrange, 64, 100, &[Times(Cpu, 1.5)]),
        plain("hgetall-20", Hgetall, 64, 20, &[Times(Cpu, 1.5)]),
        plain("lrange-100k", Lrange, 1, 100_000, &[Times(Cpu, 1.5)]),
        // Only the peer that is best in the row above: the others would add a minute to a run.
        Row {
            peers: &["rustis"],
            ..plain("lrange-1m", Lrange, 1, 1_000_000, &[Times(Cpu, 1.5), LinearFrom("lrange-100k")])
        },
        plain("get-1mib", Get, 1, 1 << 20, &[Times(Cpu, 1.0)]),
        row("subscriber", Workload::Subscriber(Topic::Channel), (1, 1, 64), MULTIPLEXERS, &[Times(Cpu, 2.0)]),
    ];
    let contended = [
        lock("lock-4x16", 4, 16, &[Times(Throughput, 1.8), Times(P99, 10.0), Beyond(Commands, 4.0)]),
        lock("lock-8x1", 8, 1, &[Times(Throughput, 1.2), Times(Worst, 20.0), Beyond(Share, 0.9)]),
        Row { peers: &["rslock"], ..lock("lock-1x1", 1, 1, &[Times(Throughput, 0.9)]) },
        watch("watch-4x16", HotKey, 4, 16, &[Times(Throughput, 5.0), Times(P99, 10.0)]),
        watch("watch-1x1", HotKey, 1, 1, &[Times(Throughput, 1.4)]),
        watch("watch-own-key", OwnKey, 3, 20, &[Times(Throughput, 1.0)]),
        stock("stock-4x256", (4, 256, 0), &["redis-rs"], &[Times(Throughput, 2.0)]),
        stock("stock-1x1", (1, 1, 0), &["redis-rs"], &[]),
    ];
    rows.push(stock("stock-1m", (4, 256, 1_000_000), &[ours::WITH_A_TENTH], &[Times(Throughput, 0.8)]));
    rows.extend(contended.clone());
    rows.extend(contended.map(|row| row.on(Deployment::Delayed)));
    let ahead = &[Times(Cpu, 1.0), Times(Throughput, 1.0)];
    let over_tls = [
        plain("get-1024", Get, 1024, 64, ahead),
        plain("get-64", Get, 64, 64, ahead),
        plain("pipeline", Pipeline, 4, 1000, ahead),
        plain("get-1mib", Get, 1, 1 << 20, ahead),
    ];
    rows.extend(over_tls.map(|row| row.on(Deployment::Tls)));
    let half = &[Times(Cpu, 2.0)];
    let on_cluster = [
        plain("get-1024", Get, 1024, 64, half),
        plain("get-64", Get, 64, 64, half),
        plain("set-256", Set, 256, 64, half),
        // A pipeline of redis-rs must stay within one slot.
        Row { peers: &["fred", "rustis"], ..plain("pipeline", Pipeline, 4, 1000, half) },
    ];
    rows.extend(on_cluster.map(|row| row.on(Deployment::Cluster)));
    rows
}

pub fn row(
    name: &str,
    workload: Workload,
    (clients, tasks, size): (usize, usize, usize),
    peers: &'static [&'static str],
    targets: &'static [Target],
) -> Row {
    let shape = Shape { clients, tasks, size };
    Row { name: name.into(), workload, shape, deployment: Deployment::Loopback, peers, targets }
}

impl Row {
    pub fn on(self, deployment: Deployment) -> Self {
        Self { name: self.name + deployment.suffixes().0, deployment, ..self }
    }

    pub fn admits(&self, contender: &Contender) -> bool {
        (contender.supports)(self.workload)
            && (contender.name == ours::NAME || self.peers.contains(&contender.name))
    }

    pub fn is_contended(&self) -> bool {
        matches!(self.workload, Workload::Lock | Workload::Watch(_) | Workload::Stock)
    }

    /// The rounds and their length. Many short rounds withstand a noisy machine best, but slow
    /// operations and the tail under contention need long ones.
    pub fn schedule(&self, rounds: usize, timed: Duration) -> (usize, Duration) {
        let few = (rounds / 2).max(1);
        match self.workload {
            Workload::Commands(Lrange) if self.shape.size >= 1_000_000 => (few, 10 * timed),
            // A long round would add more orders than the stock began with.
            Workload::Stock if self.shape.size > 0 => (few, timed),
            Workload::Beside(_) => (few, 10 * timed),
            _ if self.is_contended() || self.shape.tasks > 5000 || self.shape.size > 1 << 20 => {
                (few, 5 * timed)
            }
            _ => (rounds, timed),
        }
    }
}
