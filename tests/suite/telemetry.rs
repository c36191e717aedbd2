//! Spans, events and `Client::stats`.

use crate::support::{self, Fields, Lab, Trace, eventually, ms, next_gap, poll_once, secs, soon};
use futures::future::try_join_all;
use redlatch::{
    Client, Commit, Script, Stats,
    testing::{Direction, Sentinel},
};
use tracing::Level;

#[track_caller]
fn only(mut all: Vec<Fields>) -> Fields {
    assert_eq!(all.len(), 1, "{all:?}");
    all.remove(0)
}

#[track_caller]
fn assert_fields(fields: &Fields, expected: &[(&str, Option<&str>)]) {
    for (name, value) in expected {
        assert_eq!(fields.get(name), *value, "{name} of {fields:?}");
    }
}

#[tokio::test]
async fn a_call_has_one_span_with_the_names_of_opentelemetry() {
    let lab = Lab::start().await;
    let db = Client::connect(format!("{}/3", lab.server.url())).await.unwrap();
    let trace = Trace::start(Level::DEBUG);
    db.set("k", "v").await.unwrap();
    let port = lab.server.addr().port().to_string();
    assert_fields(
        &only(trace.take_spans()),
        &[
            ("otel.name", Some("SET")),
            ("otel.kind", Some("client")),
            ("otel.status_code", None),
            ("db.system.name", Some("redis")),
            ("db.namespace", Some("3")),
            ("db.operation.name", Some("SET")),
            ("db.operation.batch.size", None),
            ("server.address", Some("127.0.0.1")),
            ("server.port", Some(&port)),
        ],
    );
}

#[tokio::test]
async fn batches_scripts_and_watch_are_named() {
    let (db, scope) = support::client().await;
    let (key, script) = (&scope.key("k"), Script::new("return 1"));
    let trace = Trace::start(Level::DEBUG);
    db.pipeline([db.incr(key), db.incr(key), db.incr(key)]).await.unwrap();
    db.transaction((db.incr(key), db.del(key))).await.unwrap();
    db.eval::<i64>(&script, key, ()).await.unwrap();
    db.brpop::<String, String>(key, ms(2)).await.unwrap();
    db.check_and_set(db.exists(key), |_| Some(db.incr(key))).await.unwrap();
    let spans = trace.take_spans();
    let of = |field| spans.iter().map(|span| span.get(field).unwrap_or("-")).collect::<Vec<_>>();
    let names = ["PIPELINE INCR", "MULTI", "EVALSHA", "BRPOP", "PIPELINE EXISTS", "MULTI INCR"];
    assert_eq!(of("db.operation.name"), names);
    assert_eq!(of("db.operation.batch.size"), ["3", "2", "-", "-", "-", "-"]);
    assert_eq!(of("db.stored_procedure.name"), ["-", "-", script.sha1(), "-", "-", "-"]);
    assert_eq!(of("error.type"), ["-"; 6]);
}

#[tokio::test]
async fn a_failed_call_has_its_code_or_kind() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.set("text", "x").await.unwrap();
    let trace = Trace::start(Level::DEBUG);
    db.llen("text").await.unwrap_err();
    db.transaction((db.incr("n"), db.llen("text"))).await.unwrap_err();
    lab.relay.hold(Direction::Replies);
    db.with_timeout(ms(20)).ping().await.unwrap_err();
    let expected = [Some("WRONGTYPE"), Some("WRONGTYPE"), None];
    let spans = trace.take_spans();
    assert_eq!(spans.len(), expected.len());
    for (span, code) in spans.iter().zip(expected) {
        let kind = code.or(Some("Timeout"));
        let status = ("otel.status_code", Some("ERROR"));
        assert_fields(span, &[status, ("db.response.status_code", code), ("error.type", kind)]);
    }
}

#[tokio::test]
async fn spans_are_off_at_the_info_level_and_keep_the_order_of_calls_when_on() {
    let (db, scope) = support::client().await;
    for (level, spans) in [(Level::INFO, 0), (Level::DEBUG, 20)] {
        let (trace, key) = (Trace::start(level), scope.key(level));
        let counts = try_join_all((0..20).map(|_| db.incr(&key))).await.unwrap();
        assert_eq!(counts, (1..=20).collect::<Vec<_>>());
        assert_eq!(trace.take_spans().len(), spans);
    }
}

