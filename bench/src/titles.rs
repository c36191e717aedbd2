//! What a row is called in a report.

use crate::rows::Row;
use workloads::{
    Shape, Workload,
    call::{Call, Verb},
    commands::Kind,
    features::{Feature, Way},
    subscriber::Topic,
    watch::Kind::{HotKey, OwnKey},
};

impl Row {
    pub fn title(&self) -> String {
        let Shape { clients, tasks, size } = self.shape;
        let load = match (clients, tasks) {
            (1, 1) => "1 task".into(),
            (1, _) => format!("{} tasks", count(tasks)),
            _ => format!("{clients} clients x {tasks}"),
        };
        let against = match self.peers {
            [peer] if matches!(self.workload, Workload::Commands(_)) => format!(", against {peer}"),
            _ => String::new(),
        };
        format!("{}, {load}{against}{}", work(self.workload, size), self.deployment.suffixes().1)
    }
}

fn count(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

fn bytes(size: usize) -> String {
    match size % (1 << 20) {
        0 => format!("{} MiB", size >> 20),
        _ => format!("{} bytes", count(size)),
    }
}

fn work(workload: Workload, size: usize) -> String {
    let (bytes, items) = (bytes(size), count(size));
    match workload {
        Workload::Commands(Kind::Get) => format!("GET of {bytes}"),
        Workload::Commands(Kind::Set) => format!("SET of {bytes}"),
        Workload::Commands(Kind::Pipeline) => format!("GET in pipelines of {items}"),
        Workload::Commands(Kind::Lrange) if size == 1 => "LRANGE of 1 item".into(),
        Workload::Commands(Kind::Lrange) => format!("LRANGE of {items} items"),
        Workload::Commands(Kind::Hgetall) => format!("HGETALL of {items} fields"),
        Workload::Beside(kind) => {
            format!("Small GETs beside {}", work(Workload::Commands(kind), size))
        }
        Workload::Feature(feature) => of_feature(feature, &bytes, &items),
        Workload::Subscriber(Topic::Channel) => format!("Receiving messages of {bytes}"),
        Workload::Subscriber(Topic::Pattern) => format!("Receiving {bytes} by pattern"),
        Workload::Subscriber(Topic::Shard) => format!("Receiving {bytes} on a sharded channel"),
        Workload::Stock if size > 0 => format!("Reserving from a stock of {items} orders"),
        Workload::Stock => "Reserving from a stock".into(),
        Workload::Lock => "Lock around GET and SET".into(),
        Workload::OwnLock if size > 0 => format!("A lock each, committing {items} INCRs"),
        Workload::OwnLock => "A lock each".into(),
        Workload::Watch(HotKey) => "WATCH on one key".into(),
        Workload::Watch(OwnKey) => "WATCH on a key per task and a shared one".into(),
    }
}

fn of_feature(feature: Feature, bytes: &str, items: &str) -> String {
    let name = |verb| Call::keyless(verb).name;
    match feature {
        Feature::Command(verb, way) => {
            let command = match verb {
                Verb::Evalsha => "A script".into(),
                Verb::Incr => "INCR".into(),
                Verb::Raw(name) => format!("{name} as a raw command"),
                Verb::Get | Verb::Set | Verb::Publish => format!("{} of {bytes}", name(verb)),
                Verb::Zrange => format!("ZRANGE of {items} with scores"),
                _ => format!("{} of {items}", name(verb)),
            };
            match way {
                Way::Alone => command,
                Way::Pipeline(n) => format!("{command} in pipelines of {}", count(n)),
                Way::Transaction(n) => format!("{command} in transactions of {}", count(n)),
            }
        }
        Feature::Pop(verb) => format!("{} of {bytes}", name(verb)),
        Feature::Watch => format!("WATCH on a key each, committing {items} INCRs"),
        Feature::Scan => format!("SCAN of {items} keys"),
        Feature::Consumer => "Reading and acknowledging in a consumer group".into(),
        Feature::Json => "SET and GET of a struct as JSON".into(),
        Feature::Timeout => "GET with a timeout of its own".into(),
        Feature::Clone => "GET on a new clone".into(),
        Feature::Connect => "Connecting for one GET".into(),
    }
}
