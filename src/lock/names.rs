//! What a lock is called on the server: its companion key, its channel and its tokens.
//!
//! Every process that shares a lock must agree on these, so they are a frozen format.

use bytes::Bytes;

use super::protocol::{Mode, Request, Token};
use crate::{convert::millis, durable};
use std::fmt::NumBuffer;

const COMPANION_MARK: &[u8] = b":~lk";

/// What the scripts take as ARGV.
pub(super) type Arguments = (&'static str, String, i64, i64);

/// The names that one process uses for one lock.
#[derive(Debug)]
pub(super) struct Names {
    pub(super) lock: Bytes,
    pub(super) companion: Bytes,
    pub(super) channel: Bytes,
    /// The end of the channel's name. Tokens carry it, so that a releaser knows where to publish.
    id: String,
}

impl Names {
    /// `nonce` must be random: it is what tells this process's tokens from all others.
    pub(super) fn new(lock: Bytes, nonce: u128) -> Self {
        let companion = durable::companion(&lock, COMPANION_MARK);
        let channel = durable::companion(&companion, format!(":{nonce:032x}").as_bytes());
        let id = channel.iter().skip(companion.len() + 1).copied().map(char::from).collect();
        Self { lock, companion, channel, id }
    }

    pub(super) fn token(&self, token: Token) -> String {
        let mode = match token.mode {
            Mode::Sharded => "s:",
            Mode::Plain => "p:",
            Mode::Polling => "n:",
        };
        ["lk1", mode, &self.id, ":", token.serial.format_into(&mut NumBuffer::new())].concat()
    }

    pub(super) fn arguments(&self, Request { op, token, terms }: Request) -> Arguments {
        (op.word(), self.token(token), millis(terms.ttl), millis(terms.queue_life()))
    }
}

/// The serial number of the token, and the stamp, in a grant published on a lock's channel.
pub(super) fn parse_grant(message: &[u8]) -> Option<(u64, u64)> {
    let (token, stamp) = str::from_utf8(message).ok()?.split_once(' ')?;
    Some((token.rsplit_once(':')?.1.parse().ok()?, stamp.parse().ok()?))
}

/// Whether `name` could be the companion of another lock.
pub(super) fn is_companion(name: &[u8]) -> bool {
    name.split_last_chunk::<4>().is_some_and(|(start, letters)| {
        start.ends_with(COMPANION_MARK)
            && letters.iter().all(|letter| (b'@'..=b'O').contains(letter))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use redis_protocol::redis_keyslot;

    use super::*;

    #[test]
    fn the_format_is_frozen() {
        let names = Names::new("app:l".into(), 0xAB);
        assert_eq!(names.companion, "app:l:~lkBKDG");
        let tagged = Names::new("{app}:l".into(), 0xAB);
        assert_eq!(tagged.companion, "{app}:l:~lk@@@@");
        assert_eq!(tagged.channel, "{app}:l:~lk@@@@:000000000000000000000000000000ab@@@@");
        let token = tagged.token(Token { serial: 7, mode: Mode::Plain });
        assert_eq!(token, "lk1p:000000000000000000000000000000ab@@@@:7");
        assert_eq!(
            parse_grant(format!("{token} 1800000000000001").as_bytes()),
            Some((7, 1_800_000_000_000_001))
        );
    }

    proptest! {
        #[test]
        fn companion_and_channel_share_the_slot_of_any_name(
            name in prop::collection::vec(prop_oneof![Just(b'{'), Just(b'}'), any::<u8>()], 0..12),
            nonce: u128,
        ) {
            let names = Names::new(name.into(), nonce);
            prop_assert_eq!(redis_keyslot(&names.companion), redis_keyslot(&names.lock));
            prop_assert_eq!(redis_keyslot(&names.channel), redis_keyslot(&names.lock));
            prop_assert!(is_companion(&names.companion));
        }
    }
}
