use super::{
    Since, Table, Version,
    table::{BINARY, EMPTY, NONE},
};
use crate::support::{self, Lab, eventually, fails, secs};
use redlatch::{
    Client,
    ErrorKind::Server,
    Script,
    replies::{Library, OnDisk},
};
use std::time::SystemTime;

static GET: Script = Script::new("return redis.call('GET', KEYS[1]) .. ARGV[1]");
static SET: Script = Script::new("return redis.call('SET', KEYS[1], ARGV[1])");

const LIBRARY: &str = "#!lua name=new
redis.register_function('put', function(keys, args) return redis.call('SET', keys[1], args[1]) end)
redis.register_function{function_name='peek', description='reads', flags={'no-writes'},
  callback=function(keys) return redis.call('GET', keys[1]) end}";

/// A library named `old` with the function `two`, as Redis 7.0 dumps it.
const DUMP: &[u8] =
    b"\xf5@F#!lua name=old\nredis.register_function('two', function() return 2 end)\n\x00\x8d/\x97\xc7lE\x10\xde";

pub fn scripts<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [k] = &t.keys(["k"]);
    let unknown = &"0".repeat(40);
    t.is(db.eval::<String>(&SET, k, "a"), "OK");
    t.is(db.script_load(&GET), GET.sha1());
    t.is(db.script_exists([GET.sha1(), unknown]), [true, false]);
    t.is(db.script_exists(()), EMPTY);
    t.is(db.evalsha::<Vec<u8>>(GET.sha1(), k, BINARY), [b"a", BINARY].concat());
    t.fails(db.evalsha::<String>(unknown, k, ()), Server, "NOSCRIPT");

    t.since(Since::redis(7, 0));
    t.is(db.evalsha_ro::<String>(GET.sha1(), k, "b"), "ab");
    let uncached =
        &Script::from(format!("return redis.call('GET', KEYS[1]) -- {}", fastrand::u64(..)));
    t.is(db.eval_ro::<String>(uncached, k, ()), "a");
    t.fails(db.eval_ro::<String>(&SET, k, "c"), Server, "not allowed from read-only scripts");

    t.since(Since::valkey(8, 0));
    t.has(db.script_show(GET.sha1()), |source| source.ends_with(".. ARGV[1]"), true);
}

pub fn functions<'a>(db: &'a Client, t: &mut Table<'a>) {
    let names = |all: Vec<Library>| {
        super::table::sorted(Vec::from_iter(all.into_iter().map(|one| one.name)))
    };
    t.since(Since::redis(7, 0));
    t.is(db.function_load(LIBRARY), "new");
    t.fails(db.function_load(LIBRARY), Server, "already exists");
    t.is(db.function_load(LIBRARY).replace(), "new");
    t.is(db.fcall::<String>("put", "k", BINARY), "OK");
    t.is(db.fcall_ro::<Option<Vec<u8>>>("peek", "k", ()), Some(BINARY));
    t.fails(db.fcall_ro::<String>("put", "k", 1), Server, "write flag");
    t.has(db.function_dump(), |dump| dump.windows(8).any(|part| part == b"name=new"), true);
    t.is(db.function_restore(DUMP), ());
    t.fails(db.function_restore(DUMP), Server, "already exists");
    t.is(db.function_restore(DUMP).replace(), ());
    t.is(db.fcall::<i64>("two", (), ()), 2);
    t.has(db.function_list(), names, ["new", "old"]);
    let described = |mut all: Vec<Library>| {
        let library = all.pop().filter(|_| all.is_empty()).unwrap();
        let peek = library.functions.into_iter().find(|function| function.name == "peek").unwrap();
        (library.engine.to_uppercase(), library.code, peek.description, peek.flags)
    };
    t.has(
        db.function_list().matching("n*").with_code(),
        described,
        ("LUA", Some(LIBRARY), Some("reads"), ["no-writes"]),
    );
    let installed = |mut stats: redlatch::replies::FunctionStats| {
        (stats.running, stats.engines.pop_first().map(|(_, lua)| (lua.libraries, lua.functions)))
    };
    t.has(db.function_stats(), installed, (NONE, Some((2, 3))));
    t.is(db.function_restore(DUMP).flush(), ());
    t.conflicts(db.function_restore(DUMP).flush().replace());
    t.has(db.function_list(), names, ["old"]);
    t.is(db.function_delete("old"), ());
    t.fails(db.function_delete("old"), Server, "not found");
    let flush = || db.function_flush();
    for flush in [flush(), flush().in_background(), flush().in_foreground()] {
        t.is(db.function_load(LIBRARY), "new");
        t.is(flush, ());
        t.is(db.function_list(), EMPTY);
    }
}

