//! The service. It keeps no state of its own, so any number of instances can run side by side.
//!
//! Callers choose the ids of deliveries and orders, which makes every request safe to repeat.

use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    response::{IntoResponse, Response, Sse, sse},
    routing::{get, post, put},
};
use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, Shared},
    stream,
};
use redlatch::{Client, Confirm, ErrorKind, Event, Reserve, Stock};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::net::TcpListener;

#[derive(Clone)]
struct Shop {
    db: Client,
    /// How long a buyer has to pay.
    hold: Duration,
    closing: Shared<BoxFuture<'static, ()>>,
}

/// Serves until `closing` is ready, and then finishes the requests that have begun.
pub async fn serve(
    listener: TcpListener,
    db: Client,
    hold: Duration,
    closing: impl Future<Output = ()> + Send + 'static,
) -> std::io::Result<()> {
    let closing = closing.boxed().shared();
    let routes = Router::new()
        .route("/products/{product}", get(counts))
        .route("/products/{product}/events", get(events))
        .route("/products/{product}/deliveries/{delivery}", put(deliver))
        .route("/products/{product}/orders/{order}", put(reserve).delete(cancel))
        .route("/products/{product}/orders/{order}/pay", post(pay))
        .with_state(Shop { db: db.clone(), hold, closing: closing.clone() });
    axum::serve(listener, routes).with_graceful_shutdown(closing).await?;
    db.close().await;
    Ok(())
}

/// The name of a product's stock, and of its channel.
pub fn name_of(product: &str) -> String {
    format!("shop:{product}")
}

impl Shop {
    fn stock(&self, product: &str) -> Stock {
        self.db.stock(name_of(product))
    }

    async fn counts(&self, product: &str) -> redlatch::Result<Value> {
        let counts = self.stock(product).counts().await?;
        Ok(json!({
            "delivered": counts.delivered,
            "available": counts.available,
            "held": counts.held,
            "confirmed": counts.confirmed,
        }))
    }
}

#[derive(Deserialize)]
struct Delivery {
    units: u64,
}

#[derive(Deserialize)]
struct Order {
    customer: String,
    units: u64,
}

/// What a request about an order answers.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum OrderState {
    Held {
        left: u64,
        expires_in_ms: u64,
    },
    Paid,
    Cancelled {
        units: u64,
    },
    /// Never held, cancelled before, or expired.
    NotHeld,
    CustomerHasOne,
    SoldOut {
        left: u64,
    },
}

impl IntoResponse for OrderState {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Held { .. } | Self::Paid | Self::Cancelled { .. } => StatusCode::OK,
            Self::NotHeld | Self::CustomerHasOne | Self::SoldOut { .. } => StatusCode::CONFLICT,
        };
        (status, Json(self)).into_response()
    }
}

async fn counts(State(shop): State<Shop>, Path(product): Path<String>) -> Reply<Json<Value>> {
    Ok(Json(shop.counts(&product).await?))
}

async fn deliver(
    State(shop): State<Shop>,
    Path((product, id)): Path<(String, String)>,
    Json(Delivery { units }): Json<Delivery>,
) -> Reply<Json<Value>> {
    Ok(Json(json!({ "available": shop.stock(&product).add(id, units).await? })))
}

async fn reserve(
    State(shop): State<Shop>,
    Path((product, id)): Path<(String, String)>,
    Json(Order { customer, units }): Json<Order>,
) -> Reply<OrderState> {
    Ok(match shop.stock(&product).reserve(id, customer, units, shop.hold).await? {
        Reserve::Held { left, expires_in } => {
            // News for shoppers' screens. No buyer is turned away on it, since holds can come back.
            if left == 0
                && let Err(error) = shop.db.publish(name_of(&product), "sold out").await
            {
                eprintln!("the sold-out notice may be lost: {error}");
            }
            OrderState::Held { left, expires_in_ms: expires_in.as_millis() as u64 }
        }
        Reserve::Confirmed => OrderState::Paid,
        Reserve::Released => OrderState::NotHeld,
        Reserve::CustomerHas { .. } => OrderState::CustomerHasOne,
        Reserve::SoldOut { left } => OrderState::SoldOut { left },
    })
}

/// A real shop authorises the payment first, and captures it only if the order is confirmed.
async fn pay(
    State(shop): State<Shop>,
    Path((product, id)): Path<(String, String)>,
) -> Reply<OrderState> {
    Ok(match shop.stock(&product).confirm(id).await? {
        Confirm::Confirmed => OrderState::Paid,
        Confirm::NotHeld => OrderState::NotHeld,
    })
}

async fn cancel(
    State(shop): State<Shop>,
    Path((product, id)): Path<(String, String)>,
) -> Reply<OrderState> {
    Ok(match shop.stock(&product).cancel(id).await? {
        0 => OrderState::NotHeld,
        units => OrderState::Cancelled { units },
    })
}

/// Server-sent events: `sold-out` from any instance, and `counts` at first and after each gap in
/// the subscription, when a notice may have been missed.
async fn events(State(shop): State<Shop>, Path(product): Path<String>) -> Reply<Response> {
    let news = shop.db.subscribe(name_of(&product)).await?;
    let closing = shop.closing.clone();
    let notices = news.map(|event| matches!(event, Event::Message(_)));
    let events = stream::iter([false]).chain(notices).then(move |is_notice| {
        let (shop, product) = (shop.clone(), product.clone());
        async move {
            let (name, data) = match is_notice {
                true => ("sold-out", json!({})),
                false => ("counts", shop.counts(&product).await?),
            };
            Ok::<_, redlatch::Error>(sse::Event::default().event(name).data(data.to_string()))
        }
    });
    // An endless response would keep the shutdown waiting.
    Ok(Sse::new(events.take_until(closing)).keep_alive(sse::KeepAlive::new()).into_response())
}

type Reply<T> = Result<T, Failure>;

struct Failure(redlatch::Error);

impl From<redlatch::Error> for Failure {
    fn from(error: redlatch::Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let (status, error) = match self.0.kind() {
            ErrorKind::Usage => (StatusCode::UNPROCESSABLE_ENTITY, self.0.to_string()),
            _ => {
                eprintln!("{}", self.0);
                (StatusCode::SERVICE_UNAVAILABLE, "send the same request again".to_owned())
            }
        };
        (status, Json(json!({ "error": error }))).into_response()
    }
}
