//! Stocks.

use super::Client;
use crate::{convert::Arg, stock::Stock};

impl Client {
    /// The stock of this name. Making the handle sends nothing, and costs little.
    ///
    /// Its two keys start with the name and are in the name's slot. The name itself is not used as a
    /// key.
    pub fn stock(&self, name: impl Arg) -> Stock {
        Stock::new(&self.handle, &self.services.links, &self.services.stocks, &name)
    }
}