pub fn administration<'a>(db: &'a Client, t: &mut Table<'a>) {
    t.is(db.ping(), ());
    t.is(db.echo::<Vec<u8>>(BINARY), BINARY);
    t.has(
        db.time(),
        |time| time > SystemTime::now() - secs(600) && time <= SystemTime::now(),
        true,
    );
    t.has(
        db.info(()),
        |info| (info.get::<String>("role"), info.get::<u32>("role")),
        (Some("master"), NONE),
    );
    t.has(
        db.info("clients"),
        |info| (info.get("blocked_clients"), info.get::<String>("role")) == (Some(0), None),
        true,
    );
    t.has(db.config_get("databas?s"), Vec::from_iter, [("databases", "16")]);
    t.has(db.config_get(()), Vec::from_iter, EMPTY);
    for flush in [db.flushdb(), db.flushall()] {
        for flush in [flush.clone(), flush.clone().in_background(), flush.in_foreground()] {
            t.is(db.set("k", 1), ());
            t.is(db.dbsize(), 1);
            t.is(flush, ());
            t.is(db.dbsize(), 0);
        }
    }
    t.conflicts(db.flushdb().in_background().in_foreground());
    for flush in
        [db.script_flush(), db.script_flush().in_background(), db.script_flush().in_foreground()]
    {
        t.is(db.script_load(&GET), GET.sha1());
        t.is(flush, ());
        t.is(db.script_exists(GET.sha1()), [false]);
    }
    t.is(db.publish("news", BINARY), 0);
    t.is(db.pubsub_channels::<String>("*"), EMPTY);
    t.is(db.pubsub_numsub::<String>(["a", "b"]), [("a", 0), ("b", 0)]);
    t.is(db.pubsub_numsub::<String>(()), EMPTY);
    t.is(db.pubsub_numpat(), 0);
    t.is(db.pipeline((db.incr("n"), db.wait(1, secs(0)))), (1, 0));

    t.since(Since::redis(7, 0));
    t.is(db.pubsub_shardchannels::<String>("*"), EMPTY);
    t.is(db.pubsub_shardnumsub::<String>("a"), [("a", 0)]);
    t.is(db.spublish("news", BINARY), 0);

    t.since(Since::redis(7, 2));
    t.is(db.pipeline(db.waitaof(false, 0, None)), OnDisk { local: false, replicas: 0 });
}

#[tokio::test]
async fn the_server_reports_its_subscribers() {
    let lab = Lab::start().await;
    let db = &lab.admin;
    let _listening = (db.subscribe("news").await.unwrap(), db.psubscribe("n*").await.unwrap());
    let report = (
        db.pubsub_channels::<String>("n*"),
        db.pubsub_numsub::<String>("news"),
        db.pubsub_numpat(),
    );
    assert_eq!(
        db.pipeline(report).await.unwrap(),
        (vec!["news".into()], vec![("news".into(), 1)], 1)
    );

    if Version::of(db).await.has(Since::redis(7, 0)) {
        let mut shard = db.ssubscribe("shard").await.unwrap();
        assert_eq!(db.pubsub_shardchannels::<String>("*").await.unwrap(), ["shard"]);
        assert_eq!(db.pubsub_shardnumsub("shard").await.unwrap(), [("shard".to_owned(), 1)]);
        assert_eq!(db.spublish("shard", "hello").await.unwrap(), 1);
        assert_eq!(support::next_text(&mut shard).await, "hello");
    }
}

#[tokio::test]
async fn a_function_that_never_returns_can_be_seen_and_killed() {
    let lab = Lab::with(redlatch::testing::Server::builder().arg("lua-time-limit", 10)).await;
    let (db, observer) = (&lab.admin, lab.connect("timeout=30s").await);
    if !Version::of(db).await.has(Since::redis(7, 0)) {
        let error = fails(db.function_kill().await, Server);
        return assert!(error.to_string().contains("lacks the command"), "{error}");
    }
    assert_eq!(fails(db.function_kill().await, Server).code(), Some("NOTBUSY"));
    db.function_load(
        "#!lua name=l\nredis.register_function('spin', function() while true do end end)",
    )
    .await
    .unwrap();
    let stop = async {
        eventually("it runs", async || observer.function_stats().await.unwrap().running.is_some())
            .await;
        let running = observer.function_stats().await.unwrap().running.unwrap();
        assert_eq!((&*running.name, running.command.len()), ("spin", 3));
        assert!(!running.duration.is_zero());
        db.function_kill().await.unwrap();
    };
    let (spun, ()) = tokio::join!(db.fcall::<()>("spin", (), ()), stop);
    assert!(fails(spun, Server).to_string().contains("killed"));
}
