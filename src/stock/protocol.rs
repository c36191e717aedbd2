//! What a call says to the script, and what the script's answers mean. No I/O.

use super::outcome::{Counts, Reserve};
use crate::{
    command::Script,
    convert::{Arg, Args, ArgsWriter, FromReply},
    durable::companion,
    error::{Error, ErrorKind, Result},
    exec::Command,
    resp::{Encoder, Reply, Token, arguments},
};
use bytes::Bytes;
use smallvec::SmallVec;
use std::{fmt::NumBuffer, time::Duration};

static RUN: Script = Script::new(include_str!("run.lua"));

/// Up to here, Lua's numbers are exact.
const MOST_UNITS: u64 = (1 << 53) - 1;
/// Keeps an expiry, in microseconds since 1970, exact too.
const LONGEST_HOLD: Duration = Duration::from_hours(100 * 365 * 24);
const LONGEST_ID: usize = 4096;

/// The names of a stock's keys, both in the slot of its name. Their endings have one length, so no
/// two stocks share a key.
pub(super) fn keys_of(name: &[u8]) -> [Bytes; 2] {
    [companion(name, b":~st"), companion(name, b":~sh")]
}

type Word = SmallVec<u8, 48>;

/// One call, checked and in the script's words.
pub(super) struct Op {
    /// The field of its order or delivery.
    subject: Word,
    customer: Word,
    terms: Word,
}

impl Op {
    pub(super) fn add(delivery: &impl Arg, units: u64) -> Result<Self> {
        let terms = terms("add", [checked_units(units)?]);
        Ok(Self { subject: field("d:", delivery)?, customer: Word::new(), terms })
    }

    pub(super) fn reserve(
        order: &impl Arg,
        customer: &impl Arg,
        units: u64,
        hold: Duration,
    ) -> Result<Self> {
        if hold.is_zero() || hold > LONGEST_HOLD {
            return Err(Error::usage("a hold must be longer than zero, and at most 100 years"));
        }
        let micros = hold.as_nanos().div_ceil(1000) as u64;
        let terms = terms("reserve", [checked_units(units)?, micros]);
        Ok(Self { subject: field("o:", order)?, customer: field("c:", customer)?, terms })
    }

    pub(super) fn confirm(order: &impl Arg) -> Result<Self> {
        Ok(Self { subject: field("o:", order)?, ..Self::bare("confirm") })
    }

    pub(super) fn cancel(order: &impl Arg) -> Result<Self> {
        let token = getrandom::u64().map_err(Error::no_randomness)?;
        let terms = terms("cancel", [token]);
        Ok(Self { subject: field("o:", order)?, customer: Word::new(), terms })
    }

    pub(super) fn count() -> Self {
        Self::bare("count")
    }

    pub(super) fn clear() -> Self {
        Self::bare("clear")
    }

    fn bare(kind: &str) -> Self {
        Self { subject: Word::new(), customer: Word::new(), terms: terms(kind, []) }
    }

    /// A clear shares its run with no other call.
    pub(super) fn runs_alone(&self) -> bool {
        *self.terms == *b"clear"
    }
}

fn checked_units(units: u64) -> Result<u64> {
    if (1..=MOST_UNITS).contains(&units) {
        Ok(units)
    } else {
        Err(Error::usage(format!("the number of units must be from 1 to {MOST_UNITS}")))
    }
}

fn terms<const N: usize>(kind: &str, numbers: [u64; N]) -> Word {
    let mut terms = Word::from(kind.as_bytes());
    for number in numbers {
        terms.push(b' ');
        terms.extend_from_slice_copy(number.format_into(&mut NumBuffer::new()).as_bytes());
    }
    terms
}

fn field(prefix: &str, id: &impl Arg) -> Result<Word> {
    let mut encoder = Encoder::empty();
    encoder.args(id);
    if let Some(fault) = encoder.fault() {
        return Err(fault.clone());
    }
    let id = arguments(encoder.wire()).next().unwrap_or_default();
    if id.len() > LONGEST_ID {
        let length = id.len();
        return Err(Error::usage(format!("an id has {length} bytes; the limit is {LONGEST_ID}")));
    }
    let mut field = Word::from(prefix.as_bytes());
    field.extend_from_slice_copy(id);
    Ok(field)
}

