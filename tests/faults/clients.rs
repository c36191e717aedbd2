//! The clients under test, which last for the whole run.

use crate::{deployment::Deployment, network::Network};
use futures::future::join_all;
use redlatch::Client;
use std::{fmt, time::Duration};

/// Short enough for a round to see a dead socket replaced and a full buffer overflow.
const SETTINGS: &str = "timeout=1s&connect_timeout=1s&idle_timeout=2s&subscription_buffer=64KiB";

pub struct Clients {
    /// One for each protocol behind the faulty network, then two that only the outages reach.
    pub tested: Vec<Client>,
    /// Prepares and audits, while all is well.
    pub admin: Client,
    relayed_url: String,
}

impl Clients {
    pub async fn connect(deployment: &Deployment, network: &Network) -> Clients {
        let direct_url = deployment.url(|server| server);
        let relayed_url = deployment.url(|server| network.entrance(server));
        let relayed_url = format!("{relayed_url}?{SETTINGS}&{}", network.address_map());
        let urls = [relayed_url.clone(), format!("{direct_url}?{SETTINGS}")];
        let mut tested = Vec::new();
        for url in urls.iter().flat_map(|url| [2, 3].map(|it| format!("{url}&protocol={it}"))) {
            let db = Client::lazy(url).unwrap();
            // Only a client that has met a server can tell that it has restarted empty.
            db.with_timeout(Duration::from_mins(1)).lock("any").safeguards().await.unwrap();
            tested.push(db);
        }
        let admin = Client::connect(direct_url + "?timeout=60s").await.unwrap();
        Clients { tested, admin, relayed_url }
    }

    /// A client behind the faulty network that knows nothing of the deployment yet.
    pub fn newcomer(&self, protocol: u8) -> Client {
        Client::lazy(format!("{}&protocol={protocol}", self.relayed_url)).unwrap()
    }

    pub async fn close(self) {
        let all = || self.tested.iter().chain([&self.admin]);
        join_all(all().map(Client::close)).await;
        all().for_each(|db| assert_eq!(db.stats().connections, 0));
    }
}

impl fmt::Display for Clients {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sum = |figure: fn(redlatch::Stats) -> u64| -> u64 {
            self.tested.iter().map(|db| figure(db.stats())).sum()
        };
        writeln!(
            f,
            "  clients: {} connections lost, {} retries, {} conflicts, {} gaps, {} locks lost",
            sum(|it| it.connections_lost),
            sum(|it| it.retries),
            sum(|it| it.conflicts),
            sum(|it| it.gaps),
            sum(|it| it.locks_lost),
        )
    }
}
