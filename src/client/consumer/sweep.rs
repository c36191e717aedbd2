//! A walk through pending entries, a page at a time.

use super::member::{Fetched, Member};
use crate::{client::StreamId, error::Result};
use std::{ops::Bound, time::Duration};

#[derive(Clone, Copy)]
pub(super) struct Sweep {
    /// This consumer's own, however recent, instead of everybody's overdue ones.
    pub(super) own: bool,
    after: StreamId,
}

impl Sweep {
    pub(super) const OWN: Self = Self { own: true, after: StreamId::ZERO };
    pub(super) const OVERDUE: Self = Self { own: false, after: StreamId::ZERO };

    /// Claims the entries of one page, and gives the rest of the walk if there is any.
    pub(super) async fn claim_page(
        self,
        member: &Member,
        size: u64,
    ) -> Result<(Vec<Fetched>, Option<Self>)> {
        let Member { client, key, group, name, claim_after, in_hand } = member;
        let ids = (Bound::Excluded(self.after), Bound::Unbounded);
        let page = client.xpending_range(key, group, ids, size);
        let (min_idle, page) =
            if self.own { (Duration::ZERO, page.consumer(name)) } else { (*claim_after, page) };
        let mut page = page.min_idle(min_idle).await?;
        let is_full = page.len() as u64 == size;
        let rest = page.last().filter(|_| is_full).map(|last| Self { after: last.id, ..self });
        if rest.is_none() && !self.own {
            // Tidying is optional: a user who may not run scripts can still consume.
            let _ = member.forget_idle_names().await;
        }
        page.retain(|entry| !in_hand.lock().contains(&entry.id));
        Ok((member.claim(&page, min_idle).await?, rest))
    }
}
