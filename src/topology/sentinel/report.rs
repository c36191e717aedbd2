//! What each sentinel says about the service, and what to believe. No I/O.

use crate::{config::Address, topology::layout::ShardLayout};
use std::collections::HashMap;

/// One server, as SENTINEL MASTER, REPLICAS and SENTINELS describe it.
pub(super) type Fields = HashMap<String, String>;

#[derive(Clone)]
pub(super) struct Report {
    /// The sentinel's own id: one that has two names must not count twice.
    pub(super) id: String,
    pub(super) epoch: u64,
    pub(super) primary: Address,
    pub(super) replicas: Vec<Replica>,
    /// The other sentinels, with their ids.
    pub(super) peers: Vec<(String, Address)>,
}

#[derive(Clone)]
pub(super) struct Replica {
    address: Address,
    /// Whose replica it last said it was.
    follows: Option<Address>,
    is_down: bool,
    is_in_sync: bool,
}

pub(super) fn address_in(fields: &Fields, host: &str, port: &str) -> Option<Address> {
    let port = fields.get(port)?.parse().ok().filter(|port| *port != 0)?;
    Some(Address::new(fields.get(host)?.clone(), port))
}

impl Replica {
    pub(super) fn parse(fields: &Fields) -> Option<Self> {
        let is = |name: &str, value: &str| fields.get(name).is_some_and(|found| found == value);
        let has_flag =
            |flag| fields.get("flags").is_some_and(|it| it.split(',').any(|f| f == flag));
        Some(Self {
            address: address_in(fields, "ip", "port")?,
            follows: address_in(fields, "master-host", "master-port")
                .filter(|_| !is("role-reported", "master")),
            is_down: has_flag("s_down"),
            is_in_sync: is("master-link-status", "ok") && !has_flag("disconnected"),
        })
    }
}

impl Report {
    /// The servers that a sentinel could promote, whomever they follow. One of those `counted` so far
    /// that follows nobody may have been promoted already, in a failover that this has yet to hear of.
    fn candidates(&self, counted: &[Address]) -> impl Iterator<Item = &Replica> {
        let others = self.replicas.iter().filter(|it| it.address != self.primary);
        others.filter(|it| it.follows.is_some() || counted.contains(&it.address))
    }

    /// The primary can go by several names, so this asks instead whether the replica follows another
    /// of the service's servers, such as a deposed primary.
    fn is_astray(&self, replica: &Replica) -> bool {
        replica.follows.as_ref().is_none_or(|followed| {
            *followed != self.primary && self.replicas.iter().any(|it| it.address == *followed)
        })
    }
}

/// What the client goes by.
pub(super) struct Belief {
    epoch: u64,
    /// The replicas that have not been written off.
    counted: Vec<Address>,
    pub(super) shard: ShardLayout,
}

