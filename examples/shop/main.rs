//! A shop that sells from a `Stock` over HTTP, with its load driver. `service.rs` is the part to copy.

mod audit;
mod crowd;
mod drill;
mod front;
mod sale;
mod service;

use anyhow::{Context, Result, bail};
use redlatch::{Client, testing::ServerBuilder};
use sale::Size;
use std::time::Duration;
use tokio::net::TcpListener;

const USAGE: &str = "usage:
  shop serve ADDRESS [HOLD]            one instance, such as: serve 127.0.0.1:3000 10m
  shop drive UNITS BUYERS ADDRESS...   a crowd for running instances, and an audit
  shop [drill UNITS BUYERS]            a sale on four instances under faults, on servers of its own

`serve` uses the server at REDIS_URL, or else starts a throw-away one. `drive` needs that URL.";

#[tokio::main]
async fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let url = std::env::var("REDIS_URL").ok().filter(|url| !url.is_empty());
    let size = |units: &str, buyers: &str| {
        let number = |text: &str| text.parse::<u64>().context(USAGE);
        anyhow::Ok(Size { units: number(units)?, buyers: number(buyers)? })
    };
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => drill::run(Size { units: 1000, buyers: 5000 }).await,
        ["drill", units, buyers] => drill::run(size(units, buyers)?).await,
        ["serve", address] => serve(url, address, Duration::from_mins(10)).await,
        ["serve", address, hold] => serve(url, address, humantime::parse_duration(hold)?).await,
        ["drive", units, buyers, ref addresses @ ..] if !addresses.is_empty() => {
            let addresses = addresses.iter().map(|address| address.parse().context(USAGE));
            let front = front::Front::new(addresses.collect::<Result<_>>()?);
            let db = Client::connect(url.context(USAGE)?).await?;
            sale::run(&front, &db, size(units, buyers)?, async |_| Ok(())).await?;
            Ok(db.stock(service::name_of(&front.product)).clear().await?)
        }
        _ => bail!(USAGE),
    }
}

/// A sale outlives a restart only on a server that puts each write on disk before it answers.
fn durable_server() -> ServerBuilder {
    redlatch::testing::Server::builder().arg("appendonly", "yes").arg("appendfsync", "always")
}

async fn serve(url: Option<String>, address: &str, hold: Duration) -> Result<()> {
    let (url, _server) = match url {
        Some(url) => (url, None),
        None => {
            let server = durable_server().start().await?;
            eprintln!("Started a throw-away server: REDIS_URL={}", server.url());
            (server.url(), Some(server))
        }
    };
    let (db, closing) = (Client::connect(url).await?, stop_signal()?);
    let listener = TcpListener::bind(address).await?;
    println!("Listening on {}", listener.local_addr()?);
    Ok(service::serve(listener, db, hold, closing).await?)
}

#[cfg(unix)]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
