//! The connections to one sentinel.

use super::report::{Fields, Report, Server, address_in};
use crate::{
    config::Address,
    connection::{Connection, Deadline, Dialer, Listener, Notice, Pending, Request},
    error::{Error, Result},
    resp::Encoder,
};
use std::sync::Arc;
use tokio::sync::Notify;

/// The leader of a failover names the new primary from the second of these on, and sends the first
/// only when every replica has followed.
const SWITCHES: [&str; 2] = ["+switch-master", "+promoted-slave"];

pub(super) struct Contact<'a> {
    dialer: &'a Dialer,
    service: &'a str,
    queries: Connection,
    /// Apart from the other, because under RESP2 a subscriber can ask nothing.
    events: Connection,
    switched: Arc<Notify>,
    /// False if the user may not subscribe, so that polling is all there is.
    pub(super) hears_events: bool,
}

impl<'a> Contact<'a> {
    pub(super) async fn open(dialer: &'a Arc<Dialer>, service: &'a str) -> Result<Self> {
        let switched = Arc::new(Notify::new());
        let listener = Box::new(Switches { service: service.into(), heard: Arc::clone(&switched) });
        let (queries, events) = tokio::try_join!(
            Connection::open(dialer, None),
            Connection::open(dialer, Some(listener))
        )?;
        let mut contact = Self { dialer, service, queries, events, switched, hears_events: true };
        for pending in SWITCHES.map(|event| contact.send(&contact.events, &["SUBSCRIBE", event])) {
            contact.hears_events &= !pending.await?.has_errors;
        }
        Ok(contact)
    }

    /// Ready when the sentinel has announced a new primary, or has hung up.
    pub(super) async fn news(&self) {
        tokio::select! {
            () = self.switched.notified() => {}
            _ = self.events.closed() => {}
        }
    }

    pub(super) async fn report(&self) -> Result<Report> {
        let alive = self.send(&self.events, &["PING"]);
        let id = self.send(&self.queries, &["SENTINEL", "MYID"]);
        // During a failover MASTER has the new epoch but the old address. Asking for the address
        // second makes that at least as new as the epoch.
        let [master, primary, replicas, peers] =
            ["MASTER", "GET-MASTER-ADDR-BY-NAME", "REPLICAS", "SENTINELS"]
                .map(|question| self.send(&self.queries, &["SENTINEL", question, self.service]));

        let Self { dialer: Dialer { address, .. }, service, .. } = self;
        let primary: Option<(String, u16)> = primary.await?.parse().map_err(|cause| {
            let what = format!("{address} does not answer as a sentinel");
            if cause.code().is_some_and(|code| code != "ERR" && code != "NOPERM") {
                cause
            } else {
                Error::config(what).because(cause)
            }
        })?;
        let (host, port) = primary.ok_or_else(|| {
            Error::config(format!("the sentinel at {address} knows no service named {service:?}"))
        })?;
        // A user who may only ask for the primary can do without the rest.
        let master: Fields = master.await?.parse().unwrap_or_default();
        let replicas: Vec<Fields> = replicas.await?.parse().unwrap_or_default();
        let peers: Vec<Fields> = peers.await?.parse().unwrap_or_default();
        let peer = |it: &Fields| Some((it.get("runid")?.clone(), address_in(it, "ip", "port")?));
        alive.await?;
        Ok(Report {
            id: id.await?.parse().unwrap_or_else(|_| address.to_string()),
            epoch: master.get("config-epoch").and_then(|epoch| epoch.parse().ok()).unwrap_or(0),
            primary: Address::new(host, port),
            master: Server::parse(&master),
            replicas: replicas.iter().filter_map(Server::parse).collect(),
            peers: peers.iter().filter_map(peer).collect(),
        })
    }

    fn send(&self, connection: &Connection, words: &[&str]) -> Pending {
        let command = Encoder::of(words.iter().map(|word| word.as_bytes()));
        connection.send(Request::of(command, Deadline::After(self.dialer.config.connect_timeout)))
    }
}

struct Switches {
    service: String,
    heard: Arc<Notify>,
}

impl Listener for Switches {
    fn notice(&mut self, notice: Notice<'_>) {
        if let Notice::Message { payload, .. } = notice
            && payload.split(|byte| *byte == b' ').any(|word| word == self.service.as_bytes())
        {
            self.heard.notify_one();
        }
    }
}