#[tokio::test]
async fn a_reconnect_and_a_retry_are_told_and_counted() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    let trace = Trace::start(Level::DEBUG);
    lab.relay.cut_before_reply("EXISTS");
    lab.relay.refuse(true);
    let read = async { db.exists("k").await.unwrap() };
    let mend = async {
        eventually("a dial fails", async || db.stats().failed_connects > 0).await;
        assert_eq!(db.stats().connections, 0);
        lab.relay.refuse(false);
    };
    tokio::join!(read, mend);

    let Stats { connections, connections_opened, connections_lost, retries, .. } = db.stats();
    assert_eq!((connections, connections_opened, connections_lost, retries), (1, 2, 1, 1));
    only(trace.take_spans());
    only(trace.events("retrying"));
    assert!(only(trace.events("connection lost")).get("cause").is_some());
    assert!(lab.url("").contains(only(trace.events("reconnected")).get("server").unwrap()));
    db.close().await;
    eventually("none is open", async || db.stats().connections == 0).await;
    assert_eq!(db.stats().connections_lost, 1);
}

#[tokio::test]
async fn pools_and_conflicts_are_counted() {
    let (_, scope) = support::client().await;
    let (db, key) = (scope.connect("watch_pool=1&timeout=30s").await, &scope.key("k"));
    let pool = || {
        let pool = db.stats().watch_pool;
        (pool.open, pool.in_use, pool.waiting)
    };
    let (mut first, mut second) = (db.watch(), db.watch());
    first.read(db.exists(key)).await.unwrap();
    let waiting = poll_once(second.read(db.exists(key))).await;
    assert_eq!(pool(), (1, 1, 1));
    drop(waiting);
    db.incr(key).await.unwrap();
    assert_eq!(first.commit(db.incr(key)).await.unwrap(), Commit::Retry);
    eventually("the connection is back", async || pool() == (1, 0, 0)).await;
    db.dedicated().exists(key).await.unwrap();
    assert_eq!((db.stats().conflicts, db.stats().blocking_pool.open), (1, 1));
}

#[tokio::test]
async fn gaps_are_told_once_each() {
    let lab = Lab::start().await;
    let db = lab.connect("subscription_buffer=1KiB").await;
    let trace = Trace::start(Level::WARN);
    let mut news = db.subscribe("news").await.unwrap();
    lab.run("CLIENT KILL TYPE pubsub").await;
    next_gap(&mut news).await;
    try_join_all((0..50).map(|_| lab.admin.publish("news", [0_u8; 200].as_slice()))).await.unwrap();
    news.subscribe("confirmed behind the messages").await.unwrap();
    let gaps = trace.events("subscription gap");
    let reasons: Vec<_> = gaps.iter().filter_map(|gap| gap.get("reason")).collect();
    assert_eq!((reasons, db.stats().gaps), (vec!["interrupted", "overflow"], 2));
}

#[tokio::test]
async fn a_lost_lock_is_told_and_a_released_one_is_not() {
    let lab = Lab::start().await;
    let db = lab.connect("lock_restart_delay=0s").await;
    let trace = Trace::start(Level::WARN);
    db.lock("kept").acquire().await.unwrap().release().await.unwrap();
    let guard = db.lock("taken").ttl(secs(1)).acquire().await.unwrap();
    lab.admin.del("taken").await.unwrap();
    soon(guard.lost()).await;
    eventually("the loss is counted", async || db.stats().locks_lost == 1).await;
    only(trace.events("lock lost"));
}

#[tokio::test]
async fn a_failover_names_both_primaries() {
    let sentinel = Sentinel::builder().sentinels(1).start().await.unwrap();
    let trace = Trace::start(Level::WARN);
    let db = Client::connect(sentinel.url()).await.unwrap();
    assert_eq!(db.stats().failovers, 0);
    let new = sentinel.fail_over().await.unwrap();
    eventually("the failover is counted", async || db.stats().failovers == 1).await;
    let [from, to] = [0, new].map(|server| sentinel.servers()[server].addr().to_string());
    assert_fields(&only(trace.events("failover")), &[("from", Some(&from)), ("to", Some(&to))]);
}

#[tokio::test]
async fn no_key_channel_or_value_is_told_even_where_the_server_names_it() {
    let lab = Lab::start().await;
    lab.run("ACL SETUSER app on >hunter2 ~* &* +@all").await;
    let trace = Trace::start(Level::TRACE);
    let db = lab.connect("username=app&password=hunter2&lock_restart_delay=0s").await;
    db.set("hunter2", "hunter2").await.unwrap();
    let script = Script::new("return redis.error_reply('no ' .. KEYS[1])");
    db.eval::<()>(&script, "hunter2", "hunter2").await.unwrap_err();
    db.cmd::<()>("XGROUP DESTROY").key("hunter2").arg("hunter2").await.unwrap_err();
    db.lock("hunter2:lock").acquire().await.unwrap().release().await.unwrap();
    let mut news = db.subscribe("hunter2").await.unwrap();
    lab.run("ACL SETUSER app resetchannels").await;
    // Redis 6.2 does not end the connection by itself.
    lab.relay.cut();
    next_gap(&mut news).await;
    let told = format!("{trace:?}");
    assert!(told.contains("NOPERM") && !told.contains("hunter2"), "{told}");
}
