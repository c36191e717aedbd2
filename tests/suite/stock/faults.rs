//! Lost replies, outages, and servers that are full, restricted or may evict.

use super::{HOUR, counts, hold, stocked, store_overdue_holds};
use crate::support::{Lab, eventually, fails, full_text, ms, poll_once, soon};
use redlatch::{Client, Confirm, ErrorKind, Reserve, testing::Server};

#[tokio::test]
async fn every_call_outlives_a_lost_reply_and_a_flushed_script() {
    let lab = Lab::start().await;
    let stock = stocked(&lab.connect("timeout=30s").await, "s", 10).await;
    let links = lab.relay.total_links();
    lab.relay.cut_before_reply("d:second");
    assert_eq!(stock.add("second", 5).await.unwrap(), 15);
    lab.relay.cut_before_reply("o:paid");
    assert_eq!(hold(&stock, "paid", 2).await, 13);
    lab.relay.cut_before_reply("o:paid");
    assert_eq!(stock.confirm("paid").await.unwrap(), Confirm::Confirmed);
    lab.run("SCRIPT FLUSH").await;
    assert_eq!(hold(&stock, "dropped", 3).await, 10);
    lab.relay.cut_before_reply("o:dropped");
    assert_eq!(stock.cancel("dropped").await.unwrap(), 3);
    assert_eq!(stock.cancel("dropped").await.unwrap(), 0);
    assert_eq!(counts(&stock).await, [13, 0, 2]);
    assert!(lab.relay.total_links() >= links + 4);
}

#[tokio::test]
async fn a_repeated_clear_spares_the_sale_that_has_opened_since() {
    let lab = Lab::start().await;
    let stock = stocked(&lab.connect("timeout=30s").await, "{s}", 10).await;
    let created: String = lab.admin.hget("{s}:~st@@@@", "created").await.unwrap().unwrap();
    lab.relay.hold_replies_after(created);
    let clear = poll_once(stock.clear()).await;
    let direct = lab.admin.stock("{s}");
    eventually("the stock is gone", async || direct.available().await.unwrap() == 0).await;
    store_overdue_holds(&lab.admin, "{s}", 10_000).await;
    lab.relay.cut();
    soon(clear).await.unwrap();
    assert_eq!(stock.available().await.unwrap(), 10_000);
}

#[tokio::test]
async fn a_call_given_up_during_an_outage_is_not_sent_with_the_others() {
    let lab = Lab::start().await;
    stocked(&lab.admin, "s", 10).await;
    lab.relay.refuse(true);
    let db = Client::lazy(lab.url("timeout=30s")).unwrap();
    let (stock, hurried) = (db.stock("s"), db.with_timeout(ms(1000)).stock("s"));
    let patient = poll_once(hold(&stock, "patient", 1)).await;
    let dropped = poll_once(hold(&stock, "dropped", 1)).await;
    let error = fails(hurried.reserve("hasty", "c", 1, HOUR).await, ErrorKind::Timeout);
    assert!(!error.may_have_run() && error.find_cause::<redlatch::Error>().is_some(), "{error}");
    drop(dropped);
    lab.relay.refuse(false);
    assert_eq!(soon(patient).await, 9);
    assert_eq!(counts(&stock).await, [9, 1, 0]);
}

#[tokio::test]
async fn a_call_dropped_during_an_outage_leaves_no_task_that_goes_on_dialling() {
    let mut server = Server::start().await.unwrap();
    server.stop();
    let stock = Client::lazy(server.url() + "?timeout=1h").unwrap().stock("s");
    assert!(tokio::time::timeout(ms(50), stock.available()).await.is_err());
    drop(stock);
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    eventually("every task ends", async || tasks() == 0).await;
}

#[tokio::test]
async fn a_sale_outlives_a_crash_of_a_server_that_syncs_every_write() {
    let server = Server::builder().arg("appendonly", "yes").arg("appendfsync", "always");
    let mut lab = Lab::with(server).await;
    let stock = stocked(&lab.connect("timeout=30s").await, "s", 10).await;
    hold(&stock, "paid", 2).await;
    hold(&stock, "open", 3).await;
    assert_eq!(stock.confirm("paid").await.unwrap(), Confirm::Confirmed);
    lab.server.restart().await.unwrap();
    assert_eq!(counts(&stock).await, [5, 3, 2]);
    assert_eq!(hold(&stock, "open", 3).await, 5);
}

#[tokio::test]
async fn a_server_that_may_evict_is_refused() {
    let server = Server::builder().arg("maxmemory", "1gb").arg("maxmemory-policy", "allkeys-lru");
    let lab = Lab::with(server).await;
    let error = fails(lab.connect("").await.stock("s").add("d", 1).await, ErrorKind::Config);
    assert!(error.to_string().contains("allkeys-lru") && !error.may_have_run(), "{error}");
    stocked(&lab.connect("allow_eviction=true").await, "s", 2).await;
}

#[tokio::test]
async fn a_full_server_takes_no_new_order_but_settles_the_old_ones() {
    let lab = Lab::start().await;
    let stock = stocked(&lab.admin, "s", 10).await;
    hold(&stock, "paid", 2).await;
    hold(&stock, "dropped", 3).await;
    lab.run("CONFIG SET maxmemory 1").await;
    let (new, more, repeat, paid, dropped) = tokio::join!(
        stock.reserve("new", "new", 1, HOUR),
        stock.add("second", 1),
        hold(&stock, "paid", 2),
        stock.confirm("paid"),
        stock.cancel("dropped"),
    );
    for outcome in [new.map(drop), more.map(drop)] {
        let error = fails(outcome, ErrorKind::Server);
        assert_eq!((error.code(), error.may_have_run()), (Some("OOM"), false));
    }
    assert_eq!((repeat, paid.unwrap(), dropped.unwrap()), (5, Confirm::Confirmed, 3));
    assert_eq!(counts(&stock).await, [8, 0, 2]);
    stock.clear().await.unwrap();
    assert_eq!(counts(&stock).await, [0, 0, 0]);
}

#[tokio::test]
async fn a_command_that_the_user_may_not_run_never_unbalances_the_stock() {
    let lab = Lab::start().await;
    let direct = stocked(&lab.admin, "shop:s", 100).await;
    lab.run("ACL SETUSER clerk on >secret ~shop:* +@all").await;
    let db = Client::connect(lab.url("").replace("//", "//clerk:secret@")).await.unwrap();
    let stock = db.stock("shop:s");
    for command in ["zadd", "hset", "hdel", "zrem"] {
        hold(&stock, command, 1).await;
        let _ = direct.reserve((command.to_owned() + "!").as_str(), "c", 5, ms(1)).await.unwrap();
        lab.run(&format!("ACL SETUSER clerk -{command}")).await;
        tokio::time::sleep(ms(2)).await;
        let error = fails(stock.cancel(command).await, ErrorKind::Server);
        assert!(error.may_have_run(), "{}", full_text(&error));
        lab.run(&format!("ACL SETUSER clerk +{command}")).await;
        stock.cancel(command).await.unwrap();
        assert_eq!(counts(&stock).await, [100, 0, 0], "without {command}");
    }
    assert_eq!(stock.reserve("o", "c", 101, HOUR).await.unwrap(), Reserve::SoldOut { left: 100 });
}
