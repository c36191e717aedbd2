//! Names that share a Cluster slot with a name that the user chose, hash tag or not.

use bytes::Bytes;
use redis_protocol::redis_keyslot;
use std::sync::LazyLock;

const NO_STEERING: [u8; 4] = *b"@@@@";
const SLOTS: usize = 16384;

/// `name`, then `mark`, then four letters from `@` to `O` that lead back to the slot of `name`.
/// The mark must hold no brace.
pub(crate) fn companion(name: &[u8], mark: &[u8]) -> Bytes {
    steer([name, mark].concat(), redis_keyslot(name))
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
    use super::*;

    #[test]
    fn every_slot_can_be_reached() {
        for slot in 0..16384 {
            assert_eq!(redis_keyslot(&steer(b"name".to_vec(), slot)), slot);
        }
    }
}
