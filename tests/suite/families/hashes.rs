use super::{
    Since, Table,
    keys::{LATER, LONG, is_long},
    table::{BINARY, EMPTY, NONE, sorted},
};
use crate::support::secs;
use redlatch::{
    Client,
    ErrorKind::Usage,
    Ttl,
    replies::{
        Expiry,
        FieldExpiry::{Deleted, Missing, Set, Unchanged},
    },
};
use std::time::UNIX_EPOCH;

pub fn hashes<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [h, one, none] = &t.keys(["h", "one", "none"]);
    t.is(db.hset(h, (("a", 1), ("b", "two"), (BINARY, BINARY))), 3);
    t.is(db.hset(h, ()), 0);
    t.fails(db.hset(h, "a"), Usage, "pairs");
    t.is(db.hget::<Vec<u8>>(h, BINARY), Some(BINARY));
    t.is(db.hget::<String>(h, "x"), NONE);
    t.is(db.hdel(h, (BINARY, "x")), 1);
    t.is(db.hdel(h, ()), 0);
    t.is(db.hmget::<String>(h, ["b", "x"]), [Some("two"), None]);
    t.is(db.hmget::<String>(h, ()), EMPTY);
    t.is(db.hsetnx(h, "a", 5), false);
    t.is(db.hincrby(h, "a", -3), -2);
    t.is(db.hincrbyfloat(h, "a", 0.5), -1.5);
    t.has(db.hgetall::<Vec<(String, String)>>(h), sorted, [("a", "-1.5"), ("b", "two")]);
    t.is(db.hgetall::<Vec<(String, String)>>(none), EMPTY);
    t.has(db.hkeys::<String>(h), sorted, ["a", "b"]);
    t.has(db.hvals::<String>(h), sorted, ["-1.5", "two"]);
    t.is(db.hlen(h), 2);
    t.is(db.hexists(h, "b"), true);
    t.is(db.hexists(none, "b"), false);
    t.is(db.hstrlen(h, "b"), 3);

    t.is(db.hsetnx(one, "f", "v"), true);
    t.is(db.hrandfield::<String>(one), Some("f"));
    t.is(db.hrandfield::<String>(none), NONE);
    t.is(db.hrandfield_count::<String>(one, 2), ["f"]);
    t.is(db.hrandfield_count::<String>(one, -2).with_values::<String>(), [("f", "v"); 2]);
    t.is(db.hrandfield_count::<String>(none, 2).with_values::<String>(), EMPTY);

    t.since(Since::redis(8, 0).or_valkey(9, 1));
    t.is(db.hgetdel::<String>(h, ["b", "x"]), [Some("two"), None]);
    t.is(db.hgetdel::<String>(h, ()), EMPTY);
    t.is(db.hlen(h), 1);
}

pub fn field_lifetimes<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [h, session, other, none] = &t.keys(["h", "session", "other", "none"]);
    let later = UNIX_EPOCH + LATER;
    t.is(db.hset(h, [("a", 1), ("b", 2), ("c", 3)]), 3);
    t.is(db.hexpire(h, (), LONG).nx(), EMPTY);

    t.since(Since::redis(7, 4).or_valkey(9, 0));
    t.is(db.hexpire(h, ["a", "x"], LONG), [Set, Missing]);
    t.is(db.hexpire(none, "a", LONG), [Missing]);
    t.has(db.httl(h, "a"), |ttls| is_long(ttls[0]), true);
    t.is(db.httl(h, ["b", "x"]), [Ttl::Forever, Ttl::Missing]);
    t.is(db.hexpire_at(h, ["a", "b"], later).xx(), [Set, Unchanged]);
    t.is(db.hexpiretime(h, ["a", "b", "x"]), [Expiry::At(later), Expiry::Never, Expiry::Missing]);
    t.is(db.hexpire(h, ["a", "b"], LONG).nx(), [Unchanged, Set]);
    t.is(db.hexpire(h, ["a", "c"], LONG).gt(), [Unchanged; 2]);
    t.is(db.hexpire(h, "c", LONG).xx(), [Unchanged]);
    t.is(db.hexpire(h, "a", LONG).lt(), [Set]);
    t.is(db.hexpire_at(h, "a", later).lt(), [Unchanged]);
    t.is(db.hexpire_at(h, "a", later).nx(), [Unchanged]);
    t.is(db.hexpire_at(h, "a", later).gt(), [Set]);
    t.is(db.hpersist(h, ["a", "c", "x"]), [true, false, false]);
    t.is(db.hexpire(h, "c", secs(0)), [Deleted]);

    t.since(Since::redis(8, 0).or_valkey(9, 0));
    t.is(db.hsetex(session, [("a", 1), ("b", 2)]).fxx(), false);
    t.is(db.hsetex(session, [("a", 1), ("b", 2)]).ttl(LONG).fnx(), true);
    t.is(db.hsetex(session, ("a", 3)).keep_ttl(), ());
    t.has(db.httl(session, "a"), |ttls| is_long(ttls[0]), true);
    t.is(db.hgetex::<String>(session, ["a", "x"]).persist(), [Some("3"), None]);
    t.is(db.hsetex(session, ("b", 4)).expire_at(later), ());
    t.is(db.hexpiretime(session, ["a", "b"]), [Expiry::Never, Expiry::At(later)]);
    t.is(db.hgetex::<String>(session, "b").ttl(LONG), [Some("4")]);
    t.has(db.httl(session, "b"), |ttls| is_long(ttls[0]), true);
    t.is(db.hgetex::<String>(session, "b").expire_at(UNIX_EPOCH), [Some("4")]);
    t.is(db.hgetex::<String>(session, "b"), [NONE]);
    t.is(db.hsetex(session, ()).fnx(), true);
    t.conflicts(db.hsetex(session, ("a", 1)).fnx().fxx());

    t.since(Since::valkey(9, 1));
    t.is(db.hsetex(other, ("a", 1)).xx(), false);
    t.is(db.hsetex(other, ("a", 1)).nx().fnx(), true);
}
