//! What the environment asks the suite to run against.

#[cfg(feature = "testing-tls")]
use redlatch::testing::{Certificates, TlsProxy};
use redlatch::testing::{Relay, Server};

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Adds `settings` (such as `timeout=1s&db=4`) to a URL, and this run's protocol unless one is named.
pub fn with_settings(url: &str, settings: &str) -> String {
    let mut url = url::Url::parse(url).expect("a valid URL");
    url.query_pairs_mut().extend_pairs(url::form_urlencoded::parse(settings.as_bytes()));
    if let Some(protocol) = variable("REDLATCH_PROTOCOL")
        && !url.query_pairs().any(|(name, _)| name == "protocol")
    {
        url.query_pairs_mut().append_pair("protocol", &protocol);
    }
    url.as_str().trim_end_matches('?').to_owned()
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
            Some(other) => panic!("unknown REDLATCH_TOPOLOGY {other:?}"),
        }
    }

    pub fn url(&self) -> String {
        match self {
            Deployment::Given(url) => url.clone(),
            Deployment::Single(server) => server.url(),
        }
    }
}
