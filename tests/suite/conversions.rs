//! Nothing is silently wrong: arguments, replies, durations and empty input.

use crate::support::{self, Lab, eventually, fails, ms, secs, soon};
use futures::{StreamExt, TryStreamExt};
use redlatch::{Bytes, ErrorKind, Script, Ttl, Value};
use std::{assert_matches, collections::HashMap, time::Duration};

type Entries = Vec<(String, Option<Vec<(String, String)>>)>;

#[tokio::test]
async fn nil_is_none_or_an_error_and_keeps_its_place() {
    let (db, scope) = support::client().await;
    let [present, missing] = &scope.keys(["present", "missing"]);
    db.set(present, 7).await.unwrap();
    assert_eq!(db.get::<Vec<u8>>(missing).await.unwrap(), None);
    assert_eq!(db.mget::<i64>([missing, present, missing]).await.unwrap(), [None, Some(7), None]);
    assert_eq!(db.cmd::<Value>("GET").key(missing).await.unwrap(), Value::Nil);
    fails(db.cmd::<Vec<u8>>("GET").key(missing).await, ErrorKind::Conversion);
    fails(db.cmd::<String>("GET").key(missing).await, ErrorKind::Conversion);
    fails(db.cmd::<i64>("GET").key(missing).await, ErrorKind::Conversion);
    fails(db.cmd::<Vec<String>>("GET").key(missing).await, ErrorKind::Conversion);
    fails(db.cmd::<Vec<i64>>("MGET").key(present).key(missing).await, ErrorKind::Conversion);
}

#[tokio::test]
async fn a_deleted_pending_entry_keeps_its_id() {
    let (db, scope) = support::client().await;
    let stream = &scope.key("stream");
    for id in ["1-1", "2-1"] {
        db.cmd::<()>("XADD").key(stream).arg((id, "f", "v")).await.unwrap();
    }
    db.cmd::<()>("XGROUP CREATE").key(stream).arg(("g", "0")).await.unwrap();
    let read = |from: &str| {
        db.cmd::<HashMap<String, Entries>>("XREADGROUP")
            .arg(("GROUP", "g", "c", "STREAMS"))
            .key(stream)
            .arg(from)
    };
    read(">").await.unwrap();
    db.cmd::<()>("XDEL").key(stream).arg("1-1").await.unwrap();
    let pending = read("0").await.unwrap();
    assert_eq!(
        pending[stream],
        [("1-1".into(), None), ("2-1".into(), Some(vec![("f".into(), "v".into())]))]
    );
}

#[tokio::test]
async fn a_value_that_does_not_fit_is_an_error() {
    let (db, scope) = support::client().await;
    let key = &scope.key("k");
    for unfit in ["70000", "-1", "1.5", "12abc", ""] {
        db.set(key, unfit).await.unwrap();
        fails(db.get::<u16>(key).await, ErrorKind::Conversion);
    }
    db.set(key, u64::MAX).await.unwrap();
    assert_eq!(db.get(key).await.unwrap(), Some(u64::MAX));
    fails(db.get::<i64>(key).await, ErrorKind::Conversion);
    db.set(key, b"\xff\xfe").await.unwrap();
    fails(db.get::<String>(key).await, ErrorKind::Conversion);

    let list = &scope.key("list");
    db.rpush(list, [1, 2, 3]).await.unwrap();
    fails(db.cmd::<(i64, i64)>("LRANGE").key(list).arg((0, -1)).await, ErrorKind::Conversion);
    fails(
        db.cmd::<HashMap<i64, i64>>("LRANGE").key(list).arg((0, -1)).await,
        ErrorKind::Conversion,
    );
}

#[tokio::test]
async fn a_write_whose_reply_does_not_convert_has_run() {
    let (db, scope) = support::client().await;
    let key = &scope.key("n");
    assert!(fails(db.cmd::<u64>("DECR").key(key).await, ErrorKind::Conversion).may_have_run());
    assert_eq!(db.get(key).await.unwrap(), Some(-1));
}

