//! Looks at one server of a deployment behind the back of the client under test.

use super::secs;
use redlatch::{Client, FromReply, testing::Server};
use std::process::Command;

pub struct Probe(pub Client);

impl Probe {
    pub async fn of(server: &Server) -> Probe {
        let db = Client::connect(server.url()).await.unwrap().with_timeout(secs(30));
        let nodes = db.nodes().await.unwrap();
        let node = nodes.iter().find(|node| node.port() == server.addr().port());
        Probe(db.on_node(node.expect("the server is listed")))
    }

    /// Runs a command whose words are separated by spaces.
    pub async fn ask<T: FromReply>(&self, command: &str) -> T {
        self.0.cmd(command).await.unwrap()
    }

    pub async fn run(&self, command: &str) {
        self.ask(command).await
    }

    /// How often the server has run a command, named in lower case.
    pub async fn calls(&self, command: &str) -> u64 {
        self.number(&format!("cmdstat_{command}:calls=")).await
    }

    /// How often the server has answered with this error code.
    pub async fn errors(&self, code: &str) -> u64 {
        self.number(&format!("errorstat_{code}:count=")).await
    }

    /// The number behind `prefix` in INFO, or 0.
    pub async fn number(&self, prefix: &str) -> u64 {
        let info: String = self.ask("INFO all").await;
        let rest = info.lines().find_map(|line| line.strip_prefix(prefix));
        rest.map_or(0, |rest| rest.split(',').next().unwrap().parse().unwrap())
    }
}

/// Keeps a server's process suspended: its sockets stay open, and nothing answers.
pub struct Frozen(u32);

impl Frozen {
    pub fn new(server: &Server) -> Frozen {
        let frozen = Frozen(server.pid().unwrap());
        assert!(frozen.signal("STOP"));
        frozen
    }

    fn signal(&self, name: &str) -> bool {
        let kill = format!("kill -{name} {}", self.0);
        Command::new("/bin/sh").args(["-c", &kill]).status().is_ok_and(|status| status.success())
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        self.signal("CONT");
    }
}
