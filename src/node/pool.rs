//! Exclusive connections: opened on demand, reaped when idle, and handed out with no round trip.

use crate::{
    connection::{Connection, Dialer, Pending, Request, is_full},
    error::{Error, Result},
    task::{Owned, detached},
    telemetry::{Counted, Counter},
};
use deadpool::managed::{self, Metrics, Object, PoolError, QueueMode, RecycleError, RecycleResult};
use parking_lot::Mutex;
use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};

const TEND_EVERY: Duration = Duration::from_secs(1);
/// Hundreds of TLS handshakes at once can all run out of time together, again and again.
const MOST_DIALS: usize = 8;

pub(crate) struct Pool(Result<Arc<Shared>>);

#[derive(Default)]
pub(crate) struct Load {
    pub(crate) open: u64,
    pub(crate) in_use: u64,
    pub(crate) waiting: u64,
}

struct Shared {
    connections: managed::Pool<Manager>,
    /// deadpool cannot be made smaller while it is busy, so callers queue here instead.
    seats: Arc<Semaphore>,
    dials: Arc<Semaphore>,
    /// After a failure, dials go one at a time until one succeeds.
    has_failed: AtomicBool,
    lone_dial: Arc<Semaphore>,
    waiting: Arc<Counter>,
    /// Unlike the figure of deadpool, this leaves out the dials under way.
    leased: Arc<Counter>,
    upkeep: Mutex<Upkeep>,
}

#[derive(Default)]
struct Upkeep {
    /// Seats taken out of use because the server is full.
    withheld: Vec<OwnedSemaphorePermit>,
    task: Option<Owned>,
}

struct Manager(Arc<Dialer>);

struct Pooled {
    connection: Connection,
    returned: Instant,
}

impl managed::Manager for Manager {
    type Type = Pooled;
    type Error = Error;

    async fn create(&self) -> Result<Pooled> {
        Ok(Pooled {
            connection: Box::pin(Connection::open(&self.0, None)).await?,
            returned: Instant::now(),
        })
    }

    async fn recycle(&self, pooled: &mut Pooled, metrics: &Metrics) -> RecycleResult<Error> {
        let too_old = self.0.config.max_connection_age.is_some_and(|age| metrics.age() >= age);
        if too_old || pooled.connection.is_closed() {
            Err(RecycleError::message("spent"))
        } else {
            Ok(())
        }
    }
}

impl Pool {
    pub(super) fn new(dialer: &Arc<Dialer>, size: usize) -> Self {
        // Last in, first out lets the connections of a burst go idle.
        let builder = managed::Pool::builder(Manager(Arc::clone(dialer)))
            .max_size(size)
            .queue_mode(QueueMode::Lifo);
        let connections = builder
            .build()
            .map_err(|cause| Error::config("cannot build a pool").with_source(cause));
        let seats = Arc::new(Semaphore::new(size));
        Self(connections.map(|connections| {
            let dials = Arc::new(Semaphore::new(MOST_DIALS));
            let lone_dial = Arc::new(Semaphore::new(1));
            let (has_failed, waiting, leased, upkeep) = Default::default();
            Arc::new(Shared {
                connections,
                seats,
                dials,
                has_failed,
                lone_dial,
                waiting,
                leased,
                upkeep,
            })
        }))
    }

    pub(crate) fn load(&self) -> Load {
        self.0.as_deref().map_or_default(Shared::load)
    }

    /// Waits its turn for a clean connection, without limit. Cancel-safe.
    pub(crate) async fn lease(&self) -> Result<Lease> {
        let shared = self.0.as_ref().map_err(Error::clone)?;
        let _waiting = shared.waiting.hold();
        loop {
            let seat = permit(&shared.seats).await?;
            let lease = if shared.has_idle() {
                shared.take(seat).await?
            } else {
                // Boxed, or every caller's future would have room for a dial.
                Box::pin(shared.dial(seat)).await?
            };
            if let Some(lease) = lease {
                return Ok(lease);
            }
        }
    }
}

