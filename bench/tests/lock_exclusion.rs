//! rslock's lock and redlatch's on the same key. It is here because this crate has the peers.

use redlatch::{Client, testing::Server};
use rslock::LockManager;
use std::time::Duration;
use tokio::time::timeout;

const NAME: &str = "lock";
const LONG: Duration = Duration::from_mins(1);

#[tokio::test]
async fn rslock_and_redlatch_exclude_each_other() -> anyhow::Result<()> {
    let server = Server::start().await?;
    let db = Client::connect(server.url()).await?;
    let mut theirs = LockManager::new(vec![server.url()]);
    theirs.set_retry(1, Duration::from_millis(1));

    let foreign = theirs.lock(NAME, LONG).await?;
    assert!(db.lock(NAME).try_acquire().await?.is_none());
    theirs.unlock(&foreign).await;
    let guard = db.lock(NAME).try_acquire().await?.expect("rslock has released it");
    assert!(theirs.lock(NAME, LONG).await.is_err());
    guard.release().await?;

    let increment = async || {
        let seen: u64 = db.get("count").await?.unwrap_or(0);
        db.set("count", seen + 1).await
    };
    let with_theirs = async {
        for _ in 0..100 {
            let foreign = theirs.acquire_no_guard(NAME, LONG).await?;
            increment().await?;
            theirs.unlock(&foreign).await;
        }
        anyhow::Ok(())
    };
    let with_ours = async {
        for _ in 0..100 {
            let guard = db.lock(NAME).acquire().await?;
            increment().await?;
            guard.release().await?;
        }
        anyhow::Ok(())
    };
    timeout(LONG, futures::future::try_join(with_theirs, with_ours)).await??;
    assert_eq!(db.get("count").await?, Some(200));
    Ok(())
}
