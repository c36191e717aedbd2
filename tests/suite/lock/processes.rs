//! Operating-system processes that read and then write under the lock, while things go wrong.

use super::*;
use crate::support::{ms, secs, soon};
use rustix::process::{Pid, Signal, kill_process};
use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader, Read},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
};

const WORKER_URL: &str = "REDLATCH_LOCK_WORKER_URL";
const COUNT: &str = "{app}:count";
const LOG: &str = "{app}:log";
const TTL: std::time::Duration = ms(600);

/// A test's workers are copies of the test binary that run that same test. In those, this never returns.
pub async fn work_if_worker() {
    let Ok(url) = std::env::var(WORKER_URL) else { return };
    std::thread::spawn(|| {
        // The test has ended, in whatever way.
        drop(std::io::stdin().read_to_end(&mut Vec::new()));
        std::process::exit(0);
    });
    let db = Client::lazy(url).unwrap().with_timeout(secs(1));
    let task = async || {
        loop {
            match increment(&db).await {
                Ok(entry) => println!("\nconfirmed {entry}"),
                Err(_) => tokio::time::sleep(ms(10)).await,
            }
        }
    };
    tokio::join!(task(), task());
}

async fn increment(db: &Client) -> Result<String> {
    let guard = db.lock(NAME).ttl(TTL).acquire().await?;
    let count = db.get::<u64>(COUNT).await?.unwrap_or(0) + 1;
    println!("\nholding");
    tokio::time::sleep(ms(3)).await;
    let entry = format!("{count} {}", guard.fence());
    guard.commit((db.set(COUNT, count), db.rpush(LOG, &entry))).await?;
    Ok(entry)
}

#[derive(Default)]
struct Reports {
    confirmed: BTreeSet<String>,
    holder: Option<u32>,
}

pub struct Workers {
    url: String,
    children: Vec<Child>,
    reports: Arc<Mutex<Reports>>,
}

impl Workers {
    pub async fn start(url: String) -> Workers {
        let mut workers = Workers { url, children: Vec::new(), reports: Arc::default() };
        (0..3).for_each(|_| workers.add());
        workers.make_progress().await;
        workers
    }

    fn add(&mut self) {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
            .env(WORKER_URL, &self.url)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (id, lines) = (child.id(), BufReader::new(child.stdout.take().unwrap()).lines());
        let reports = Arc::clone(&self.reports);
        std::thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                let mut reports = reports.lock().unwrap();
                if let Some(entry) = line.strip_prefix("confirmed ") {
                    reports.confirmed.insert(entry.to_owned());
                } else if line == "holding" {
                    reports.holder = Some(id);
                }
            }
        });
        self.children.push(child);
    }

    pub async fn make_progress(&self) {
        let confirmed = || self.reports.lock().unwrap().confirmed.len();
        let goal = confirmed() + 15;
        eventually("the workers make progress", async || confirmed() >= goal).await;
    }

    /// Signals the next worker to have read the count, which most likely has yet to write it.
    async fn signal_holder(&self, signal: Signal) -> Pid {
        self.reports.lock().unwrap().holder = None;
        let holder = soon(async {
            loop {
                tokio::time::sleep(ms(1)).await;
                if let Some(holder) = self.reports.lock().unwrap().holder {
                    break Pid::from_raw(holder as i32).unwrap();
                }
            }
        });
        let holder = holder.await;
        kill_process(holder, signal).unwrap();
        holder
    }

    pub async fn kill_holder(&mut self) {
        self.signal_holder(Signal::KILL).await;
        self.add();
        self.make_progress().await;
    }

    /// The stopped holder wakes up to write a count that is long out of date.
    pub async fn stop_holder(&self) {
        let holder = self.signal_holder(Signal::STOP).await;
        self.make_progress().await;
        kill_process(holder, Signal::CONT).unwrap();
        self.make_progress().await;
    }

    pub async fn check_no_update_is_lost_or_doubled(self, db: &Client) {
        let confirmed = self.reports.lock().unwrap().confirmed.clone();
        drop(self);
        let (count, log) = db
            .transaction((db.get::<usize>(COUNT), db.lrange::<String>(LOG, 0, -1)))
            .await
            .unwrap();
        let parse = |(count, fence): (&str, &str)| {
            (count.parse::<usize>().unwrap(), fence.parse::<u64>().unwrap())
        };
        let (counts, fences): (Vec<_>, Vec<_>) =
            log.iter().map(|entry| parse(entry.split_once(' ').unwrap())).unzip();
        assert_eq!(counts, (1..=count.unwrap()).collect::<Vec<_>>());
        assert!(fences.is_sorted_by(|earlier, later| earlier < later));
        assert!(confirmed.is_subset(&log.into_iter().collect()), "a confirmed commit is missing");
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        for child in &mut self.children {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }
}

#[tokio::test]
async fn no_update_is_lost_while_holders_are_killed_stopped_and_cut_off() {
    work_if_worker().await;
    let lab = Lab::start().await;
    let mut workers = Workers::start(lab.url("timeout=500ms")).await;
    for _ in 0..2 {
        workers.kill_holder().await;
        workers.stop_holder().await;
        for _ in 0..3 {
            lab.relay.cut();
            workers.make_progress().await;
        }
        lab.relay.freeze();
        workers.make_progress().await;
        lab.relay.release();
        workers.make_progress().await;
    }
    workers.check_no_update_is_lost_or_doubled(&lab.admin).await;
}
