//! A reply as a tree.

use super::reply::{Reply, Token};
use crate::error::Result;
use bytes::Bytes;

/// Any reply, untyped.
///
/// It shows what the server sent, so its shape can differ between RESP2 and RESP3. Typed results do
/// not.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// Nothing: a missing key, for one.
    Nil,
    /// An integer.
    Int(i64),
    /// A floating-point number (RESP3).
    Double(f64),
    /// A boolean (RESP3).
    Bool(bool),
    /// A string of any kind, `OK` included.
    Bytes(Bytes),
    /// A list or a set.
    Array(Vec<Value>),
    /// A map (RESP3), in the server's order and with any repeated keys.
    Map(Vec<(Value, Value)>),
}

impl Value {
    pub(crate) fn read(reply: Reply<'_>) -> Result<Self> {
        Ok(match reply.token() {
            Token::Nil => Self::Nil,
            Token::Bool(flag) => Self::Bool(flag),
            Token::Int(_) => Self::Int(reply.str()?.parse().map_err(|_| reply.mismatch("an i64"))?),
            Token::Double(_) => {
                Self::Double(reply.str()?.parse().map_err(|_| reply.mismatch("an f64"))?)
            }
            Token::Bytes(_) => Self::Bytes(reply.shared_bytes()?),
            Token::Array(len) => {
                let mut items = reply.items()?;
                Self::Array(
                    (0..len).map(|_| Self::read(items.next_reply()?)).collect::<Result<_>>()?,
                )
            }
            Token::Map(len) => {
                let mut items = reply.items()?;
                let mut next = || Self::read(items.next_reply()?);
                Self::Map((0..len / 2).map(|_| Ok((next()?, next()?))).collect::<Result<_>>()?)
            }
        })
    }
}