/// One run of the script. `seen` is what an earlier run said with [`Ran::Nothing`].
pub(super) fn command<'a>(
    keys: &[Bytes; 2],
    ops: impl Iterator<Item = &'a Op> + Clone,
    seen: &[u8],
) -> Command {
    struct Columns<'s, I>(I, &'s [u8]);

    impl<'a, I: Iterator<Item = &'a Op> + Clone> Args for Columns<'_, I> {
        fn write_args(&self, out: &mut ArgsWriter<'_>) {
            let Self(ops, seen) = self;
            ops.clone().for_each(|op| out.arg(if op.runs_alone() { *seen } else { &*op.subject }));
            ops.clone().for_each(|op| out.arg(&*op.customer));
            ops.clone().for_each(|op| out.arg(&*op.terms));
        }
    }

    RUN.call(keys, Columns(ops, seen))
}

/// The reply to one run.
pub(super) enum Ran {
    /// An outcome for each call.
    All(Vec<Result<Outcome>>),
    /// The run went to returning overdue holds, or a clear has learned which stock it is to delete.
    Nothing { seen: Bytes },
}

/// What the script says of one call.
pub(super) enum Outcome {
    Number(u64),
    Order(Reserve),
    Counts(Counts),
}

impl FromReply for Ran {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        if let Token::Bytes(seen) = reply.token() {
            return Ok(Self::Nothing { seen: Bytes::copy_from_slice(seen) });
        }
        let mut answers = reply.items()?;
        let mut outcomes = Vec::with_capacity(answers.len());
        while !answers.is_empty() {
            outcomes.push(outcome(answers.next_reply()?)?);
        }
        Ok(Self::All(outcomes))
    }
}

/// The outer error is one for the whole run.
fn outcome(answer: Reply<'_>) -> Result<Result<Outcome>> {
    if let Token::Int(_) = answer.token() {
        return answer.parse().map(Outcome::Number).map(Ok);
    }
    let mut words = answer.items()?;
    let word = words.next_reply()?.bytes()?.to_vec();
    let mut number = || words.next_reply()?.parse::<u64>();
    let refused = |reason: &'static str| Ok(Err(Error::usage(reason)));
    let order = match &*word {
        b"held" => Reserve::Held { left: number()?, expires_in: Duration::from_micros(number()?) },
        b"confirmed" => Reserve::Confirmed,
        b"released" => Reserve::Released,
        b"sold out" => Reserve::SoldOut { left: number()? },
        b"customer has" => Reserve::CustomerHas { order: words.next_reply()?.parse()? },
        b"counts" => {
            let (delivered, available, confirmed) = (number()?, number()?, number()?);
            let held = delivered.saturating_sub(available).saturating_sub(confirmed);
            return Ok(Ok(Outcome::Counts(Counts { delivered, available, held, confirmed })));
        }
        b"other customer" => return refused("this order id was used for another customer"),
        b"other units" => return refused("this id was used with another number of units"),
        b"too many" => return refused("a stock's deliveries can add up to 2^53 - 1 units at most"),
        b"full" => {
            let line = b"OOM the server is at its maxmemory, and takes no new order or delivery";
            return Ok(Err(Error::from_server(line)));
        }
        b"format" => {
            return Err(Error::config(format!(
                "the stock is stored in format {}, and this version of redlatch knows only format 1",
                number()?
            )));
        }
        _ => return Err(unexpected()),
    };
    Ok(Ok(Outcome::Order(order)))
}

pub(super) fn unexpected() -> Error {
    Error::new(ErrorKind::Protocol, "the stock's script gave an answer that does not fit the call")
        .with_may_have_run(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use redis_protocol::redis_keyslot;

    fn names() -> impl Strategy<Value = Vec<u8>> {
        prop::collection::vec(prop_oneof![Just(b'{'), Just(b'}'), any::<u8>()], 0..12)
    }

    proptest! {
        #[test]
        fn both_keys_are_in_the_slot_of_any_name(name in names()) {
            for key in keys_of(&name) {
                prop_assert_eq!(redis_keyslot(&key), redis_keyslot(&name));
            }
        }
    }
}
