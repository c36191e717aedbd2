//! A TCP proxy that injects faults.

mod link;
mod state;

pub use state::Direction;

use state::{Action, Shared};
use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};
use tokio::{net::TcpListener, task::JoinHandle};

/// A loopback TCP proxy in front of one server, which breaks the network on demand.
///
/// A *link* is one client connection together with its connection to the server. Faults take effect
/// at once and apply to every link, unless a method says otherwise. A `pattern` is matched, case
/// and all, against the bytes that clients send from then on. The relay runs on the runtime that
/// started it, and dropping it cuts every link.
#[derive(Debug)]
pub struct Relay {
    addr: SocketAddr,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

impl Relay {
    /// Starts a relay to `server` on a free port of `127.0.0.1`.
    pub async fn start(server: SocketAddr) -> io::Result<Relay> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let addr = listener.local_addr()?;
        let shared = Arc::new(Shared::new(server));
        let task = tokio::spawn(link::serve(listener, Arc::clone(&shared)));
        Ok(Relay { addr, shared, task })
    }

    /// Where the relay listens.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// The relay's `redis://` URL, without credentials.
    pub fn url(&self) -> String {
        format!("redis://{}", self.addr)
    }

    /// Closes every link, and discards the bytes on their way. New links are served.
    pub fn cut(&self) {
        self.shared.change(|state| state.links.values_mut().for_each(|link| link.cut = true));
    }

    /// Cuts the next link that sends `pattern`, before the server gets it. Each call cuts once.
    pub fn cut_before_request(&self, pattern: impl AsRef<[u8]>) {
        self.shared.change(|state| state.arm(pattern.as_ref(), Action::CutBeforeRequest));
    }

    /// Forwards the next request that contains `pattern`, and cuts its link in place of the server's
    /// next reply: the command runs and the client never hears of it. Each call cuts once.
    pub fn cut_before_reply(&self, pattern: impl AsRef<[u8]>) {
        self.shared.change(|state| state.arm(pattern.as_ref(), Action::CutBeforeReply));
    }

    /// Lets `bytes` more bytes pass in one direction, and cuts the link that carries the next.
    pub fn cut_after(&self, direction: Direction, bytes: usize) {
        self.shared.change(|state| state.flow(direction).cut_after = Some(bytes));
    }

    /// Cuts every link that sends `pattern`, as a proxy does that hangs up on a command it lacks.
    pub fn ban(&self, pattern: impl AsRef<[u8]>) {
        self.shared.change(|state| state.arm(pattern.as_ref(), Action::Ban));
    }

    /// With `true`, closes new links as they arrive. Existing links carry on.
    pub fn refuse(&self, refuse: bool) {
        self.shared.change(|state| state.refuse = refuse);
    }

    /// Connects new links to another server. Existing links stay where they are.
    pub fn redirect(&self, server: SocketAddr) {
        self.shared.change(|state| state.server = server);
    }

    /// Adds latency each way, so a round trip gains twice `delay`. Bytes in flight overlap, as on
    /// a long wire.
    pub fn delay(&self, delay: Duration) {
        self.delay_only(Direction::Requests, delay);
        self.delay_only(Direction::Replies, delay);
    }

    /// Sets the latency of one direction, and leaves the other as it is.
    pub fn delay_only(&self, direction: Direction, delay: Duration) {
        self.shared.change(|state| state.flow(direction).delay = delay);
    }

    /// Limits each direction of each link to at most this rate. Zero lifts the limit.
    pub fn throttle(&self, bytes_per_second: u32) {
        self.shared.change(|state| state.bytes_per_second = bytes_per_second);
    }

    /// Makes new links behave like a simple proxy: they have small buffers, and read no request
    /// while the client is not taking a reply. A client that does the same stalls for good.
    pub fn small_buffers(&self) {
        self.shared.change(|state| state.small_buffers = true);
    }

    /// Keeps back everything in one direction, on new links too, until [`release`](Self::release).
    pub fn hold(&self, direction: Direction) {
        self.shared.change(|state| state.flow(direction).held = true);
    }

    /// Keeps back the replies of the next link that sends `pattern`, until [`release`](Self::release).
    pub fn hold_replies_after(&self, pattern: impl AsRef<[u8]>) {
        self.shared.change(|state| state.arm(pattern.as_ref(), Action::HoldReplies));
    }

    /// Silences the existing links until [`release`](Self::release), as when a peer vanishes without
    /// a reset: neither bytes nor a close get through. New links are served.
    pub fn freeze(&self) {
        self.shared.change(|state| state.links.values_mut().for_each(|link| link.frozen = true));
    }

    /// Ends every hold and freeze, and delivers what was kept back.
    pub fn release(&self) {
        self.shared.change(state::State::release);
    }

    /// Ends every fault but a [`redirect`](Self::redirect), and disarms those that are yet to strike.
    pub fn heal(&self) {
        self.shared.change(state::State::heal);
    }

    /// How many links are open at both ends.
    pub fn open_links(&self) -> usize {
        self.shared.state().links.values().filter(|link| !link.cut && !link.hung_up).count()
    }

    /// How many links clients have opened so far, refused ones included.
    pub fn total_links(&self) -> usize {
        self.shared.state().total_links
    }

    /// How many bytes have been forwarded in one direction.
    pub fn bytes(&self, direction: Direction) -> usize {
        self.shared.state().flow(direction).bytes
    }

    /// How often a link has turned from forwarding requests to forwarding replies.
    pub fn round_trips(&self) -> usize {
        self.shared.state().round_trips
    }

    /// Starts a new recording of what clients send, forwarded or not.
    pub fn record(&self) {
        self.shared.state().recording = Some(Default::default());
    }

    /// What each link has sent since [`record`](Self::record), oldest link first. Links that sent
    /// nothing are left out, and bytes that are not UTF-8 are replaced.
    pub fn recorded(&self) -> Vec<String> {
        let state = self.shared.state();
        state
            .recording
            .iter()
            .flatten()
            .map(|(_, sent)| String::from_utf8_lossy(sent).into_owned())
            .collect()
    }

    /// How often `pattern` occurs in what clients have sent since [`record`](Self::record).
    pub fn times_sent(&self, pattern: impl AsRef<[u8]>) -> usize {
        let state = self.shared.state();
        state
            .recording
            .iter()
            .flatten()
            .map(|(_, sent)| memchr::memmem::find_iter(sent, &pattern).count())
            .sum()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
        self.task.abort();
    }
}
