//! Finding the primary.

use super::Rig;
use crate::support::{Frozen, eventually, fails, full_text, ms, secs, with_settings};
use redlatch::{
    Client, Config, ErrorKind,
    testing::{Relay, Sentinel},
};

#[tokio::test]
async fn the_primary_is_found_in_its_database_whichever_sentinel_is_dead_or_frozen() {
    let mut rig = Rig::start(Sentinel::builder()).await;
    let url = with_settings(&format!("{}/4", rig.deployment.url()), "connect_timeout=1m");
    let count = async || {
        let (eager, lazy) = (Client::connect(&url).await.unwrap(), Client::lazy(&url).unwrap());
        (eager.incr("n").await.unwrap(), lazy.incr("n").await.unwrap())
    };
    assert_eq!(count().await, (1, 2));
    let frozen = Frozen::new(&rig.deployment.sentinels()[0]);
    assert_eq!(count().await, (3, 4));
    rig.deployment.sentinels_mut()[1].stop();
    assert_eq!(count().await, (5, 6));
    drop(frozen);
    assert_eq!(rig.servers[0].number("db4:keys=").await, 1);
}

#[tokio::test]
async fn sentinels_and_servers_have_their_own_passwords() {
    let builder = Sentinel::builder().sentinels(1).password("data").sentinel_password("watch");
    let deployment = builder.start().await.unwrap();
    let connect = |settings: &str| Client::connect(with_settings(&deployment.url(), settings));
    let db = connect("password=data&sentinel_password=watch").await.unwrap();
    assert_eq!(db.incr("n").await.unwrap(), 1);
    for wrong in [
        "password=data",
        "password=data&sentinel_password=hunter2",
        "password=hunter2&sentinel_password=watch",
    ] {
        let error = fails(connect(wrong).await, ErrorKind::Auth);
        assert!(!full_text(&error).contains("hunter2"));
        let lazy = Client::lazy(with_settings(&deployment.url(), wrong)).unwrap();
        fails(lazy.with_timeout(secs(60)).ping().await, ErrorKind::Auth);
    }
}

#[tokio::test]
async fn a_wrong_service_or_address_is_named() {
    let mut rig = Rig::start(Sentinel::builder().sentinels(1)).await;
    let url = rig.deployment.url();
    let error = fails(Client::connect(url.replace("mymaster", "typo")).await, ErrorKind::Config);
    assert!(error.to_string().contains("no service named \"typo\""), "{error}");

    let server = format!("redis+sentinel://{}/mymaster", rig.deployment.servers()[0].addr());
    let error = fails(Client::connect(server).await, ErrorKind::Config);
    assert!(error.to_string().contains("sentinel"), "{error}");

    rig.deployment.sentinels_mut()[0].stop();
    fails(Client::connect(&url).await, ErrorKind::Connection);
    let lazy = Client::lazy(&url).unwrap();
    eventually("a timeout has the cause", async || {
        let error = fails(lazy.with_timeout(ms(300)).ping().await, ErrorKind::Timeout);
        error.to_string().contains("no sentinel")
    })
    .await;
    rig.deployment.sentinels_mut()[0].restart().await.unwrap();
    lazy.with_timeout(secs(30)).ping().await.unwrap();
}

#[tokio::test]
async fn the_primary_is_reached_at_its_mapped_address_and_must_be_one() {
    let rig = Rig::start(Sentinel::builder().sentinels(1)).await;
    let relay = Relay::start(rig.deployment.servers()[0].addr()).await.unwrap();
    let port = relay.addr().port();
    let config: Config = with_settings(&rig.deployment.url(), "").parse().unwrap();
    let config = config.map_address(move |host, _| Some((host.to_owned(), port)));
    relay.record();
    Client::connect(config.clone()).await.unwrap().incr("n").await.unwrap();
    assert_eq!(relay.times_sent("INCR"), 1);

    relay.redirect(rig.deployment.servers()[1].addr());
    let error = fails(Client::connect(config.clone()).await, ErrorKind::Connection);
    assert!(error.to_string().contains("is a replica"), "{error}");
    relay.ban("HELLO");
    let error = fails(Client::connect(config).await, ErrorKind::Connection);
    assert!(error.to_string().contains("is a replica"), "{error}");
}
