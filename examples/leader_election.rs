//! Leader election: whoever holds the lock leads, and the others wait in line to take over.

mod support;

use redlatch::{Client, ErrorKind};
use std::{process::ExitCode, time::Duration};
use support::{Result, Sandbox};
use tokio::{sync::mpsc, time::sleep};

#[tokio::main]
async fn main() -> ExitCode {
    support::run(example).await
}

/// What each instance of a service runs for as long as it lives.
async fn campaign(
    db: Client,
    key: String,
    me: usize,
    elected: mpsc::Sender<(usize, u64)>,
) -> Result {
    // The ttl is how long a crashed leader goes unreplaced.
    let lock = db.lock(key).ttl(Duration::from_secs(2));
    loop {
        let guard = match lock.acquire().await {
            Ok(guard) => guard,
            Err(error) if error.kind() == ErrorKind::Timeout => continue, // The server is away.
            Err(error) => return Err(error.into()),
        };
        // The fence rises with every leader, so it serves as the number of the term.
        elected.send((me, guard.fence())).await?;
        if guard.run(lead()).await.is_err() {
            println!("instance {me} has lost the lock, and stopped leading");
        }
    }
}

async fn lead() {
    loop {
        sleep(Duration::from_millis(100)).await;
    }
}

async fn example(db: &Client, sandbox: &Sandbox) -> Result {
    let key = sandbox.key("leader");
    let (elected, mut elections) = mpsc::channel(1);
    let mut instances = Vec::new();
    for me in 0..3 {
        let db = Client::connect(&sandbox.url).await?;
        instances.push(tokio::spawn(campaign(db, key.clone(), me, elected.clone())));
    }
    drop(elected);

    let mut last_term = 0;
    let mut next_leader = async || -> Result<usize> {
        let (leader, term) = elections.recv().await.ok_or("every instance has failed")?;
        println!("instance {leader} leads in term {term}");
        assert!(term > std::mem::replace(&mut last_term, term));
        Ok(leader)
    };

    let first = next_leader().await?;
    println!("the leader shuts down, which hands the lock on at once");
    instances[first].abort();
    assert_ne!(next_leader().await?, first);

    println!("an operator deletes the key, which the leader notices at its next renewal");
    db.del(&key).await?;
    next_leader().await?;

    instances.iter().for_each(tokio::task::JoinHandle::abort);
    Ok(())
}
