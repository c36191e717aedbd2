//! Commands about the connection and the server.

use super::Client;
use crate::{
    command::Cmd,
    convert::{Arg, FromReply},
    exec::spec,
};

impl Client {
    /// Checks that the server answers.
    pub fn ping(&self) -> Cmd<'_, ()> {
        self.call(spec!("PING"), |c| c)
    }

    /// Has the server send a message back.
    pub fn echo<V: FromReply>(&self, message: impl Arg) -> Cmd<'_, V> {
        self.call(spec!("ECHO"), |c| c.arg(message))
    }
}
