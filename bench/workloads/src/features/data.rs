//! What each task sends, and what the server holds for it.

use super::{Feature, Way};
use crate::{
    Command, Expected, Fixture, Shape,
    call::{Call, Verb},
    helpers::JOB_FIELD,
    value,
};

const ITEM_BYTES: usize = 40;
pub(super) const JOBS: &str = "jobs";
/// How many elements one push adds to a queue.
const REFILL: usize = 100;

/// A task's keys share a slot.
pub(crate) fn key(task: usize, index: usize) -> String {
    format!("{{{task}}}:{index}")
}

pub(super) fn score(index: usize) -> f64 {
    index as f64 * 1.25 + 0.5
}

pub(super) struct Data {
    /// What one operation sends.
    pub calls: Vec<Call>,
    /// What the task's keys, or its one collection, hold.
    pub values: Vec<String>,
    pub size: usize,
}

impl Data {
    pub(super) fn new(feature: Feature, task: usize, size: usize) -> Self {
        let values = |count, bytes| -> Vec<_> {
            (0..count).map(|index| value(format_args!("{task}:{index}"), bytes)).collect()
        };
        let on_own_key = |verb| Call::new(verb, &key(task, 0));
        let (calls, values) = match feature {
            Feature::Command(verb @ (Verb::Get | Verb::Raw(_) | Verb::Set), way) => {
                let values = values(way.commands(), size);
                let calls = values.iter().enumerate().map(|(index, value)| {
                    Call::new(verb, &key(task, index))
                        .with((verb == Verb::Set).then(|| value.clone()))
                });
                (calls.collect(), values)
            }
            Feature::Command(verb, way) => {
                let items = match verb {
                    Verb::Publish => values(1, size),
                    _ => values(size, ITEM_BYTES),
                };
                (vec![with_items(on_own_key(verb), task, &items); way.commands()], items)
            }
            Feature::Pop(verb) => {
                let mut items = values(REFILL, size);
                let push = on_own_key(Verb::Rpush).with(items.clone());
                if verb == Verb::Rpop {
                    items.reverse();
                }
                (vec![push, on_own_key(verb)], items)
            }
            Feature::Watch => (vec![on_own_key(Verb::Incr); size], Vec::new()),
            Feature::Timeout | Feature::Clone | Feature::Connect => {
                return Self::new(Feature::Command(Verb::Get, Way::Alone), task, size);
            }
            Feature::Json => (Vec::new(), values(size, 12)),
            Feature::Scan | Feature::Consumer => (Vec::new(), Vec::new()),
        };
        Self { calls, values, size }
    }
}

/// Unlike [`key`], these are spread over a Cluster.
fn spread_key(task: usize, index: usize) -> String {
    format!("{task}:{index}")
}

fn named(task: usize, items: &[String]) -> impl Iterator<Item = (String, String)> {
    items.iter().enumerate().map(move |(index, item)| (spread_key(task, index), item.clone()))
}

fn with_items(call: Call, task: usize, items: &[String]) -> Call {
    let pairs = named(task, items).flat_map(<[String; 2]>::from);
    match call.verb {
        Verb::Mget => Call { keys: named(task, items).map(|(key, _)| key).collect(), ..call },
        Verb::Mset => Call::keyless(Verb::Mset).with(pairs),
        Verb::Hset | Verb::Xadd => call.with(pairs),
        Verb::Zadd => Call { scored: (0..).map(score).zip(items.to_vec()).collect(), ..call },
        Verb::Publish => call.with(items.to_vec()),
        _ => call,
    }
}

fn entry(key: &str, item: String) -> Command {
    Command { name: "XADD", key: key.into(), args: vec!["*".into(), JOB_FIELD.into(), item] }
}

pub(crate) fn fixture(feature: Feature, shape: Shape) -> Fixture {
    let mut fixture = Fixture::default();
    let shared = 0..shape.size;
    match feature {
        Feature::Scan => fixture.setup.extend(shared.map(|key| Command::set(key.to_string(), 1))),
        Feature::Consumer => fixture.setup.extend(shared.map(|job| entry(JOBS, job.to_string()))),
        Feature::Pop(_) | Feature::Watch | Feature::Json => {}
        _ => (0..shape.total_tasks())
            .for_each(|task| provide(task, Data::new(feature, task, shape.size), &mut fixture)),
    }
    fixture
}

fn provide(task: usize, Data { calls, values, .. }: Data, fixture: &mut Fixture) {
    let Fixture { setup, expected, .. } = fixture;
    let own = key(task, 0);
    let add = |name, args| Command { name, key: own.clone(), args };
    let items = values.iter().cloned().enumerate();
    match calls[0].verb {
        Verb::Get | Verb::Raw(_) => setup.extend(items.map(|(i, v)| Command::set(key(task, i), v))),
        Verb::Set => expected.extend(items.map(|(i, v)| (key(task, i), Expected::Text(v)))),
        Verb::Mget => setup.extend(named(task, &values).map(|(key, v)| Command::set(key, v))),
        Verb::Mset => expected.extend(named(task, &values).map(|(k, v)| (k, Expected::Text(v)))),
        // A reply of 0 then shows that every field or member arrived as it should.
        Verb::Hset => setup.push(add("HSET", calls[0].args.clone())),
        Verb::Zadd | Verb::Zrange => {
            setup.extend(items.map(|(i, member)| add("ZADD", vec![score(i).to_string(), member])));
        }
        Verb::Lrange => setup.push(add("RPUSH", values.clone())),
        Verb::Xrange => setup.extend(values.iter().map(|item| entry(&own, item.clone()))),
        _ => {}
    }
}
