//! The load driver: a crowd of buyers, and a record of what each was told.

use crate::{front::Front, service::OrderState};
use anyhow::{Result, bail, ensure};
use axum::http::Method;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use std::{
    ops::Range,
    time::{Duration, Instant},
};

const BUYERS_AT_ONCE: usize = 256;
/// A longer hold is cancelled instead of left to run out, since the sale has to wait for it.
const LONGEST_WAIT_MS: u64 = 10_000;

/// One buyer's attempt at one unit. Its number is the id of its order.
pub struct Visit {
    pub order: u64,
    /// When the request to reserve was first sent, and when it was answered.
    pub asked: Range<Instant>,
    pub end: End,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum End {
    Paid,
    /// Had a unit, which was back on sale by this time at the latest.
    Released(Instant),
    TurnedAway,
    CustomerHasOne,
}

/// Every tenth order is a double click: it comes from the customer of the one before.
pub fn customer_of(order: u64) -> u64 {
    order - u64::from(order % 10 == 1)
}

pub struct Delivery {
    pub units: u64,
    pub acknowledged: Instant,
}

pub async fn deliver(front: &Front, delivery: u64, units: u64) -> Result<Delivery> {
    let path = format!("/deliveries/{delivery}");
    let answer: Value = front.ask(Method::PUT, &path, json!({ "units": units })).await?;
    ensure!(answer["available"].is_u64(), "the delivery was refused: {answer}");
    Ok(Delivery { units, acknowledged: Instant::now() })
}

/// Most buyers pay. Of every twenty, one cancels and one lets the hold run out.
pub async fn rush(front: &Front, orders: impl Stream<Item = Result<u64>>) -> Result<Vec<Visit>> {
    let visits = orders.map_ok(|order| visit(front, order, fastrand::u8(..20)));
    visits.try_buffer_unordered(BUYERS_AT_ONCE).try_collect().await
}

/// Buyers who were turned away come back, and pay, until no unit is left or held.
pub async fn sell_the_rest(front: &Front, visits: &mut Vec<Visit>) -> Result<()> {
    let turned_away = |visits: &[Visit]| -> Vec<u64> {
        visits.iter().filter(|visit| visit.end == End::TurnedAway).map(|it| it.order).collect()
    };
    let mut waiting = turned_away(visits);
    loop {
        let [available, held] = unsold(front).await?;
        if waiting.is_empty() || available + held == 0 {
            return Ok(());
        }
        let orders = waiting.split_off(waiting.len().saturating_sub(available as usize));
        let again = stream::iter(orders).map(|order| visit(front, order, PAYS));
        let again: Vec<_> = again.buffer_unordered(BUYERS_AT_ONCE).try_collect().await?;
        waiting.extend(turned_away(&again));
        visits.extend(again);
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// The units that are available, and those that are held.
async fn unsold(front: &Front) -> Result<[u64; 2]> {
    let counts: Value = front.ask(Method::GET, "", Value::Null).await?;
    match (counts["available"].as_u64(), counts["held"].as_u64()) {
        (Some(available), Some(held)) => Ok([available, held]),
        _ => bail!("these are no counts: {counts}"),
    }
}

const CANCELS: u8 = 0;
const WALKS_AWAY: u8 = 1;
const PAYS: u8 = 2;

async fn visit(front: &Front, order: u64, habit: u8) -> Result<Visit> {
    let path = format!("/orders/{order}");
    let wish = json!({ "customer": customer_of(order).to_string(), "units": 1 });
    let start = Instant::now();
    let state = front.ask(Method::PUT, &path, wish).await?;
    let asked = start..Instant::now();
    let end = match state {
        OrderState::Held { expires_in_ms: ms @ ..=LONGEST_WAIT_MS, .. } if habit == WALKS_AWAY => {
            End::Released(asked.end + Duration::from_millis(ms + 1))
        }
        OrderState::Held { .. } => {
            let (method, path) = match habit {
                CANCELS | WALKS_AWAY => (Method::DELETE, path),
                _ => (Method::POST, path + "/pay"),
            };
            match front.ask(method, &path, Value::Null).await? {
                OrderState::Paid => End::Paid,
                _ => End::Released(Instant::now()),
            }
        }
        OrderState::NotHeld => End::Released(asked.end),
        OrderState::CustomerHasOne => End::CustomerHasOne,
        OrderState::SoldOut { left: 0 } => End::TurnedAway,
        other => bail!("order {order} was answered {other:?}"),
    };
    Ok(Visit { order, asked, end })
}
