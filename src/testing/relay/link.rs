//! Moves the bytes of each link.

use super::state::{Direction, LinkId, Shared};
use bytes::Bytes;
use futures::future::{select, try_join};
use socket2::SockRef;
use std::{io, pin::pin, sync::Arc, time::Duration};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::{Mutex, Semaphore, SemaphorePermit, mpsc},
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

const READ_SIZE: usize = 64 * 1024;
/// The most that one direction of a link keeps in flight before it stops reading.
const WINDOW: usize = 16 * 1024 * 1024;
/// A loopback segment is up to 64 KiB, and TCP crawls when a buffer cannot take two.
const SMALL_BUFFER: usize = 128 * 1024;
/// A throttled link sends this many pieces a second.
const THROTTLE_STEPS: u32 = 100;
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);

pub(super) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut links = JoinSet::new();
    loop {
        let Ok((client, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        while links.try_join_next().is_some() {}
        let mut state = shared.state();
        if let Some(id) = state.admit() {
            let small_buffers = state.small_buffers;
            links.spawn(
                Link { id, shared: Arc::clone(&shared), small_buffers, replying: Mutex::new(()) }
                    .run(client),
            );
        }
    }
}

struct Link {
    id: LinkId,
    shared: Arc<Shared>,
    small_buffers: bool,
    /// Locked while a reply is being written to the client.
    replying: Mutex<()>,
}

/// Bytes on their way. Empty ones stand for the sender's close, which is delayed and held like data.
struct Chunk<'a> {
    bytes: Bytes,
    due: Option<Instant>,
    _room: SemaphorePermit<'a>,
}

fn cut() -> io::Error {
    io::ErrorKind::ConnectionAborted.into()
}

impl Link {
    async fn run(self, client: TcpStream) {
        select(
            pin!(self.shared.until(|state| state.link(self.id).cut)),
            pin!(self.connect(client)),
        )
        .await;
        self.shared.state().links.remove(&self.id);
    }

    async fn connect(&self, mut client: TcpStream) -> io::Result<()> {
        let addr = self.shared.state().server;
        let mut server = TcpStream::connect(addr).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        if self.small_buffers {
            SockRef::from(&client).set_recv_buffer_size(SMALL_BUFFER)?;
            SockRef::from(&client).set_send_buffer_size(SMALL_BUFFER)?;
        }
        let (from_client, to_client) = client.split();
        let (from_server, to_server) = server.split();
        let requests = self.forward(Direction::Requests, from_client, to_server);
        let replies = self.forward(Direction::Replies, from_server, to_client);
        try_join(requests, replies).await.map(drop)
    }

    /// Ends once the sender's close has been passed on. An error cuts the link.
    async fn forward(
        &self,
        direction: Direction,
        from: ReadHalf<'_>,
        to: WriteHalf<'_>,
    ) -> io::Result<()> {
        let window = Semaphore::new(if self.small_buffers { SMALL_BUFFER } else { WINDOW });
        let (queue, queued) = mpsc::unbounded_channel();
        try_join(self.receive(direction, from, &window, queue), self.deliver(direction, queued, to))
            .await
            .map(drop)
    }

    async fn receive<'a>(
        &self,
        direction: Direction,
        mut from: ReadHalf<'_>,
        window: &'a Semaphore,
        queue: mpsc::UnboundedSender<Chunk<'a>>,
    ) -> io::Result<()> {
        let mut buffer = Vec::with_capacity(READ_SIZE);
        loop {
            if self.small_buffers && direction == Direction::Requests {
                drop(self.replying.lock().await);
            }
            buffer.clear();
            // A reset is passed on as a close, behind the bytes that came before it.
            let len = from.read_buf(&mut buffer).await.unwrap_or(0);
            let due = self.inspect(direction, &buffer)?;
            let room = window
                .acquire_many(u32::try_from(len).map_err(io::Error::other)?)
                .await
                .map_err(|_| cut())?;
            queue
                .send(Chunk { bytes: Bytes::copy_from_slice(&buffer), due, _room: room })
                .map_err(|_| cut())?;
            if len == 0 {
                return Ok(());
            }
        }
    }

    /// Applies the faults that act on arrival, and says when delayed bytes are due.
    fn inspect(&self, direction: Direction, bytes: &[u8]) -> io::Result<Option<Instant>> {
        let mut state = self.shared.state();
        let survives = match direction {
            _ if bytes.is_empty() => {
                state.link(self.id).hung_up = true;
                true
            }
            Direction::Requests => state.inspect_request(self.id, bytes),
            Direction::Replies => !state.cuts_at_reply(self.id),
        };
        let delay = state.flow(direction).delay;
        if survives { Ok((!delay.is_zero()).then(|| Instant::now() + delay)) } else { Err(cut()) }
    }

    async fn deliver(
        &self,
        direction: Direction,
        mut queued: mpsc::UnboundedReceiver<Chunk<'_>>,
        mut to: WriteHalf<'_>,
    ) -> io::Result<()> {
        while let Some(mut chunk) = queued.recv().await {
            if let Some(due) = chunk.due {
                sleep_until(due).await;
            }
            loop {
                let piece = self.pace(&mut chunk.bytes).await;
                self.shared.until(|state| !state.is_held(self.id, direction)).await;
                self.write(direction, &piece, &mut to).await?;
                if chunk.bytes.is_empty() {
                    break;
                }
            }
        }
        let _ = to.shutdown().await;
        Ok(())
    }

    /// Takes the next piece of `bytes`, after the time that the throttle charges for it.
    async fn pace(&self, bytes: &mut Bytes) -> Bytes {
        let rate = self.shared.state().bytes_per_second;
        if rate == 0 {
            return std::mem::take(bytes);
        }
        let piece = bytes.split_to(bytes.len().min(rate.div_ceil(THROTTLE_STEPS) as usize));
        sleep(Duration::from_secs_f64(piece.len() as f64 / f64::from(rate))).await;
        piece
    }

    async fn write(
        &self,
        direction: Direction,
        bytes: &Bytes,
        to: &mut WriteHalf<'_>,
    ) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let passed = self.shared.state().pass(self.id, direction, bytes.len());
        let _replying =
            if direction == Direction::Replies { Some(self.replying.lock().await) } else { None };
        // The other direction finds out that this peer has gone, and may still have its bytes to deliver.
        let _ = to.write_all(&bytes.slice(..passed)).await;
        if passed < bytes.len() { Err(cut()) } else { Ok(()) }
    }
}
