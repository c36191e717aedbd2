use super::{
    Since, Table,
    keys::{LATER, LONG, is_long},
    table::{BINARY, EMPTY, NONE},
};
use crate::support::secs;
use redlatch::{
    Client,
    ErrorKind::{Conversion, Server, Usage},
    Ttl,
    replies::{Expiry, Increment},
};
use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    num::NonZero,
    time::UNIX_EPOCH,
};

pub fn strings<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [a, b, c, none] = &t.keys(["a", "b", "c", "none"]);
    let binary_key = &[a.as_bytes(), BINARY].concat();
    t.is(db.set(binary_key, BINARY), ());
    t.is(db.get::<Vec<u8>>(binary_key), Some(BINARY));
    t.fails(
        db.get::<String>(binary_key),
        Conversion,
        "wanted UTF-8 text, but the reply is a string of 5 bytes",
    );
    t.is(db.get::<String>(none), NONE);
    t.is(db.mset([(a, "one"), (b, "")]), ());
    t.is(db.mset(()), ());
    t.fails(db.mset((a, 1, b)), Usage, "pairs");
    t.is(db.mget::<String>([a, none, b]), [Some("one"), None, Some("")]);
    t.is(db.mget::<String>(()), EMPTY);
    t.is(db.msetnx([(a, 1), (c, 1)]), false);
    t.is(db.msetnx((c, "oxen")), true);
    t.is(db.msetnx(()), true);
    t.is(db.append(a, " two"), 7);
    t.is(db.setrange(a, 4, "TW"), 7);
    t.is(db.getrange::<String>(a, 2, -2), "e TW");
    t.is(db.getrange::<String>(none, 0, -1), "");
    t.is(db.strlen(a), 7);
    t.is(db.strlen(none), 0);
    t.is(db.getdel::<String>(b), Some(""));
    t.is(db.getdel::<String>(b), NONE);

    t.is(db.set(b, 1).ttl(LONG), ());
    t.is(db.set(b, 2).keep_ttl(), ());
    t.has(db.ttl(b), is_long, true);
    t.is(db.getex::<String>(b).persist(), Some("2"));
    t.is(db.ttl(b), Ttl::Forever);
    t.is(db.getex::<String>(b).ttl(LONG), Some("2"));
    t.has(db.ttl(b), is_long, true);
    t.is(db.getex::<String>(b).expire_at(UNIX_EPOCH), Some("2"));
    t.is(db.getex::<String>(b), NONE);
    t.is(db.set(b, 3).expire_at(UNIX_EPOCH + LATER), ());
    t.fails(db.set(b, 4).ttl(secs(0)), Server, "invalid expire time");
    t.conflicts(db.set(b, 4).ttl(LONG).keep_ttl());
    t.conflicts(db.getex::<String>(b).ttl(LONG).persist());

    t.since(Since::redis(7, 0));
    t.is(db.expiretime(b), Expiry::At(UNIX_EPOCH + LATER));
    t.is(db.mset([(a, "ohmytext"), (b, "mynewtext")]), ());
    t.is(db.lcs::<String>(a, b), "mytext");
    t.is(db.lcs_len(a, b), 6);
    t.is(db.lcs_len(a, none), 0);
    t.has(db.lcs_idx(a, b), |found| (found.len, found.matches.len()), (6, 2));
    let long_run = format_args!("[LcsMatch {{ first: 4..=7, second: 5..=8, len: 4 }}]");
    t.has(db.lcs_idx(a, b).min_len(3), |found| found.matches, long_run);

    let [a, b] = &t.keys(["x", "y"]);
    t.since(Since::redis(8, 4).or_valkey(9, 1));
    t.is(db.msetex([(a, 1), (b, 2)]).xx(), false);
    t.is(db.msetex([(a, 1), (b, 2)]).nx().ttl(LONG), true);
    t.is(db.msetex((b, 3)).keep_ttl(), ());
    t.has(db.ttl(b), is_long, true);
    t.is(db.msetex((a, 4)).expire_at(UNIX_EPOCH + LATER).xx(), true);
    t.is(db.expiretime(a), Expiry::At(UNIX_EPOCH + LATER));
    t.is(db.mget::<String>([a, b]), [Some("4"), Some("3")]);
    t.is(db.msetex(()).nx(), true);
    t.fails(db.msetex(a), Usage, "pairs");
}

