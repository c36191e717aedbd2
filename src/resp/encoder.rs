//! Encodes one command, and remembers which of its arguments are keys.

use super::{
    buffer::{Buffer, INLINE},
    head::{Head, read_head},
    scanner::after_flat_frame,
    string::{self, MAX_FRAMING},
};
use crate::error::Error;
use smallvec::SmallVec;
use std::{
    fmt::{Display, NumBuffer},
    ops::Range,
};

// Past any of these a server with default settings closes the connection, failing other calls too.
const MAX_ARGUMENT_BYTES: usize = 512 << 20;
const MAX_COMMAND_BYTES: usize = 1000 << 20;
const MAX_ARGUMENTS: u32 = 1 << 20;

/// The start of a command, encoded at compile time.
pub(crate) struct Name {
    bytes: [u8; INLINE],
    len: u8,
    words: u8,
}

impl Name {
    /// Words are separated by single spaces, as in `SCRIPT LOAD`.
    #[expect(clippy::indexing_slicing, reason = "runs at compile time, where it cannot panic")]
    pub(crate) const fn new(name: &str) -> Self {
        let name = name.as_bytes();
        let mut bytes = [0; INLINE];
        let (mut len, mut words, mut start) = (4, 0, 0);
        while start < name.len() {
            let mut end = start;
            while end < name.len() && name[end] != b' ' {
                end += 1;
            }
            let size = (end - start) as u8;
            bytes[len] = b'$';
            if size >= 10 {
                len += 1;
                bytes[len] = b'0' + size / 10;
            }
            (bytes[len + 1], bytes[len + 2], bytes[len + 3]) = (b'0' + size % 10, b'\r', b'\n');
            len += 4;
            while start < end {
                bytes[len] = name[start];
                (len, start) = (len + 1, start + 1);
            }
            (bytes[len], bytes[len + 1]) = (b'\r', b'\n');
            (len, words, start) = (len + 2, words + 1, end + 1);
        }
        (bytes[0], bytes[1], bytes[2], bytes[3]) = (b'*', b'0' + words, b'\r', b'\n');
        Self { bytes, len: len as u8, words }
    }
}

/// Which of the arguments that follow are keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyMarks {
    None,
    All,
    /// Every second one, starting with the next.
    KeyThenValue,
    ValueThenKey,
}

/// A command that is complete and well formed after every argument.
#[derive(Clone)]
pub(crate) struct Encoder {
    wire: Buffer,
    /// Start and length of each key, counted from the end of the header, which can grow.
    keys: SmallVec<(u32, u32), 2>,
    fault: Option<Error>,
    count: u32,
    header_len: u8,
    marks: KeyMarks,
}

impl Encoder {
    #[inline]
    pub(crate) fn new(name: &Name) -> Self {
        Self {
            wire: Buffer::Inline { len: name.len, bytes: name.bytes },
            keys: SmallVec::new(),
            fault: None,
            count: name.words.into(),
            header_len: 4,
            marks: KeyMarks::None,
        }
    }

    /// A command with no name yet.
    pub(crate) fn empty() -> Self {
        Self::new(const { &Name::new("") })
    }

