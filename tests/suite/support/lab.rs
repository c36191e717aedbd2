//! A server that a test may mistreat.

use super::{environment::Entrance, eventually, secs, with_settings};
use redlatch::{
    Client,
    testing::{Relay, Server, ServerBuilder},
};

/// A test's own server, a relay in front of it, and a client that bypasses the relay.
pub struct Lab {
    pub admin: Client,
    pub relay: Relay,
    pub server: Server,
    entrance: Entrance,
}

impl Lab {
    pub async fn start() -> Lab {
        Lab::with(Server::builder()).await
    }

    pub async fn with(server: ServerBuilder) -> Lab {
        let server = server.start().await.unwrap();
        let relay = Relay::start(server.addr()).await.unwrap();
        let admin = Client::lazy(with_settings(&server.url(), "")).unwrap().with_timeout(secs(30));
        Lab { entrance: Entrance::to(&relay).await, admin, relay, server }
    }

    /// The relay's URL, with parameters such as `timeout=1s&watch_pool=1`.
    pub fn url(&self, settings: &str) -> String {
        with_settings(&self.entrance.url, settings)
    }

    /// A client whose connections pass through the relay.
    pub async fn connect(&self, settings: &str) -> Client {
        Client::connect(self.url(settings)).await.unwrap()
    }

    /// Runs a command whose words are separated by spaces, and discards its reply.
    pub async fn run(&self, command: &str) {
        let (name, args) = command.split_once(' ').unwrap_or((command, ""));
        self.admin.cmd::<()>(name).arg(args.split_whitespace().collect::<Vec<_>>()).await.unwrap();
    }

    /// A number from INFO, such as `blocked_clients`.
    pub async fn info(&self, field: &str) -> u64 {
        self.info_after(&format!("{field}:")).await.unwrap_or_else(|| panic!("INFO has no {field}"))
    }

    /// How often the server has run a command, named in lower case.
    pub async fn calls(&self, command: &str) -> u64 {
        self.info_after(&format!("cmdstat_{command}:calls=")).await.unwrap_or(0)
    }

    /// Waits until exactly `clients` are blocked in the server.
    pub async fn until_blocked(&self, clients: u64) {
        eventually("clients are blocked", async || self.info("blocked_clients").await == clients)
            .await;
    }

    /// Waits until exactly `links` are open through the relay.
    pub async fn until_open(&self, links: usize) {
        eventually(&format!("{links} links are open"), async || self.relay.open_links() == links)
            .await;
    }

    /// Waits until the relay's recording holds `pattern`.
    pub async fn until_sent(&self, pattern: &str) {
        eventually(&format!("{pattern} is sent"), async || self.relay.times_sent(pattern) > 0)
            .await;
    }

    async fn info_after(&self, prefix: &str) -> Option<u64> {
        let info: String = self.admin.cmd("INFO").arg("all").await.unwrap();
        let rest = info.lines().find_map(|line| line.strip_prefix(prefix))?;
        rest.split(',').next()?.parse().ok()
    }
}
