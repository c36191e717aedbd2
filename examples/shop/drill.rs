//! A sale on four instances, each a process of its own, while things break.

use crate::{
    front::Front,
    sale::{self, Size},
};
use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use redlatch::{Client, testing::Sentinel};
use std::{net::SocketAddr, process::Stdio, time::Duration};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    time::{sleep, timeout},
};

const INSTANCES: usize = 4;
/// Short, so that holds run out during the sale.
const HOLD: &str = "2s";
const PATIENCE: Duration = Duration::from_mins(1);

pub async fn run(size: Size) -> Result<()> {
    let servers = Sentinel::builder().replicas(2).down_after(Duration::from_secs(3));
    let servers = servers.server(crate::durable_server()).start().await?;
    servers.hurry().await;
    let url = servers.url();
    let (addresses, instances): (Vec<_>, Vec<_>) =
        try_join_all((0..INSTANCES).map(|_| start_instance(&url))).await?.into_iter().unzip();
    let db = Client::connect(&url).await?.with_timeout(PATIENCE);
    let front = Front::new(addresses);

    let mut site = Site { servers, instances };
    sale::run(&front, &db, size, async |wave| site.disturb(wave).await).await?;
    // An open event stream must not keep an instance from shutting down.
    let stop = async {
        sleep(Duration::from_millis(200)).await;
        try_join_all(site.instances.iter_mut().map(stop_instance)).await
    };
    tokio::select! {
        stopped = stop => stopped.map(drop),
        () = front.listen() => Ok(()),
    }
}

struct Site {
    servers: Sentinel,
    instances: Vec<Child>,
}

impl Site {
    async fn disturb(&mut self, wave: u64) -> Result<()> {
        let primary = self.servers.primary().await?;
        let admin = Client::lazy(self.servers.servers()[primary].url())?.with_timeout(PATIENCE);
        let fault = match wave {
            1 | 5 | 8 => {
                for kind in ["normal", "pubsub", "normal", "normal"] {
                    admin.cmd::<u64>("CLIENT KILL").arg(("TYPE", kind)).await?;
                    sleep(Duration::from_millis(20)).await;
                }
                "the connections were cut"
            }
            2 | 6 => {
                admin.script_flush().await?;
                "the scripts were flushed"
            }
            3 => {
                self.instances.pop().context("no instance is left")?.kill().await?;
                "an instance was killed"
            }
            4 => {
                self.servers.servers_mut()[primary].stop();
                while self.servers.primary().await? == primary {
                    sleep(Duration::from_millis(50)).await;
                }
                "the primary was killed, and Sentinel promoted a replica"
            }
            7 => {
                let replicated = (admin.incr("drill"), admin.cmd::<u64>("WAIT").arg((1, 50_000)));
                ensure!(admin.pipeline(replicated).await?.1 == 1, "no replica is left to promote");
                self.servers.fail_over().await?;
                "Sentinel promoted the other replica, with the old primary still taking writes"
            }
            _ => return Ok(()),
        };
        println!("In wave {} of {}, {fault}.", wave + 1, sale::WAVES);
        Ok(())
    }
}

async fn start_instance(url: &str) -> Result<(SocketAddr, Child)> {
    let mut child = Command::new(std::env::current_exe()?)
        .args(["serve", "127.0.0.1:0", HOLD])
        .env("REDIS_URL", url)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let mut lines = BufReader::new(child.stdout.take().context("no output")?).lines();
    let greeting = lines.next_line().await?.context("an instance did not start")?;
    Ok((greeting.trim_start_matches("Listening on ").parse()?, child))
}

#[cfg(unix)]
async fn stop_instance(child: &mut Child) -> Result<()> {
    use rustix::process::{Pid, Signal, kill_process};
    let pid = child.id().and_then(|id| Pid::from_raw(id as i32));
    kill_process(pid.context("an instance has ended by itself")?, Signal::TERM)?;
    let status = timeout(PATIENCE, child.wait()).await.context("an instance does not stop")??;
    ensure!(status.success(), "an instance stopped with {status}");
    Ok(())
}

#[cfg(not(unix))]
async fn stop_instance(child: &mut Child) -> Result<()> {
    Ok(child.kill().await?)
}
