//! Scans are streams, and so fit in no table.

use super::{Since, Version, table::BINARY};
use crate::support::{self, fails};
use futures::{Stream, StreamExt, TryStreamExt};
use redlatch::{ErrorKind, Result, options::KeyType};
use std::collections::BTreeSet;

async fn all<T: Ord>(scan: impl Stream<Item = Result<T>>) -> Result<Vec<T>> {
    scan.try_collect::<BTreeSet<_>>().await.map(Vec::from_iter)
}

#[tokio::test]
async fn scans_cross_pages_and_filter() {
    let (db, scope) = support::client().await;
    let [hash, set, sorted, none] = &scope.keys(["hash", "set", "sorted", "none"]);
    let numbers = Vec::from_iter(0..700_u32);
    let pairs = Vec::from_iter(numbers.iter().map(|&n| (n, n * 2)));
    db.pipeline((db.hset(hash, &pairs), db.sadd(set, &numbers), db.zadd(sorted, &pairs)))
        .await
        .unwrap();

    assert_eq!(all(db.hscan::<u32, u32>(hash).page_size(50)).await.unwrap(), pairs);
    assert_eq!(all(db.sscan::<u32>(set).page_size(u64::MAX)).await.unwrap(), numbers);
    assert_eq!(
        all(db.sscan::<u32>(set).matching("?99").page_size(0)).await.unwrap(),
        [199, 299, 399, 499, 599, 699]
    );
    assert!(all(db.sscan::<u32>(none)).await.unwrap().is_empty());
    db.zadd(sorted, (f64::NEG_INFINITY, "low")).await.unwrap();
    let lows: Vec<_> = db.zscan::<String>(sorted).matching("l*").try_collect().await.unwrap();
    assert_eq!(lows, [("low".to_owned(), f64::NEG_INFINITY)]);
    for (key, key_type) in
        [(hash, KeyType::Hash), (set, KeyType::Set), (sorted, KeyType::SortedSet)]
    {
        let scan = db
            .scan_keys::<String>()
            .matching(scope.key("*"))
            .of_type(key_type.clone())
            .page_size(500);
        assert_eq!(all(scan).await.unwrap(), [key.as_str()]);
        assert_eq!(db.key_type(key).await.unwrap(), Some(key_type));
    }

    let version = Version::of(&db).await;
    let only_names = [
        (db.hscan_fields::<u32>(hash), Since::redis(7, 4).or_valkey(8, 0)),
        (db.zscan_members(sorted), Since::valkey(8, 0)),
    ];
    for (scan, since) in only_names {
        match all(scan.matching("[24]")).await {
            found if version.has(since) => assert_eq!(found.unwrap(), [2, 4]),
            refused => drop(fails(refused, ErrorKind::Server)),
        }
    }
}

#[tokio::test]
async fn an_element_that_does_not_convert_is_an_error_between_the_others() {
    let (db, scope) = support::client().await;
    let hash = &scope.key("hash");
    db.hset(hash, (("a", 1), (BINARY, 2), ("c", "x"), ("d", 4))).await.unwrap();
    let items: Vec<_> = db.hscan::<String, u32>(hash).collect().await;
    let (good, bad): (Vec<_>, Vec<_>) = items.into_iter().partition(Result::is_ok);
    assert_eq!(all(futures::stream::iter(good)).await.unwrap(), [("a".into(), 1), ("d".into(), 4)]);
    assert_eq!(bad.len(), 2);
    for item in bad {
        assert!(fails(item, ErrorKind::Conversion).to_string().starts_with("HSCAN: wanted"));
    }
}
