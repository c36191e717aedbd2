//! The wire format, without I/O: requests are encoded, replies are framed and then read in place.

mod buffer;
mod encoder;
mod head;
mod reply;
mod scanner;
mod string;
#[cfg(test)]
mod tests;
mod value;

pub(crate) use buffer::{Buffer, INLINE};
pub(crate) use encoder::{Encoder, KeyMarks, Name, arguments, write_renamed};
pub(crate) use reply::{Cursor, Token};
pub use reply::{Items, Reply};
pub(crate) use scanner::{Scanner, after_flat_frame, error_line, frames};
pub use value::Value;
