//! Finding the Cluster, and reaching the nodes that it announces.

use super::{borrow, fill, keys, own};
use crate::support::{Lab, eventually, fails, full_text, secs, with_settings};
use redlatch::{
    Client, Config, ErrorKind,
    testing::{Cluster, Direction, Relay, Server},
};

/// Only a client that knows every shard gets this right.
async fn works_across_shards(db: &Client) {
    let keys = keys(50);
    assert_eq!(db.mget::<u64>(&keys).await.unwrap().len(), 50);
    fill(db, &keys).await;
    assert_eq!(db.cmd::<u64>("DBSIZE").await.unwrap(), 50);
    assert_eq!(db.del(&keys).await.unwrap(), 50);
}

#[tokio::test]
async fn any_one_node_is_enough_to_find_the_rest() {
    let rig = borrow().await;
    for server in rig.cluster.servers() {
        let db = Client::connect(with_settings(&server.url(), "")).await.unwrap();
        works_across_shards(&db).await;
        let nodes = db.nodes().await.unwrap();
        assert_eq!(nodes.iter().filter(|node| node.is_primary()).count(), 3);
        assert_eq!(nodes.len(), 6);
    }
}

#[tokio::test]
async fn the_first_call_of_a_lazy_client_already_covers_the_cluster() {
    let rig = borrow().await;
    let keys = keys(50);
    fill(&rig.connect("").await, &keys).await;
    for settings in ["", "minimal_handshake=true"] {
        let lazy = || Client::lazy(with_settings(&rig.cluster.url(), settings)).unwrap();
        assert_eq!(lazy().cmd::<u64>("DBSIZE").await.unwrap(), 50);
        assert_eq!(lazy().mget::<usize>(&keys).await.unwrap()[49], Some(49));
        for key in &keys[..4] {
            assert!(lazy().exists(key).await.unwrap());
        }
        let db = lazy();
        fails(db.transaction((db.incr("a"), db.incr("b"))).await, ErrorKind::Usage);
        let db = lazy();
        let counts = db.pipeline(keys.iter().map(|key| db.incrby(key, 0)).collect::<Vec<_>>());
        assert_eq!(counts.await.unwrap(), (0..50).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn an_address_that_led_to_a_single_server_can_come_to_lead_to_a_cluster() {
    let (rig, lab) = (borrow().await, Lab::start().await);
    let db = Client::connect(with_settings(&lab.relay.url(), "")).await.unwrap();
    lab.relay.redirect(rig.cluster.servers()[0].addr());
    lab.relay.cut();
    db.ping().await.unwrap();
    works_across_shards(&db).await;
}

#[tokio::test]
async fn a_cluster_is_detected_without_hello() {
    let server = Server::builder().args("rename-command", ["HELLO", ""]);
    let rig = own(Cluster::builder().server(server)).await;
    works_across_shards(&rig.connect("").await).await;
    works_across_shards(&Client::lazy(rig.cluster.url()).unwrap()).await;
    assert_eq!(rig.errors("MOVED").await, 0);
}

#[tokio::test]
async fn a_proxy_that_hangs_up_when_asked_for_slots_is_a_single_server() {
    let lab = Lab::start().await;
    lab.relay.ban("HELLO");
    lab.relay.ban("CLUSTER");
    for settings in ["timeout=1m", "timeout=1m&minimal_handshake=true"] {
        works_across_shards(&lab.connect(settings).await).await;
    }
}

#[tokio::test]
async fn dead_and_silent_seeds_are_passed_over() {
    let rig = borrow().await;
    let alive = rig.cluster.servers()[1].addr();
    let (dead, silent) = (Relay::start(alive).await.unwrap(), Relay::start(alive).await.unwrap());
    dead.refuse(true);
    silent.hold(Direction::Replies);
    let url = format!("redis://{},{},{alive}", dead.addr(), silent.addr());
    works_across_shards(&Client::connect(with_settings(&url, "connect_timeout=1m")).await.unwrap())
        .await;
}

#[tokio::test]
async fn several_addresses_that_are_no_cluster_are_refused() {
    let (one, other) = (Server::start().await.unwrap(), Server::start().await.unwrap());
    let url = format!("redis://{},{}", one.addr(), other.addr());
    let error = fails(Client::connect(&url).await, ErrorKind::Config);
    assert!(error.to_string().contains("redis+sentinel://"), "{error}");
    fails(Client::lazy(&url).unwrap().ping().await, ErrorKind::Config);
}

#[tokio::test]
async fn a_user_who_may_not_see_the_slots_is_told_what_to_allow() {
    let rig = borrow().await;
    rig.on_all("ACL SETUSER plain reset on >secret ~* +@read +@write").await;
    let config = || rig.cluster.url().parse::<Config>().unwrap().username("plain");
    let error = fails(Client::connect(config().password("secret")).await, ErrorKind::Config);
    assert!(error.to_string().contains("+cluster|slots"), "{error}");
    let wrong = config().seed("127.0.0.1", rig.cluster.servers()[1].addr().port()).password("no");
    fails(Client::connect(wrong).await, ErrorKind::Auth);

    rig.on_all("ACL SETUSER plain +cluster|slots").await;
    works_across_shards(&Client::connect(config().password("secret")).await.unwrap()).await;
}

#[tokio::test]
async fn announced_addresses_are_mapped() {
    let rig = borrow().await;
    let mut relays = Vec::new();
    let mut config: Config = with_settings(&rig.cluster.url(), "").parse().unwrap();
    for server in &rig.cluster.servers()[..3] {
        let relay = Relay::start(server.addr()).await.unwrap();
        let (announced, mapped) = (server.addr().port(), relay.addr().port());
        config = config
            .map_address(move |host, port| (port == announced).then(|| (host.to_owned(), mapped)));
        relay.record();
        relays.push(relay);
    }
    let db = Client::connect(config.clone()).await.unwrap();
    let key = rig.key_on(0).await;
    db.incr(&key).await.unwrap();
    rig.move_on(&key).await;
    assert_eq!(db.incr(&key).await.unwrap(), 2);
    assert_eq!(relays[1].times_sent("INCR"), 1, "the redirect's address is mapped too");

    relays.iter().for_each(|relay| relay.refuse(true));
    let error = fails(Client::connect(config).await, ErrorKind::Connection);
    assert!(full_text(&error).contains("map_address"), "{error}");
}

#[tokio::test]
async fn redirects_are_followed_over_ipv6() {
    let rig = own(Cluster::builder().primaries(2).server(Server::builder().ipv6())).await;
    let (db, key) = (rig.connect("").await, rig.key_on(0).await);
    db.incr(&key).await.unwrap();
    rig.move_on(&key).await;
    assert_eq!(db.incr(&key).await.unwrap(), 2);
    assert_eq!(db.node_of(&key).await.unwrap().host(), "::1");
}

#[tokio::test]
async fn host_names_and_empty_hosts_are_usable() {
    let rig = own(Cluster::builder().primaries(2)).await;
    // Redis 6.2 announces nothing but IP addresses.
    if rig.nodes[0].ask::<Vec<String>>("CONFIG GET cluster-announce-hostname").await.is_empty() {
        return works_across_shards(&rig.connect("").await).await;
    }
    rig.on_all("CONFIG SET cluster-announce-hostname localhost").await;
    for node in &rig.nodes {
        let named =
            async || node.ask::<String>("CLUSTER NODES").await.matches(",localhost").count();
        eventually("the names have spread", async || named().await == 2).await;
    }
    let port = rig.cluster.servers()[0].addr().port();
    for (endpoint, seed, host) in [
        ("hostname", "127.0.0.1", "localhost"),
        ("unknown-endpoint", "localhost", "localhost"),
        ("unknown-endpoint", "127.0.0.1", "127.0.0.1"),
    ] {
        rig.on_all(&format!("CONFIG SET cluster-preferred-endpoint-type {endpoint}")).await;
        let db = Client::connect(Config::new(seed, port)).await.unwrap();
        let key = rig.key_on(0).await;
        db.incr(&key).await.unwrap();
        rig.move_on(&key).await;
        assert_eq!(db.incr(&key).await.unwrap(), 2);
        assert!(db.nodes().await.unwrap().iter().all(|node| node.host() == host), "{endpoint}");
    }
}

#[tokio::test]
async fn the_seed_is_asked_again_when_every_known_node_is_gone() {
    let (old, new) = tokio::try_join!(Cluster::start(), Cluster::start()).unwrap();
    let seed = Relay::start(old.servers()[0].addr()).await.unwrap();
    let db = Client::connect(with_settings(&seed.url(), "")).await.unwrap().with_timeout(secs(30));
    works_across_shards(&db).await;
    seed.redirect(new.servers()[0].addr());
    drop(old);
    works_across_shards(&db).await;
}

#[tokio::test]
async fn slots_are_those_that_the_server_computes() {
    let rig = borrow().await;
    let mut random = fastrand::Rng::with_seed(3);
    let mut keys = vec![b"a{}b{c}".to_vec(), b"{}".to_vec(), b"{a".to_vec(), Vec::new()];
    keys.extend((0..2000).map(|_| {
        (0..random.usize(..8)).map(|_| *random.choice(b"{}ab\xff\0").unwrap()).collect::<Vec<_>>()
    }));
    let db = &rig.nodes[0].0;
    let asked = keys.iter().map(|key| db.cmd::<u16>("CLUSTER KEYSLOT").arg(key));
    let slots = db.pipeline(asked.collect::<Vec<_>>()).await.unwrap();
    assert_eq!(keys.iter().map(Cluster::slot_of).collect::<Vec<_>>(), slots);
}

#[tokio::test]
async fn closing_or_dropping_the_client_closes_every_connection() {
    let rig = borrow().await;
    let is_connected = async || {
        let lists = rig.nodes.iter().map(|node| node.ask::<String>("CLIENT LIST"));
        futures::future::join_all(lists).await.concat().contains("name=leaving")
    };
    for closes in [true, false] {
        let db = rig.connect("client_name=leaving").await;
        works_across_shards(&db).await;
        db.replica_reads().mget::<u64>(keys(50)).await.unwrap();
        assert!(is_connected().await);
        if closes {
            db.close().await;
            fails(db.nodes().await, ErrorKind::Closed);
        } else {
            drop(db);
        }
        eventually("the connections are closed", async || !is_connected().await).await;
    }
}
