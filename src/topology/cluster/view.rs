//! What one node of a Cluster says about the whole. No I/O.
//!
//! CLUSTER SLOTS has the endpoints that clients are meant to use. CLUSTER NODES adds what it leaves
//! out: epochs, failures, and replicas that are not fit to be read yet.

use crate::{
    config::Address,
    error::{Error, Result},
    resp::{Cursor, Items},
    topology::{SLOTS, Slot, layout::ShardLayout},
};
use std::collections::HashMap;

pub(super) struct View {
    /// In the order of their slots, but failed ones last, so that every client picks the same living
    /// shard for commands without keys. PUBLISH then counts their subscribers.
    pub(super) shards: Vec<ShardLayout>,
    /// By node id. A replica has that of its primary.
    epochs: HashMap<String, u64>,
    /// The ids of the nodes that own slots.
    owners: Vec<String>,
}

/// A line of CLUSTER NODES.
struct Member<'a> {
    id: &'a str,
    has_failed: bool,
    follows: &'a str,
    epoch: u64,
}

impl View {
    /// `asked` is the node that answered. `nodes` is empty if it refused that command.
    pub(super) fn parse(slots: &[u8], nodes: &str, asked: &Address) -> Result<Self> {
        let members: Vec<_> = nodes.lines().filter_map(member).collect();
        let mut shards = shards(slots, asked).map_err(|cause| {
            Error::protocol("cannot read the reply to CLUSTER SLOTS").because(cause)
        })?;
        if shards.is_empty() {
            return Err(Error::connection(format!("the Cluster of {asked} has no slots assigned")));
        }
        for (id, shard) in &mut shards {
            let standing = members.iter().filter(|it| it.follows == id && !it.has_failed);
            shard.promotable = standing.count().max(shard.replicas.len());
        }
        shards.sort_by_cached_key(|(id, shard)| {
            let has_failed = members.iter().any(|member| member.id == id && member.has_failed);
            (has_failed, shard.slots.iter().map(|range| *range.start()).min())
        });
        let (owners, shards) = shards.into_iter().unzip();
        let epochs = members.iter().map(|member| (member.id.to_owned(), member.epoch)).collect();
        Ok(Self { shards, epochs, owners })
    }

    /// Whether this has missed a failover or migration that `other` has seen.
    pub(super) fn is_behind(&self, other: &Self) -> bool {
        let epochs = |id| Some((self.epochs.get(id)?, other.epochs.get(id)?));
        other.owners.iter().filter_map(epochs).any(|(ours, theirs)| ours < theirs)
    }
}

fn member(line: &str) -> Option<Member<'_>> {
    let mut fields = line.split(' ');
    let id = fields.next()?;
    let has_failed = fields.nth(1)?.split(',').any(|flag| flag == "fail");
    Some(Member { id, has_failed, follows: fields.next()?, epoch: fields.nth(2)?.parse().ok()? })
}

/// Each shard with the id of its primary.
fn shards(slots: &[u8], asked: &Address) -> Result<Vec<(String, ShardLayout)>> {
    let mut shards: Vec<(String, ShardLayout)> = Vec::new();
    let mut cursor = Cursor::new(slots);
    let mut ranges = cursor.reply()?.items()?;
    while !ranges.is_empty() {
        let mut range = ranges.next_reply()?.items()?;
        let (start, end): (Slot, Slot) = (range.next_as()?, range.next_as()?);
        if start > end || end >= SLOTS {
            return Err(Error::protocol(format!("{start}-{end} is no range of slots")));
        }
        let (id, primary) = server(&mut range, asked)?;
        let slots = start..=end;
        if let Some((_, shard)) = shards.iter_mut().find(|(_, shard)| shard.primary == primary) {
            shard.slots.push(slots);
            continue;
        }
        let replicas = (0..range.len()).map(|_| Ok(server(&mut range, asked)?.1));
        let replicas = replicas.collect::<Result<_>>()?;
        shards.push((id, ShardLayout { primary, replicas, promotable: 0, slots: vec![slots] }));
    }
    Ok(shards)
}

