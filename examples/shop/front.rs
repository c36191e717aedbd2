//! The load driver's HTTP client. Like a load balancer, it takes a failed request to the next instance.

use anyhow::{Context, Result, ensure};
use axum::{
    body::{Body, to_bytes},
    http::{Method, Request, StatusCode, header::CONTENT_TYPE},
};
use futures::StreamExt;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::{
    net::SocketAddr,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};
use tokio::time::{sleep, timeout};

const PATIENCE: Duration = Duration::from_mins(1);

/// One product at several instances of the service.
pub struct Front {
    http: Client<HttpConnector, Body>,
    instances: Vec<SocketAddr>,
    pub product: String,
    turn: AtomicUsize,
    pub failed_requests: AtomicUsize,
    pub sold_out_notices: AtomicUsize,
}

impl Front {
    /// The product is a new one.
    pub fn new(instances: Vec<SocketAddr>) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        Self {
            http: Client::builder(TokioExecutor::new()).build(connector),
            instances,
            product: format!("sale-{:x}", fastrand::u64(..)),
            turn: 0.into(),
            failed_requests: 0.into(),
            sold_out_notices: 0.into(),
        }
    }

    /// Repeats a request until an instance answers it. `path` follows that of the product.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Value,
    ) -> Result<T> {
        let (start, first) = (Instant::now(), self.turn.fetch_add(1, Relaxed));
        let mut attempts = 0;
        let (status, answer) = loop {
            let attempt = async {
                let (status, answer) = self.send(first + attempts, &method, path, &body).await?;
                ensure!(!status.is_server_error(), "{status}");
                Ok((status, to_bytes(answer, usize::MAX).await?))
            };
            match timeout(PATIENCE, attempt).await.context("an instance hangs")? {
                Ok(answered) => break answered,
                Err(error) if start.elapsed() > PATIENCE => return Err(error),
                Err(_) => self.failed_requests.fetch_add(1, Relaxed),
            };
            attempts += 1;
            if attempts.is_multiple_of(self.instances.len()) {
                sleep(Duration::from_millis(50)).await;
            }
        };
        serde_json::from_slice(&answer).with_context(|| format!("{path}: {status} {answer:?}"))
    }

    /// Counts the sold-out notices that the first instance passes on, and never returns.
    pub async fn listen(&self) {
        loop {
            if let Ok((_, events)) = self.send(0, &Method::GET, "/events", &Value::Null).await {
                let mut events = events.into_data_stream();
                while let Some(Ok(text)) = events.next().await {
                    let notices = String::from_utf8_lossy(&text).matches("event: sold-out").count();
                    self.sold_out_notices.fetch_add(notices, Relaxed);
                }
            }
            sleep(Duration::from_millis(50)).await;
        }
    }

    async fn send(
        &self,
        turn: usize,
        method: &Method,
        path: &str,
        body: &Value,
    ) -> Result<(StatusCode, Body)> {
        let instance = self.instances[turn % self.instances.len()];
        let request = Request::builder()
            .method(method)
            .uri(format!("http://{instance}/products/{}{path}", self.product))
            .header(CONTENT_TYPE, "application/json")
            .body(if body.is_null() { Body::empty() } else { body.to_string().into() })?;
        let response = self.http.request(request).await?;
        Ok((response.status(), Body::new(response.into_body())))
    }
}
