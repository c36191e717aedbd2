//! Random calls agree with a plain model, whether they go one by one or all at once.

use super::{HOUR, keys, shift_expiries};
use crate::support::{self, secs};
use futures::future::join_all;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};
use redlatch::{Client, Confirm, ErrorKind, Reserve, Stock};
use std::{cell::Cell, collections::HashMap};

/// Ids that look like the stored format's own words, or are no text at all.
const IDS: [&[u8]; 10] =
    [b"", b"a", b"a b", b"o:a", b"c:a", b"g:1", b"available", b"1", b"\0\xff\r\n", b" 1 c:%d"];

type Id = &'static [u8];

#[derive(Debug, Clone, Copy)]
enum Call {
    Add { delivery: Id, units: u64 },
    Reserve { order: Id, customer: Id, units: u64, hours: u32 },
    Confirm(Id),
    Cancel(Id),
    Available,
    Counts,
    Clear,
}

#[derive(Debug, PartialEq)]
enum Answer {
    Units(u64),
    Reserve(Reserve),
    Confirm(Confirm),
    Counts([u64; 4]),
    Cleared,
    Refused,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Held { hours_left: u32 },
    Confirmed,
    Released,
}

struct Order {
    customer: Id,
    units: u64,
    state: State,
}

/// Keeps no totals, and works everything out from its orders.
#[derive(Default)]
struct Model {
    deliveries: HashMap<Id, u64>,
    orders: HashMap<Id, Order>,
}

impl Model {
    fn units(&self, counted: impl Fn(State) -> bool) -> u64 {
        self.orders.values().filter(|order| counted(order.state)).map(|order| order.units).sum()
    }

    fn available(&self) -> u64 {
        self.deliveries.values().sum::<u64>() - self.units(|state| state != State::Released)
    }

    fn pass_an_hour(&mut self) {
        for order in self.orders.values_mut() {
            order.state = match order.state {
                State::Held { hours_left: 1 } => State::Released,
                State::Held { hours_left } => State::Held { hours_left: hours_left - 1 },
                settled => settled,
            };
        }
    }

    /// Moves a held order to `state`, and returns its units.
    fn settle(&mut self, order: Id, state: State) -> u64 {
        match self.orders.get_mut(order) {
            Some(order) if matches!(order.state, State::Held { .. }) => {
                order.state = state;
                order.units
            }
            _ => 0,
        }
    }

    fn reserve(&mut self, id: Id, customer: Id, units: u64, hours: u32) -> Answer {
        if units == 0 || hours == 0 {
            return Answer::Refused;
        }
        if !self.orders.contains_key(id) {
            let is_live = |its: &Order| its.customer == customer && its.state != State::Released;
            if let Some((&order, _)) = self.orders.iter().find(|(_, order)| is_live(order)) {
                return Answer::Reserve(Reserve::CustomerHas { order: order.into() });
            } else if units > self.available() {
                return Answer::Reserve(Reserve::SoldOut { left: self.available() });
            }
            let state = State::Held { hours_left: hours };
            self.orders.insert(id, Order { customer, units, state });
        }
        let order = &self.orders[id];
        Answer::Reserve(match order.state {
            _ if (order.customer, order.units) != (customer, units) => return Answer::Refused,
            State::Held { hours_left } => {
                Reserve::Held { left: self.available(), expires_in: HOUR * hours_left }
            }
            State::Confirmed => Reserve::Confirmed,
            State::Released => Reserve::Released,
        })
    }

    fn answer(&mut self, call: Call) -> Answer {
        match call {
            Call::Add { delivery, units } => {
                if units == 0 || *self.deliveries.entry(delivery).or_insert(units) != units {
                    return Answer::Refused;
                }
                Answer::Units(self.available())
            }
            Call::Reserve { order, customer, units, hours } => {
                self.reserve(order, customer, units, hours)
            }
            Call::Confirm(order) => {
                self.settle(order, State::Confirmed);
                Answer::Confirm(match self.orders.get(order) {
                    Some(Order { state: State::Confirmed, .. }) => Confirm::Confirmed,
                    _ => Confirm::NotHeld,
                })
            }
            Call::Cancel(order) => Answer::Units(self.settle(order, State::Released)),
            Call::Available => Answer::Units(self.available()),
            Call::Counts => Answer::Counts([
                self.deliveries.values().sum(),
                self.available(),
                self.units(|state| matches!(state, State::Held { .. })),
                self.units(|state| state == State::Confirmed),
            ]),
            Call::Clear => {
                *self = Self::default();
                Answer::Cleared
            }
        }
    }
}

