//! What each sentinel says about the service, and what to believe. No I/O.

use crate::{config::Address, topology::layout::ShardLayout};
use std::collections::HashMap;

/// A sentinel meets every server anew after a failover, and waits its whole `down-after` before it
/// calls a dead one down. One that is alive answers well within this many milliseconds.
const LONGEST_INTRODUCTION: u64 = 2000;

/// One server, as SENTINEL MASTER, REPLICAS and SENTINELS describe it.
pub(super) type Fields = HashMap<String, String>;

#[derive(Clone)]
pub(super) struct Report {
    /// The sentinel's own id: one that has two names must not count twice.
    pub(super) id: String,
    pub(super) epoch: u64,
    pub(super) primary: Address,
    /// While the sentinel leads a failover, this is still the old primary.
    pub(super) master: Option<Server>,
    pub(super) replicas: Vec<Server>,
    /// The other sentinels, with their ids.
    pub(super) peers: Vec<(String, Address)>,
}

#[derive(Clone)]
pub(super) struct Server {
    address: Address,
    /// `None` until it has answered this sentinel.
    run_id: Option<String>,
    /// Whose replica it last said it was.
    follows: Option<Address>,
    is_down: bool,
    is_in_sync: bool,
}

pub(super) fn address_in(fields: &Fields, host: &str, port: &str) -> Option<Address> {
    let port = fields.get(port)?.parse().ok().filter(|port| *port != 0)?;
    Some(Address::new(fields.get(host)?.clone(), port))
}

impl Server {
    pub(super) fn parse(fields: &Fields) -> Option<Self> {
        let is = |name: &str, value: &str| fields.get(name).is_some_and(|found| found == value);
        let has_flag =
            |flag| fields.get("flags").is_some_and(|it| it.split(',').any(|f| f == flag));
        let run_id = fields.get("runid").filter(|id| !id.is_empty()).cloned();
        let silence = fields.get("last-ok-ping-reply").and_then(|millis| millis.parse().ok());
        Some(Self {
            address: address_in(fields, "ip", "port")?,
            follows: address_in(fields, "master-host", "master-port")
                .filter(|_| !is("role-reported", "master")),
            is_down: has_flag("s_down")
                || (run_id.is_none() && silence > Some(LONGEST_INTRODUCTION)),
            is_in_sync: is("master-link-status", "ok") && !has_flag("disconnected"),
            run_id,
        })
    }

    fn seems_down(&self, was_down: &[Address]) -> bool {
        self.is_down || (self.run_id.is_none() && was_down.contains(&self.address))
    }
}

impl Report {
    fn servers(&self) -> impl Iterator<Item = &Server> {
        self.master.iter().chain(&self.replicas)
    }

    /// The servers that a sentinel could promote. It pays no heed to their role, and so may take a
    /// deposed primary, which has none of its successor's writes.
    fn candidates(&self) -> impl Iterator<Item = &Server> {
        let promoted = self.replicas.iter().find(|it| it.address == self.primary);
        let deposed = self.master.iter().filter(move |_| promoted.is_some());
        let own_id = promoted.or(self.master.as_ref()).and_then(|it| it.run_id.as_ref());
        deposed.chain(&self.replicas).filter(move |it| {
            it.address != self.primary && (own_id.is_none() || it.run_id.as_ref() != own_id)
        })
    }

    /// The primary can go by several names, so this asks instead whether the replica follows another
    /// of the service's servers, such as a deposed primary.
    fn is_astray(&self, replica: &Server) -> bool {
        replica.follows.as_ref().is_none_or(|followed| {
            *followed != self.primary && self.replicas.iter().any(|it| it.address == *followed)
        })
    }
}

/// What the client goes by.
pub(super) struct Belief {
    epoch: u64,
    /// The servers that a majority calls down, the primary included.
    down: Vec<Address>,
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

    let was_down = current.map_or(&[][..], |current| &current.down);
    let servers = reports.iter().flat_map(|report| report.servers());
    let called_down: Vec<_> =
        servers.filter(|it| it.seems_down(was_down)).map(|it| &it.address).collect();
    let mut down = Vec::new();
    for &address in &called_down {
        let calls = called_down.iter().filter(|it| **it == address).count();
        if is_majority(calls) && !down.contains(address) {
            down.push(address.clone());
        }
    }