pub fn std_types<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [list, hash] = &t.keys(["list", "hash"]);
    let address: SocketAddr = "[::1]:80".parse().unwrap();
    t.is(db.echo::<SocketAddr>(address), address);
    t.is(db.echo::<IpAddr>(address.ip()), address.ip());
    t.fails(db.echo::<Ipv4Addr>(address.ip()), Conversion, "wanted an IPv4 address");
    t.is(db.echo::<NonZero<i64>>(NonZero::<u32>::MAX), u32::MAX);
    t.fails(db.echo::<NonZero<i64>>(0), Conversion, "other than 0");
    t.is(db.echo::<[u8; 5]>(BINARY), BINARY);
    t.fails(db.echo::<[u8; 5]>("abc"), Conversion, "wanted a string of 5 bytes");
    t.is(db.rpush(list, Box::<[_]>::from([1, 2])), 2);
    t.is(db.cmd::<Box<[i64]>>("LRANGE").key(list).arg((0, -1)), [1, 2]);
    t.is(db.hset(hash, Vec::from_iter([(1, 2)].iter())), 1);
    t.is(db.hgetall::<[(i64, i64); 1]>(hash), [(1, 2)]);
    t.fails(
        db.hgetall::<[i64; 5]>(hash),
        Conversion,
        "wanted a list of 5 items, but the reply has 2",
    );
}

pub fn string_conditions<'a>(db: &'a Client, t: &mut Table<'a>) {
    const HELLO_DIGEST: &str = "9555e8555c62dcfd";
    let [a, b, none] = &t.keys(["a", "b", "none"]);
    t.is(db.set(a, 1).xx(), false);
    t.is(db.set(a, 2).nx(), true);
    t.is(db.set(a, 3).nx().ttl(LONG), false);
    t.is(db.set(a, 4).xx().get::<String>(), Some("2"));
    t.is(db.set(b, "hello").get::<String>(), NONE);
    t.conflicts(db.set(a, 5).nx().xx());

    t.since(Since::redis(8, 4).or_valkey(8, 1));
    t.is(db.set(a, 5).if_eq(3), false);
    t.is(db.set(a, 5).if_eq(4), true);

    t.since(Since::valkey(9, 0));
    t.is(db.delifeq(a, 4), false);
    t.is(db.delifeq(a, 5), true);

    t.since(Since::redis(8, 4));
    t.is(db.digest(b), Some(HELLO_DIGEST));
    t.is(db.digest(none), NONE);
    t.is(db.set(b, "bye").if_ne("hello"), false);
    t.is(db.set(b, "bye").if_digest_ne(HELLO_DIGEST), false);
    t.is(db.delex(b).if_ne("hello"), false);
    t.is(db.delex(b).if_digest_ne(HELLO_DIGEST), false);
    t.is(db.set(b, "bye").if_digest_eq(HELLO_DIGEST), true);
    t.is(db.delex(b).if_digest_eq(HELLO_DIGEST), false);
    t.is(db.delex(b).if_eq("bye"), true);
    t.is(db.delex(a), true);
    t.conflicts(db.delex(b).if_eq(1).if_ne(2));
}

pub fn counters<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [n, x, window] = &t.keys(["n", "x", "window"]);
    t.is(db.incr(n), 1);
    t.is(db.incrby(n, 10), 11);
    t.is(db.decr(n), 10);
    t.is(db.decrby(n, 15), -5);
    t.fails(db.incrby(n, i64::MIN), Server, "overflow");
    t.is(db.incrbyfloat(x, 1.25), 1.25);
    t.fails(db.incrbyfloat(x, f64::NAN), Usage, "NaN");

    t.since(Since::redis(8, 8));
    t.is(db.increx(window, 2).at_most(3).ttl(LONG).enx(), Increment { value: 2, added: 2 });
    t.is(db.increx(window, 2).at_most(3), Increment { value: 2, added: 0 });
    t.is(
        db.increx(window, 2).at_most(3).saturate().ttl(secs(1)).enx(),
        Increment { value: 3, added: 1 },
    );
    t.has(db.ttl(window), is_long, true);
    t.is(db.increx(window, -1).persist(), Increment { value: 2, added: -1 });
    t.is(db.ttl(window), Ttl::Forever);
    let floor = db.increx_float(x, -5.0).at_least(0.5).saturate().expire_at(UNIX_EPOCH + LATER);
    t.is(floor, Increment { value: 0.5, added: -0.75 });
    t.is(db.expiretime(x), Expiry::At(UNIX_EPOCH + LATER));
}