async fn answer(stock: &Stock, call: Call) -> Answer {
    let in_whole_hours = |state| match state {
        Reserve::Held { left, expires_in } => {
            Reserve::Held { left, expires_in: secs(expires_in.as_secs().next_multiple_of(3600)) }
        }
        other => other,
    };
    let answer = match call {
        Call::Add { delivery, units } => stock.add(delivery, units).await.map(Answer::Units),
        Call::Reserve { order, customer, units, hours } => {
            let state = stock.reserve(order, customer, units, HOUR * hours).await;
            state.map(in_whole_hours).map(Answer::Reserve)
        }
        Call::Confirm(order) => stock.confirm(order).await.map(Answer::Confirm),
        Call::Cancel(order) => stock.cancel(order).await.map(Answer::Units),
        Call::Available => stock.available().await.map(Answer::Units),
        Call::Counts => {
            let counts = stock.counts().await;
            counts.map(|c| Answer::Counts([c.delivered, c.available, c.held, c.confirmed]))
        }
        Call::Clear => stock.clear().await.map(|()| Answer::Cleared),
    };
    answer.unwrap_or_else(|error| {
        assert_eq!((error.kind(), error.may_have_run()), (ErrorKind::Usage, false), "{error}");
        Answer::Refused
    })
}

fn call() -> impl Strategy<Value = Call> {
    let id = || 0..IDS.len();
    // Mostly an order's id decides its terms, so that most repeats are true ones.
    let reserve = (id(), prop::option::weighted(0.2, (id(), 0..4u64)), 0..12u32).prop_map(
        |(order, terms, hours)| {
            let (customer, units) = terms.unwrap_or((order / 2, 1 + order as u64 % 3));
            let (order, customer) = (IDS[order], IDS[customer]);
            Call::Reserve { order, customer, units, hours: hours.div_ceil(4) }
        },
    );
    prop_oneof![
        8 => (id(), 0..5u64).prop_map(|(id, units)| Call::Add { delivery: IDS[id], units }),
        30 => reserve,
        6 => id().prop_map(|id| Call::Confirm(IDS[id])),
        8 => id().prop_map(|id| Call::Cancel(IDS[id])),
        3 => Just(Call::Available),
        3 => Just(Call::Counts),
        1 => Just(Call::Clear),
    ]
}

/// An hour passes after each list of calls.
async fn compare(db: &Client, name: &str, hours: &[Vec<Call>], at_once: bool) {
    let (stock, mut model) = (db.stock(name), Model::default());
    for calls in hours {
        let calls = calls.iter().copied().chain([Call::Counts]);
        let mut answers = Vec::new();
        if at_once {
            answers = join_all(calls.clone().map(|call| answer(&stock, call))).await;
        } else {
            for call in calls.clone() {
                answers.push(answer(&stock, call).await);
            }
        }
        for (call, answer) in calls.zip(answers) {
            assert_eq!(answer, model.answer(call), "{call:?}");
        }
        let has_holds = model.units(|state| matches!(state, State::Held { .. })) > 0;
        assert_eq!(db.exists(&keys(name)[1]).await.unwrap(), has_holds);
        model.pass_an_hour();
        shift_expiries(db, name, -1).await;
    }
}

fn check(cases: u32, at_once: bool) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (db, scope) = runtime.block_on(support::client());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    };
    let case = Cell::new(0);
    let hours = prop::collection::vec(prop::collection::vec(call(), 0..25), 1..6);
    let outcome = TestRunner::new(config).run(&hours, |hours| {
        let name = scope.key(case.replace(case.get() + 1));
        runtime.block_on(compare(&db, &name, &hours, at_once));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn calls_made_one_by_one_agree_with_the_model() {
    check(30, false);
}

#[test]
fn calls_made_at_once_agree_with_the_model() {
    check(120, true);
}