async fn permit(from: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit> {
    Arc::clone(from).acquire_owned().await.map_err(|_| Error::closed())
}

impl Shared {
    fn load(&self) -> Load {
        let open = self.connections.status().size as u64;
        Load { open, in_use: self.leased.get(), waiting: self.waiting.get() }
    }

    fn has_idle(&self) -> bool {
        let Load { open, in_use, .. } = self.load();
        open > in_use
    }

    /// Like `take`, but waits its turn to dial. The dial outlives its caller, or callers who give up
    /// sooner than a handshake takes would never get a connection.
    async fn dial(self: &Arc<Self>, seat: OwnedSemaphorePermit) -> Result<Option<Lease>> {
        let mut turn = (permit(&self.dials).await?, None);
        if self.has_failed.load(Ordering::Relaxed) {
            turn.1 = Some(permit(&self.lone_dial).await?);
        }
        let shared = Arc::clone(self);
        let (_, opening) = detached(Box::pin(async move {
            let _turn = turn;
            shared.take(seat).await
        }))?;
        opening.await
    }

    /// An idle connection or a new one. `None` means that the server is full, and to queue again.
    async fn take(self: &Arc<Self>, seat: OwnedSemaphorePermit) -> Result<Option<Lease>> {
        match self.connections.get().await {
            Ok(object) => {
                if Object::metrics(&object).recycle_count == 0 {
                    self.has_failed.store(false, Ordering::Relaxed);
                    self.start_upkeep();
                }
                let _counted = self.leased.hold();
                Ok(Some(Lease { object: Some(object), is_clean: true, _counted, _seat: seat }))
            }
            Err(PoolError::Backend(error)) if is_full(&error) && self.withhold(seat) => Ok(None),
            Err(PoolError::Backend(error)) => {
                self.has_failed.store(true, Ordering::Relaxed);
                Err(error)
            }
            Err(_) => Err(Error::closed()),
        }
    }

    /// Stops the pool from growing, unless it has no connection to wait for.
    fn withhold(&self, seat: OwnedSemaphorePermit) -> bool {
        let status = self.connections.status();
        let mut upkeep = self.upkeep.lock();
        let can_wait = status.size > 0 && upkeep.withheld.len() + 1 < status.max_size;
        if can_wait {
            let free = std::iter::from_fn(|| Arc::clone(&self.seats).try_acquire_owned().ok());
            let spare = status.max_size.saturating_sub(upkeep.withheld.len() + 1 + status.size);
            upkeep.withheld.extend(free.take(spare).chain([seat]));
        }
        can_wait
    }

    fn start_upkeep(self: &Arc<Self>) {
        let idle_timeout = self.connections.manager().0.config.idle_timeout;
        let period = idle_timeout.clamp(Duration::from_millis(10), TEND_EVERY);
        Owned::keep_running(&mut self.upkeep.lock().task, || keep_up(Arc::downgrade(self), period));
    }

    /// Closes idle connections and lets the pool try to grow again. Returns whether any work is left.
    fn tend(&self) -> bool {
        let idle_timeout = self.connections.manager().0.config.idle_timeout;
        self.connections.retain(|pooled, _| {
            pooled.returned.elapsed() < idle_timeout && !pooled.connection.is_closed()
        });
        let mut upkeep = self.upkeep.lock();
        let size = self.connections.status().size;
        let still_withheld = if size == 0 { 0 } else { upkeep.withheld.len().saturating_sub(size) };
        upkeep.withheld.truncate(still_withheld);
        if size == 0 {
            upkeep.task = None;
        }
        size > 0
    }
}

async fn keep_up(pool: Weak<Shared>, period: Duration) {
    loop {
        tokio::time::sleep(period).await;
        if !pool.upgrade().is_some_and(|pool| pool.tend()) {
            return;
        }
    }
}

/// A connection that nobody else uses. From a `send` until `confirm_clean` it is dirty, and dropping
/// it then closes it instead of returning it.
pub(crate) struct Lease {
    object: Option<Object<Manager>>,
    is_clean: bool,
    _counted: Counted,
    /// Declared last, so that the next caller finds the connection already back.
    _seat: OwnedSemaphorePermit,
}

impl Lease {
    #[expect(clippy::expect_used, reason = "only `drop` takes the object")]
    fn connection(&self) -> &Connection {
        &self.object.as_ref().expect("a live lease").connection
    }

    pub(crate) fn send(&mut self, request: Request) -> Pending {
        self.is_clean = false;
        self.connection().send(request)
    }

    /// The server has answered everything, and keeps no state for this connection.
    pub(crate) fn confirm_clean(&mut self) {
        self.is_clean = true;
    }

    pub(crate) fn is_clean(&self) -> bool {
        self.is_clean
    }

    /// Closes the socket now, which ends a command that is blocked on it.
    pub(crate) fn abort(&self) {
        self.connection().abort();
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        match self.object.take() {
            Some(mut object) if self.is_clean => object.returned = Instant::now(),
            dirty => drop(dirty.map(Object::take)),
        }
    }
}
