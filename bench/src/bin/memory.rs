//! Prints the heap that each client holds. It is a program of its own because counting
//! allocations slows them down.

use anyhow::{Context, Result};
use redlatch::testing::Server;
use tokio::runtime::{Builder, Runtime};
use workloads::{
    Endpoint,
    memory::{Load, PeakAlloc, REST},
};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const ROWS: [(&str, Load); 6] = [
    ("An idle client", Load::IdleClient),
    ("A client with one subscription", Load::Subscriber),
    ("Each further subscription", Load::Subscription),
    ("Left after a SET and a GET of 16 MiB", Load::Value(16 << 20)),
    ("Left after a pipeline of 100,000", Load::Pipeline(100_000)),
    ("Left after 10,000 calls at once", Load::Tasks(10_000)),
];

fn runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

fn main() -> Result<()> {
    let harness = runtime()?;
    let server = harness.block_on(Server::start())?;
    let endpoint = Endpoint { url: format!("redis://{}", server.addr()), ..Endpoint::default() };
    let scales: Vec<_> = [ours::scale()].into_iter().chain(peers::scales()).collect();
    let names: Vec<_> = scales.iter().map(|scale| scale.name).collect();
    println!("| Heap, after {REST:?} of rest | {} |", names.join(" | "));
    println!("|---|{}", "---|".repeat(names.len()));
    for (title, load) in ROWS {
        let cells = scales.iter().map(|scale| {
            let bytes = runtime()?.block_on((scale.weigh)(&endpoint, load));
            bytes.map(size).with_context(|| format!("{}: {title}", scale.name))
        });
        println!("| {title} | {} |", cells.collect::<Result<Vec<_>>>()?.join(" | "));
    }
    Ok(())
}

fn size(bytes: usize) -> String {
    match bytes {
        0..1024 => format!("{bytes} B"),
        1024..0x10_0000 => format!("{:.1} KiB", bytes as f64 / 1024.0),
        _ => format!("{:.1} MiB", bytes as f64 / 1024.0 / 1024.0),
    }
}
