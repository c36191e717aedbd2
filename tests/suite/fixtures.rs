//! The throw-away server and the relay do what other tests rely on, seen from a plain socket.

use crate::support::eventually;
use redlatch::testing::{Direction, Relay, Server};
use std::{
    io::ErrorKind,
    net::SocketAddr,
    time::{Duration, Instant},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

struct Socket(BufReader<TcpStream>);

impl Socket {
    async fn open(addr: SocketAddr) -> Socket {
        Socket(BufReader::new(TcpStream::connect(addr).await.unwrap()))
    }

    async fn send(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    /// The next line, or what came of it before the connection ended.
    async fn line(&mut self) -> String {
        let mut line = Vec::new();
        let _ = self.0.read_until(b'\n', &mut line).await;
        String::from_utf8(line).unwrap().trim_end().to_owned()
    }

    async fn ask(&mut self, command: &str) -> String {
        self.send(&format!("{command}\r\n")).await;
        self.line().await
    }

    async fn is_silent(&mut self) -> bool {
        timeout(Duration::from_millis(50), self.0.fill_buf()).await.is_err()
    }
}

async fn ask(addr: SocketAddr, command: &str) -> String {
    Socket::open(addr).await.ask(command).await
}

async fn relayed() -> (Server, Relay) {
    let server = Server::start().await.unwrap();
    let relay = Relay::start(server.addr()).await.unwrap();
    (server, relay)
}

#[tokio::test]
async fn a_server_restarts_on_its_port_with_or_without_its_data() {
    let mut server = Server::builder()
        .arg("appendonly", "yes")
        .arg("appendfsync", "always")
        .start()
        .await
        .unwrap();
    let addr = server.addr();
    assert_eq!(ask(addr, "INCR n").await, ":1");

    server.stop();
    assert_eq!(TcpStream::connect(addr).await.unwrap_err().kind(), ErrorKind::ConnectionRefused);
    server.restart().await.unwrap();
    eventually("the data is loaded", async || ask(addr, "PING").await == "+PONG").await;
    assert_eq!(ask(addr, "INCR n").await, ":2");

    server.restart_empty().await.unwrap();
    assert_eq!(ask(addr, "INCR n").await, ":1");
}

#[tokio::test]
async fn dropping_a_server_ends_it() {
    let server = Server::builder().ipv6().arg("maxclients", 1).start().await.unwrap();
    assert!(server.url().starts_with("redis://[::1]:"));
    let mut socket = Socket::open(server.addr()).await;
    assert_eq!(socket.ask("PING").await, "+PONG");
    drop(server);
    assert_eq!(socket.line().await, "");
}

#[tokio::test]
async fn a_server_that_cannot_start_quotes_its_log() {
    let error = Server::builder().arg("no-such-directive", "1").start().await.unwrap_err();
    assert!(error.to_string().contains("no-such-directive"), "{error}");
}

#[tokio::test]
async fn a_relay_cuts_before_a_request_or_before_its_reply() {
    let (_server, relay) = relayed().await;
    relay.cut_before_request("INCR");
    relay.cut_before_reply("INCR");
    assert_eq!(ask(relay.addr(), "INCR n").await, "");
    assert_eq!(ask(relay.addr(), "INCR n").await, "");
    assert_eq!(ask(relay.addr(), "INCR n").await, ":2");
    assert_eq!(relay.total_links(), 3);
}

#[tokio::test]
async fn a_ban_lasts_and_matches_across_reads() {
    let (_server, relay) = relayed().await;
    relay.ban("HELLO");
    assert_eq!(ask(relay.addr(), "HELLO 3").await, "");
    let mut socket = Socket::open(relay.addr()).await;
    socket.send("PING\r\nHEL").await;
    assert_eq!(socket.line().await, "+PONG");
    assert_eq!(socket.ask("LO 3").await, "");
}

#[tokio::test]
async fn a_relay_cuts_at_a_given_byte() {
    let (_server, relay) = relayed().await;
    relay.cut_after(Direction::Replies, 10);
    let mut socket = Socket::open(relay.addr()).await;
    assert_eq!(socket.ask("PING").await, "+PONG");
    assert_eq!(socket.ask("PING").await, "+PO");
    assert_eq!((relay.bytes(Direction::Requests), relay.bytes(Direction::Replies)), (12, 10));
    assert_eq!(relay.round_trips(), 2);
}

#[tokio::test]
async fn held_replies_arrive_on_release() {
    let (_server, relay) = relayed().await;
    relay.record();
    relay.hold_replies_after("INCR");
    let mut socket = Socket::open(relay.addr()).await;
    socket.send("INCR n\r\n").await;
    eventually("the command has run", async || ask(relay.addr(), "EXISTS n").await == ":1").await;
    assert!(socket.is_silent().await);
    relay.release();
    assert_eq!(socket.line().await, ":1");
    assert_eq!(relay.recorded()[0], "INCR n\r\n");
    assert_eq!(relay.times_sent("INCR"), 1);
}

#[tokio::test]
async fn a_freeze_silences_old_links_and_serves_new_ones() {
    let (_server, relay) = relayed().await;
    let mut old = Socket::open(relay.addr()).await;
    assert_eq!(old.ask("PING").await, "+PONG");
    relay.freeze();
    old.send("INCR n\r\n").await;
    assert!(old.is_silent().await);
    assert_eq!(ask(relay.addr(), "INCR n").await, ":1");
    relay.cut();
    assert_eq!(old.line().await, "");
    assert_eq!(relay.open_links(), 0);
}

#[tokio::test]
async fn refusing_and_redirecting_leave_old_links_alone() {
    let (_server, relay) = relayed().await;
    let other = Server::start().await.unwrap();
    let mut old = Socket::open(relay.addr()).await;
    assert_eq!(old.ask("INCR n").await, ":1");
    relay.refuse(true);
    assert_eq!(Socket::open(relay.addr()).await.line().await, "");
    relay.refuse(false);
    relay.redirect(other.addr());
    assert_eq!(ask(relay.addr(), "INCR n").await, ":1");
    assert_eq!(old.ask("INCR n").await, ":2");
}

#[tokio::test]
async fn delay_and_throttle_slow_a_round_trip() {
    let (_server, relay) = relayed().await;
    let mut socket = Socket::open(relay.addr()).await;
    for (delay, rate) in [(50, 0), (0, 100)] {
        relay.delay(Duration::from_millis(delay));
        relay.throttle(rate);
        let start = Instant::now();
        assert_eq!(socket.ask("PING").await, "+PONG");
        assert!(start.elapsed() >= Duration::from_millis(100));
    }
}
