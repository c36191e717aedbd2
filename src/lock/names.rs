//! What a lock is called on the server: its companion key, its channel and its tokens.
//!
//! Every process that shares a lock must agree on these, so they are a frozen format.

use std::sync::LazyLock;

use bytes::Bytes;
use redis_protocol::redis_keyslot;

use super::protocol::{Mode, Request, Token};
use crate::convert::millis;

const COMPANION_MARK: &[u8] = b":~lk";
const NO_STEERING: [u8; 4] = *b"@@@@";
const SLOTS: usize = 16384;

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
        let slot = redis_keyslot(&lock);
        let companion = steer([&lock, COMPANION_MARK].concat(), slot);
        let channel = steer([&companion, format!(":{nonce:032x}").as_bytes()].concat(), slot);
        let id = channel.iter().skip(companion.len() + 1).copied().map(char::from).collect();
        Self { lock, companion, channel, id }
    }

    pub(super) fn token(&self, token: Token) -> String {
        let mode = match token.mode {
            Mode::Sharded => 's',
            Mode::Plain => 'p',
            Mode::Polling => 'n',
        };
        format!("lk1{mode}:{}:{}", self.id, token.serial)
    }

    /// What the scripts take as ARGV.
    pub(super) fn arguments(&self, Request { op, token, terms }: Request) -> [String; 4] {
        let millis = |life| millis(life).to_string();
        [op.word().to_owned(), self.token(token), millis(terms.ttl), millis(terms.queue_life())]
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

/// Appends the four letters that put `name` in `slot`.
///
/// CRC16 is linear, so flipping bits in the last four bytes changes the slot by the slot of those
/// bits alone. A name with a hash tag is in the right slot already and flips none.
fn steer(mut name: Vec<u8>, slot: u16) -> Bytes {
    static SMALLEST_FLIP: LazyLock<Vec<u16>> = LazyLock::new(|| {
        let mut table = vec![0; SLOTS];
        for flip in (0..=u16::MAX).rev() {
            if let Some(cell) = table.get_mut(usize::from(redis_keyslot(&nibbles(flip)))) {
                *cell = flip;
            }
        }
        table
    });
    name.extend(NO_STEERING);
    let distance = usize::from(slot ^ redis_keyslot(&name));
    let flip = SMALLEST_FLIP.get(distance).copied().unwrap_or_default();
    for (letter, nibble) in name.iter_mut().rev().zip(nibbles(flip).into_iter().rev()) {
        *letter |= nibble;
    }
    name.into()
}

fn nibbles(value: u16) -> [u8; 4] {
    let [high, low] = value.to_be_bytes();
    [high >> 4, high & 0xF, low >> 4, low & 0xF]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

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

    #[test]
    fn every_slot_can_be_reached() {
        for slot in 0..16384 {
            assert_eq!(redis_keyslot(&steer(b"name".to_vec(), slot)), slot);
        }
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
