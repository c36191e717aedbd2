use super::{
    Since, Table,
    table::{BINARY, EMPTY, NONE},
};
use crate::support::{ms, secs};
use redlatch::{
    Client,
    ErrorKind::{Server, Usage},
    options::{Aggregate, Extreme},
};
use std::ops::Bound::{Excluded, Included, Unbounded};

const INFINITY: f64 = f64::INFINITY;

pub fn sorted_sets<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [z, one, none] = &t.keys(["z", "one", "none"]);
    t.is(db.zadd(z, [(-INFINITY, "low"), (1.1, "a"), (2.0, "b"), (INFINITY, "high")]), 4);
    t.is(db.zadd(z, ()).nx(), 0);
    t.fails(db.zadd(z, (f64::NAN, "a")).nx(), Usage, "NaN");
    t.is(db.zadd(z, [(9, "a"), (3, "c")]).nx(), 1);
    t.is(db.zadd(z, [(4, "c"), (5, "x")]).xx().count_changed(), 1);
    t.is(db.zadd(z, [(0, "a"), (5, "c")]).gt().count_changed(), 1);
    t.is(db.zadd(z, [(7, "b"), (3, "c")]).xx().lt(), 0);
    t.conflicts(db.zadd(z, (1, "a")).nx().xx());
    t.conflicts(db.zadd(z, (1, "a")).gt().nx());
    t.is(db.zadd_incr(z, -1.0, "c").gt(), NONE);
    t.is(db.zadd_incr(z, 0.5, "c").xx(), Some(3.5));
    t.is(db.zincrby(z, 0.5, "c"), 4.0);
    t.is(db.zincrby(z, 1.0, "high"), INFINITY);
    t.is(db.zscore(z, "low"), Some(-INFINITY));
    t.is(db.zmscore(z, ["a", "x", "high"]), [Some(1.1), None, Some(INFINITY)]);
    t.is(db.zmscore(z, ()), EMPTY);
    t.is(db.zcard(z), 5);
    t.is(db.zrank(z, "a"), Some(1));
    t.is(db.zrevrank(z, "a"), Some(3));
    t.is(db.zrank(z, "x"), NONE);

    t.is(db.zadd(one, [(1.5, b"m".as_slice()), (0.0, BINARY)]), 2);
    t.is(db.zrem(one, (BINARY, "x")), 1);
    t.is(db.zrem(one, ()), 0);
    t.is(db.zrandmember::<String>(one), Some("m"));
    t.is(db.zrandmember::<String>(none), NONE);
    t.is(db.zrandmember_count::<String>(one, 2), ["m"]);
    t.is(db.zrandmember_count::<String>(one, -2).with_scores(), [("m", 1.5); 2]);

    t.is(db.zpopmin::<String>(z), Some(("low", -INFINITY)));
    t.is(db.zpopmax::<String>(z), Some(("high", INFINITY)));
    t.is(db.zpopmax::<String>(none), NONE);
    t.is(db.zpopmin_count::<String>(z, 0), EMPTY);
    t.is(db.zpopmin_count::<String>(z, 1), [("a", 1.1)]);
    t.is(db.zpopmax_count::<String>(z, 5), [("c", 4.0), ("b", 2.0)]);
    t.is(db.zadd(z, Vec::from_iter((1..8).zip('a'..))), 7);
    t.is(db.bzpopmin::<String, String>([none, z], None), Some((z, "a", 1.0)));
    t.is(db.bzpopmax::<String, String>(z, secs(10)), Some((z, "g", 7.0)));
    t.is(db.zmpop::<String, String>((), Extreme::Min), NONE);

    t.since(Since::redis(7, 0));
    t.is(db.zmpop::<String, String>([none, z], Extreme::Min), Some((z, [("b", 2.0)])));
    t.is(db.zmpop::<String, String>(z, Extreme::Max).count(2), Some((z, [("f", 6.0), ("e", 5.0)])));
    t.is(
        db.bzmpop::<String, String>(z, Extreme::Min, None).count(9),
        Some((z, [("c", 3.0), ("d", 4.0)])),
    );
    t.is(db.bzmpop::<String, String>(z, Extreme::Max, ms(1)), NONE);

    t.since(Since::redis(7, 2));
    t.is(db.zrank(one, "m").with_score(), Some((0, 1.5)));
    t.is(db.zrevrank(one, "x").with_score(), NONE);
}

