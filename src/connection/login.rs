//! Who a socket is logged in as, and how it stays so.

use super::{
    call::{Call, Expect, Request},
    clock::{Backoff, Deadline, after},
    dial::Dialer,
    inbox::Inbox,
};
use crate::{
    config::{Config, Credentials, Provider},
    error::{Error, Result},
    resp::Encoder,
};
use futures::FutureExt;
use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep, timeout};

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

/// Credentials, and when they expire.
pub(super) struct Login {
    pub(super) credentials: Credentials,
    pub(super) expires: Option<Instant>,
}

/// What to log in with now, if anything.
pub(super) async fn current(config: &Config) -> Result<Option<Login>> {
    let mut credentials = match &config.provider {
        Some(provider) => ask(provider, config.timeout).await?,
        None => Credentials {
            username: None,
            password: config.password.clone().unwrap_or_default(),
            expires_in: None,
        },
    };
    credentials.username = credentials.username.or_else(|| config.username.clone());
    let is_empty = credentials.username.is_none() && credentials.password.0.is_empty();
    let expires = credentials.expires_in.map(|remaining| after(Instant::now(), remaining));
    Ok((!is_empty).then_some(Login { credentials, expires }))
}

async fn ask(provider: &Provider, limit: Duration) -> Result<Credentials> {
    // It runs on the driver's task, whose end would fail every call in flight.
    let asking = AssertUnwindSafe(async { provider.0.credentials().await }).catch_unwind();
    match timeout(limit, asking).await {
        Ok(Ok(Ok(credentials))) => Ok(credentials),
        Ok(Ok(Err(cause))) => {
            Err(Error::connection("the credentials provider failed").with_source(cause))
        }
        Ok(Err(_)) => Err(Error::connection("the credentials provider panicked")),
        Err(_) => Err(Error::connection("the credentials provider did not answer in time")),
    }
}

pub(super) fn auth(credentials: &Credentials) -> Encoder {
    let username = credentials.username.as_deref().map(str::as_bytes);
    Encoder::of([&b"AUTH"[..]].into_iter().chain(username).chain([&credentials.password.0[..]]))
}

/// Logs a socket in again whenever its credentials near their end. AUTH queues like any request,
/// and a refused one leaves the socket as it was.
///
/// Ends only if the socket must be replaced instead: under RESP2, one that has subscribed.
pub(super) async fn keep_fresh(inbox: Arc<Inbox>, dialer: Arc<Dialer>, mut login: Login) {
    let mut backoff = Backoff::new(SHORTEST_PAUSE, LONGEST_BACKOFF);
    while let Some(expires) = login.expires {
        // The jitter spreads the renewals of a pool. Past the expiry, the backoff spares a provider
        // that keeps failing or handing out the old token.
        let remaining = expires.saturating_duration_since(Instant::now());
        let pause = remaining.mul_f64(0.5 + fastrand::f64() / 4.0);
        if pause >= SHORTEST_PAUSE {
            backoff.reset();
        }
        sleep(pause.max(backoff.next_pause())).await;
        match renew(&inbox, &dialer.config, &login.credentials).await {
            Ok(Some(renewed)) => login = renewed,
            Ok(None) => break,
            Err(error) if error.message().contains("allowed in this context") => return,
            Err(cause) => {
                tracing::warn!(server = %dialer.address, %cause, "cannot renew the credentials");
            }
        }
    }
    std::future::pending().await
}

async fn renew(inbox: &Inbox, config: &Config, old: &Credentials) -> Result<Option<Login>> {
    let Some(login) = current(config).await? else { return Ok(None) };
    let new = &login.credentials;
    if (&new.username, &new.password) != (&old.username, &old.password) {
        let request = Request::of(auth(new), Deadline::After(config.timeout));
        let (call, mut pending) = Call::new(Request { expect: Expect::Login, ..request }, None);
        inbox.submit(call);
        // Behind a blocked command the reply comes late, and a second AUTH would only pile up.
        let answer = match (&mut pending).await {
            Err(_) if !pending.is_settled() => pending.await,
            outcome => outcome,
        };
        answer?.parse::<()>()?;
    }
    Ok(Some(login))
}
