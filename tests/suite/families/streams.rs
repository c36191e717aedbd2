use super::{
    Since, Table,
    keys::LONG,
    table::{BINARY, EMPTY, NONE},
};
use crate::support::{ms, secs};
use redlatch::{
    Client, Entry,
    ErrorKind::{Server, Usage},
    StreamId,
    options::{Nack, References, Trim},
    replies::{
        Claimed,
        Deletion::{Deleted, Kept, Missing},
        GroupEntry, Pending,
    },
};
use std::{ops::Bound, time::UNIX_EPOCH};

type Pairs = Vec<(String, String)>;
type BinaryPairs = Vec<(Vec<u8>, Vec<u8>)>;

const fn id(millis: u64) -> StreamId {
    StreamId::new(millis, 0)
}

fn entry(n: u64) -> Entry<[(&'static str, String); 1]> {
    Entry { id: id(n), fields: [("n", n.to_string())] }
}

fn fill<'a>(db: &'a Client, t: &mut Table<'a>, key: &str, entries: u64) {
    for n in 1..=entries {
        t.is(db.xadd(key, ("n", n)).id(id(n)), id(n));
    }
}

/// The number in each entry's id, and whether it still has fields.
fn delivered(streams: Vec<(String, Vec<GroupEntry<Pairs>>)>) -> Vec<(u64, bool)> {
    let entries = streams.into_iter().flat_map(|(_, entries)| entries);
    entries.map(|entry| (entry.id.millis, entry.fields.is_some())).collect()
}

fn owners(pending: Vec<Pending>) -> Vec<(u64, String, u64)> {
    pending.into_iter().map(|entry| (entry.id.millis, entry.consumer, entry.deliveries)).collect()
}

