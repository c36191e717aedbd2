//! TLS: what is trusted, what is presented, and how each mistake shows.

use crate::support::{fails, secs, soon, with_settings};
use futures::future::try_join_all;
use redlatch::{
    Client, Config, ErrorKind, Tls,
    testing::{Certificates, Relay, Server, ServerBuilder},
};
use std::{fs, process::Command};

const VERSIONS: [&str; 2] = ["TLSv1.2", "TLSv1.3"];

fn certificates() -> Certificates {
    Certificates::generate().unwrap()
}

async fn serve(builder: ServerBuilder, certificates: &Certificates) -> Server {
    builder.tls(certificates).start().await.unwrap()
}

/// A failure that is retried would take this timeout, and so fail the test.
fn config(server: &Server, tls: Tls) -> Config {
    let patient = Config::new("127.0.0.1", server.addr().port()).timeout(secs(600));
    patient.connect_timeout(secs(600)).tls(tls)
}

fn trusting(certificates: &Certificates) -> Tls {
    Tls::new().ca_file(certificates.ca_file())
}

/// Both `connect` and the calls of a lazy client fail at once, and name the cause.
async fn assert_refused(config: Config, kind: ErrorKind, cause: &str) {
    let lazy = Client::lazy(&config).unwrap();
    for error in [
        fails(soon(Client::connect(&config)).await, kind),
        fails(soon(lazy.incr("n")).await, kind),
        fails(soon(lazy.dedicated().incr("n")).await, kind),
        fails(soon(lazy.subscribe("news")).await, kind),
    ] {
        let text = format!("{error} {config:?}");
        assert!(text.contains(cause) && !error.may_have_run(), "{error}");
        assert!(!text.contains("hunter2") && !text.contains("PRIVATE"), "{text}");
    }
}

#[tokio::test]
async fn small_and_large_values_travel_under_both_versions() {
    for version in VERSIONS {
        let server = serve(Server::builder().arg("tls-protocols", version), &certificates()).await;
        let db = Client::connect(with_settings(&server.url(), "timeout=30s")).await.unwrap();
        let sizes = [0, 1, 16_383, 16_385, 65_536, 3 << 20];
        let values = sizes.map(|size| (0..size).map(|at| (at % 251) as u8).collect::<Vec<u8>>());
        try_join_all(values.iter().map(|value| db.set(value.len(), value))).await.unwrap();
        let read = try_join_all(sizes.map(|size| db.get::<Vec<u8>>(size))).await.unwrap();
        assert!(read == values.map(Some));
    }
}

#[tokio::test]
async fn pem_text_does_what_files_do_and_the_key_may_follow_the_certificate() {
    let files = certificates();
    let server = serve(Server::builder(), &files).await;
    let [ca, cert, key] =
        [files.ca_file(), files.cert_file(), files.key_file()].map(|path| fs::read(path).unwrap());
    let tls = Tls::new().ca_pem(ca);
    for tls in [tls.clone().cert_pem([&cert[..], &key].concat()), tls.cert_pem(cert).key_pem(key)] {
        assert!(!format!("{tls:?}").contains("45, 45"));
        Client::connect(config(&server, tls)).await.unwrap().ping().await.unwrap();
    }
}

#[tokio::test]
async fn a_certificate_from_another_ca_is_refused() {
    let server = serve(Server::builder(), &certificates()).await;
    let other = certificates();
    let config = config(&server, other.client()).password("hunter2");
    assert_refused(config, ErrorKind::Config, "not from a trusted CA").await;
}

#[tokio::test]
async fn a_certificate_for_another_name_is_refused_unless_that_name_is_given() {
    let files = Certificates::for_names(["cache.example"]).unwrap();
    let server = serve(Server::builder(), &files).await;
    assert_refused(config(&server, files.client()), ErrorKind::Config, "cache.example").await;
    let wrong = config(&server, files.client().server_name("other.example"));
    assert_refused(wrong, ErrorKind::Config, "another name").await;
    let url = with_settings(&server.url(), "tls_server_name=cache.example");
    Client::connect(url).await.unwrap().ping().await.unwrap();
}

