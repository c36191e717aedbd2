//! Counts what clients send with MONITOR. The server's statistics cannot: they include the
//! commands that scripts run.

use anyhow::{Result, bail};
use std::net::SocketAddr;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

const SETS_OBSERVED: u32 = 20;

/// The mean number of commands that the server receives from one `SET key` to the next.
pub async fn commands_per_set(server: SocketAddr, key: &str) -> Result<f64> {
    let mut socket = TcpStream::connect(server).await?;
    socket.write_all(b"MONITOR\r\n").await?;
    let marker = format!(r#"] "SET" "{key}" "#);
    let (mut sets, mut commands) = (0, 0);
    let mut lines = BufReader::new(socket).lines();
    while let Some(line) = lines.next_line().await? {
        commands += u32::from(sets > 0 && !line.contains(" lua] "));
        sets += u32::from(line.contains(&marker));
        if sets > SETS_OBSERVED {
            return Ok(f64::from(commands) / f64::from(SETS_OBSERVED));
        }
    }
    bail!("the server closed the MONITOR connection")
}
