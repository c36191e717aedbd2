//! Protocol, credentials and database. Each step is awaited: whatever is pipelined behind a failed
//! one would still run, as the wrong user or in the wrong database.

use super::{call::Answer, dial::Stream, inbound::Inbound, login};
use crate::{
    config::{Config, Credentials, Peer, Protocol},
    error::{Error, ErrorKind, Result},
    resp::{Cursor, Encoder},
};
use std::io;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// No greeting is larger.
const LARGEST_REPLY: usize = 64 << 10;
/// A full server has no other way to say so before TLS is up.
pub(super) const HUNG_UP_ON_TLS: &str =
    "the server hung up during the TLS handshake (is it plain TCP, or at its maxclients?)";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Hello,
    WithoutHello,
    Minimal,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Standalone,
    Cluster,
    Sentinel,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Primary,
    Replica,
}

#[derive(Default)]
pub(super) struct Greeting {
    pub(super) is_resp3: bool,
    pub(super) answered_hello: bool,
    pub(super) mode: Option<Mode>,
    pub(super) role: Option<Role>,
}

impl Greeting {
    /// Takes what it knows from the reply to HELLO.
    fn read(&mut self, hello: &Answer) -> Result<()> {
        let mut cursor = Cursor::over(&hello.frames);
        let mut fields = cursor.reply()?.items()?;
        while !fields.is_empty() {
            let name = fields.next_reply()?.bytes()?.to_vec();
            match (&name[..], fields.next_reply()?.bytes().unwrap_or_default()) {
                (b"mode", b"standalone") => self.mode = Some(Mode::Standalone),
                (b"mode", b"cluster") => self.mode = Some(Mode::Cluster),
                (b"mode", b"sentinel") => self.mode = Some(Mode::Sentinel),
                (b"role", b"master" | b"primary") => self.role = Some(Role::Primary),
                (b"role", b"replica" | b"slave") => self.role = Some(Role::Replica),
                _ => {}
            }
        }
        Ok(())
    }
}

/// Why a step did not succeed.
enum Setback {
    HungUp,
    Refused(Error),
    Fatal(Error),
}

/// `None` means that the server hung up without a word.
pub(super) async fn greet(
    stream: &mut Stream,
    inbound: &mut Inbound,
    config: &Config,
    credentials: Option<&Credentials>,
    style: Style,
) -> Result<Option<Greeting>> {
    match (Handshake { stream, inbound, config, credentials }).run(style).await {
        Ok(greeting) => Ok(Some(greeting)),
        Err(Setback::HungUp) => Ok(None),
        Err(Setback::Refused(error) | Setback::Fatal(error))
            if config.peer == Peer::Sentinel
                && error.code().is_some()
                && error.kind() == ErrorKind::Auth =>
        {
            let advice = "a sentinel takes sentinel_username and sentinel_password";
            Err(Error::new(ErrorKind::Auth, advice).because(error))
        }
        Err(Setback::Refused(error) | Setback::Fatal(error)) => Err(error),
    }
}

/// Whether the server said that it has all the clients it takes.
pub(crate) fn is_full(error: &Error) -> bool {
    let text = error.to_string();
    text.contains("ERR max number of clients") || text.contains(HUNG_UP_ON_TLS)
}

struct Handshake<'a> {
    stream: &'a mut Stream,
    inbound: &'a mut Inbound,
    config: &'a Config,
    credentials: Option<&'a Credentials>,
}