#[tokio::test]
async fn any_bytes_are_data() {
    let (db, scope) = support::client().await;
    let key = [scope.key("").as_bytes(), b"\xff \r\n\0"].concat();
    let mut random = fastrand::Rng::with_seed(1);
    let mut values = vec![Vec::new(), b"\r\n*1\r\n$4\r\nPING\r\n".to_vec()];
    values.extend(
        [1, 9, 10, 63, 64, 65, 999, 1_000, 16_384, 70_000]
            .map(|len| (0..len).map(|_| random.u8(..)).collect()),
    );
    for value in values {
        db.set(&key, &value).await.unwrap();
        assert_eq!(db.get::<Bytes>(&key).await.unwrap().unwrap(), value);
    }
}

#[tokio::test]
async fn numbers_round_trip_exactly() {
    let (db, scope) = support::client().await;
    let key = &scope.key("k");
    for number in [i64::MIN, -1, 0, 999_999_999_999_999, i64::MAX] {
        assert_eq!(
            db.transaction((db.set(key, number), db.get(key))).await.unwrap().1,
            Some(number)
        );
    }
    for number in [0.1, -2.5e-300, 1e20, f64::MAX] {
        assert_eq!(
            db.transaction((db.set(key, number), db.get(key))).await.unwrap().1,
            Some(number)
        );
    }
    for flag in [true, false] {
        assert_eq!(db.transaction((db.set(key, flag), db.get(key))).await.unwrap().1, Some(flag));
    }
}

#[tokio::test]
async fn a_byte_vector_is_one_argument_and_other_vectors_are_many() {
    let (db, scope) = support::client().await;
    let list = &scope.key("list");
    assert_eq!(db.rpush(list, vec![65_u8, 66]).await.unwrap(), 1);
    assert_eq!(db.rpush(list, vec![65_u16, 66]).await.unwrap(), 3);
    assert_eq!(db.lrange::<String>(list, 0, -1).await.unwrap(), ["AB", "65", "66"]);
}

#[tokio::test]
async fn both_protocols_give_the_same_typed_results() {
    let (_, scope) = support::client().await;
    for protocol in [2, 3] {
        let db = scope.connect(&format!("protocol={protocol}")).await;
        let [set, hash, stream] =
            &["z", "h", "x"].map(|name| scope.key(format!("{name}{protocol}")));
        let scored = |member: &str, score: f64| (member.to_owned(), score);

        db.zadd(set, [(1.1, "a"), (2.0, "b"), (3.0, "c"), (4.0, "d")]).await.unwrap();
        assert_eq!(
            db.zrange::<String>(set, 0, 1).with_scores().await.unwrap(),
            [scored("a", 1.1), scored("b", 2.0)]
        );
        assert_eq!(db.zpopmin(set).await.unwrap(), Some(scored("a", 1.1)));
        assert_eq!(db.zpopmin_count::<String>(set, 1).await.unwrap(), [scored("b", 2.0)]);
        assert_eq!(
            db.zpopmin_count::<String>(set, 5).await.unwrap(),
            [scored("c", 3.0), scored("d", 4.0)]
        );
        assert_eq!(db.zpopmin::<String>(set).await.unwrap(), None);
        assert_eq!(db.zpopmin_count::<String>(set, 5).await.unwrap(), []);

        db.hset(hash, ("f", 1)).await.unwrap();
        assert_eq!(
            db.hgetall::<HashMap<String, i64>>(hash).await.unwrap(),
            HashMap::from([("f".into(), 1)])
        );
        assert_eq!(db.hgetall::<Vec<(String, i64)>>(hash).await.unwrap(), [("f".into(), 1)]);

        db.cmd::<()>("XADD").key(stream).arg(("1-1", "f", "v", "f", "w")).await.unwrap();
        let read = |after: &str| {
            db.cmd::<Option<Vec<(String, Entries)>>>("XREAD").arg("STREAMS").key(stream).arg(after)
        };
        let fields = vec![("f".into(), "v".into()), ("f".into(), "w".into())];
        assert_eq!(
            read("0").await.unwrap(),
            Some(vec![(stream.clone(), vec![("1-1".into(), Some(fields))])])
        );
        assert_eq!(read("1-1").await.unwrap(), None);
    }
}