pub fn sorted_set_ranges<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [z, words, out, none] = &t.keys(["z", "words", "out", "none"]);
    t.is(db.zadd(z, [(-INFINITY, "low"), (1.0, "a"), (2.0, "b"), (INFINITY, "high")]), 4);
    t.is(db.zrange::<String>(z, 1, -2), ["a", "b"]);
    t.is(db.zrange::<String>(z, 0, 1).with_scores().rev(), [("high", INFINITY), ("b", 2.0)]);
    t.is(db.zrange::<String>(none, 0, -1).with_scores(), EMPTY);
    t.is(db.zrangebyscore::<String>(z, ..), ["low", "a", "b", "high"]);
    t.is(db.zrangebyscore::<String>(z, 1..2), ["a"]);
    t.is(db.zrangebyscore::<String>(z, ..=1.0).with_scores(), [("low", -INFINITY), ("a", 1.0)]);
    t.is(db.zrangebyscore::<String>(z, 1.0..INFINITY).rev(), ["b", "a"]);
    t.is(db.zrangebyscore::<String>(z, (Excluded(1), Unbounded)).limit(1, 5).rev(), ["b"]);
    t.is(db.zrangebyscore::<String>(z, ..).limit(0, 0), EMPTY);
    t.fails(db.zrangebyscore::<String>(z, f64::NAN..).rev(), Usage, "NaN");
    t.fails(db.zrange::<String>(z, 0, 1).limit(0, 1), Server, "LIMIT is only supported");
    t.conflicts(db.zrangebyscore::<String>(z, ..).rev().rev());
    t.is(db.zcount(z, 1..=2), 2);
    t.is(db.zcount(z, ..2), 2);

    t.is(db.zadd(words, ["", "(", "-", "a", "b", "c"].map(|word| (0, word))), 6);
    t.is(db.zrangebylex::<String>(words, "a".."c"), ["a", "b"]);
    t.is(db.zrangebylex::<String>(words, ..="-"), ["", "(", "-"]);
    t.is(db.zrangebylex::<String>(words, (Excluded("a"), Included("c"))).rev().limit(0, 1), ["c"]);
    t.is(db.zlexcount(words, ..), 6);
    t.is(db.zlexcount(words, "b".as_bytes()..BINARY), 2);

    t.is(db.zrangestore(out, z, 0, 0).rev(), 1);
    t.is(db.zrange::<String>(out, 0, -1), ["high"]);
    t.is(db.zrangestorebyscore(out, z, ..=2).rev().limit(0, 2), 2);
    t.is(db.zrange::<String>(out, 0, -1), ["a", "b"]);
    t.is(db.zrangestorebylex(out, words, "b"..), 2);
    t.is(db.zremrangebylex(words, .."a"), 3);
    t.is(db.zremrangebyscore(z, 2..), 2);
    t.is(db.zremrangebyrank(z, 0, 0), 1);
    t.is(db.zrange::<String>(z, 0, -1), ["a"]);
}

pub fn sorted_set_algebra<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [a, b, out] = &t.keys(["a", "b", "out"]);
    t.is(db.zadd(a, [(1, "x"), (2, "y")]), 2);
    t.is(db.zadd(b, [(10.0, "y"), (INFINITY, "z")]), 2);
    t.is(db.zdiff::<String>([a, b]), ["x"]);
    t.is(db.zdiff::<String>([b, a]).with_scores(), [("z", INFINITY)]);
    t.is(db.zdiffstore(out, [a, b]), 1);
    t.is(db.zinter::<String>([a, b]), ["y"]);
    t.is(db.zunion::<String>([a, b]), ["x", "y", "z"]);
    t.is(db.zunion::<String>(()).with_scores(), EMPTY);
    t.is(db.zintercard(()), 0);
    t.fails(db.zunionstore(out, ()), Usage, "no key to read from");
    t.fails(db.zunionstore(out, [a, b]).weights(&[1.0]), Usage, "one weight for each key");

    let mut combines = |aggregate, since, y: f64| {
        if let Some(since) = since {
            t.since(since);
        }
        let weights = &[2.0, 0.5];
        t.is(
            db.zinter::<String>([a, b]).with_scores().weights(weights).aggregate(aggregate),
            [("y", y)],
        );
        let union = db.zunion::<String>([a, b]).aggregate(aggregate).weights(weights).with_scores();
        t.has(union, |all| all.into_iter().find(|(member, _)| member == "y"), Some(("y", y)));
        t.is(db.zinterstore(out, [a, b]).weights(weights).aggregate(aggregate), 1);
        t.is(db.zscore(out, "y"), Some(y));
        t.is(db.zunionstore(out, [a, b]).weights(weights).aggregate(aggregate), 3);
        t.is(db.zscore(out, "y"), Some(y));
    };
    combines(Aggregate::Sum, None, 9.0);
    combines(Aggregate::Min, None, 4.0);
    combines(Aggregate::Max, None, 5.0);
    combines(Aggregate::Count, Some(Since::redis(8, 8)), 2.5);

    t.since(Since::redis(7, 0));
    t.is(db.zintercard([a, b]), 1);
    t.is(db.zintercard(a).limit(1), 1);
}