/// Weighs the latest report of each sentinel that answers. `None` leaves things as they are.
pub(super) fn weigh(reports: &[&Report], current: Option<&Belief>) -> Option<Belief> {
    let known = reports.iter().map(|report| report.peers.len() + 1).max()?.max(reports.len());
    let is_majority = |count: usize| count * 2 > known;
    let is_current = |primary: &Address| current.is_some_and(|it| it.shard.primary == *primary);

    let newest = reports.iter().max_by_key(|report| (report.epoch, is_current(&report.primary)))?;
    let agreeing: Vec<_> = reports.iter().filter(|it| it.primary == newest.primary).collect();
    // One sentinel that has missed a failover must not undo it. Epochs do start again when the
    // sentinels are set up anew.
    let goes_back = current.is_some_and(|current| newest.epoch < current.epoch);
    if goes_back && !is_majority(agreeing.len()) {
        return None;
    }

    let current = current.filter(|_| is_current(&newest.primary));
    let counted = current.map_or(&[][..], |current| &current.counted);
    // For each replica, how many call it down and how many call it fit to be read.
    let mut votes: Vec<(&Address, usize, usize)> = Vec::new();
    for (report, replica) in
        agreeing.iter().flat_map(|it| it.candidates(counted).map(move |one| (it, one)))
    {
        let is_fit = replica.is_in_sync && !replica.is_down && !report.is_astray(replica);
        let (down, fit) = (replica.is_down.into(), is_fit.into());
        match votes.iter_mut().find(|(address, ..)| **address == replica.address) {
            Some((_, downs, fits)) => (*downs, *fits) = (*downs + down, *fits + fit),
            None => votes.push((&replica.address, down, fit)),
        }
    }
    let standing = votes.iter().filter(|(_, downs, _)| !is_majority(*downs));
    let counted: Vec<_> = standing.map(|(address, ..)| (*address).clone()).collect();
    let least =
        current.filter(|_| !is_majority(agreeing.len())).map_or(0, |it| it.shard.promotable);
    let promotable = counted.len().max(least);
    let readable = votes.iter().filter(|(_, downs, fits)| fits > downs);
    let replicas = readable.map(|(address, ..)| (*address).clone()).collect();
    let primary = newest.primary.clone();
    let shard = ShardLayout { primary, replicas, promotable, slots: Vec::new() };
    Some(Belief { epoch: newest.epoch, counted, shard })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(port: u16) -> Address {
        Address::new("db".to_owned(), port)
    }

    /// From one of three sentinels. Each replica is its port, whom it follows, and whether it is down.
    fn report(epoch: u64, primary: u16, replicas: &[(u16, u16, bool)]) -> Report {
        let replicas = replicas.iter().map(|&(port, follows, is_down)| Replica {
            address: at(port),
            follows: (follows != 0).then(|| at(follows)),
            is_down,
            is_in_sync: true,
        });
        let peers = vec![(String::new(), at(26379)); 2];
        Report {
            id: String::new(),
            epoch,
            primary: at(primary),
            replicas: replicas.collect(),
            peers,
        }
    }

    #[test]
    fn one_sentinel_can_announce_a_failover_but_not_undo_it() {
        let (old, new) = (report(0, 1, &[]), report(1, 2, &[]));
        let before = weigh(&[&old, &old, &old], None).unwrap();
        let after = weigh(&[&old, &new, &old], Some(&before)).unwrap();
        assert_eq!(after.shard.primary, at(2));
        assert!(weigh(&[&old], Some(&after)).is_none());
        assert_eq!(weigh(&[&old, &old], Some(&after)).unwrap().shard.primary, at(1));
    }

    #[test]
    fn only_a_majority_writes_a_replica_off() {
        let up = report(0, 1, &[(2, 1, false), (3, 1, false)]);
        let down = report(0, 1, &[(2, 1, false), (3, 1, true)]);
        let first = weigh(&[&up, &up, &down], None).unwrap();
        let count = |reports: &[&Report]| weigh(reports, Some(&first)).unwrap().shard.promotable;
        assert_eq!(first.shard.promotable, 2);
        assert_eq!(count(&[&up, &down, &down]), 1);
        assert_eq!(count(&[&down]), 2);
        assert_eq!(count(&[&report(0, 1, &[])]), 2);
    }

    #[test]
    fn a_replica_that_turns_primary_counts_until_it_is_down_or_named() {
        let first = weigh(&[&report(0, 1, &[(2, 1, false)])], None).unwrap();
        let after = |report: Report| weigh(&[&report, &report], Some(&first)).unwrap().shard;
        let promoted = after(report(0, 1, &[(2, 0, false)]));
        assert_eq!((promoted.promotable, promoted.replicas), (1, vec![]));
        assert_eq!(after(report(0, 1, &[(2, 0, true)])).promotable, 0);
        assert_eq!(after(report(1, 2, &[(1, 0, false)])).promotable, 0);
    }

    #[test]
    fn a_follower_of_a_deposed_primary_is_not_read_but_could_be_promoted() {
        let report = report(1, 2, &[(1, 0, false), (3, 1, false), (4, 2, false)]);
        let shard = weigh(&[&report, &report], None).unwrap().shard;
        assert_eq!((shard.promotable, shard.replicas), (2, vec![at(4)]));
    }
}
