//! URLs, settings, credentials and the handshake.

use crate::support::{Lab, eventually, fails, full_text, ms, poll_once, secs, soon, with_settings};
use redlatch::{
    Client, Config, ErrorKind, Protocol, Result, Value,
    testing::{Direction, Server},
};

async fn connect(url: String) -> Result<Client> {
    soon(Client::connect(with_settings(&url, ""))).await
}

/// What the server knows of the client's connection, as `field=value` words.
async fn described(db: &Client) -> Vec<String> {
    db.cmd::<String>("CLIENT INFO").await.unwrap().split_whitespace().map(str::to_owned).collect()
}

async fn assert_described(db: &Client, facts: &[&str]) {
    let described = described(db).await;
    assert!(
        facts.iter().all(|fact| described.iter().any(|word| word == fact)),
        "{facts:?} not in {described:?}"
    );
}

async fn speaks_resp3(db: &Client) -> bool {
    matches!(db.cmd::<Value>("HGETALL").key("missing").await.unwrap(), Value::Map(_))
}

#[tokio::test]
async fn a_url_gives_user_password_database_and_settings_to_every_connection() {
    let lab = Lab::start().await;
    lab.admin
        .cmd::<()>("ACL SETUSER")
        .arg(["shop@eu", "on", ">p@ss:w/rd#%?", "~*", "+@all"])
        .await
        .unwrap();
    for scheme in ["redis", "valkey"] {
        let url = format!(
            "{scheme}://shop%40eu:p%40ss%3Aw%2Frd%23%25%3F@{}/4?client_name=till",
            lab.relay.addr()
        );
        let db = connect(url).await.unwrap();
        for _ in 0..2 {
            assert_described(&db, &["user=shop@eu", "db=4", "name=till"]).await;
            assert_described(&db.dedicated(), &["user=shop@eu", "db=4", "name=till"]).await;
            lab.relay.cut();
            db.ping().await.unwrap();
            db.dedicated().ping().await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_password_works_without_a_user_and_with_spaces() {
    let server = Server::builder().arg("requirepass", "open sesame").start().await.unwrap();
    let addr = server.addr();
    for url in [
        format!("redis://:open%20sesame@{addr}"),
        format!("redis://default:open%20sesame@{addr}/"),
        format!("redis://{addr}?password=open%20sesame"),
    ] {
        assert_described(&connect(url).await.unwrap(), &["user=default", "db=0"]).await;
    }
}

#[tokio::test]
async fn setters_do_what_a_url_does() {
    let lab = Lab::start().await;
    lab.run("ACL SETUSER shop on >word ~* +@all").await;
    let config = Config::new("127.0.0.1", lab.server.addr().port())
        .username("shop")
        .password("word")
        .database(3)
        .client_name("till")
        .protocol(Protocol::Resp2)
        .timeout(secs(30));
    let db = Client::connect(config).await.unwrap();
    assert_described(&db, &["user=shop", "db=3", "name=till"]).await;
    assert!(!speaks_resp3(&db).await);
}

#[tokio::test]
async fn resp3_is_the_default_and_resp2_can_be_asked_for() {
    let server = Server::start().await.unwrap();
    assert!(speaks_resp3(&Client::connect(server.url()).await.unwrap()).await);
    assert!(!speaks_resp3(&Client::connect(server.url() + "?protocol=2").await.unwrap()).await);
}

#[tokio::test]
async fn every_setting_is_a_url_parameter() {
    let server = Server::start().await.unwrap();
    let settings = "database=2&timeout=30s&connect_timeout=2500ms&watch_pool=2&blocking_pool=3&idle_timeout=1m\
        &max_connection_age=1h&request_budget=1MiB&max_reply_size=2MiB&subscription_buffer=4096&minimal_handshake=false";
    assert_described(&connect(format!("{}?{settings}", server.url())).await.unwrap(), &["db=2"])
        .await;
}

#[tokio::test]
async fn a_bad_url_is_refused_with_its_cause() {
    for (url, cause) in [
        ("http://127.0.0.1", "redis://"),
        ("redis://127.0.0.1:99999", "port"),
        ("redis://127.0.0.1/shop", "database"),
        ("redis://127.0.0.1/-1", "database"),
        ("redis://127.0.0.1?timeuot=1s", "timeuot"),
        ("redis://127.0.0.1?timeout=soon", "timeout"),
        ("redis://127.0.0.1?timeout=5", "timeout"),
        ("redis://127.0.0.1?protocol=4", "protocol"),
        ("redis://127.0.0.1?watch_pool=0", "watch_pool"),
        ("redis://127.0.0.1?request_budget=lots", "request_budget"),
        ("", "URL"),
    ] {
        let Err(error) = Client::lazy(url) else { panic!("{url} was accepted") };
        assert_eq!(error.kind(), ErrorKind::Config, "{url}");
        assert!(full_text(&error).contains(cause), "{url}: {error}");
    }
}

#[tokio::test]
async fn an_ipv6_address_is_written_in_brackets() {
    let server = Server::builder().ipv6().start().await.unwrap();
    let port = server.addr().port();
    assert_described(&connect(format!("redis://[::1]:{port}/1")).await.unwrap(), &["db=1"]).await;
    Client::connect(Config::new("::1", port)).await.unwrap().ping().await.unwrap();
}

#[tokio::test]
async fn every_address_of_a_name_is_tried() {
    let addresses: Vec<_> = tokio::net::lookup_host("localhost:0").await.unwrap().collect();
    assert!(!addresses.is_empty());
    for address in addresses {
        let server = if address.is_ipv6() { Server::builder().ipv6() } else { Server::builder() }
            .start()
            .await
            .unwrap();
        connect(format!("redis://localhost:{}", server.addr().port()))
            .await
            .unwrap()
            .ping()
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn wrong_credentials_fail_at_once_on_every_kind_of_connection() {
    let server = Server::builder().arg("requirepass", "right").start().await.unwrap();
    for credentials in ["", ":wrong@", "nobody:right@"] {
        let url = with_settings(&format!("redis://{credentials}{}", server.addr()), "timeout=1h");
        fails(soon(Client::connect(&url)).await, ErrorKind::Auth);
        let db = Client::lazy(&url).unwrap();
        assert!(!fails(soon(db.incr("n")).await, ErrorKind::Auth).may_have_run());
        fails(soon(db.brpop::<String, String>("q", None)).await, ErrorKind::Auth);
        fails(soon(db.watch().read(db.get::<i64>("n"))).await, ErrorKind::Auth);
        fails(soon(db.subscribe("news")).await, ErrorKind::Auth);
    }
}

#[tokio::test]
async fn a_client_recovers_once_its_password_is_accepted_again() {
    let lab = Lab::start().await;
    lab.run("ACL SETUSER shop on >word ~* +@all").await;
    let db = connect(format!("redis://shop:word@{}", lab.relay.addr())).await.unwrap();
    lab.run("ACL SETUSER shop off").await;
    lab.relay.cut();
    fails(db.ping().await, ErrorKind::Auth);
    lab.run("ACL SETUSER shop on").await;
    eventually("the client works again", async || db.ping().await.is_ok()).await;
}

#[tokio::test]
async fn nothing_runs_behind_a_failed_handshake() {
    let lab = Lab::start().await;
    let addr = lab.server.addr();
    for (url, cause) in [
        (format!("redis://nobody:wrong@{addr}"), "WRONGPASS"),
        (format!("redis://{addr}/99"), "DB index"),
    ] {
        let db = Client::lazy(with_settings(&url, "timeout=1h")).unwrap();
        let error = soon(db.incr("n")).await.unwrap_err();
        assert!(!error.may_have_run() && full_text(&error).contains(cause), "{error}");
    }
    assert_eq!(lab.calls("incr").await, 0);
}

#[tokio::test]
async fn a_user_with_the_fewest_permissions_can_connect() {
    let lab = Lab::start().await;
    lab.run("ACL SETUSER reader on >word ~* +get").await;
    let db = connect(format!("redis://reader:word@{}", lab.server.addr())).await.unwrap();
    assert_eq!(db.get::<i64>("k").await.unwrap(), None);
    let error = db.incr("k").await.unwrap_err();
    assert_eq!((error.code(), error.may_have_run()), (Some("NOPERM"), false));
}

#[tokio::test]
async fn a_server_without_hello_client_info_or_config_is_usable() {
    for password in ["", "right"] {
        let disable = |server: redlatch::testing::ServerBuilder, name| {
            server.args("rename-command", [name, ""])
        };
        let server = ["HELLO", "CLIENT", "INFO", "CONFIG", "COMMAND"]
            .into_iter()
            .fold(Server::builder(), disable);
        let server = server.arg("requirepass", password).start().await.unwrap();
        let db = connect(format!("redis://:{password}@{}/1?client_name=till", server.addr()))
            .await
            .unwrap();
        assert!(!speaks_resp3(&db).await);
        assert_eq!(db.transaction(db.rpush("q", 7)).await.unwrap(), 1);
        assert_eq!(db.brpop("q", None).await.unwrap(), Some(("q".to_owned(), 7)));
        assert_eq!(
            db.check_and_set(db.exists("n"), |_| Some(db.incr("n"))).await.unwrap(),
            Some(1)
        );
        let _news = db.subscribe("news").await.unwrap();
        assert_eq!(db.publish("news", 1).await.unwrap(), 1);
        if !password.is_empty() {
            fails(connect(format!("redis://:wrong@{}", server.addr())).await, ErrorKind::Auth);
            fails(connect(server.url()).await, ErrorKind::Auth);
        }
    }
}

#[tokio::test]
async fn a_proxy_that_hangs_up_on_extras_is_usable() {
    let lab = Lab::with(Server::builder().arg("requirepass", "right")).await;
    for command in ["HELLO", "CLIENT", "INFO", "CONFIG"] {
        lab.relay.ban(command);
    }
    let db = connect(format!("redis://:right@{}/1", lab.relay.addr())).await.unwrap();
    assert_eq!(db.incr("n").await.unwrap(), 1);
    fails(connect(format!("redis://:wrong@{}", lab.relay.addr())).await, ErrorKind::Auth);
}

#[tokio::test]
async fn a_handshake_cut_by_chance_does_not_give_up_resp3_for_good() {
    let lab = Lab::start().await;
    lab.relay.cut_before_request("HELLO");
    let db = lab.connect("protocol=3").await;
    eventually("a later connection speaks RESP3", async || {
        lab.relay.cut();
        speaks_resp3(&db).await
    })
    .await;
}

#[tokio::test]
async fn a_minimal_handshake_sends_only_auth_and_select() {
    let lab = Lab::with(Server::builder().arg("requirepass", "word")).await;
    lab.relay.record();
    let db =
        Client::connect(format!("redis://:word@{}/1?minimal_handshake=true", lab.relay.addr()))
            .await
            .unwrap();
    db.incr("n").await.unwrap();
    let sent = lab.relay.recorded().concat();
    let words: Vec<&str> = sent.lines().filter(|line| !line.starts_with(['*', '$'])).collect();
    assert_eq!(words, ["AUTH", "word", "SELECT", "1", "INCR", "n"]);
}

#[tokio::test]
async fn a_full_server_is_named_and_tried_until_it_has_room() {
    let server = Server::builder().arg("maxclients", 1).start().await.unwrap();
    let occupant = connect(server.url()).await.unwrap();
    let db = Client::lazy(with_settings(&server.url(), "timeout=30s")).unwrap();
    eventually("a timeout names the cause", async || {
        let error = fails(db.with_timeout(ms(100)).incr("n").await, ErrorKind::Timeout);
        assert!(!error.may_have_run());
        full_text(&error).contains("max number of clients")
    })
    .await;
    let write = poll_once(db.incr("n")).await;
    occupant.close().await;
    assert_eq!(write.await.unwrap(), 1);
}

#[tokio::test]
async fn a_full_server_is_a_refusal_even_when_no_handshake_was_sent() {
    let lab = Lab::with(Server::builder().arg("maxclients", 1)).await;
    lab.admin.ping().await.unwrap();
    let db = Client::lazy(lab.url("minimal_handshake=true&timeout=30s")).unwrap();
    let make_room = async {
        eventually("the client is turned away", async || {
            lab.info("rejected_connections").await >= 2
        })
        .await;
        lab.run("CONFIG SET maxclients 10").await;
    };
    assert_eq!(tokio::join!(db.get::<i64>("n"), make_room).0.unwrap(), None);
}

#[tokio::test]
async fn callers_who_give_up_sooner_than_a_handshake_takes_still_fill_the_pool() {
    let lab = Lab::start().await;
    let db = lab.connect("connect_timeout=30s&blocking_pool=1").await.dedicated();
    lab.relay.hold(Direction::Replies);
    assert!(tokio::time::timeout(ms(20), db.ping()).await.is_err());
    lab.until_open(2).await;
    lab.relay.release();
    db.ping().await.unwrap();
    assert_eq!(lab.relay.total_links(), 2);
}

#[tokio::test]
async fn a_pool_dials_a_few_connections_at_a_time() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s&connect_timeout=30s").await.dedicated();
    lab.relay.hold(Direction::Replies);
    let calls = poll_once(futures::future::try_join_all((0..30).map(|_| db.ping()))).await;
    lab.until_open(1 + 8).await;
    tokio::time::sleep(ms(50)).await;
    assert_eq!(lab.relay.total_links(), 1 + 8);
    lab.relay.release();
    calls.await.unwrap();
}

#[tokio::test]
async fn after_a_failure_a_pool_dials_one_connection_at_a_time() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s&connect_timeout=30s").await.dedicated();
    lab.relay.refuse(true);
    let mut first = poll_once(db.ping()).await;
    tokio::select! {
        outcome = &mut first => panic!("{outcome:?}"),
        () = eventually("a dial fails", async || db.stats().failed_connects > 0) => {}
    }
    lab.relay.hold(Direction::Replies);
    lab.relay.refuse(false);
    let calls = poll_once(futures::future::try_join_all((0..5).map(|_| db.ping()))).await;
    let watch = async {
        lab.until_open(1 + 1).await;
        tokio::time::sleep(ms(50)).await;
        assert_eq!(lab.relay.open_links(), 1 + 1);
        lab.relay.release();
    };
    let (first, calls, ()) = tokio::join!(first, calls, watch);
    first.and(calls).unwrap();
}
