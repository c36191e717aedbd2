use super::{
    Since, Table,
    table::{BINARY, EMPTY, NONE},
};
use crate::support::{ms, secs};
use redlatch::{
    Client,
    End::{Left, Right},
    ErrorKind::{Server, Usage},
};

pub fn lists<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [l, none] = &t.keys(["l", "none"]);
    t.is(db.lpushx(none, "a"), 0);
    t.is(db.rpushx(none, "a"), 0);
    t.is(db.rpush(l, ["b", "a"]), 2);
    t.is(db.lpush(l, "a"), 3);
    t.is(db.rpushx(l, "c"), 4);
    t.is(db.lpushx(l, BINARY), 5);
    for nothing in [db.lpush(l, ()), db.rpush(l, ()), db.lpushx(l, ()), db.rpushx(l, ())] {
        t.is(nothing, 5);
    }
    t.is(db.lindex::<Vec<u8>>(l, 0), Some(BINARY));
    t.is(db.lindex::<String>(l, 5), NONE);
    t.is(db.lset(l, 0, "z"), ());
    t.fails(db.lset(l, 5, "z"), Server, "out of range");
    t.is(db.linsert_before(l, "c", "x"), Some(6));
    t.is(db.linsert_after(l, "c", "a"), Some(7));
    t.is(db.linsert_after(l, "nothing", "a"), NONE);
    t.is(db.linsert_before(none, "c", "a"), NONE);
    t.is(db.lrange::<String>(l, 0, -1), ["z", "a", "b", "a", "x", "c", "a"]);

    t.is(db.lpos(l, "a"), Some(1));
    t.is(db.lpos(l, "a").rank(-1), Some(6));
    t.is(db.lpos(l, "a").max_len(0), NONE);
    t.is(db.lpos(l, "a").all(), [1, 3, 6]);
    t.is(db.lpos(l, "a").count(5).rank(2).max_len(4), [3]);
    t.is(db.lpos(l, "a").count(0), EMPTY);
    t.is(db.lpos(none, "a").all(), EMPTY);

    t.is(db.lrem(l, "a").first(0), 0);
    t.is(db.lrem(l, "a").last(1), 1);
    t.is(db.lrem(l, "a").first(1), 1);
    t.conflicts(db.lrem(l, "a").first(1).last(1));
    t.is(db.ltrim(l, 1, -1), ());
    t.is(db.lrange::<String>(l, 0, -1), ["b", "a", "x", "c"]);
    t.is(db.rpush(l, "a"), 5);
    t.is(db.lrem(l, "a"), 2);
    t.is(db.llen(l), 3);
}

pub fn list_pops<'a>(db: &'a Client, t: &mut Table<'a>) {
    let [l, other, none] = &t.keys(["l", "other", "none"]);
    t.is(db.rpush(l, Vec::from_iter('a'..='p')), 16);
    t.is(db.lpop::<String>(l), Some("a"));
    t.is(db.rpop::<String>(l), Some("p"));
    t.is(db.rpop::<String>(none), NONE);
    t.is(db.lpop_count::<String>(l, 2), ["b", "c"]);
    t.is(db.rpop_count::<String>(l, 2), ["o", "n"]);
    t.is(db.lpop_count::<String>(l, 0), EMPTY);
    t.is(db.lpop_count::<String>(none, 2), EMPTY);
    t.is(db.blpop::<String, String>([none, l], None), Some((l, "d")));
    t.is(db.brpop::<String, String>(l, secs(10)), Some((l, "m")));
    t.is(db.brpop::<String, String>(none, secs(0)), NONE);
    t.fails(db.blpop::<String, String>((), None), Usage, "no key");
    t.is(db.lmove::<String>(l, other, Left, Right), Some("e"));
    t.is(db.lmove::<String>(none, other, Left, Right), NONE);
    t.is(db.blmove::<String>(l, other, Right, Left, secs(10)), Some("l"));
    t.is(db.rpop_count::<String>(other, u64::MAX), ["e", "l"]);
    t.is(db.lmpop::<String, String>((), Left), NONE);
    t.is(db.lmpop::<String, String>(l, Left).count(0), NONE);
    t.fails(db.blmpop::<String, String>((), Left, None), Usage, "no key");

    t.since(Since::redis(7, 0));
    t.is(db.lmpop::<String, String>([none, l], Left), Some((l, ["f"])));
    t.is(db.lmpop::<String, String>(l, Right).count(2), Some((l, ["k", "j"])));
    t.is(db.lmpop::<String, String>(none, Left), NONE);
    t.is(db.blmpop::<String, String>([none, l], Left, None).count(2), Some((l, ["g", "h"])));
    t.is(db.blmpop::<String, String>(none, Right, ms(1)), NONE);
}