#[tokio::test]
async fn infinite_scores_round_trip_and_nan_is_refused() {
    let (db, scope) = support::client().await;
    let set = &scope.key("z");
    db.zadd(set, [(f64::NEG_INFINITY, "a"), (f64::INFINITY, "b")]).await.unwrap();
    let scores = db.zrange::<String>(set, 0, -1).with_scores().await.unwrap();
    assert_eq!(scores, [("a".into(), f64::NEG_INFINITY), ("b".into(), f64::INFINITY)]);
    assert_eq!(db.zscore(set, "a").await.unwrap(), Some(f64::NEG_INFINITY));

    assert!(!fails(db.zadd(set, [(f64::NAN, "c")]).await, ErrorKind::Usage).may_have_run());
    assert_eq!(db.zscore(set, "c").await.unwrap(), None);
}

#[tokio::test]
async fn whole_and_fractional_floats_are_sent_exactly() {
    let (db, scope) = support::client().await;
    let list = &scope.key("floats");
    let edge = 2_f64.powi(53);
    db.rpush(list, ([1.0, -3.0, 2.5, -0.0, edge - 1.0, -edge, 1e19], [16_777_215_f32, 1e10, 0.1]))
        .await
        .unwrap();
    let expected = "1 -3 2.5 -0 9007199254740991 -9007199254740992 1e19 16777215 10000000000 0.1";
    assert_eq!(db.lrange::<String>(list, 0, -1).await.unwrap().join(" "), expected);
}

#[tokio::test]
async fn a_nan_reply_is_read_in_either_spelling() {
    static NANS: Script =
        Script::new("redis.setresp(3) return {{double = 0/0}, {double = -(0/0)}}");
    let (db, _scope) = support::client().await;
    let (first, second): (f64, f64) = db.eval(&NANS, (), ()).await.unwrap();
    assert!(first.is_nan() && second.is_nan());
}

#[tokio::test]
async fn the_number_of_items_does_not_change_the_shape_of_a_result() {
    let (db, scope) = support::client().await;
    let hash = &scope.key("hash");
    let names = scope.keys(["a", "b"]);
    for count in 0..=2 {
        let names = &names[..count];
        let pairs = || names.iter().map(|name| (name, 1)).collect::<Vec<_>>();
        db.mset(pairs()).await.unwrap();
        assert_eq!(db.hset(hash, pairs()).await.unwrap(), count as u64);
        assert_eq!(db.mget::<i64>(names).await.unwrap(), vec![Some(1); count]);
        assert_eq!(db.hmget::<i64>(hash, names).await.unwrap(), vec![Some(1); count]);
        assert_eq!(db.hdel(hash, names).await.unwrap(), count as u64);
        assert_eq!(db.del(names).await.unwrap(), count as u64);
    }
}

#[tokio::test]
async fn empty_input_keeps_its_place_in_a_batch() {
    let (db, scope) = support::client().await;
    let key = &scope.key("n");
    let batch =
        || (db.mget::<i64>(()), db.incr(key), db.del(()), db.hmget::<i64>(key, ()), db.incr(key));
    assert_eq!(db.pipeline(batch()).await.unwrap(), (vec![], 1, 0, vec![], 2));
    assert_eq!(db.transaction(batch()).await.unwrap(), (vec![], 3, 0, vec![], 4));
}