pub fn streams<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [s, other, once, none] = &t.keys(["s", "other", "once", "none"]);
    fill(db, t, s, 4);
    t.has(db.xadd(other, [(BINARY, BINARY); 2]), |added| added > id(1_600_000_000_000), true);
    let fields = |mut entries: Vec<Entry<BinaryPairs>>| entries.remove(0).fields;
    t.has(db.xrange(other, ..), fields, [(BINARY, BINARY); 2]);
    t.is(db.xadd(none, ("n", 1)).nomkstream(), NONE);
    t.fails(db.xadd(s, ()), Usage, "at least one field");
    t.fails(db.xadd(s, "n"), Usage, "pairs");
    t.conflicts(db.xadd(s, ("n", 1)).id(9).idempotent("me", 1));

    t.is(db.xrange::<Pairs>(s, id(2)..id(4)), [entry(2), entry(3)]);
    t.is(db.xrange::<Pairs>(s, (Bound::Excluded(id(1)), Bound::Unbounded)).count(1), [entry(2)]);
    t.is(db.xrevrange::<Pairs>(s, ..=3).count(2), [entry(3), entry(2)]);
    t.is(db.xrange::<Pairs>(s, ..).count(0), EMPTY);
    t.is(db.xrange::<Pairs>(none, ..), EMPTY);
    t.is(db.xread::<String, Pairs>([(none, 0), (s, 2)]), [(s, [entry(3), entry(4)])]);
    t.is(db.xread::<String, Pairs>((s, 0)).block(None).count(1), [(s, [entry(1)])]);
    t.is(db.xread::<String, Pairs>((s, "$")).block(secs(0)), EMPTY);
    t.is(db.xread::<String, Pairs>((s, 0)).count(0), EMPTY);
    t.fails(db.xread::<String, Pairs>(()), Usage, "no stream");
    t.fails(db.xread::<String, Pairs>(s), Usage, "a key and an id");

    t.is(db.xdel(s, [id(1), id(9)]), 1);
    t.is(db.xdel(s, ()), 0);
    t.is(db.xtrim(s, Trim::max_len(1).approximate()), 0);
    t.is(db.xtrim(s, Trim::max_len(0).limit(1)), 0);
    t.is(db.xtrim(s, Trim::min_id(id(3))), 1);
    t.is(db.xadd(s, ("n", 5)).id(5).trim(Trim::max_len(2)).nomkstream(), Some(id(5)));
    t.is(db.xadd(s, ("n", 6)).trim(Trim::min_id(id(6)).limit(100)).id(6), id(6));
    t.is(db.xlen(s), 3);
    t.is(db.xsetid(s, id(7)), ());
    let ends = |info: redlatch::replies::StreamInfo| {
        (
            info.length,
            info.groups,
            info.last_id,
            info.first_entry.unwrap().id,
            info.last_entry.unwrap().fields,
        )
    };
    t.has(db.xinfo_stream(s), ends, (3, 0, id(7), id(4), format_args!(r#"[(b"n", b"6")]"#)));
    t.fails(db.xinfo_stream(none), Server, "no such key");

    t.since(Since::redis(7, 0));
    t.is(db.xsetid(s, id(9)).entries_added(50).max_deleted_id(id(3)), ());
    t.has(
        db.xinfo_stream(s),
        |info| (info.entries_added, info.max_deleted_id),
        (Some(50), Some(id(3))),
    );

    t.since(Since::redis(8, 6));
    for _ in 0..2 {
        t.has(db.xadd(once, ("n", 1)).idempotent("me", "first"), |added| added > id(9), true);
        t.has(db.xadd(once, ("n", 2)).idempotent_by_content("me"), |added| added > id(9), true);
    }
    t.is(db.xlen(once), 2);
    t.is(db.xcfgset(once).idempotence_ttl(ms(1500)).idempotence_keys(7), ());
    t.has(
        db.xinfo_stream(once),
        |info| (info.idempotence_seconds, info.idempotence_keys),
        (Some(2), Some(7)),
    );
}

pub fn groups<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [s, fresh] = &t.keys(["s", "fresh"]);
    let read = |consumer, after| db.xreadgroup::<String, Pairs>("g", consumer, (s, after));
    fill(db, t, s, 6);
    t.fails(db.xgroup_create(fresh, "g", "$"), Server, "MKSTREAM");
    t.is(db.xgroup_create(fresh, "g", "$").mkstream(), ());
    t.has(db.xinfo_stream(fresh), |info| (info.groups, info.first_entry), (1, NONE));
    t.is(db.xgroup_destroy(fresh, "g"), true);
    t.is(db.xgroup_destroy(fresh, "g"), false);
    t.fails(read("ann", ">"), Server, "NOGROUP");
    t.is(db.xgroup_create(s, "g", "$"), ());
    t.fails(db.xgroup_create(s, "g", 0), Server, "BUSYGROUP");
    t.is(read("ann", ">").block(ms(1)), EMPTY);
    t.is(db.xgroup_setid(s, "g", StreamId::ZERO), ());
    t.has(read("ann", ">").count(1).noack(), delivered, [(1, true)]);
    t.has(read("ann", ">").block(None).count(3), delivered, [(2, true), (3, true), (4, true)]);
    t.is(db.xack(s, "g", [id(1), id(2)]), 1);
    t.is(db.xack(s, "g", ()), 0);
    t.is(db.xdel(s, id(3)), 1);
    t.has(read("ann", "0"), delivered, [(3, false), (4, true)]);
    t.is(db.xgroup_createconsumer(s, "g", "bob"), true);
    t.is(db.xgroup_createconsumer(s, "g", "bob"), false);

    let groups = |mut all: Vec<redlatch::replies::GroupInfo>| {
        all.pop().map(|group| (group.name, group.consumers, group.pending, group.last_delivered))
    };
    t.has(db.xinfo_groups(s), groups, Some(("g", 2, 2, id(4))));
    let consumers = |all: Vec<redlatch::replies::ConsumerInfo>| {
        Vec::from_iter(all.into_iter().map(|one| (one.name, one.pending, one.idle < LONG)))
    };
    t.has(db.xinfo_consumers(s, "g"), consumers, [("ann", 2, true), ("bob", 0, true)]);
    let details = |mut stream: redlatch::replies::StreamDetails| {
        let mut group = stream.groups.remove(0);
        let (pending, mut ann) = (group.pending.remove(0), group.consumers.remove(0));
        let own = ann.pending.remove(0);
        assert!(
            own.delivered_at > Some(UNIX_EPOCH + LONG) && ann.seen_at > Some(UNIX_EPOCH + LONG)
        );
        let stream = (stream.length, stream.last_id, stream.entries.len());
        (
            stream,
            (group.name, group.pending_count, pending.consumer),
            (ann.name, own.id, own.deliveries),
        )
    };
    t.has(
        db.xinfo_stream_full(s, 1),
        details,
        ((5, id(6), 1), ("g", 2, Some("ann")), ("ann", id(3), 1)),
    );
    t.is(db.xgroup_delconsumer(s, "g", "ann"), 2);
    t.is(db.xgroup_setid(s, "g", "$"), ());
    t.is(read("ann", ">"), EMPTY);

    t.since(Since::redis(7, 0));
    t.is(db.xgroup_create(fresh, "g", 0).entries_read(0), ());
    t.is(db.xgroup_setid(s, "g", id(4)).entries_read(4), ());
    t.has(db.xinfo_groups(s), |all| (all[0].entries_read, all[0].lag), (Some(4), Some(2)));

    t.since(Since::redis(8, 2));
    t.is(db.xdelex(s, [id(1), id(5), id(9)]).references(References::Acked), [Deleted, Kept, Kept]);
    t.is(db.xdelex(s, [id(1), id(2)]), [Missing, Deleted]);
    t.is(db.xdelex(s, ()), EMPTY);
    t.has(read("ann", ">"), delivered, [(5, true), (6, true)]);
    t.is(db.xtrim(s, Trim::max_len(0)).references(References::Acked), 1);
    t.is(db.xackdel(s, "g", [id(5), id(9)]).references(References::Keep), [Deleted, Missing]);
    t.is(db.xackdel(s, "g", ()), EMPTY);
    t.is(db.xadd(s, ("n", 7)).id(7).trim(Trim::max_len(1)).references(References::Delete), id(7));
    t.has(db.xpending(s, "g"), |pending| pending.count, 0);
}

pub fn pending_entries<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [s, again] = &t.keys(["s", "again"]);
    let read = |key, consumer| db.xreadgroup::<String, Pairs>("g", consumer, (key, ">"));
    let summary =
        |all: redlatch::replies::PendingSummary| (all.count, all.first, all.last, all.consumers);
    for key in [s, again] {
        fill(db, t, key, 4);
        t.is(db.xgroup_create(key, "g", 0), ());
        t.has(db.xpending(key, "g"), summary, (0, NONE, NONE, EMPTY));
        t.has(read(key, "ann").count(3), delivered, [(1, true), (2, true), (3, true)]);
    }
    t.has(db.xpending(s, "g"), summary, (3, Some(id(1)), Some(id(3)), [("ann", 3)]));
    t.is(db.xclaim::<Pairs>(s, "g", "bob", LONG, id(1)), EMPTY);
    t.is(db.xclaim::<Pairs>(s, "g", "bob", secs(0), ()), EMPTY);
    t.is(db.xclaim::<Pairs>(s, "g", "bob", secs(0), id(1)).idle(LONG), [entry(1)]);
    t.is(
        db.xclaim_ids(s, "g", "bob", secs(0), id(2)).delivered_at(UNIX_EPOCH + LONG).deliveries(7),
        [id(2)],
    );
    t.is(db.xclaim_ids(s, "g", "cy", secs(0), id(4)).force().last_id(id(4)), [id(4)]);
    t.is(read(s, "ann"), EMPTY);
    t.conflicts(db.xclaim_ids(s, "g", "bob", LONG, id(1)).idle(LONG).delivered_at(UNIX_EPOCH));
    t.has(db.xpending_range(s, "g", .., 9).min_idle(LONG), owners, [(1, "bob", 2), (2, "bob", 7)]);
    t.has(
        db.xpending_range(s, "g", id(2).., 9).consumer("ann").min_idle(secs(0)),
        owners,
        [(3, "ann", 1)],
    );
    t.has(db.xpending_range(s, "g", .., 1), |all| all[0].idle >= Some(LONG), true);
    t.is(db.xpending_range(s, "g", .., 0), EMPTY);

    let first_page = Claimed { next: Some(id(2)), entries: vec![entry(1)], deleted: Vec::new() };
    t.is(db.xautoclaim::<Pairs>(s, "g", "cy", LONG).count(1), first_page);
    let last_page = Claimed { next: None, entries: vec![id(3), id(4)], deleted: Vec::new() };
    t.is(db.xautoclaim_ids(s, "g", "cy", secs(0)).starting_at(id(3)), last_page);
    t.is(db.xdel(s, [id(1), id(3), id(4)]), 3);
    t.is(db.xclaim::<Pairs>(s, "g", "bob", secs(0), [id(1), id(2)]), [entry(2)]);
    t.has(db.xautoclaim::<Pairs>(s, "g", "ann", secs(0)), |page| page.entries, [entry(2)]);

    t.since(Since::redis(8, 4));
    let pasts = |mut streams: Vec<(String, Vec<GroupEntry<Pairs>>)>| {
        Vec::from_iter(streams.remove(0).1.iter().map(|entry| entry.past.unwrap().deliveries))
    };
    t.has(read(again, "bob").claim(secs(0)), pasts, [1, 1, 1, 0]);

    t.since(Since::redis(8, 8));
    t.is(db.xnack(again, "g", Nack::Silent, id(1)), 1);
    t.is(db.xnack(again, "g", Nack::Fail, [id(2), id(9)]), 1);
    t.is(db.xnack(again, "g", Nack::Fatal, id(3)), 1);
    t.is(db.xack(again, "g", id(4)), 1);
    t.is(db.xnack(again, "g", Nack::Fail, id(4)).force().deliveries(5), 1);
    t.is(db.xnack(again, "g", Nack::Fail, ()), 0);
    let handed_back = [(1, "", 1), (2, "", 2), (3, "", i64::MAX), (4, "", 5)];
    t.has(db.xpending_range(again, "g", .., 9).min_idle(LONG), owners, handed_back);
    t.has(db.xpending_range(again, "g", .., 1), |all| all[0].idle, NONE);
}
