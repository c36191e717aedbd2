//! What was answered survives the loss of the primary, and the move of a slot.

use super::{HOUR, counts, hold, rules::check_odd_names, stocked};
use crate::support::{Pair, fails, ms, poll_once, soon, with_settings};
use futures::future::join_all;
use redlatch::{
    Client, Confirm, ErrorKind, Reserve,
    testing::{Cluster, Direction, Sentinel},
};

#[tokio::test]
async fn nothing_is_answered_that_the_replica_lacks_and_other_calls_go_on() {
    let pair = Pair::start().await;
    let db = pair.primary.connect("timeout=30s").await;
    let stock = stocked(&db, "s", 1).await;
    pair.replication.hold(Direction::Replies);
    let reserved = poll_once(hold(&stock, "o", 1)).await;
    pair.primary.until_blocked(1).await;
    db.set("shared", "is not held up").await.unwrap();

    // From a new connection, which has written nothing else.
    let other = pair.primary.connect("replicas=1").await.with_timeout(ms(2000)).stock("s");
    let (repeat, sold_out, added) = tokio::join!(
        other.reserve("o", "o", 1, HOUR),
        other.reserve("p", "p", 1, HOUR),
        other.add("first", 1),
    );
    for outcome in [repeat.map(drop), sold_out.map(drop), added.map(drop)] {
        assert!(fails(outcome, ErrorKind::NotReplicated).may_have_run());
    }
    pair.replication.release();
    assert_eq!(soon(reserved).await, 0);
    pair.replica.run("REPLICAOF NO ONE").await;
    assert_eq!(counts(&pair.replica.admin.stock("s")).await, [0, 1, 0]);
}

#[tokio::test]
async fn an_order_that_only_the_old_primary_had_is_made_again_on_the_new_one() {
    let mut pair = Pair::start().await;
    let stock = stocked(&pair.primary.connect("timeout=30s").await, "s", 5).await;
    hold(&stock, "paid", 2).await;
    assert_eq!(stock.confirm("paid").await.unwrap(), Confirm::Confirmed);
    pair.replication.hold(Direction::Replies);
    let reserved = poll_once(hold(&stock, "open", 1)).await;
    pair.primary.until_blocked(1).await;

    pair.primary.relay.redirect(pair.replica.server.addr());
    pair.primary.server.stop();
    pair.replica.run("REPLICAOF NO ONE").await;
    assert_eq!(soon(reserved).await, 2);
    assert_eq!(counts(&stock).await, [2, 1, 2]);
}

#[tokio::test]
async fn a_replica_answers_nothing() {
    let pair = Pair::start().await;
    stocked(&pair.primary.admin, "s", 5).await;
    let stock = pair.replica.admin.with_timeout(ms(2000)).stock("s");
    let error = fails(stock.available().await, ErrorKind::Timeout);
    assert!(error.to_string().contains("READONLY"), "{error}");
}

#[tokio::test]
async fn no_order_is_lost_while_sentinel_deposes_a_primary_that_goes_on_taking_writes() {
    let deployment = Sentinel::builder().sentinels(1).start().await.unwrap();
    deployment.hurry().await;
    let db = Client::connect(with_settings(&deployment.url(), "timeout=60s")).await.unwrap();
    let stock = stocked(&db, "s", 1_000_000).await;
    let (done, mut orders) = (std::cell::Cell::new(false), 0);
    let sell = async {
        while !done.get() {
            join_all((orders..orders + 10).map(|order| hold(&stock, order, 1))).await;
            orders += 10;
            tokio::time::sleep(ms(5)).await;
        }
    };
    let fail_over = async { (deployment.fail_over().await.unwrap(), done.set(true)).0 };
    let ((), primary) = tokio::join!(sell, fail_over);
    hold(&stock, "last", 1).await;
    let direct = Client::connect(deployment.servers()[primary].url() + "?replicas=0").await;
    assert_eq!(counts(&direct.unwrap().stock("s")).await, [999_999 - orders, orders + 1, 0]);
}

#[tokio::test]
async fn in_a_cluster_any_name_works_and_a_stock_follows_its_slot() {
    let cluster = Cluster::start().await.unwrap();
    let db = Client::connect(with_settings(&cluster.url(), "timeout=30s")).await.unwrap();
    check_odd_names(&db).await;

    let (stock, slot) = (stocked(&db, "tickets", 3).await, Cluster::slot_of("tickets"));
    hold(&stock, "before", 1).await;
    let next = (cluster.owner(slot).await.unwrap() + 1) % 3;
    let moving = cluster.begin_move(slot, next).await.unwrap();
    assert_eq!(hold(&stock, "at the start", 1).await, 1);
    moving.move_key("tickets:~st@@AN").await.unwrap();
    let (left, moved) = tokio::join!(hold(&stock, "halfway", 1), moving.finish());
    moved.unwrap();
    assert_eq!(left, 0);
    assert_eq!(stock.reserve("after", "c", 1, HOUR).await.unwrap(), Reserve::SoldOut { left: 0 });
    assert_eq!(counts(&stock).await, [0, 3, 0]);
}
