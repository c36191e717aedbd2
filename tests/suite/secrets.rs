//! Secrets and values stay out of `Debug`, errors and traces.

use crate::support::{Lab, Trace, fails, full_text, ms, with_settings};
use futures::StreamExt;
use redlatch::{Client, Config, Error, ErrorKind, Value, testing::Server};
use std::fmt::Debug;
use tracing::Level;

const SECRET: &str = "hunter2";

#[track_caller]
fn assert_discreet(shown: impl Debug) {
    let shown = format!("{shown:?}");
    let as_numbers = format!("{:?}", SECRET.as_bytes());
    assert!(
        !shown.contains(SECRET) && !shown.contains(as_numbers.trim_matches(['[', ']'])),
        "{shown}"
    );
}

#[track_caller]
fn assert_discreet_error(error: Error) {
    assert_discreet((full_text(&error), error));
}

#[tokio::test]
async fn debug_shows_no_password_and_no_value() {
    let server = Server::builder().arg("requirepass", SECRET).start().await.unwrap();
    let config: Config =
        with_settings(&format!("redis://:{SECRET}@{}", server.addr()), "").parse().unwrap();
    assert_discreet(&config);
    let db = Client::connect(config).await.unwrap();
    assert_discreet(&db);
    let mut news = db.subscribe("news").await.unwrap();
    db.publish("news", SECRET).await.unwrap();
    assert_discreet(news.next().await);
}

#[tokio::test]
async fn the_error_for_a_bad_url_shows_no_password() {
    for url in [
        format!("redis://user:{SECRET}@127.0.0.1:port"),
        format!("redis://user:{SECRET}@127.0.0.1/shop"),
        format!("http://user:{SECRET}@127.0.0.1"),
        format!("redis://user:1/{SECRET}@127.0.0.1"),
        format!("redis://user:1?{SECRET}@127.0.0.1"),
        format!("redis://127.0.0.1?pasword={SECRET}"),
        format!("redis://127.0.0.1?password={SECRET}&timeout=soon"),
    ] {
        assert_discreet_error(fails(url.parse::<Config>(), ErrorKind::Config));
    }
}

#[tokio::test]
async fn a_password_that_the_server_echoes_is_not_repeated() {
    let without =
        |name| Server::builder().args("rename-command", [name, ""]).arg("requirepass", "other");
    for server in [without("HELLO"), without("HELLO").args("rename-command", ["AUTH", ""])] {
        let server = server.start().await.unwrap();
        let url = with_settings(&format!("redis://:{SECRET}@{}", server.addr()), "");
        assert_discreet_error(Client::connect(url).await.unwrap_err());
    }
}

/// Makes calls fail in many ways while a secret is among their arguments or in their reply.
async fn failures_around_a_secret() -> Vec<Error> {
    let lab = Lab::start().await;
    lab.run(&format!("ACL SETUSER app on >{SECRET} ~* +@all")).await;
    let db =
        Client::connect(with_settings(&format!("redis://app:{SECRET}@{}", lab.relay.addr()), ""))
            .await
            .unwrap();
    db.set("k", SECRET).await.unwrap();
    let mut errors = vec![
        db.get::<i64>("k").await.unwrap_err(),
        db.get::<Vec<String>>("k").await.unwrap_err(),
        db.lpush("k", SECRET).await.unwrap_err(),
        db.cmd::<Value>("AUTH").arg(SECRET).await.unwrap_err(),
        db.cmd::<Value>("NO.SUCH").arg(SECRET).await.unwrap_err(),
        db.transaction((db.set("k", SECRET), db.cmd::<Value>("NO.SUCH").arg(SECRET)))
            .await
            .unwrap_err(),
    ];
    lab.relay.cut_before_reply(SECRET);
    errors.push(db.set("k", SECRET).await.unwrap_err());
    lab.relay.refuse(true);
    errors.push(db.with_timeout(ms(50)).set("k", SECRET).await.unwrap_err());
    errors
}

#[tokio::test]
async fn errors_show_no_value() {
    failures_around_a_secret().await.into_iter().for_each(assert_discreet_error);
}

#[tokio::test]
async fn traces_show_no_password_and_no_value() {
    let trace = Trace::start(Level::TRACE);
    failures_around_a_secret().await;
    assert!(!trace.events("connection lost").is_empty());
    assert_discreet(trace);
}
