//! Unix sockets.

use crate::support::{fails, next_text, secs, with_settings};
use redlatch::{Client, Config, ErrorKind, testing::Server};

#[tokio::test]
async fn every_kind_of_connection_goes_through_the_socket_and_survives_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("my redis.sock");
    let builder = Server::builder().arg("unixsocket", path.display()).arg("requirepass", "pw");
    let mut server = builder.start().await.unwrap();
    let url = with_settings(&format!("unix://{}", path.display()), "db=2&password=pw");
    let db = Client::connect(url).await.unwrap();

    let mut news = db.subscribe("news").await.unwrap();
    db.check_and_set(db.exists("jobs"), |_| Some(db.rpush("jobs", "a"))).await.unwrap();
    assert_eq!(db.brpop("jobs", secs(1)).await.unwrap(), Some(("jobs".to_owned(), "a".to_owned())));
    db.publish("news", "hello").await.unwrap();
    assert_eq!(next_text(&mut news).await, "hello");
    let clients: String = db.cmd("CLIENT LIST").await.unwrap();
    assert_eq!(
        clients.lines().filter(|line| line.contains("redis.sock:0")).count(),
        4,
        "{clients}"
    );
    assert_eq!(clients.matches(" db=2 ").count(), 4, "{clients}");

    server.restart().await.unwrap();
    db.ping().await.unwrap();
    Client::connect(Config::unix(path).password("pw")).await.unwrap();
}

#[tokio::test]
async fn a_missing_socket_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let missing = Client::connect(Config::unix(dir.path().join("gone.sock"))).await;
    let error = fails(missing, ErrorKind::Connection).to_string();
    assert!(error.contains("gone.sock") && error.contains("No such file"), "{error}");
}
