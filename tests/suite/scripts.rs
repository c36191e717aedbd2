//! Lua scripts.

use crate::support::{self, Lab, eventually, fails, secs, soon};
use redlatch::{ErrorKind, Script, Value, testing::Server};

static INCREMENT: Script = Script::new("return redis.call('INCR', KEYS[1]) -- the body");

#[tokio::test]
async fn a_script_gets_its_keys_and_arguments_in_order() {
    static ECHO: Script = Script::new("return {KEYS[1], KEYS[2], ARGV[1], ARGV[2]}");
    let (db, scope) = support::client().await;
    let [a, b] = &scope.keys(["a", "b"]);
    assert_eq!(
        db.eval::<Vec<String>>(&ECHO, [a, b], ("", 2)).await.unwrap(),
        [a.as_str(), b, "", "2"]
    );
}

#[tokio::test]
async fn a_script_deducts_stock_only_while_there_is_enough() {
    static DEDUCT: Script = Script::new(
        "if tonumber(redis.call('GET', KEYS[1])) < tonumber(ARGV[1]) then return 0 end
         redis.call('DECRBY', KEYS[1], ARGV[1])
         return 1",
    );
    let (db, scope) = support::client().await;
    let stock = &scope.key("stock");
    db.set(stock, 15).await.unwrap();
    for expected in [1, 0] {
        assert_eq!(db.eval::<i64>(&DEDUCT, stock, 10).await.unwrap(), expected);
        assert_eq!(db.get(stock).await.unwrap(), Some(5));
    }
}

#[tokio::test]
async fn results_convert_to_what_the_caller_asks_for() {
    let (db, _scope) = support::client().await;
    let returning = |value: &str| Script::from(format!("return {value}"));
    assert_eq!(db.eval::<i64>(&returning("42"), (), ()).await.unwrap(), 42);
    assert_eq!(db.eval::<String>(&returning("'text'"), (), ()).await.unwrap(), "text");
    assert_eq!(db.eval::<Vec<u32>>(&returning("{1, '2'}"), (), ()).await.unwrap(), [1, 2]);
    assert_eq!(db.eval::<Option<i64>>(&returning("false"), (), ()).await.unwrap(), None);
    assert!(db.eval::<bool>(&returning("true"), (), ()).await.unwrap());

    let nested = returning("{1, {'a', {2}}}");
    assert_eq!(
        db.eval::<(i64, (String, Vec<i64>))>(&nested, (), ()).await.unwrap(),
        (1, ("a".into(), vec![2]))
    );
    let inner = Value::Array(vec![Value::Bytes("a".into()), Value::Array(vec![Value::Int(2)])]);
    assert_eq!(
        db.eval::<Value>(&nested, (), ()).await.unwrap(),
        Value::Array(vec![Value::Int(1), inner])
    );
}

#[tokio::test]
async fn an_error_nested_in_a_result_is_an_error() {
    static NESTED: Script = Script::new("return {1, {{err = 'OOPS deep inside'}}, 3}");
    let (db, _scope) = support::client().await;
    let error = fails(db.eval::<(i64, Vec<i64>, i64)>(&NESTED, (), ()).await, ErrorKind::Server);
    assert_eq!(error.code(), Some("OOPS"));
    db.ping().await.unwrap();
}

#[tokio::test]
async fn a_script_that_fails_after_writing_has_run_once() {
    let (db, scope) = support::client().await;
    let failures = [
        "error('boom')",
        "return {err = 'LOADING my own words'}",
        "return {err = 'NOSCRIPT my own words'}",
    ];
    for (index, failure) in failures.iter().enumerate() {
        let key = &scope.key(index);
        let script = Script::from(format!("redis.call('INCR', KEYS[1]) {failure}"));
        for runs in 1..=2 {
            let error = fails(db.eval::<Value>(&script, key, ()).await, ErrorKind::Server);
            assert!(error.may_have_run(), "{failure}");
            assert_eq!(db.get(key).await.unwrap(), Some(runs), "{failure}");
        }
    }
}

#[tokio::test]
async fn scripts_are_loaded_found_run_by_digest_and_flushed() {
    let lab = Lab::start().await;
    let db = &lab.admin;
    let digest = db.script_load(&INCREMENT).await.unwrap();
    assert_eq!(digest, INCREMENT.sha1());
    assert_eq!(lab.calls("incr").await, 0);
    assert_eq!(db.script_exists([&digest, &"0".repeat(40)]).await.unwrap(), [true, false]);
    assert_eq!(db.evalsha::<i64>(&digest, "n", ()).await.unwrap(), 1);

    db.script_flush().await.unwrap();
    assert_eq!(db.script_exists(&digest).await.unwrap(), [false]);
    let error = fails(db.evalsha::<i64>(&digest, "n", ()).await, ErrorKind::Server);
    assert_eq!((error.code(), error.may_have_run()), (Some("NOSCRIPT"), false));
}

