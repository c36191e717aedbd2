//! Everyday commands through their typed methods.

use crate::support::{self, eventually, fails, ms, secs};
use futures::TryStreamExt;
use redlatch::{Client, ErrorKind, Ttl};
use std::collections::{BTreeSet, HashMap};

async fn time_left(db: &Client, key: &str) -> std::time::Duration {
    match db.ttl(key).await.unwrap() {
        Ttl::Left(left) => left,
        other => panic!("expected a lifetime, found {other:?}"),
    }
}

#[tokio::test]
async fn strings_and_counters_round_trip() {
    let (db, scope) = support::client().await;
    let [a, b, n] = &scope.keys(["a", "b", "n"]);
    db.ping().await.unwrap();
    assert_eq!(db.echo::<String>("héllo").await.unwrap(), "héllo");
    db.mset([(a, "1"), (b, "")]).await.unwrap();
    assert_eq!(
        db.mget::<String>([a, n, b]).await.unwrap(),
        [Some("1".into()), None, Some(String::new())]
    );
    assert_eq!(db.incr(n).await.unwrap(), 1);
    assert_eq!(db.incrby(n, 10).await.unwrap(), 11);
    assert_eq!(db.decr(n).await.unwrap(), 10);
    assert_eq!(db.decrby(n, 15).await.unwrap(), -5);
    assert!(db.exists(a).await.unwrap());
    assert_eq!(db.del([a, b, b]).await.unwrap(), 2);
    assert!(!db.exists(a).await.unwrap());
}

#[tokio::test]
async fn a_conditional_set_says_whether_it_wrote() {
    let (db, scope) = support::client().await;
    let key = &scope.key("k");
    assert!(!db.set(key, 1).xx().await.unwrap());
    assert!(db.set(key, 2).nx().ttl(secs(100)).await.unwrap());
    assert!(!db.set(key, 3).nx().await.unwrap());
    assert_eq!(db.get(key).await.unwrap(), Some(2));
    assert!(db.set(key, 4).keep_ttl().xx().await.unwrap());
    assert_eq!(db.get(key).await.unwrap(), Some(4));
    assert!(time_left(&db, key).await <= secs(100));
}

#[tokio::test]
async fn a_lifetime_counts_down_until_it_is_removed() {
    let (db, scope) = support::client().await;
    let key = &scope.key("k");
    assert!(!db.expire(key, secs(100)).await.unwrap());
    assert_eq!(db.ttl(key).await.unwrap(), Ttl::Missing);

    db.set(key, "v").await.unwrap();
    assert!(db.expire(key, secs(100)).await.unwrap());
    let first = time_left(&db, key).await;
    assert!(first > secs(50) && first <= secs(100), "{first:?}");
    eventually("the lifetime shrinks", async || time_left(&db, key).await < first).await;

    assert!(db.persist(key).await.unwrap());
    assert!(!db.persist(key).await.unwrap());
    assert_eq!(db.ttl(key).await.unwrap(), Ttl::Forever);

    db.expire(key, secs(100)).await.unwrap();
    db.set(key, "again").await.unwrap();
    assert_eq!(db.ttl(key).await.unwrap(), Ttl::Forever);
}

#[tokio::test]
async fn cache_aside_computes_once_per_lifetime() {
    let (db, scope) = support::client().await;
    let key = &scope.key("report");
    let mut computed = 0;
    let mut report = async || {
        if let Some(cached) = db.get::<u32>(key).await.unwrap() {
            return cached;
        }
        computed += 1;
        db.set(key, computed).ttl(secs(100)).await.unwrap();
        computed
    };
    assert_eq!((report().await, report().await), (1, 1));
    assert!(time_left(&db, key).await <= secs(100));
    db.expire(key, ms(1)).await.unwrap();
    eventually("the entry expires", async || !db.exists(key).await.unwrap()).await;
    assert_eq!(report().await, 2);
}

#[tokio::test]
async fn hashes_round_trip() {
    let (db, scope) = support::client().await;
    let key = &scope.key("h");
    assert_eq!(db.hset(key, (("name", "Ada"), ("score", 61))).await.unwrap(), 2);
    assert_eq!(db.hset(key, HashMap::from([("score", 62), ("level", 3)])).await.unwrap(), 1);
    assert_eq!(db.hincrby(key, "score", -2).await.unwrap(), 60);
    assert_eq!(db.hget::<String>(key, "name").await.unwrap().as_deref(), Some("Ada"));
    assert_eq!(
        db.hmget::<i64>(key, ["level", "age", "score"]).await.unwrap(),
        [Some(3), None, Some(60)]
    );
    assert_eq!(db.hdel(key, ["name", "age"]).await.unwrap(), 1);
    let all: HashMap<String, i64> = db.hgetall(key).await.unwrap();
    assert_eq!(all, HashMap::from([("score".into(), 60), ("level".into(), 3)]));
    assert!(db.hgetall::<HashMap<String, String>>(scope.key("missing")).await.unwrap().is_empty());
}

