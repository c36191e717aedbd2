//! The server behind an address becomes a replica, as in a managed failover.

use crate::support::{Lab, eventually, fails, full_text, secs, soon};
use redlatch::{ErrorKind, Script, testing::Direction};

static INCREMENT: Script = Script::new("return redis.call('INCR', KEYS[1])");

/// Makes the server a replica of a primary that never answers, and keeps its clients connected.
async fn demote(lab: &Lab) -> Lab {
    let primary = Lab::start().await;
    primary.relay.hold(Direction::Requests);
    lab.run(&format!("REPLICAOF 127.0.0.1 {}", primary.relay.addr().port())).await;
    primary
}

#[tokio::test]
async fn writes_follow_the_address_to_the_new_primary_after_a_failover() {
    for kind in ["command", "transaction", "script", "dedicated"] {
        let lab = Lab::start().await;
        let db = lab.connect("timeout=30s").await;
        let dedicated = db.dedicated();
        dedicated.ping().await.unwrap();
        let primary = demote(&lab).await;
        lab.relay.redirect(primary.server.addr());
        let write = match kind {
            "command" => db.incr("n"),
            "transaction" => db.transaction(db.incr("n")),
            "script" => db.eval(&INCREMENT, "n", ()),
            _ => dedicated.incr("n"),
        };
        // An error from inside a script does not prove that nothing ran, so its caller has to repeat it.
        eventually("the write succeeds", async || {
            let refused = |error: &redlatch::Error| {
                kind == "script" && error.to_string().contains("READONLY")
            };
            write
                .clone()
                .await
                .inspect_err(|error| assert!(refused(error), "{kind}: {error}"))
                .is_ok()
        })
        .await;
        assert_eq!(primary.admin.get("n").await.unwrap(), Some(1), "{kind}");
    }
}

#[tokio::test]
async fn a_server_that_stays_read_only_is_named_and_not_flooded_with_connections() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let _primary = demote(&lab).await;
    let hasty = db.with_timeout(secs(1));
    for result in futures::future::join_all((0..100).map(|_| hasty.incr("n"))).await {
        let error = result.unwrap_err();
        assert!(full_text(&error).contains("READONLY"), "{error}");
    }
    assert!(lab.relay.total_links() < 30, "{} connections", lab.relay.total_links());
    assert_eq!(db.get::<i64>("n").await.unwrap(), None);
}

#[tokio::test]
async fn a_refused_command_is_retried_without_its_neighbours() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    let primary = demote(&lab).await;
    lab.relay.redirect(primary.server.addr());
    lab.relay.record();
    let batch = (db.publish("news", "once"), db.incr("n"), db.get::<i64>("other"), db.incr("n"));
    assert_eq!(db.pipeline(batch).await.unwrap(), (0, 1, None, 2));
    assert_eq!((lab.relay.times_sent("PUBLISH"), lab.relay.times_sent("other")), (1, 1));
}

#[tokio::test]
async fn a_refused_command_fails_if_a_later_one_on_its_key_has_run() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    let primary = demote(&lab).await;
    lab.relay.redirect(primary.server.addr());
    let error = fails(db.pipeline((db.incr("n"), db.get::<i64>("n"))).await, ErrorKind::Server);
    assert_eq!((error.code(), error.index()), (Some("READONLY"), Some(0)));
    assert!(!primary.admin.exists("n").await.unwrap());
}

#[tokio::test]
async fn an_optimistic_transaction_starts_over_on_the_new_primary() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    let double = || db.check_and_set(db.get::<i64>("n"), |n| Some(db.incrby("n", n.unwrap_or(1))));
    assert_eq!(double().await.unwrap(), Some(1));
    let primary = demote(&lab).await;
    primary.admin.set("n", 50).await.unwrap();
    lab.relay.redirect(primary.server.addr());
    assert_eq!(double().await.unwrap(), Some(100));
}

#[tokio::test]
async fn a_blocked_pop_moves_to_the_new_primary() {
    let (lab, primary) = (Lab::start().await, Lab::start().await);
    let db = lab.connect("timeout=30s").await;
    primary.admin.rpush("q", 7).await.unwrap();
    let fail_over = async {
        // Late slices are long, which makes it all but certain that the pop is blocked just then.
        eventually("the pop has waited", async || lab.calls("blpop").await >= 3).await;
        lab.relay.redirect(primary.server.addr());
        demote(&lab).await
    };
    let (popped, _) = soon(async { tokio::join!(db.blpop("q", None), fail_over) }).await;
    assert_eq!(popped.unwrap(), Some(("q".to_owned(), 7)));
}

#[tokio::test]
async fn a_blocked_read_of_new_entries_fails_rather_than_skip_some() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let fail_over = async {
        lab.until_blocked(1).await;
        demote(&lab).await
    };
    let read = db.cmd::<redlatch::Value>("XREAD BLOCK 0 STREAMS").key("x").arg("$");
    let (read, _) = soon(async { tokio::join!(read, fail_over) }).await;
    assert_eq!(fails(read, ErrorKind::Server).code(), Some("UNBLOCKED"));
}