#[tokio::test]
async fn a_missing_or_foreign_client_certificate_is_named_under_both_versions() {
    let (files, foreign) = (certificates(), certificates());
    for version in VERSIONS {
        let server = serve(Server::builder().arg("tls-protocols", version), &files).await;
        let missing = config(&server, trusting(&files));
        for config in [missing.clone().minimal_handshake(true), missing] {
            assert_refused(config, ErrorKind::Auth, "wants a client certificate").await;
        }
        let foreign = config(&server, foreign.client().ca_file(files.ca_file()));
        assert_refused(foreign, ErrorKind::Auth, "refused the client certificate").await;
    }
}

#[tokio::test]
async fn a_wrong_password_is_named() {
    let files = certificates();
    let builder = Server::builder().arg("requirepass", "right").arg("tls-auth-clients", "no");
    let server = serve(builder, &files).await;
    let config = config(&server, trusting(&files));
    assert_refused(config.clone().password("hunter2"), ErrorKind::Auth, "WRONGPASS").await;
    Client::connect(config.password("right")).await.unwrap();
}

#[tokio::test]
async fn a_bad_file_is_named_by_its_setting() {
    let (files, other) = (certificates(), certificates());
    let server = serve(Server::builder(), &files).await;
    for (tls, cause) in [
        (files.client().ca_file("no/such.pem"), "cannot read tls_ca from no/such.pem"),
        (files.client().ca_file(files.key_file()), "tls_ca must hold certificates"),
        (files.client().cert_pem("hunter2"), "tls_cert must hold certificates"),
        (files.client().key_pem("-----BEGIN PRIVATE KEY----- hunter2"), "tls_key must be"),
        (files.client().key_file(other.key_file()), "not the key of tls_cert"),
        (files.client().server_name("two words"), "server name"),
    ] {
        assert_refused(config(&server, tls), ErrorKind::Config, cause).await;
    }
    let key = fs::read_to_string(files.key_file()).unwrap();
    let mixed_up = Client::lazy(config(&server, files.client().key_file(key)));
    assert!(fails(mixed_up, ErrorKind::Config).to_string().contains("key_pem"));
}

#[tokio::test]
async fn mixing_up_plain_and_tls_ports_is_suggested() {
    let files = certificates();
    let (plain, secure) = (Server::start().await.unwrap(), serve(Server::builder(), &files).await);
    let to_plain = config(&plain, files.client()).connect_timeout(secs(1));
    let error = Client::connect(to_plain).await.unwrap_err().to_string();
    assert!(error.contains("plain TCP") || error.contains("does not speak TLS"), "{error}");
    let error = Client::connect(format!("redis://{}", secure.addr())).await.unwrap_err();
    assert!(error.to_string().contains("TLS"), "{error}");
}

#[tokio::test]
async fn renewed_files_are_used_by_the_next_connection() {
    let (old, new, mounted) = (certificates(), certificates(), certificates());
    let mount = |from: &Certificates| {
        for file in [Certificates::ca_file, Certificates::cert_file, Certificates::key_file] {
            fs::copy(file(from), file(&mounted)).unwrap();
        }
    };
    let (first, second) =
        tokio::join!(serve(Server::builder(), &old), serve(Server::builder(), &new));
    let relay = Relay::start(first.addr()).await.unwrap();
    mount(&old);
    let url = format!("rediss://{}?{}", relay.addr(), mounted.url_parameters());
    let db = Client::connect(url).await.unwrap();
    db.set("on the first", 1).await.unwrap();
    mount(&new);
    relay.redirect(second.addr());
    relay.cut();
    assert!(!db.exists("on the first").await.unwrap());
}

/// The system's roots are read once for each process, so the client is a child: this same test.
#[tokio::test]
async fn the_roots_of_the_system_are_the_default() {
    const URL: &str = "REDLATCH_TEST_CHILD_URL";
    if let Ok(url) = std::env::var(URL) {
        let outcome = Client::connect(url).await.map(drop);
        return println!("outcome: {outcome:?}");
    }
    let (files, other) = (certificates(), certificates());
    let server = serve(Server::builder().arg("tls-auth-clients", "no"), &files).await;
    for (roots, outcome) in [(&files, "outcome: Ok"), (&other, "not from a trusted CA")] {
        let child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "tls::the_roots_of_the_system_are_the_default", "--nocapture"])
            .env(URL, format!("valkeys://{}", server.addr()))
            .env("SSL_CERT_FILE", roots.ca_file())
            .env_remove("SSL_CERT_DIR")
            .output();
        let printed = String::from_utf8(child.unwrap().stdout).unwrap();
        assert!(printed.contains(outcome), "{printed}");
    }
}
