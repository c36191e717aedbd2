//! The faulty network: a relay in front of every server and sentinel.

use crate::{deployment::Deployment, ms, round::Round};
use fastrand::Rng;
use futures::future::join_all;
use redlatch::testing::{Direction, Relay};
use std::net::SocketAddr;
use tokio::time::sleep;

/// Requests after which the outcome hangs on the reply.
const TURNING_POINTS: [&str; 8] =
    ["RPUSH", "EXEC", "EVALSHA", "WAIT", "POP", "SUBSCRIBE", "XREADGROUP", "HELLO"];

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    CutRequestAtByte,
    CutReplyAtByte,
    CutBeforeReply,
    CutAll,
    /// What was frozen arrives late, perhaps after the client has given the link up.
    Freeze,
    FreezeAndCut,
    HoldReplies,
    Refuse,
    Delay,
    FlushScripts,
}

impl Fault {
    pub const ALL: [Fault; 10] = [
        Self::CutRequestAtByte,
        Self::CutReplyAtByte,
        Self::CutBeforeReply,
        Self::CutAll,
        Self::Freeze,
        Self::FreezeAndCut,
        Self::HoldReplies,
        Self::Refuse,
        Self::Delay,
        Self::FlushScripts,
    ];

    /// Whether it takes time, and ends with its relay's healing.
    fn lasts(self) -> bool {
        use Fault::*;
        matches!(self, Freeze | FreezeAndCut | HoldReplies | Refuse | Delay)
    }
}

pub struct Network(Vec<(SocketAddr, Relay)>);

impl Network {
    pub async fn before(deployment: &Deployment) -> Network {
        let servers = deployment.servers().into_iter().chain(deployment.sentinels());
        let relays = servers.map(async |it| (it.addr(), Relay::start(it.addr()).await.unwrap()));
        Network(join_all(relays).await)
    }

    pub fn entrance(&self, server: SocketAddr) -> SocketAddr {
        self.0.iter().find(|(behind, _)| *behind == server).unwrap().1.addr()
    }

    /// URL parameters that lead every announced address through its relay.
    pub fn address_map(&self) -> String {
        let pairs = self.0.iter().map(|(server, it)| format!("map_address={server}={}", it.addr()));
        Vec::from_iter(pairs).join("&")
    }

    pub fn relays(&self) -> impl Iterator<Item = &Relay> {
        self.0.iter().map(|(_, relay)| relay)
    }

    pub fn heal(&self) {
        self.relays().for_each(Relay::heal);
    }

    /// Never returns. Each relay has brief faults and lasting ones, independently of the others.
    pub async fn misbehave(&self, round: &Round<'_>, mut dice: Rng) {
        let series = self.relays().flat_map(|relay| [(relay, false), (relay, true)]);
        let series = series.map(|(relay, lasts)| {
            let mut dice = dice.fork();
            async move {
                loop {
                    sleep(ms(dice.u64(0..if lasts { 700 } else { 400 }))).await;
                    let mut faults = Fault::ALL;
                    dice.shuffle(&mut faults);
                    let faults = faults.into_iter().filter(|fault| fault.lasts() == lasts);
                    let fault = faults.min_by_key(|fault| round.tally.injections(fault)).unwrap();
                    inject(fault, relay, round, &mut dice).await;
                }
            }
        });
        join_all(series).await;
    }
}

async fn inject(fault: Fault, relay: &Relay, round: &Round<'_>, dice: &mut Rng) {
    let reach = 1 << dice.u32(4..18);
    match fault {
        Fault::CutRequestAtByte => relay.cut_after(Direction::Requests, dice.usize(..reach)),
        Fault::CutReplyAtByte => relay.cut_after(Direction::Replies, dice.usize(..reach)),
        Fault::CutBeforeReply => relay.cut_before_reply(dice.choice(TURNING_POINTS).unwrap()),
        Fault::CutAll => relay.cut(),
        Fault::Freeze | Fault::FreezeAndCut => relay.freeze(),
        Fault::HoldReplies => relay.hold_replies_after(dice.choice(TURNING_POINTS).unwrap()),
        Fault::Refuse => relay.refuse(true),
        Fault::Delay => relay.delay(ms(dice.u64(1..20))),
        Fault::FlushScripts => {
            if round.admin().with_timeout(ms(300)).script_flush().await.is_err() {
                return;
            }
        }
    }
    round.tally.injected(fault);
    if fault.lasts() {
        // Now and then it outlasts the clients' timeout and their leases.
        let longest = if dice.u8(..4) == 0 { 1600 } else { 500 };
        sleep(ms(dice.u64(longest / 2..longest))).await;
        if let Fault::FreezeAndCut = fault {
            relay.cut();
        }
        relay.heal();
    }
}
