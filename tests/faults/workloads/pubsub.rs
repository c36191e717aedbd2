//! Each client publishes rising ids on its own channels, and listens to any client's.

use crate::{
    evidence::Loss,
    journal::{id_of, is_intact, padded},
    ms,
    round::Round,
    step::{Call, Fate, Step},
};
use futures::StreamExt;
use redlatch::{Event, Subscription};
use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    time::Instant,
};
use tokio::time::sleep;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Pattern,
    Sharded,
}

struct Channel {
    name: String,
    /// In the order of their ids.
    published: RefCell<Vec<Call>>,
    /// When each subscription was confirmed, and what it yielded.
    sessions: RefCell<Vec<(Instant, Vec<Heard>)>>,
}

#[derive(Debug)]
enum Heard {
    Message(u64),
    Gap(Instant),
}

pub async fn run(round: &Round<'_>) {
    let [plain, sharded] = ["channel", "shard"].map(|name| {
        Vec::from_iter((0..round.clients.tested.len()).map(|client| Channel {
            name: round.key(client, &format!("{name}:{client}")) + ".",
            published: RefCell::default(),
            sessions: RefCell::default(),
        }))
    });
    // Redis 6.2 lacks sharded channels.
    let has_shards = round.admin().pubsub_shardchannels::<String>("*").await.is_ok();
    let is_heard = Cell::new(false);
    let publish = async |feature, channels: &[Channel], kind| {
        let step = async |step: Step<'_>| channels[step.client].publish(&step, kind).await;
        if has_shards || kind != Kind::Sharded {
            round.repeat_until(feature, || is_heard.get(), step).await;
        }
    };
    let listen = async |feature, channels: &[Channel], kind| {
        let step = async |step: Step<'_>| {
            channels[step.roll(..channels.len() as u64) as usize].listen(round, &step, kind).await
        };
        if has_shards || kind != Kind::Sharded {
            round.repeat(feature, step).await;
        }
    };
    let listeners = async {
        tokio::join!(
            listen("subscribe", &plain, Kind::Plain),
            listen("psubscribe", &plain, Kind::Pattern),
            listen("ssubscribe", &sharded, Kind::Sharded),
        );
        is_heard.set(true);
    };
    tokio::join!(
        listeners,
        publish("publish", &plain, Kind::Plain),
        publish("spublish", &sharded, Kind::Sharded),
    );
    for channel in plain.iter().chain(&sharded) {
        for (confirmed, heard) in channel.sessions.take() {
            channel.audit(round, confirmed, &heard);
        }
    }
}

impl Channel {
    async fn publish(&self, step: &Step<'_>, kind: Kind) -> Option<()> {
        let message = padded(step.id, if step.one_in(6) { 30_000 } else { 20 });
        let (call, answer) = match kind {
            Kind::Sharded => step.call(step.db.spublish(&self.name, message)).await,
            _ => step.call(step.db.publish(&self.name, message)).await,
        };
        self.published.borrow_mut().push(call);
        answer.map(drop)
    }

    async fn subscribe(&self, step: &Step<'_>, kind: Kind) -> redlatch::Result<Subscription> {
        match kind {
            Kind::Plain => step.db.subscribe(&self.name).await,
            Kind::Pattern => step.db.psubscribe(format!("{}*", self.name)).await,
            Kind::Sharded => step.db.ssubscribe(&self.name).await,
        }
    }

    /// It only ever ends on a message, so a subscription that falls silent leaves the round stuck.
    async fn listen(&self, round: &Round<'_>, step: &Step<'_>, kind: Kind) -> Option<()> {
        let mut subscription = step.attempt(self.subscribe(step, kind)).await?;
        let (confirmed, mut heard) = (Instant::now(), Vec::new());
        loop {
            if step.one_in(60) && !round.is_calm() {
                // Long enough to overflow the buffer.
                sleep(ms(step.roll(..800))).await;
            }
            match step.perhaps_drop(subscription.next()).await {
                None => {}
                Some(None) => {
                    step.report("the subscription has ended".into());
                    break;
                }
                Some(Some(Event::Gap(_))) => heard.push(Heard::Gap(Instant::now())),
                Some(Some(Event::Message(message))) => {
                    let text = String::from_utf8_lossy(message.payload());
                    step.expect_reply(message.channel(), self.name.as_bytes());
                    step.expect_reply(is_intact(&text), true);
                    heard.push(Heard::Message(id_of(&text)));
                    if round.is_calm() || step.one_in(40) {
                        break;
                    }
                }
            }
        }
        self.sessions.borrow_mut().push((confirmed, heard));
        Some(())
    }

    /// Messages come once and in order. In place of one that is missed there is a gap, which was read
    /// after the message was published: a reader that reloads its state on a gap must miss nothing.
    fn audit(&self, round: &Round<'_>, confirmed: Instant, heard: &[Heard]) {
        let (published, evidence) = (self.published.borrow(), &round.evidence);
        let (mut next, mut last_gap, mut times) = (0, None, HashMap::new());
        for event in heard {
            let id = match *event {
                Heard::Message(id) => id,
                Heard::Gap(at) => {
                    last_gap = Some(at);
                    continue;
                }
            };
            let Ok(place) = published.binary_search_by_key(&id, |call| call.id) else {
                evidence.report(format!("nobody published {id} on {}", self.name));
                continue;
            };
            let call = &published[place];
            let doubt = |call: &Call, what: &str| {
                let what = format!("{call} {what} on {}: {:.300}", self.name, around(heard, id));
                evidence.report_unless(Loss::Messages, call.span, what);
            };
            match (call.fate, *times.entry(id).and_modify(|times| *times += 1).or_insert(1)) {
                (Fate::Unrun, _) => evidence.report(format!("{call} has run")),
                (_, 2..) => doubt(call, "came twice"),
                (Fate::Answered, _) if place < next => doubt(call, "came late"),
                (Fate::Answered, _) => {
                    let is_owed = |it: &&Call| {
                        it.fate == Fate::Answered
                            && it.span.from > confirmed
                            && last_gap.is_none_or(|gap| gap < it.span.from)
                    };
                    let missed = published[next..place].iter().filter(is_owed);
                    missed.for_each(|missed| doubt(missed, "was missed without a gap"));
                    (next, last_gap) = (place + 1, None);
                }
                // One that was not answered can arrive at any time.
                (Fate::MayHaveRun | Fate::Dropped, _) => {}
            }
        }
    }
}

fn around(heard: &[Heard], id: u64) -> String {
    let place = heard.iter().position(|it| matches!(it, Heard::Message(other) if *other == id));
    let place = place.unwrap_or(0);
    format!("{:?}", &heard[place.saturating_sub(3)..heard.len().min(place + 3)])
}
