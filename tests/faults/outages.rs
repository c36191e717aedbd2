//! What happens to the servers, and what they may lose by it.

use crate::{
    comes_true,
    deployment::{Deployment, Info, Topology, insist},
    evidence::{Loss, Span},
    ms,
    round::{Round, TAGS},
};
use fastrand::Rng;
use redlatch::testing::{Cluster, Sentinel, Server};
use std::time::Instant;
use tokio::time::sleep;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outage {
    /// The servers are left alone, so that nothing at all may be lost.
    None,
    /// A primary is killed, and comes back with its data.
    Restart,
    EmptyRestart,
    /// A primary that is ahead of its replicas is killed, and one of them takes over.
    Crash,
    /// Planned failovers, each right behind the last, while the old primary runs.
    Failovers,
    SlotMoves,
}

impl Outage {
    pub fn all_of(topology: Topology) -> Vec<Outage> {
        match topology {
            Topology::Single => vec![Self::None, Self::Restart, Self::EmptyRestart],
            Topology::Sentinel => vec![Self::None, Self::Restart, Self::Crash, Self::Failovers],
            Topology::Cluster => vec![Self::SlotMoves, Self::Restart, Self::Crash, Self::Failovers],
        }
    }

    /// Returns once the deployment is whole again.
    pub async fn strike(self, deployment: &mut Deployment, round: &Round<'_>, dice: &mut Rng) {
        let shards = deployment.shards().await;
        let (primary, replicas) = dice.choice(&shards).unwrap().clone();
        let began = Instant::now();
        deployment.replicate().await;
        let loss = match (self, &mut *deployment) {
            (Self::None, _) => {
                sleep(ms(1500)).await;
                None
            }
            (Self::Restart, deployment) => {
                deployment.server_mut(primary).stop();
                sleep(ms(dice.u64(0..300))).await;
                revive(deployment, primary).await;
                matches!(deployment, Deployment::Cluster(_)).then_some((Loss::Messages, began))
            }
            (Self::EmptyRestart, deployment) => {
                deployment.server_mut(primary).restart_empty().await.unwrap();
                Some((Loss::Everything, round.began))
            }
            (Self::Crash, deployment) => {
                crash(deployment, primary, &replicas, dice).await;
                Some((Loss::UnreplicatedWrites, began))
            }
            (Self::Failovers, Deployment::Sentinel(sentinel)) => {
                depose(sentinel, &replicas, dice).await;
                Some((Loss::UnreplicatedWrites, began))
            }
            // The primary pauses its clients until the replica has caught up.
            (Self::Failovers, Deployment::Cluster(cluster)) => {
                cluster.fail_over(replicas[0]).await.unwrap();
                let (_, replicas) = dice
                    .choice(shards.iter().filter(|it| it.0 != primary).collect::<Vec<_>>())
                    .unwrap();
                cluster.fail_over(replicas[0]).await.unwrap();
                Some((Loss::Messages, began))
            }
            (Self::SlotMoves, Deployment::Cluster(cluster)) => {
                let primaries = Vec::from_iter(shards.iter().map(|(primary, _)| *primary));
                for tag in TAGS {
                    move_slot(cluster, Cluster::slot_of(tag), &primaries, round, dice).await;
                }
                None
            }
            _ => unreachable!("{self:?} is not among the topology's outages"),
        };
        deployment.until_whole().await;
        loss.into_iter().for_each(|(loss, from)| round.evidence.allow(loss, Span::since(from)));
        round.tally.injected(self);
    }
}

/// Restarts a server that was killed as a primary.
async fn revive(deployment: &mut Deployment, number: usize) {
    let is_watched = matches!(deployment, Deployment::Sentinel(_));
    let server = deployment.server_mut(number);
    server.restart().await.unwrap();
    if is_watched {
        // It has no file in which Sentinel could have noted its promotion.
        insist(server, ("REPLICAOF", "NO", "ONE")).await
    }
}

async fn crash(deployment: &mut Deployment, primary: usize, replicas: &[usize], dice: &mut Rng) {
    let lagging = deployment.servers()[*dice.choice(replicas).unwrap()];
    hold_back(lagging, dice).await;
    deployment.server_mut(primary).stop();

    let heirs = Vec::from_iter(replicas.iter().map(|&replica| deployment.servers()[replica]));
    let allow_failover = async |allow: bool| match &*deployment {
        Deployment::Cluster(_) => {
            configure(heirs[0], "cluster-replica-no-failover", if allow { "no" } else { "yes" })
                .await
        }
        _ => {
            for sentinel in deployment.sentinels() {
                let patience = ("down-after-milliseconds", if allow { 700 } else { 30_000 });
                sentinel.ask::<()>(("SENTINEL", "SET", Sentinel::SERVICE, patience)).await.unwrap();
            }
        }
    };
    for heir in &heirs {
        configure(heir, "masterauth", "").await;
    }
    allow_failover(true).await;
    let has_taken_over = async || match &*deployment {
        Deployment::Sentinel(sentinel) => sentinel.primary().await.unwrap() != primary,
        _ => Info::of(heirs[0]).await.has("role:master"),
    };
    assert!(comes_true(has_taken_over).await, "no replica takes over");
    allow_failover(false).await;
    sleep(ms(dice.u64(0..1000))).await;
    revive(deployment, primary).await;
}

/// Sentinel takes whichever server it finds, even the primary that it has only just deposed.
async fn depose(sentinel: &Sentinel, replicas: &[usize], dice: &mut Rng) {
    let lagging = &sentinel.servers()[*dice.choice(replicas).unwrap()];
    hold_back(lagging, dice).await;
    sentinel.fail_over().await.unwrap();
    configure(lagging, "masterauth", "").await;
    for _ in replicas {
        sleep(ms(dice.u64(100..700))).await;
        sentinel.fail_over().await.unwrap();
    }
}

/// Lets a primary get ahead of a replica, which a wrong password keeps from connecting again.
async fn hold_back(replica: &Server, dice: &mut Rng) {
    configure(replica, "masterauth", "wrong").await;
    replica.ask::<()>(("CLIENT", "KILL", "TYPE", "master")).await.unwrap();
    sleep(ms(dice.u64(100..400))).await;
}

async fn configure(server: &Server, name: &str, value: &str) {
    insist(server, ("CONFIG", "SET", name, value)).await
}

/// Moves some keys one by one, so that clients meet the slot half migrated.
async fn move_slot(
    cluster: &Cluster,
    slot: u16,
    primaries: &[usize],
    round: &Round<'_>,
    dice: &mut Rng,
) {
    let (began, from) = (Instant::now(), cluster.owner(slot).await.unwrap());
    let others = Vec::from_iter(primaries.iter().filter(|&&primary| primary != from));
    let moving = cluster.begin_move(slot, *dice.choice(others).unwrap()).await.unwrap();
    let keys: Vec<String> =
        cluster.servers()[from].ask(("CLUSTER", "GETKEYSINSLOT", slot, 1000)).await.unwrap();
    for key in dice.choose_multiple(keys, 8) {
        moving.move_key(key).await.unwrap();
        sleep(ms(dice.u64(0..50))).await;
    }
    let handing_over = Instant::now();
    moving.finish().await.unwrap();
    cluster.settle().await.unwrap();
    round.evidence.allow(Loss::Messages, Span::since(handing_over));
    round.evidence.allow(Loss::KeysInTransit, Span::since(began));
}
