//! Writers that number their writes, so that one which ran twice or out of turn shows.

use super::{eventually, ms};
use redlatch::{Client, Error};
use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};
use tokio::task::JoinHandle;

/// Appends 0, 1, 2 and so on to one list, and never repeats a call.
pub struct Writer {
    key: String,
    log: Arc<Mutex<Log>>,
    stop: Arc<AtomicBool>,
    task: JoinHandle<()>,
}

#[derive(Default)]
pub struct Log {
    /// When each successful call returned.
    pub successes: Vec<Instant>,
    pub errors: Vec<Error>,
}

impl Writer {
    pub async fn start(db: &Client, key: &str) -> Writer {
        let (log, stop) = (Arc::<Mutex<Log>>::default(), Arc::<AtomicBool>::default());
        let task = tokio::spawn({
            let (db, key, log, stop) = (db.clone(), key.to_owned(), log.clone(), stop.clone());
            async move {
                for number in (0_u64..).take_while(|_| !stop.load(Ordering::Relaxed)) {
                    match db.rpush(&key, number).await {
                        Ok(_) => log.lock().unwrap().successes.push(Instant::now()),
                        Err(error) => log.lock().unwrap().errors.push(error),
                    }
                    tokio::time::sleep(ms(1)).await;
                }
            }
        });
        let writer = Writer { key: key.to_owned(), log, stop, task };
        writer.until_more().await;
        writer
    }

    /// Waits until ten more calls have succeeded.
    pub async fn until_more(&self) {
        let count = || self.log.lock().unwrap().successes.len();
        let wanted = count() + 10;
        eventually("writes succeed", async || count() >= wanted).await;
    }

    /// Checks that no write ran twice, and returns the log with the length of the list.
    pub async fn finish(self, db: &Client) -> (Log, usize) {
        self.until_more().await;
        self.stop.store(true, Ordering::Relaxed);
        self.task.await.unwrap();
        let list: Vec<u64> = db.cmd("LRANGE").key(&self.key).arg((0, -1)).await.unwrap();
        assert!(list.is_sorted_by(|a, b| a < b), "a write ran twice or out of turn: {list:?}");
        let log = std::mem::take(&mut *self.log.lock().unwrap());
        assert_eq!(
            list.last().map(|last| *last as usize + 1),
            Some(log.successes.len() + log.errors.len())
        );
        (log, list.len())
    }

    /// The same for a writer that must not have noticed anything.
    pub async fn finish_unharmed(self, db: &Client) {
        let (log, length) = self.finish(db).await;
        assert!(log.errors.is_empty(), "{:?}", log.errors);
        assert_eq!(length, log.successes.len());
    }
}