    // For each candidate, how many call it down and how many call it fit to be read.
    let mut votes: Vec<(&Address, usize, usize)> = Vec::new();
    for (report, replica) in
        agreeing.iter().flat_map(|it| it.candidates().map(move |one| (it, one)))
    {
        let is_fit = replica.is_in_sync && !replica.is_down && !report.is_astray(replica);
        let (down, fit) = (replica.seems_down(was_down).into(), is_fit.into());
        match votes.iter_mut().find(|(address, ..)| **address == replica.address) {
            Some((_, downs, fits)) => (*downs, *fits) = (*downs + down, *fits + fit),
            None => votes.push((&replica.address, down, fit)),
        }
    }
    let standing = votes.iter().filter(|(_, downs, _)| !is_majority(*downs)).count();
    let current = current.filter(|_| is_current(&newest.primary) && !is_majority(agreeing.len()));
    let promotable = standing.max(current.map_or(0, |it| it.shard.promotable));
    let readable = votes.iter().filter(|(_, downs, fits)| fits > downs);
    let replicas = readable.map(|(address, ..)| (*address).clone()).collect();
    let primary = newest.primary.clone();
    let shard = ShardLayout { primary, replicas, promotable, slots: Vec::new() };
    Some(Belief { epoch: newest.epoch, down, shard })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(port: u16) -> Address {
        Address::new("db".to_owned(), port)
    }

    fn server(port: u16, follows: u16, is_down: bool) -> Server {
        Server {
            address: at(port),
            run_id: Some(port.to_string()),
            follows: (follows != 0).then(|| at(follows)),
            is_down,
            is_in_sync: true,
        }
    }

    /// From one of three sentinels. Each replica is its port, whom it follows, and whether it is down.
    fn report(epoch: u64, primary: u16, replicas: &[(u16, u16, bool)]) -> Report {
        let replicas = replicas.iter().map(|&(port, follows, down)| server(port, follows, down));
        Report {
            id: String::new(),
            epoch,
            primary: at(primary),
            master: Some(server(primary, 0, false)),
            replicas: replicas.collect(),
            peers: vec![(String::new(), at(26379)); 2],
        }
    }

    fn promotable(report: &Report, current: Option<&Belief>) -> usize {
        weigh(&[report, report], current).unwrap().shard.promotable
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
    fn a_replica_that_turns_primary_counts_until_it_is_down() {
        let first = weigh(&[&report(0, 1, &[(2, 1, false)])], None).unwrap();
        let after = |report: Report| weigh(&[&report, &report], Some(&first)).unwrap().shard;
        let promoted = after(report(0, 1, &[(2, 0, false)]));
        assert_eq!((promoted.promotable, promoted.replicas), (1, vec![]));
        assert_eq!(after(report(0, 1, &[(2, 0, true)])).promotable, 0);
    }

    #[test]
    fn a_deposed_primary_counts_during_the_failover_and_after_it() {
        let switched = report(1, 2, &[(1, 0, false)]);
        let leading =
            Report { master: Some(server(1, 0, false)), ..report(1, 2, &[(2, 0, false)]) };
        assert_eq!((promotable(&leading, None), promotable(&switched, None)), (1, 1));
    }

    #[test]
    fn a_dead_primary_stays_written_off_while_the_sentinels_meet_it_anew() {
        let dying = Report { master: Some(server(1, 0, true)), ..report(0, 1, &[(2, 1, false)]) };
        let before = weigh(&[&dying, &dying], None).unwrap();
        let met = |run_id: &str, silence: &str| {
            let fields =
                [("ip", "db"), ("port", "1"), ("runid", run_id), ("last-ok-ping-reply", silence)];
            let old = Server::parse(&fields.map(|(k, v)| (k.into(), v.into())).into()).unwrap();
            Report { replicas: vec![old], ..report(1, 2, &[]) }
        };
        assert_eq!(promotable(&met("", "10"), Some(&before)), 0);
        assert_eq!(promotable(&met("back", "10"), Some(&before)), 1);
        assert_eq!((promotable(&met("", "10"), None), promotable(&met("", "2001"), None)), (1, 0));
    }

    #[test]
    fn the_primary_under_another_name_is_not_waited_for() {
        let alias = Server { address: at(9), ..server(1, 0, false) };
        assert_eq!(promotable(&Report { replicas: vec![alias], ..report(0, 1, &[]) }, None), 0);
    }

    #[test]
    fn a_follower_of_a_deposed_primary_is_not_read_but_could_be_promoted() {
        let report = report(1, 2, &[(1, 0, false), (3, 1, false), (4, 2, false)]);
        let shard = weigh(&[&report, &report], None).unwrap().shard;
        assert_eq!((shard.promotable, shard.replicas), (3, vec![at(4)]));
    }
}