#[tokio::test]
async fn short_lifetimes_round_up_instead_of_becoming_zero() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    lab.relay.record();
    db.set("a", 1).ttl(Duration::from_micros(500)).await.unwrap();
    db.expire("b", Duration::from_micros(1_500)).await.unwrap();
    assert_eq!(lab.relay.times_sent("PX\r\n$1\r\n1\r\n"), 1, "{:?}", lab.relay.recorded());
    assert_eq!(
        lab.relay.times_sent("PEXPIRE\r\n$1\r\nb\r\n$1\r\n2\r\n"),
        1,
        "{:?}",
        lab.relay.recorded()
    );

    let (_, _, ttl) =
        db.transaction((db.set("c", 1), db.expire("c", ms(900)), db.ttl("c"))).await.unwrap();
    assert_matches!(ttl, Ttl::Left(left) if left <= ms(900));
    eventually("the shortest lifetime ends", async || !db.exists("a").await.unwrap()).await;
}

#[tokio::test]
async fn a_lifetime_too_long_for_the_server_never_deletes_the_key() {
    let (db, scope) = support::client().await;
    let key = &scope.key("k");
    db.set(key, 1).await.unwrap();
    for huge in
        [Duration::MAX, Duration::from_millis(u64::MAX), Duration::from_millis(i64::MAX as u64)]
    {
        let accepted = db.expire(key, huge).await.is_ok();
        match db.ttl(key).await.unwrap() {
            Ttl::Left(left) => assert!(left > secs(1_000_000_000)),
            other => assert_eq!((other, accepted), (Ttl::Forever, false)),
        }
    }
}

#[tokio::test]
async fn a_scan_that_loses_its_server_ends_with_an_error() {
    let mut lab = Lab::start().await;
    lab.admin.mset((0..10_000).map(|n| (n, n)).collect::<Vec<_>>()).await.unwrap();
    let db = lab.connect("").await.with_timeout(secs(1));
    let mut keys = db.scan::<String>("*");
    keys.next().await.unwrap().unwrap();
    lab.server.stop();
    fails(soon(keys.try_collect::<Vec<_>>()).await, ErrorKind::Timeout);
}

#[tokio::test]
async fn a_scan_reports_a_key_that_is_not_text() {
    let (db, scope) = support::client().await;
    let key = [scope.key("").as_bytes(), b"\xff"].concat();
    db.set(&key, 1).await.unwrap();
    fails(db.scan::<String>(scope.key("*")).try_collect::<Vec<_>>().await, ErrorKind::Conversion);
    assert_eq!(db.scan::<Vec<u8>>(scope.key("*")).try_collect::<Vec<_>>().await.unwrap(), [key]);
}

#[tokio::test]
async fn an_error_line_that_is_not_text_is_still_an_error() {
    let (db, scope) = support::client().await;
    let key = [scope.key("").as_bytes(), b"\xff"].concat();
    let read = db.cmd::<Value>("XREADGROUP").arg(("GROUP", "g", "c", "STREAMS")).key(key).arg(">");
    assert_eq!(fails(read.await, ErrorKind::Server).code(), Some("NOGROUP"));
    db.ping().await.unwrap();
}

/// `IS_ARGS` is the inherent constant where `T: Args`, and the trait's otherwise.
struct Probe<T>(T);
trait NotArgs {
    const IS_ARGS: bool = false;
}
impl<T> NotArgs for Probe<T> {}
impl<T: redlatch::Args> Probe<T> {
    const IS_ARGS: bool = true;
}

#[test]
fn an_option_cannot_vanish_and_a_byte_cannot_pass_for_a_number() {
    let accepted = [
        Probe::<(&str, &str)>::IS_ARGS,
        Probe::<(&str, Option<&str>)>::IS_ARGS,
        Probe::<Option<&str>>::IS_ARGS,
        Probe::<u8>::IS_ARGS,
    ];
    assert_eq!(accepted, [true, false, false, false]);
}