#[tokio::test]
async fn lists_round_trip() {
    let (db, scope) = support::client().await;
    let key = &scope.key("l");
    assert_eq!(db.rpush(key, [3, 4]).await.unwrap(), 2);
    assert_eq!(db.lpush(key, [2, 1]).await.unwrap(), 4);
    assert_eq!(db.lrange::<i32>(key, 0, -1).await.unwrap(), [1, 2, 3, 4]);
    assert_eq!(db.lpop(key).await.unwrap(), Some(1));
    assert_eq!(db.rpop(key).await.unwrap(), Some(4));
    assert_eq!(db.llen(key).await.unwrap(), 2);
    assert_eq!(db.lpop::<i32>(scope.key("missing")).await.unwrap(), None);
}

#[tokio::test]
async fn sorted_sets_round_trip() {
    let (db, scope) = support::client().await;
    let key = &scope.key("z");
    assert_eq!(db.zadd(key, [(2.5, "b"), (1.1, "a"), (3.0, "c")]).await.unwrap(), 3);
    assert_eq!(db.zrange::<String>(key, 0, -1).await.unwrap(), ["a", "b", "c"]);
    assert_eq!(db.zscore(key, "a").await.unwrap(), Some(1.1));
    assert_eq!(db.zrem(key, ["a", "x"]).await.unwrap(), 1);
    assert_eq!(db.zscore(key, "a").await.unwrap(), None);
}

#[tokio::test]
async fn sort_orders_a_list_and_a_sorted_set_both_ways() {
    let (db, scope) = support::client().await;
    let [list, set, words] = &scope.keys(["list", "set", "words"]);
    let numbers = [1, 2, 6, 3, 4, 9, 8];
    db.rpush(list, numbers).await.unwrap();
    db.zadd(set, numbers.map(|number| (f64::from(number % 3), number))).await.unwrap();
    for key in [list, set] {
        assert_eq!(db.sort::<i32>(key).await.unwrap(), [1, 2, 3, 4, 6, 8, 9]);
        assert_eq!(db.sort::<i32>(key).desc().await.unwrap(), [9, 8, 6, 4, 3, 2, 1]);
    }
    db.rpush(words, ["pear", "apple"]).await.unwrap();
    fails(db.sort::<String>(words).await, ErrorKind::Server);
    assert_eq!(db.sort::<String>(words).alpha().await.unwrap(), ["apple", "pear"]);
}

#[tokio::test]
async fn sort_follows_other_keys_and_limits_and_stores() {
    // A cluster node before Redis 7.4 refuses BY and GET, whatever the tag.
    let lab = support::Lab::start().await;
    let db = &lab.admin;
    db.rpush("ids", [1, 2, 3]).await.unwrap();
    db.mset([("user_score_1", 50), ("user_score_2", 30), ("user_score_3", 70)]).await.unwrap();
    db.mset([("user_name_1", "Ada"), ("user_name_2", "Bo")]).await.unwrap();

    assert_eq!(db.sort::<i32>("ids").by("user_score_*").await.unwrap(), [2, 1, 3]);
    let names =
        db.sort::<Option<String>>("ids").by("user_score_*").get("user_name_*").await.unwrap();
    assert_eq!(names, [Some("Bo".into()), Some("Ada".into()), None]);
    assert_eq!(db.sort::<i32>("ids").by("user_score_*").limit(1, 2).await.unwrap(), [1, 3]);
    assert_eq!(db.sort::<i32>("ids").by("user_score_*").desc().store("ranked").await.unwrap(), 3);
    assert_eq!(db.lrange::<i32>("ranked", 0, -1).await.unwrap(), [3, 1, 2]);
}

#[tokio::test]
async fn a_server_error_has_its_code() {
    let (db, scope) = support::client().await;
    let key = &scope.key("k");
    db.set(key, "text").await.unwrap();
    let error = fails(db.lpush(key, 1).await, ErrorKind::Server);
    assert_eq!((error.code(), error.index()), (Some("WRONGTYPE"), None));
    assert!(error.to_string().contains("wrong kind of value"), "{error}");
}

#[tokio::test]
async fn a_command_is_sent_when_polled_and_a_clone_is_sent_again() {
    let (db, scope) = support::client().await;
    let increment = db.incr(scope.key("n"));
    drop(increment.clone());
    assert_eq!(increment.clone().await.unwrap(), 1);
    assert_eq!(increment.await.unwrap(), 2);
}

#[tokio::test]
async fn scan_continues_past_empty_pages() {
    let (db, scope) = support::client().await;
    db.mset((0..5_000).map(|n| (scope.key(format!("hay:{n}")), n)).collect::<Vec<_>>())
        .await
        .unwrap();
    let needles = scope.keys(["needle:1", "needle:2"]);
    db.mset(needles.iter().map(|key| (key, 1)).collect::<Vec<_>>()).await.unwrap();
    let found: BTreeSet<String> =
        db.scan::<String>(scope.key("needle:*")).try_collect().await.unwrap();
    assert_eq!(found, BTreeSet::from(needles));
    let all: BTreeSet<String> = db.scan::<String>(scope.key("*")).try_collect().await.unwrap();
    assert_eq!(all.len(), 5_002);
}
