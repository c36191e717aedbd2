//! Calls compile as users write them, with few annotations, inside spawned tasks.

use crate::support::{self, Scope, secs};
use futures::{StreamExt, TryStreamExt};
use redlatch::{Client, Commit, Event, Result, Script};
use std::{borrow::Cow, collections::HashMap, sync::Arc};

async fn spawned<F: Future<Output = Result<()>> + Send + 'static>(
    task: impl FnOnce(Client, Arc<Scope>) -> F,
) {
    let (db, scope) = support::client().await;
    let scope = Arc::new(scope);
    tokio::spawn(task(db, Arc::clone(&scope))).await.unwrap().unwrap();
}

#[tokio::test]
async fn commands_and_batches() {
    spawned(|db, scope| async move {
        let [motto, profile, visits] = &scope.keys(["motto", "profile", "visits"]);
        db.set(motto, "onward").ttl(secs(60)).await?;
        assert!(!db.set(motto, 1).nx().await?);
        db.hset(profile, (("city", "Oslo"), ("floor", 3))).await?;
        let fields: HashMap<String, String> = db.hgetall(profile).await?;
        assert_eq!(fields["floor"], "3");
        assert_eq!(
            db.pipeline((db.incr(visits), db.get::<String>(motto))).await?,
            (1, Some("onward".into()))
        );

        let counters = vec![scope.key("x"), scope.key("y")];
        assert_eq!(
            db.transaction(counters.iter().map(|key| db.incr(key)).collect::<Vec<_>>()).await?,
            [1, 1]
        );
        assert!(db.transaction((db.exists(motto), db.incr(motto).catch())).await?.1.is_err());
        db.pipeline(vec![db.incr(visits).ignore(), db.del(&counters).ignore()]).await?;
        assert_eq!(
            futures::future::try_join_all(counters.iter().map(|key| db.exists(key))).await?,
            [false, false]
        );
        assert_eq!(
            db.scan::<String>(scope.key("mot*")).try_collect::<Vec<_>>().await?,
            [motto.as_str()]
        );
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn borrowed_owned_and_temporary_arguments() {
    spawned(|db, scope| async move {
        // A command holds its encoded bytes, and so outlives its arguments.
        let push = db.rpush(
            scope.key("list"),
            (Cow::from("a"), Arc::<str>::from("b"), &b"c"[..], [4_usize, 5], true),
        );
        assert_eq!(push.await?, 6);
        let items: Vec<String> = db.lrange(scope.key("list"), 0, -1).await?;
        assert_eq!(items, ["a", "b", "c", "4", "5", "1"]);
        Ok(())
    })
    .await;
}

async fn book_seats(db: &Client, show: &str, wallet: &str, seats: i64) -> Result<bool> {
    let reads = [db.hget::<i64>(show, "price"), db.hget(show, "free"), db.hget(wallet, "credit")];
    let booking = db.check_and_set(reads, |values| {
        let [price, free, credit] = values.map(Option::unwrap_or_default);
        (free >= seats && credit >= price * seats).then(|| {
            [db.hincrby(show, "free", -seats), db.hincrby(wallet, "credit", -price * seats)]
        })
    });
    Ok(booking.await?.is_some())
}

#[tokio::test]
async fn check_and_set_with_a_borrowing_closure() {
    spawned(|db, scope| async move {
        let [show, wallet] = &scope.keys(["show", "wallet"]);
        db.pipeline((
            db.hset(show, [("price", 20), ("free", 3)]),
            db.hset(wallet, ("credit", 100)),
        ))
        .await?;
        assert!(book_seats(&db, show, wallet, 2).await?);
        assert!(!book_seats(&db, show, wallet, 2).await?);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_watch_loop_whose_second_read_depends_on_the_first() {
    spawned(|db, scope| async move {
        let [pointer, target] = &scope.keys(["pointer", "target"]);
        db.mset([(pointer, target.as_str()), (target, "21")]).await?;
        let mut tx = db.watch();
        loop {
            let Some(key) = tx.read(db.get::<String>(pointer)).await? else {
                panic!("the pointer is set")
            };
            let value: i64 = tx.read(db.get(&key)).await?.unwrap_or(0);
            if let Commit::Done(()) = tx.commit(db.set(&key, value * 2)).await? {
                break;
            }
        }
        assert_eq!(db.get(target).await?, Some(42));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_static_script_whose_result_type_is_inferred() {
    static EXCHANGE: Script = Script::new("return redis.call('GETSET', KEYS[1], ARGV[1])");
    async fn exchange(db: &Client, key: &str, value: &str) -> Result<Option<String>> {
        db.eval(&EXCHANGE, key, value).await
    }
    spawned(|db, scope| async move {
        assert_eq!(exchange(&db, &scope.key("slot"), "old").await?, None);
        assert_eq!(exchange(&db, &scope.key("slot"), "new").await?.as_deref(), Some("old"));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_subscription_loop_that_ends_with_the_client() {
    spawned(|db, scope| async move {
        let mut events = db.subscribe(scope.keys(["orders", "refunds"])).await?;
        db.publish(scope.key("refunds"), 7).await?;
        let mut total = 0;
        while let Some(event) = events.next().await {
            match event {
                Event::Message(message) => total += message.parse::<i64>()?,
                Event::Gap(gap) => panic!("{gap}"),
            }
            db.close().await;
        }
        assert_eq!(total, 7);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_critical_section() {
    spawned(|db, scope| async move {
        let guard = db.lock(scope.key("lock")).timeout(secs(30)).acquire().await?;
        let fence = guard.run(async { guard.fence() }).await?;
        guard.commit(db.set(scope.key("fence"), fence)).await?;
        guard.release().await?;
        assert_eq!(db.get(scope.key("fence")).await?, Some(fence));
        Ok(())
    })
    .await;
}