    /// A command from its name and arguments.
    pub(crate) fn of<'a>(arguments: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut command = Self::empty();
        arguments.into_iter().for_each(|argument| command.push(argument));
        command
    }

    #[inline]
    pub(crate) fn push(&mut self, argument: &[u8]) {
        // Most commands are inline to the end, with a count of one digit.
        if let Buffer::Inline { len, bytes } = &mut self.wire
            && self.count < 9
            && let Some(room) = bytes.get_mut(usize::from(*len)..)
            && let Some(written) = string::write_short(room, argument)
        {
            *len += written as u8;
            let [_, count, ..] = bytes;
            (*count, self.count) = (*count + 1, self.count + 1);
            let end = usize::from(*len);
            self.note_key(end, argument.len());
        } else {
            self.push_other(argument);
        }
    }

    fn push_other(&mut self, argument: &[u8]) {
        let size = argument.len();
        if self.fault.is_some() {
            return;
        } else if size > MAX_ARGUMENT_BYTES {
            return self.past_limit(format_args!("an argument of {size} bytes"), "512 MiB");
        } else if self.wire.len() + size > MAX_COMMAND_BYTES {
            return self.past_limit("the command", "1000 MiB");
        } else if self.count == MAX_ARGUMENTS {
            return self.past_limit("the command", "1,048,576 arguments");
        }
        let end = self.wire.edit_on_heap(size + MAX_FRAMING, |wire| {
            wire.reserve(size + MAX_FRAMING);
            string::append(wire, argument);
            wire.len()
        });
        self.note_key(end, size);
        self.count_one_more();
    }

    #[cold]
    fn past_limit(&mut self, what: impl Display, limit: &str) {
        self.reject(Error::usage(format!("{what} is past the limit of {limit}")));
    }

    /// Remembers the argument that has just been written, if it is a key.
    #[inline]
    fn note_key(&mut self, end: usize, len: usize) {
        let marks = self.marks;
        if matches!(marks, KeyMarks::All | KeyMarks::KeyThenValue) {
            self.keys.push(((end - usize::from(self.header_len) - len - 2) as u32, len as u32));
        }
        if marks == KeyMarks::KeyThenValue {
            self.marks = KeyMarks::ValueThenKey;
        } else if marks == KeyMarks::ValueThenKey {
            self.marks = KeyMarks::KeyThenValue;
        }
    }

    /// Adds one to the decimal count in the header, in place.
    #[inline]
    fn count_one_more(&mut self) {
        self.count += 1;
        let digits = 1..usize::from(self.header_len) - 2;
        for digit in self.wire.as_mut().get_mut(digits).unwrap_or_default().iter_mut().rev() {
            if *digit != b'9' {
                *digit += 1;
                return;
            }
            *digit = b'0';
        }
        self.wire.edit_on_heap(1, |wire| wire.insert(1, b'1'));
        self.header_len += 1;
    }

    /// Adds what `arguments` writes, behind the number of `group`-sized groups that it wrote.
    pub(crate) fn counted(&mut self, group: usize, arguments: impl FnOnce(&mut Self)) {
        let body_len = |this: &Self| this.wire.len() - usize::from(this.header_len);
        let start = body_len(self);
        // It is nearly always one digit, which is then put right in place.
        self.push(b"0");
        let (end, count, keys) = (body_len(self), self.count(), self.keys.len());
        arguments(self);
        if self.fault.is_some() {
            return;
        }
        let (header, groups) = (usize::from(self.header_len), (self.count() - count) / group);
        let place = header + start..header + end;
        if let (0..=9, Some([.., digit, _, _])) =
            (groups, self.wire.as_mut().get_mut(place.clone()))
        {
            *digit += groups as u8;
            return;
        }
        let mut number = Vec::new();
        string::append(&mut number, groups.format_into(&mut NumBuffer::new()).as_bytes());
        let shift = number.len() - place.len();
        self.wire.edit_on_heap(shift, |wire| drop(wire.splice(place, number)));
        self.keys.iter_mut().skip(keys).for_each(|(start, _)| *start += shift as u32);
    }

    #[inline]
    pub(crate) fn mark(&mut self, marks: KeyMarks) {
        self.marks = marks;
    }

    /// Makes the command fail without being sent. The first reason stands.
    #[cold]
    pub(crate) fn reject(&mut self, error: Error) {
        self.fault.get_or_insert(error);
    }

    #[inline]
    pub(crate) fn fault(&self) -> Option<&Error> {
        self.fault.as_ref()
    }

    /// How many arguments there are, the name included.
    #[inline]
    pub(crate) fn count(&self) -> usize {
        self.count as usize
    }

    #[inline]
    pub(crate) fn wire(&self) -> &[u8] {
        &self.wire
    }

    #[inline]
    pub(crate) fn share_wire(&mut self) -> Buffer {
        self.wire.share()
    }

    /// Where each key is in [`Self::wire`].
    #[inline]
    pub(crate) fn key_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let header_len = usize::from(self.header_len);
        self.keys.iter().map(move |&(start, len)| {
            let start = header_len + start as usize;
            start..start + len as usize
        })
    }

    #[inline]
    pub(crate) fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.key_ranges().filter_map(|range| self.wire.get(range))
    }
}

/// The name and arguments of one encoded command.
pub(crate) fn arguments(mut wire: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    std::iter::from_fn(move || {
        loop {
            let (head, rest) = read_head(wire).ok()?;
            wire = rest;
            if let Head::Blob(_, len) = head {
                wire = rest.get(len + 2..)?;
                return rest.get(..len);
            }
        }
    })
}

/// Writes an encoded command with other words in place of its first two.
pub(crate) fn write_renamed(command: &[u8], words: [&[u8]; 2], out: &mut Vec<u8>) {
    let body = read_head(command).map(|(_, body)| body).unwrap_or_default();
    out.extend_from_slice(command.get(..command.len() - body.len()).unwrap_or_default());
    words.into_iter().for_each(|word| string::append(out, word));
    out.extend_from_slice(after_flat_frame(body).and_then(after_flat_frame).unwrap_or_default());
}
