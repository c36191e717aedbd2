//! Sentinel and Cluster over TLS.

use crate::support::{eventually, fails, secs, soon, with_settings};
use redlatch::{
    BoxError, Client, Config, Credentials, CredentialsProvider, ErrorKind, Tls, async_trait,
    testing::{Certificates, Cluster, Sentinel, Server},
};

#[tokio::test]
async fn nodes_announced_by_address_may_have_a_certificate_for_the_name_in_the_url() {
    let files = Certificates::for_names(["localhost"]).unwrap();
    let access = Config::new("localhost", 6379).tls(files.client().server_name("localhost"));
    let builder = Cluster::builder().server(Server::builder().tls(&files)).access(access);
    let cluster = builder.start().await.unwrap();
    let by_address = with_settings(&cluster.url(), "timeout=30s");
    let refused = fails(Client::connect(&by_address).await, ErrorKind::Config);
    assert!(refused.to_string().contains("another name"), "{refused}");

    let by_name = by_address.replace("127.0.0.1", "localhost");
    for url in [by_name, with_settings(&by_address, "tls_server_name=localhost")] {
        let db = Client::connect(url).await.unwrap();
        let nodes = db.nodes().await.unwrap();
        assert_eq!(nodes.iter().filter(|node| node.host() == "127.0.0.1").count(), 3);
        for node in &nodes {
            db.on_node(node).ping().await.unwrap();
            db.on_node(node).dedicated().ping().await.unwrap();
        }
    }
}

struct Fixed(&'static str);

#[async_trait]
impl CredentialsProvider for Fixed {
    async fn credentials(&self) -> Result<Credentials, BoxError> {
        Ok(Credentials::new(self.0))
    }
}

#[tokio::test]
async fn sentinels_have_their_own_tls_and_credentials_and_a_failover_is_followed() {
    let files = Certificates::generate().unwrap();
    let builder = Sentinel::builder().sentinels(1).server(Server::builder().tls(&files));
    let sentinel = builder.password("data").sentinel_password("own").start().await.unwrap();
    let config: Config = with_settings(&sentinel.url(), "timeout=30s").parse().unwrap();
    let config = config.credentials(Fixed("data"));
    let refused = fails(soon(Client::connect(&config)).await, ErrorKind::Auth);
    assert!(refused.to_string().contains("sentinel_password"), "{refused}");

    let config = config.sentinel_credentials(Fixed("own"));
    let anonymous = config.clone().sentinel_tls(Tls::new().ca_file(files.ca_file()));
    let refused = fails(soon(Client::connect(anonymous)).await, ErrorKind::Auth);
    assert!(refused.to_string().contains("client certificate"), "{refused}");

    let db = Client::connect(config).await.unwrap();
    db.ping().await.unwrap();
    let port = sentinel.servers()[sentinel.fail_over().await.unwrap()].addr().port();
    eventually("the client follows", async || db.node_of("k").await.unwrap().port() == port).await;
    db.rpush("k", "v").await.unwrap();
    assert_eq!(db.brpop("k", secs(1)).await.unwrap(), Some(("k".to_owned(), "v".to_owned())));
}