fn server(range: &mut Items<'_>, asked: &Address) -> Result<(String, Address)> {
    let mut fields = range.next_reply()?.items()?;
    let host: Option<String> = fields.next_as()?;
    let address = announced(host.as_deref().unwrap_or_default(), fields.next_as()?, asked);
    Ok((fields.next_as().unwrap_or_default(), address))
}

/// The address in a MOVED or ASK that came from `asked`. IPv6 hosts come without brackets.
pub(crate) fn endpoint(text: &str, asked: &Address) -> Option<Address> {
    let (host, port) = text.rsplit_once(':')?;
    Some(announced(host, port.parse().ok().filter(|port| *port != 0)?, asked))
}

fn announced(host: &str, port: u16, asked: &Address) -> Address {
    Address::new(if matches!(host, "" | "?") { asked.host() } else { host }.to_owned(), port)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(host: &str, port: u16) -> Address {
        Address::new(host.to_owned(), port)
    }

    /// Each range is its ends, and the port and id of its primary.
    fn view(ranges: &[(u16, u16, u16, &str)], nodes: &str) -> Result<View> {
        let mut slots = format!("*{}\r\n", ranges.len());
        for (start, end, port, id) in ranges {
            slots += &format!("*3\r\n:{start}\r\n:{end}\r\n*3\r\n_\r\n:{port}\r\n+{id}\r\n");
        }
        View::parse(slots.as_bytes(), nodes, &at("seed", 1))
    }

    #[test]
    fn an_endpoint_is_split_at_its_last_colon_and_may_lack_a_host() {
        let asked = at("seed", 1);
        assert_eq!(endpoint("::1:7000", &asked), Some(at("::1", 7000)));
        assert_eq!(endpoint("db.example:7000", &asked), Some(at("db.example", 7000)));
        assert_eq!(endpoint(":7000", &asked), Some(at("seed", 7000)));
        assert_eq!(endpoint("?:7000", &asked), Some(at("seed", 7000)));
        assert_eq!(endpoint("db.example:0", &asked), None);
        assert_eq!(endpoint("db.example", &asked), None);
    }

    #[test]
    fn a_suspected_replica_could_be_promoted_and_a_failed_one_could_not() {
        let nodes = "a :1@2 myself,master - 0 0 1 connected 0-16383\n\
                     b :2@3 slave,fail? a 0 0 1 connected\n\
                     c :3@4 slave,fail a 0 0 1 disconnected\n\
                     d :4@5 slave a 0 0 1 connected\n";
        assert_eq!(view(&[(0, 16383, 1, "a")], nodes).unwrap().shards[0].promotable, 2);
    }

    #[test]
    fn a_failed_shard_does_not_come_first() {
        let nodes = "a :1@2 master,fail - 0 0 1 disconnected\nb :2@3 master - 0 0 2 connected\n";
        let view = view(&[(0, 9, 1, "a"), (10, 19, 2, "b"), (20, 29, 1, "a")], nodes).unwrap();
        assert_eq!(view.shards[0].primary, at("seed", 2));
        assert_eq!(view.shards[1].slots, [0..=9, 20..=29]);
    }

    #[test]
    fn a_view_from_before_a_failover_is_behind_and_another_cluster_is_not() {
        let before = "a :1@2 master - 0 0 1 connected\nb :2@3 slave a 0 0 1 connected\n";
        let after = "a :1@2 master,fail - 0 0 1 connected\nb :2@3 master - 0 0 7 connected\n";
        let before = view(&[(0, 16383, 1, "a")], before).unwrap();
        let after = view(&[(0, 16383, 2, "b")], after).unwrap();
        let rebuilt = view(&[(0, 16383, 1, "x")], "x :1@2 master - 0 0 0 connected").unwrap();
        assert!(before.is_behind(&after));
        assert!(!after.is_behind(&before) && !rebuilt.is_behind(&after));
    }

    #[test]
    fn impossible_ranges_are_refused() {
        assert!(view(&[(0, 16384, 1, "a")], "").is_err());
        assert!(view(&[(5, 4, 1, "a")], "").is_err());
        assert!(view(&[], "").is_err());
    }
}
