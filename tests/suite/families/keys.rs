use super::{
    Since, Table,
    table::{EMPTY, NONE, PEER_PASSWORD, sorted},
};
use crate::support::{ms, secs};
use redlatch::{
    Client,
    ErrorKind::{Server, Usage},
    Ttl,
    options::KeyType,
    replies::Expiry,
};
use std::time::{Duration, UNIX_EPOCH};

pub const LONG: Duration = secs(10_000);
/// Since 1970, and far ahead.
pub const LATER: Duration = ms(8_000_000_000_123);
/// The string `10`, as Redis 6.2 dumps it.
const DUMP: &[u8] = b"\x00\xc0\n\t\x00\xbem\x06\x89Z(\x00\n";

pub fn is_long(ttl: Ttl) -> bool {
    matches!(ttl, Ttl::Left(left) if left <= LONG && left > LONG - secs(600))
}

pub fn keys<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [a, b, c, list, sorted_list, none] = &t.keys(["a", "b", "c", "list", "sorted", "none"]);
    t.is(db.mset([(a, 10), (b, 123_456)]), ());
    t.is(db.exists(a), true);
    t.is(db.exists_count([a, a, none]), 2);
    t.is(db.touch([a, b, none]), 2);
    t.is(db.key_type(a), Some(KeyType::String));
    t.is(db.key_type(none), NONE);
    t.is(db.object_encoding(a), Some("int"));
    t.is(db.object_encoding(none), NONE);
    t.is(db.object_refcount(b), Some(1));
    t.is(db.object_freq(none), NONE);
    t.is(db.object_idletime(none), NONE);
    t.has(db.dump(a), |dump| dump.unwrap()[..3].to_vec(), &DUMP[..3]);
    t.is(db.dump(none), NONE);
    t.is(db.copy(a, b), false);
    t.is(db.copy(a, b).replace(), true);
    t.is(db.renamenx(a, b), false);
    t.is(db.rename(a, c), ());
    t.fails(db.rename(none, c), Server, "no such key");
    t.is(db.mget::<String>([a, b, c]), [None, Some("10"), Some("10")]);
    t.is(db.del([b, none]), 1);
    t.is(db.unlink([c, none]), 1);
    for nothing in [db.del(()), db.unlink(()), db.touch(()), db.exists_count(())] {
        t.is(nothing, 0);
    }

    t.is(db.restore(a, DUMP), ());
    t.is(db.get::<String>(a), Some("10"));
    t.fails(db.restore(a, DUMP), Server, "BUSYKEY");
    t.is(db.restore(a, DUMP).replace().ttl(LONG).frequency(5), ());
    t.has(db.ttl(a), is_long, true);
    t.is(db.restore(a, DUMP).replace().expire_at(UNIX_EPOCH), ());
    t.is(db.exists(a), false);
    t.is(db.restore(b, DUMP).ttl(secs(0)), ());
    t.has(db.ttl(b), |ttl| ttl == Ttl::Forever, false);
    t.conflicts(db.restore(a, DUMP).idle(LONG).frequency(1));
    t.conflicts(db.restore(a, DUMP).ttl(LONG).expire_at(UNIX_EPOCH));

    t.is(db.rpush(list, [10, 9, 2]), 3);
    t.is(db.sort::<String>(list), ["2", "9", "10"]);
    t.is(db.sort::<String>(list).alpha().desc().limit(1, u64::MAX), ["2", "10"]);
    t.is(db.sort::<String>(none), EMPTY);
    t.is(db.sort::<String>(list).limit(0, 2).store(sorted_list), 2);
    t.is(db.lrange::<String>(sorted_list, 0, -1), ["2", "9"]);
    t.fails(db.sort_ro::<String>(list).store(sorted_list), Usage, "use sort");
    t.since(Since::redis(7, 0));
    t.is(db.sort_ro::<String>(list).alpha().desc().limit(0, 1), ["9"]);
}

pub fn lifetimes<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [a, b, none] = &t.keys(["a", "b", "none"]);
    let later = UNIX_EPOCH + LATER;
    t.is(db.mset([(a, 1), (b, 2)]), ());
    t.is(db.ttl(none), Ttl::Missing);
    t.is(db.expire(none, LONG), false);
    t.is(db.expire(a, LONG), true);
    t.has(db.ttl(a), is_long, true);
    t.is(db.persist(a), true);
    t.is(db.persist(a), false);
    t.is(db.ttl(a), Ttl::Forever);
    t.is(db.expire_at(b, UNIX_EPOCH - LONG), true);
    t.is(db.exists(b), false);
    t.conflicts(db.expire(a, LONG).nx().gt());
    t.conflicts(db.expire(a, LONG).gt().lt());

    t.since(Since::redis(7, 0));
    t.is(db.expire(a, LONG).xx(), false);
    t.is(db.expire_at(a, later).xx(), false);
    t.is(db.expiretime(a), Expiry::Never);
    t.is(db.expiretime(none), Expiry::Missing);
    t.is(db.expire(a, LONG).nx(), true);
    t.is(db.expire_at(a, later).nx(), false);
    t.is(db.expire_at(a, later).lt(), false);
    t.is(db.expire_at(a, later).xx().gt(), true);
    t.is(db.expiretime(a), Expiry::At(later));
    t.is(db.expire(a, LONG).gt(), false);
    t.is(db.expire(a, LONG).lt(), true);
}

/// What needs the whole server, other databases, or keys that a command does not name.
pub fn databases<'a>(db: &'a Client, t: &mut Table<'a>) {
    t.is(db.randomkey::<String>(), NONE);
    t.is(db.restore("old", DUMP).idle(LONG), ());
    t.has(db.object_idletime("old"), |idle| idle >= Some(LONG - secs(5)), true);
    t.is(db.randomkey::<String>(), Some("old"));
    t.fails(db.object_freq("old"), Server, "LFU");
    t.is(db.copy("old", "taken").database(1), true);
    t.is(db.rename("old", "taken"), ());
    t.is(db.move_key("taken", 1), false);
    t.is(db.move_key("taken", 2), true);

    t.is(db.rpush("ids", [1, 2]), 2);
    t.is(db.mset((("rank:1", 20), ("rank:2", 10), ("name:1", "Ada"))), ());
    t.has(db.keys::<String>("rank:*"), sorted, ["rank:1", "rank:2"]);
    t.is(db.sort::<Option<String>>("ids").by("rank:*").get("name:*"), [None, Some("Ada")]);

    let port = t.peer_port;
    let migrate = |keys: &[&str]| db.migrate(keys, "127.0.0.1", port, secs(20));
    t.is(migrate(&[]), false);
    t.is(migrate(&["none"]), false);
    t.is(migrate(&["rank:1", "rank:2"]).copy().password(PEER_PASSWORD), true);
    t.fails(migrate(&["rank:1"]).password(PEER_PASSWORD), Server, "BUSYKEY");
    t.is(migrate(&["rank:1"]).replace().login("default", PEER_PASSWORD), true);
    t.is(migrate(&["rank:2"]).password(PEER_PASSWORD).database(1), true);
    t.is(db.keys::<String>("rank:*"), EMPTY);
    t.conflicts(migrate(&["ids"]).password("a").login("b", "c"));

    t.since(Since::redis(7, 0));
    t.is(db.sort_ro::<Option<String>>("ids").by("nothing").get("name:*"), [Some("Ada"), None]);
}
