//! Orders that are reserved and then confirmed, cancelled or left.

use crate::{
    evidence::{Loss, Span},
    outages::Outage,
    round::Round,
    step::{Call, Fate, Step},
};
use redlatch::{Confirm, Reserve};
use std::{cell::RefCell, collections::HashMap, time::Duration};

const UNITS: u64 = 1_000_000;
const UNITS_AN_ORDER: u64 = 3;
const HOLD: Duration = Duration::from_hours(1);

/// The states of the stored format, by how they begin.
const ABSENT: &str = "absent";
const HELD: &str = "g:";
const CONFIRMED: &str = "confirmed";
const CANCELLED: &str = "cancelled";

/// The last call about an order, and the states in which it may have left that.
type Order = (Call, Vec<&'static str>);

pub async fn prepare(round: &Round<'_>) {
    round.admin().stock(round.key(0, "stock")).add("delivery", UNITS).await.unwrap();
}

pub async fn run(round: &Round<'_>) {
    let (name, orders) = (round.key(0, "stock"), RefCell::new(HashMap::new()));
    let note = |call: Call, before, after| {
        let states = match call.fate {
            Fate::Answered => vec![after],
            Fate::Unrun => vec![before],
            Fate::MayHaveRun | Fate::Dropped => vec![before, after],
        };
        orders.borrow_mut().insert(call.id, (call, states));
    };
    let order = async |step: Step<'_>| {
        let (stock, id) = (step.db.stock(&name), step.id);
        let surprise = |what: String| {
            let when = Span::since(round.began);
            round.evidence.report_unless(Loss::Everything, when, step.describe(&what));
            orders.borrow_mut().remove(&id);
        };
        if round.outage == Outage::EmptyRestart || step.one_in(10) {
            step.attempt(stock.add("delivery", UNITS)).await;
        }
        let (call, answer) = step.call(stock.reserve(id, id, UNITS_AN_ORDER, HOLD)).await;
        note(call, ABSENT, HELD);
        match answer? {
            Reserve::Held { .. } => {}
            other => {
                surprise(format!("reserve answered {other:?}"));
                return Some(());
            }
        }
        let (state, (call, is_right)) = match step.roll(..3) {
            0 => return Some(()),
            1 => {
                let confirm = async { Ok(stock.confirm(id).await? == Confirm::Confirmed) };
                (CONFIRMED, step.call(confirm).await)
            }
            _ => (
                CANCELLED,
                step.call(async { Ok(stock.cancel(id).await? == UNITS_AN_ORDER) }).await,
            ),
        };
        note(call, HELD, state);
        if !is_right? {
            surprise(format!("it was held, but could not be {state}"));
        }
        Some(())
    };
    tokio::join!(round.repeat("stock", &order), round.repeat("stock of a second task", &order));
    audit(round, &name, orders.take()).await;
}

async fn audit(round: &Round<'_>, name: &str, orders: HashMap<u64, Order>) {
    let ledger: HashMap<String, String> =
        round.admin().hgetall(format!("{name}:~st@@@@")).await.unwrap();
    for (id, (call, states)) in orders {
        let found = ledger.get(&format!("o:{id}")).map_or(ABSENT, String::as_str);
        if !states.iter().any(|state| found.starts_with(state)) {
            let what = format!("{call} left its order {found:?}, in place of {states:?}");
            match found {
                ABSENT => {
                    round.evidence.report_unless(Loss::Everything, Span::since(round.began), what)
                }
                _ => round.evidence.report(what),
            }
        }
    }
    let units = |state: &str| {
        let orders = ledger.iter().filter(|it| it.0.starts_with("o:") && it.1.starts_with(state));
        orders.count() as u64 * UNITS_AN_ORDER
    };
    let wanted = [UNITS, UNITS - units(HELD) - units(CONFIRMED), units(CONFIRMED)];
    let found: [u64; 3] =
        ["delivered", "available", "confirmed"].map(|it| ledger[it].parse().unwrap());
    if found != wanted {
        round.evidence.report(format!("{name} counts {found:?}, but its orders say {wanted:?}"));
    }
}
