use super::{
    Since, Table,
    table::{BINARY, EMPTY, NONE, sorted},
};
use redlatch::{Client, ErrorKind::Usage};

pub fn sets<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [a, b, out, none] = &t.keys(["a", "b", "out", "none"]);
    t.is(db.sadd(a, ("x", "y", "x", BINARY)), 3);
    t.is(db.sismember(a, BINARY), true);
    t.is(db.smove(a, out, BINARY), true);
    t.is(db.smove(a, out, BINARY), false);
    t.is(db.srandmember::<Vec<u8>>(out), Some(BINARY));
    t.is(db.spop::<Vec<u8>>(out), Some(BINARY));
    t.is(db.spop::<String>(out), NONE);
    t.is(db.srandmember::<String>(none), NONE);
    t.is(db.sadd(b, ["y", "z", "w"]), 3);
    t.is(db.srem(b, ["w", "v"]), 1);
    t.is(db.scard(b), 2);
    t.is(db.smismember(a, ["x", "z"]), [true, false]);
    t.is(db.smismember(a, ()), EMPTY);
    t.has(db.smembers::<String>(a), sorted, ["x", "y"]);
    t.is(db.smembers::<String>(none), EMPTY);

    t.is(db.sdiff::<String>([a, b]), ["x"]);
    t.is(db.sinter::<String>([a, b]), ["y"]);
    t.has(db.sunion::<String>([a, b, none]), sorted, ["x", "y", "z"]);
    t.is(db.sdiffstore(out, [b, a]), 1);
    t.is(db.srandmember_count::<String>(out, -2), ["z", "z"]);
    t.is(db.sinterstore(out, [b, a]), 1);
    t.is(db.srandmember_count::<String>(out, 2), ["y"]);
    t.is(db.sunionstore(out, [a, b]), 3);
    t.fails(db.sunionstore(out, ()), Usage, "no key to read from");
    t.has(db.spop_count::<String>(out, 5), sorted, ["x", "y", "z"]);
    for nothing in [db.sdiff::<String>(()), db.sinter(()), db.sunion(()), db.spop_count(a, 0)] {
        t.is(nothing, EMPTY);
    }
    for nothing in [db.sadd(a, ()), db.srem(a, ()), db.sintercard(()).into()] {
        t.is(nothing, 0);
    }

    t.since(Since::redis(7, 0));
    t.is(db.sintercard([a, b]), 1);
    t.is(db.sintercard(a).limit(1), 1);
    t.is(db.sintercard(a).limit(0), 0);
}

pub fn hyperloglogs<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [a, b, empty] = &t.keys(["a", "b", "empty"]);
    t.is(db.pfadd(a, ("x", BINARY)), true);
    t.is(db.pfadd(a, "x"), false);
    t.is(db.pfadd(b, ["x", "y"]), true);
    t.is(db.pfadd(b, ()), false);
    t.is(db.pfcount([a, b]), 3);
    t.is(db.pfcount(()), 0);
    t.is(db.pfmerge(a, b), ());
    t.is(db.pfcount(a), 3);
    t.is(db.pfmerge(empty, ()), ());
    t.is(db.exists(empty), true);
}
