//! What the environment asks the suite to run against.

use super::Shared;
#[cfg(feature = "testing-tls")]
use redlatch::testing::{Certificates, TlsProxy};
use redlatch::testing::{Cluster, Relay, Sentinel, Server};

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Adds `settings` (such as `timeout=1s&db=4`) to a URL, and this run's protocol unless one is named.
pub fn with_settings(url: &str, settings: &str) -> String {
    // Not `url::Url`, which takes only one host.
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let mut pairs: Vec<_> = query.split('&').chain(settings.split('&')).map(String::from).collect();
    if !pairs.iter().any(|pair| pair.starts_with("protocol=")) {
        pairs.extend(variable("REDLATCH_PROTOCOL").map(|protocol| format!("protocol={protocol}")));
    }
    pairs.retain(|pair| !pair.is_empty());
    let query = pairs.join("&");
    format!("{base}?{query}").trim_end_matches('?').to_owned()
}

/// The way into a relay. In a run over TLS a proxy stands first, so that the relay still sees commands.
pub struct Entrance {
    pub url: String,
    #[cfg(feature = "testing-tls")]
    _proxy: Option<TlsProxy>,
}

impl Entrance {
    #[cfg(feature = "testing-tls")]
    pub async fn to(relay: &Relay) -> Entrance {
        if variable("REDLATCH_TOPOLOGY").as_deref() != Some("tls") {
            return Entrance { url: relay.url(), _proxy: None };
        }
        let proxy =
            TlsProxy::start(relay.addr(), &Certificates::generate().unwrap()).await.unwrap();
        Entrance { url: proxy.url(), _proxy: Some(proxy) }
    }

    #[cfg(not(feature = "testing-tls"))]
    pub async fn to(relay: &Relay) -> Entrance {
        Entrance { url: relay.url() }
    }
}

/// The servers behind a test of behaviour.
pub enum Deployment {
    /// Somebody else's, at this URL.
    Given(String),
    Single(Server),
    /// One for all the tests of this run, at this URL.
    Shared(String),
}

impl Deployment {
    pub async fn start() -> Deployment {
        if let Some(url) = variable("REDIS_URL") {
            return Deployment::Given(url);
        }
        match variable("REDLATCH_TOPOLOGY").as_deref() {
            None | Some("single") => Deployment::Single(Server::start().await.unwrap()),
            #[cfg(feature = "testing-tls")]
            Some("tls") => {
                let server = Server::builder().tls(&Certificates::generate().unwrap());
                Deployment::Single(server.start().await.unwrap())
            }
            Some("cluster") => {
                static CLUSTER: Shared<Cluster> = Shared::new();
                let start = async { Cluster::builder().replicas(1).start().await.unwrap() };
                Deployment::Shared(CLUSTER.get(start).await.url())
            }
            Some("sentinel") => {
                static SENTINEL: Shared<Sentinel> = Shared::new();
                let start = async { Sentinel::start().await.unwrap() };
                Deployment::Shared(SENTINEL.get(start).await.url())
            }
            Some(other) => panic!("unknown REDLATCH_TOPOLOGY {other:?}"),
        }
    }

    pub fn url(&self) -> String {
        match self {
            Deployment::Given(url) | Deployment::Shared(url) => url.clone(),
            Deployment::Single(server) => server.url(),
        }
    }
}
