//! Memory, tasks and sockets, which must not grow with the length of a run.

use crate::{clients::Clients, comes_true, network::Network};
use peak_alloc::PeakAlloc;
use redlatch::testing::Relay;
use std::{fs, time::Duration};
use tokio::{runtime::Handle, time::sleep};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const SAMPLES: u32 = 10;
/// Long enough for the clients to close their idle pooled and subscriber connections.
const REST: Duration = Duration::from_secs(7);
/// Connections are opened on demand, so even at rest their number depends on the latest round.
const CONNECTION_SLACK: usize = 8;
const HEAP_SLACK: usize = 512 * 1024;

#[derive(Default)]
pub struct Footprints(Vec<Footprint>);

struct Footprint {
    at: Duration,
    heap_bytes: usize,
    tasks: usize,
    /// Sockets, and a fixed number of other files.
    descriptors: usize,
}

pub fn tasks() -> usize {
    Handle::current().metrics().num_alive_tasks()
}

impl Footprints {
    pub fn is_due(&self, at: Duration, length: Duration) -> bool {
        at >= length || self.0.last().is_none_or(|last| at >= last.at + length / SAMPLES)
    }

    pub async fn take(&mut self, at: Duration, clients: &Clients, network: &Network) {
        // The buffers of the relays' links would drown the clients' share of the heap.
        network.relays().for_each(Relay::cut);
        sleep(REST).await;
        let (heap_bytes, tasks) = (HEAP.current_usage(), tasks());
        let descriptors = fs::read_dir("/dev/fd").unwrap().count();
        let connections = Vec::from_iter(clients.tested.iter().map(|db| db.stats().connections));
        println!(
            "at {at:.0?}: {heap_bytes} bytes of heap, {tasks} tasks, {descriptors} descriptors, \
             the clients' connections {connections:?}"
        );
        self.0.push(Footprint { at, heap_bytes, tasks, descriptors });
    }

    /// A leak lifts every figure of the last third above all those of the first.
    pub fn assert_flat(&self, run: &str) {
        let third = self.0.len().div_ceil(3);
        let assert = |what: &str, figure: fn(&Footprint) -> usize, slack: usize| {
            let first = self.0.iter().take(third).map(figure).max();
            let last = self.0.iter().rev().take(third).map(figure).min();
            assert!(last <= first.map(|it| it + slack), "{run}: {what} from {first:?} to {last:?}");
        };
        assert("the heap grew", |it| it.heap_bytes, HEAP_SLACK);
        assert("the tasks grew", |it| it.tasks, CONNECTION_SLACK);
        assert("the sockets grew", |it| it.descriptors, CONNECTION_SLACK);
    }
}

/// For when all clients are closed.
pub async fn assert_nothing_remains(run: &str, idle_tasks: usize, network: &Network) {
    let links = || network.relays().map(Relay::open_links).sum::<usize>();
    let is_clean = comes_true(async || tasks() <= idle_tasks && links() == 0).await;
    assert!(is_clean, "{run}: {} tasks of {idle_tasks}, and {} links remain", tasks(), links());
}