#[tokio::test]
async fn a_client_kills_the_script_that_its_own_connection_waits_for() {
    static ENDLESS: Script = Script::new("while true do end");
    let lab = Lab::with(Server::builder().arg("lua-time-limit", 10)).await;
    // A busy server refuses SELECT and CLIENT SETNAME, which a new connection would send.
    let db = lab.connect("db=2&client_name=app").await.with_timeout(secs(30));
    assert_eq!(fails(db.script_kill().await, ErrorKind::Server).code(), Some("NOTBUSY"));
    let db = lab.connect("db=2&client_name=app").await.with_timeout(secs(30));
    let kill = async {
        eventually("the script runs", async || {
            lab.server.log().unwrap().contains("script detected")
        })
        .await;
        db.script_kill().await.unwrap();
    };
    let (killed, ()) = soon(async { tokio::join!(db.eval::<()>(&ENDLESS, (), ()), kill) }).await;
    assert!(fails(killed, ErrorKind::Server).to_string().contains("killed"));
    db.set("k", 1).await.unwrap();
    assert!(!lab.admin.exists("k").await.unwrap());
}

#[tokio::test]
async fn a_lone_call_sends_the_body_only_when_the_server_lacks_it() {
    let mut lab = Lab::start().await;
    let db = lab.connect("").await;
    lab.relay.record();
    let call = async || db.eval::<i64>(&INCREMENT, "n", ()).await.unwrap();
    assert_eq!([call().await, call().await, call().await], [1, 2, 3]);
    assert_eq!((lab.relay.times_sent("EVALSHA"), lab.relay.times_sent("the body")), (3, 1));

    lab.run("SCRIPT FLUSH").await;
    assert_eq!([call().await, call().await], [4, 5]);
    assert_eq!(lab.relay.times_sent("the body"), 2);

    lab.server.restart_empty().await.unwrap();
    db.ping().await.unwrap();
    assert_eq!(call().await, 1);
}

#[tokio::test]
async fn a_flushed_cache_cannot_leave_a_batch_half_applied_or_reordered() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let script = || db.eval::<i64>(&INCREMENT, "n", ());
    let batch = || [db.incr("n"), script(), db.incr("n"), script()];
    for run in [db.transaction(batch()), db.pipeline(batch()), db.pipeline(db.transaction(batch()))]
    {
        script().await.unwrap();
        lab.run("SCRIPT FLUSH").await;
        lab.run("DEL n").await;
        lab.relay.record();
        assert_eq!(run.await.unwrap(), [1, 2, 3, 4]);
        assert_eq!(lab.relay.times_sent("the body"), 1);
    }
}

#[tokio::test]
async fn a_script_in_an_aborted_transaction_still_works_later_in_the_pipeline() {
    let lab = Lab::start().await;
    let db = &lab.admin;
    let script = || db.eval::<i64>(&INCREMENT, "n", ());
    let aborted = db.transaction((script(), db.cmd::<()>("GET"))).catch();
    let (failed, later) =
        db.pipeline((aborted, db.transaction([db.incr("n"), script()]))).await.unwrap();
    fails(failed, ErrorKind::Server);
    assert_eq!(later, [1, 2]);
}

#[tokio::test]
async fn a_batch_of_more_scripts_than_the_server_caches_runs_whole() {
    let lab = Lab::start().await;
    let db = &lab.admin;
    let scripts: Vec<Script> = (0..600).map(|n| Script::from(format!("return {n}"))).collect();
    let calls: Vec<_> =
        scripts.iter().chain(&scripts).map(|script| db.eval::<i64>(script, (), ())).collect();
    assert_eq!(db.transaction(calls).await.unwrap(), (0..600).chain(0..600).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_script_call_is_not_sent_again_behind_a_caller_who_has_gone() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    lab.relay.hold_replies_after("EVALSHA");
    tokio::select! {
        result = db.eval::<i64>(&INCREMENT, "n", ()) => panic!("{result:?}"),
        () = eventually("the digest is refused", async || lab.calls("evalsha").await == 1) => {}
    }
    lab.relay.release();
    db.ping().await.unwrap();
    assert!(!db.exists("n").await.unwrap());
}
