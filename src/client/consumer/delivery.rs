//! An entry in the hands of a worker.

use super::member::{Fetched, Frame, Member};
use crate::{
    client::StreamId,
    command::Cmd,
    convert::FromReply,
    error::Result,
    exec::Flags,
    resp::{Cursor, Items},
};
use std::{fmt, sync::Arc};

/// An entry that a [`Consumer`](super::Consumer) has delivered.
///
/// Unless it is [acknowledged](Self::ack), it comes again, to this worker or another. So to retry a job
/// later, drop it.
#[must_use = "an entry that is not acknowledged is delivered again"]
pub struct Delivery {
    member: Arc<Member>,
    id: StreamId,
    fields: Frame,
    deliveries: u64,
}

impl Delivery {
    pub(super) fn new(member: Arc<Member>, (entry, deliveries): Fetched) -> Self {
        member.in_hand.lock().insert(entry.id);
        Self { member, id: entry.id, fields: entry.fields, deliveries }
    }

    /// The entry's id, which is the same each time it is delivered.
    pub fn id(&self) -> StreamId {
        self.id
    }

    /// How often the server has delivered the entry, this time included. Use it to give up on an entry
    /// that keeps failing. It also counts deliveries that a worker never got round to.
    pub fn deliveries(&self) -> u64 {
        self.deliveries
    }

    /// All the fields: as a map, a list of pairs, or with the `serde` feature a struct in `Fields`.
    pub fn parse<F: FromReply>(&self) -> Result<F> {
        Cursor::new(self.fields.0.wire()).reply()?.parse()
    }

    /// The value of the first field of this name, or `None` if there is none.
    pub fn field<V: FromReply>(&self, name: impl AsRef<[u8]>) -> Result<Option<V>> {
        let mut cursor = Cursor::new(self.fields.0.wire());
        let mut items = cursor.reply()?.items()?;
        skip_to_value(&mut items, name.as_ref())?.then(|| items.next_as()).transpose()
    }

    /// Marks the entry as handled, so that it is not delivered again. Repeating it does no harm.
    ///
    /// It is a command like any other: put many in a pipeline, or one in a transaction with the job's
    /// own writes.
    pub fn ack(&self) -> Cmd<'_, ()> {
        let Member { client, key, group, .. } = &*self.member;
        client.xack(key, group, self.id).edit(|c| c.flag(Flags::REPEATABLE)).ignore()
    }

    /// Keeps the entry from other workers for another [`claim_after`](crate::options::ConsumerOptions::claim_after).
    /// False if it is too late: the entry has been claimed, acknowledged or deleted.
    pub async fn extend(&self) -> Result<bool> {
        let id = self.id;
        let (kept, _) = self.member.perform(|it| async move { it.renew(&[id]).await }).await?;
        Ok(!kept.is_empty())
    }
}

fn skip_to_value(fields: &mut Items<'_>, name: &[u8]) -> Result<bool> {
    while !fields.is_empty() {
        if fields.next_reply()?.bytes()? == name {
            return Ok(true);
        }
        fields.skip(1);
    }
    Ok(false)
}

impl Drop for Delivery {
    fn drop(&mut self) {
        self.member.in_hand.lock().remove(&self.id);
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Delivery");
        out.field("id", &self.id).field("deliveries", &self.deliveries).finish_non_exhaustive()
    }
}