impl Handshake<'_> {
    async fn run(&mut self, style: Style) -> Result<Greeting, Setback> {
        let hello = if style == Style::Hello { self.hello().await? } else { None };
        let answered_hello = hello.is_some();
        let is_resp3 = answered_hello && self.config.protocol == Protocol::Resp3;
        let mut greeting = Greeting { is_resp3, answered_hello, ..Greeting::default() };
        match hello {
            // A proxy may say less about itself, or something else.
            Some(hello) => drop(greeting.read(&hello)),
            None => self.authenticate(style).await?,
        }
        if self.config.peer == Peer::Primary && greeting.role == Some(Role::Replica) {
            return Err(Setback::Fatal(Error::connection("the server is a replica")));
        }
        if self.config.peer == Peer::ClusterReplica {
            let allowed = self.ask(Encoder::of([&b"READONLY"[..]])).await;
            allowed.map_err(|setback| {
                setback.fatal(ErrorKind::Config, "the replica refused READONLY")
            })?;
        }
        if self.config.database != 0 {
            let database = self.config.database.to_string();
            let selected = self.ask(Encoder::of([b"SELECT", database.as_bytes()])).await;
            selected.map_err(|setback| {
                setback.fatal(ErrorKind::Config, "the server refused the database")
            })?;
        }
        if let (Some(name), Style::Hello, false) = (&self.config.client_name, style, answered_hello)
        {
            optional(self.ask(Encoder::of([b"CLIENT", &b"SETNAME"[..], name.as_bytes()])).await)?;
        }
        Ok(greeting)
    }

    /// Returns `None` if the server does not take HELLO as we sent it.
    async fn hello(&mut self) -> Result<Option<Answer>, Setback> {
        let version = if self.config.protocol == Protocol::Resp3 { b"3" } else { b"2" };
        let mut hello = Encoder::of([&b"HELLO"[..], version]);
        if let Some(Credentials { username, password, .. }) = self.credentials {
            hello.args(&("AUTH", username.as_deref().unwrap_or("default"), &password.0[..]));
        }
        if let Some(name) = &self.config.client_name {
            hello.args(&("SETNAME", name));
        }
        match self.ask(hello).await {
            Err(Setback::Refused(error)) if error.code() == Some("WRONGPASS") => {
                Err(Setback::Fatal(error))
            }
            Err(Setback::Refused(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    async fn authenticate(&mut self, style: Style) -> Result<(), Setback> {
        if let Some(credentials) = self.credentials {
            self.ask(login::auth(credentials)).await.map(drop).map_err(|setback| {
                setback.fatal(ErrorKind::Auth, "the server refused the credentials")
            })
        } else if style == Style::Minimal && self.config.tls.is_none() {
            Ok(())
        } else {
            // Finds out now whether the server wants a password, or under TLS 1.3 a certificate.
            optional(self.ask(Encoder::of([&b"PING"[..]])).await)
        }
    }

    async fn ask(&mut self, command: Encoder) -> Result<Answer, Setback> {
        // A failed write is not the last word: a full server says why before it closes.
        let _ = self.stream.write_all(command.wire()).await;
        let _ = self.stream.flush().await;
        let not_redis = |cause| {
            Setback::Fatal(
                Error::protocol("this is not a Redis or Valkey server, or it expects TLS")
                    .because(cause),
            )
        };
        while self.inbound.next_frame().map_err(not_redis)?.is_none() {
            if self.inbound.expected_size() > LARGEST_REPLY {
                return Err(not_redis(Error::protocol("its greeting is too large")));
            }
            match self.stream.read_buf(self.inbound.room()).await.map_err(io::Error::downcast) {
                Ok(1..) => {}
                // The TLS layer has learnt why the server refuses us.
                Err(Ok(refusal)) => return Err(Setback::Fatal(refusal)),
                Ok(0) | Err(Err(_)) => return Err(Setback::HungUp),
            }
        }
        let answer = self.inbound.take_answer();
        answer.parse().map(|()| answer).map_err(|error| match error.code() {
            Some("DENIED") => Setback::Fatal(error.with_kind(ErrorKind::Auth)),
            _ if is_full(&error) => Setback::Fatal(error.with_kind(ErrorKind::Connection)),
            _ => Setback::Refused(error),
        })
    }
}

impl Setback {
    /// Says what it means that a required step was refused.
    fn fatal(self, kind: ErrorKind, what: &'static str) -> Self {
        let Self::Refused(error) = self else { return self };
        let kind = match error.code() {
            Some("BUSY" | "LOADING") => ErrorKind::Connection,
            Some("NOAUTH" | "NOPERM") => ErrorKind::Auth,
            _ => kind,
        };
        Self::Fatal(Error::new(kind, what).because(error))
    }
}

/// A step whose refusal matters only if it asks for credentials.
fn optional(step: Result<Answer, Setback>) -> Result<(), Setback> {
    match step {
        Err(Setback::Refused(error)) if error.kind() != ErrorKind::Auth => Ok(()),
        other => other.map(drop),
    }
}
