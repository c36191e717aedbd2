//! Typed commands and batches of them.

mod batch;
mod builder;
mod cmd;
mod decode;
mod raw;
mod script;
mod sending;

pub use batch::Batch;
pub(crate) use batch::{Appender, encode, encode_transaction, pipeline, transaction};
pub(crate) use builder::builder;
pub use cmd::Cmd;
pub(crate) use decode::{Decode, Decoder, Read, Replies, decode_answer};
pub use raw::Raw;
pub use script::Script;
