//! Bytes that stay off the heap while they are few.

use bytes::Bytes;
use std::ops::Deref;

/// Fits a SET of a 64-byte value, and makes the whole enum 128 bytes.
pub(crate) const INLINE: usize = 119;

/// The bytes of a request or a reply.
// The wide tag keeps every variant aligned, so that a move is a few whole words.
#[derive(Clone)]
#[repr(u64)]
pub(crate) enum Buffer {
    Inline { len: u8, bytes: [u8; INLINE] },
    Heap(Vec<u8>),
    Shared(Bytes),
}

impl Buffer {
    pub(crate) const EMPTY: Self = Self::Shared(Bytes::new());

    #[inline]
    pub(crate) fn copy_of(source: &[u8]) -> Self {
        let mut bytes = [0; INLINE];
        match bytes.get_mut(..source.len()) {
            Some(start) => {
                start.copy_from_slice(source);
                Self::Inline { len: source.len() as u8, bytes }
            }
            None => Self::Heap(source.to_vec()),
        }
    }

    /// Like `copy_of`, but touches no more memory than `source` needs.
    #[inline]
    pub(crate) fn overwrite(&mut self, source: &[u8]) {
        if let Self::Inline { len, bytes } = self
            && let Some(start) = bytes.get_mut(..source.len())
        {
            start.copy_from_slice(source);
            *len = source.len() as u8;
        } else {
            *self = Self::copy_of(source);
        }
    }

    #[inline]
    pub(crate) fn is_inline(&self) -> bool {
        matches!(self, Self::Inline { .. })
    }

    /// A second handle on the same bytes, which copies them only if they are inline.
    #[inline]
    pub(crate) fn share(&mut self) -> Self {
        if let Self::Heap(bytes) = self {
            *self = Self::Shared(std::mem::take(bytes).into());
        }
        self.clone()
    }

    pub(crate) fn without_first(&self, count: usize) -> Self {
        match self {
            Self::Shared(bytes) => Self::Shared(bytes.slice(count.min(bytes.len())..)),
            _ => Self::copy_of(self.get(count..).unwrap_or_default()),
        }
    }

    /// Edits the bytes as a vector of their own, which is about to grow by `more`.
    #[inline]
    pub(super) fn edit_on_heap<T>(
        &mut self,
        more: usize,
        edit: impl FnOnce(&mut Vec<u8>) -> T,
    ) -> T {
        loop {
            match self {
                Self::Heap(bytes) => return edit(bytes),
                _ => self.spill(more),
            }
        }
    }

    #[cold]
    fn spill(&mut self, more: usize) {
        let mut bytes = Vec::with_capacity(self.len() + more + 2 * INLINE);
        bytes.extend_from_slice(self);
        *self = Self::Heap(bytes);
    }

    #[inline]
    pub(super) fn as_mut(&mut self) -> &mut [u8] {
        if let Self::Shared(bytes) = self {
            *self = Self::Heap(bytes.to_vec());
        }
        match self {
            Self::Inline { len, bytes } => bytes.get_mut(..usize::from(*len)).unwrap_or_default(),
            Self::Heap(bytes) => bytes,
            Self::Shared(_) => &mut [],
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline { len, bytes } => bytes.get(..usize::from(*len)).unwrap_or_default(),
            Self::Heap(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }
}
