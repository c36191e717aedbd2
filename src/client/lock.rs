//! Locks.

use super::Client;
use crate::{convert::Arg, lock::Lock};

impl Client {
    /// The lock whose key is `name`. Nothing is sent until it is acquired.
    pub fn lock(&self, name: impl Arg) -> Lock {
        Lock::new(&self.handle, &self.services.links, &self.services.locks, &name)
    }
}
