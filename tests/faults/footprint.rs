//! Memory, tasks and sockets, which must not grow with the length of a run.

use crate::{comes_true, network::Network};
use peak_alloc::PeakAlloc;
use redlatch::testing::Relay;
use std::{fmt, fs, time::Duration};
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

#[derive(Debug)]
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
    pub async fn take_if_due(&mut self, at: Duration, length: Duration, network: &Network) {
        if at < length && self.0.last().is_some_and(|last| at < last.at + length / SAMPLES) {
            return;
        }
        // The buffers of the relays' links would drown the clients' share of the heap.
        network.relays().for_each(Relay::cut);
        sleep(REST).await;
        let descriptors = fs::read_dir("/dev/fd").unwrap().count();
        self.0.push(Footprint {
            at,
            heap_bytes: HEAP.current_usage(),
            tasks: tasks(),
            descriptors,
        });
    }

    /// A leak raises the lowest figure of the last third above that of the first.
    pub fn assert_flat(&self, run: &str) {
        let third = self.0.len().div_ceil(3);
        let assert = |what: &str, figure: fn(&Footprint) -> usize, slack: usize| {
            let first = self.0.iter().take(third).map(figure).min();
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

impl fmt::Display for Footprints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|footprint| writeln!(f, "  {footprint:.0?}"))
    }
}
