//! Holds the tables of `families` against what the server says about its own commands.

use crate::{
    families::{self, Since, Table, Version},
    support::{Lab, fails},
};
use redlatch::{Bytes, Client, ErrorKind, Value, testing::Description};
use std::collections::{BTreeMap, BTreeSet};

/// The groups of COMMAND DOCS in which every command needs a method or a reason.
const GROUPS: &str =
    "string generic hash list set sorted-set stream bitmap hyperloglog geo scripting pubsub";

/// Commands that no table sends, and why.
#[rustfmt::skip]
const OTHER_COMMANDS: &[(&str, &str)] = &[
    ("SCAN HSCAN SSCAN ZSCAN", "they are streams, tested in families::scans"),
    ("SUBSCRIBE PSUBSCRIBE SSUBSCRIBE UNSUBSCRIBE PUNSUBSCRIBE SUNSUBSCRIBE", "they are a Subscription"),
    ("SCRIPT|KILL FUNCTION|KILL", "their methods open a connection, and fit in no batch"),
    ("EXPIRE EXPIREAT EXPIRETIME TTL HEXPIRE HEXPIREAT HEXPIRETIME HTTL", "the method sends the form in milliseconds"),
    ("SETEX PSETEX SETNX GETSET", "options of set replace them"),
    ("SUBSTR HMSET RPOPLPUSH BRPOPLPUSH", "getrange, hset, lmove and blmove replace them"),
    ("ZRANGEBYSCORE ZRANGEBYLEX ZREVRANGE ZREVRANGEBYSCORE ZREVRANGEBYLEX", "the methods send ZRANGE, which replaces them"),
    ("GEORADIUS GEORADIUS_RO GEORADIUSBYMEMBER GEORADIUSBYMEMBER_RO", "geosearch replaces them"),
    ("PFDEBUG PFSELFTEST XIDMPRECORD", "they are internal to the server"),
    ("SCRIPT|DEBUG", "it turns a connection into a debugger"),
    ("OBJECT|HELP PUBSUB|HELP SCRIPT|HELP FUNCTION|HELP XGROUP|HELP XINFO|HELP", "they print help for redis-cli"),
];

/// Options that no table sends with the commands named here (or with `*`, any), and why.
#[rustfmt::skip]
const OTHER_OPTIONS: &[(&str, &str, &str)] = &[
    ("*", "EX EXAT", "the option is sent in milliseconds"),
    ("SORT SORT_RO", "ASC", "it is the default"),
    ("BITCOUNT BITPOS", "BYTE", "it is the default, and Redis 6.2 refuses the word"),
    ("FUNCTION|RESTORE", "APPEND", "it is the default"),
    ("XADD XTRIM XDELEX XACKDEL", "KEEPREF DELREF ACKED", "all take References, and each of its values is sent by one"),
];

/// What the server does not flag as a write, but must not be sent twice or count as a read.
const UNFLAGGED_WRITES: &str = "EVAL EVALSHA FCALL PUBLISH SPUBLISH SCRIPT|LOAD SCRIPT|FLUSH";

/// Their channels are no keys to the server, but route them just the same.
const ROUTED_BY_CHANNEL: &str = "SPUBLISH PUBSUB|SHARDNUMSUB";

fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

fn upper(word: &[u8]) -> String {
    String::from_utf8_lossy(word).to_uppercase()
}

/// As the server names it, such as `GET` or `XINFO|STREAM`.
fn name_of(sent: &Description) -> String {
    match upper(&sent.words[0]) {
        first if lists("OBJECT PUBSUB SCRIPT FUNCTION XGROUP XINFO CONFIG", &first) => {
            format!("{first}|{}", upper(&sent.words[1]))
        }
        first => first,
    }
}

/// Every command in the tables, with the servers that have it and the row's place in the source.
fn everything_sent(db: &Client) -> Vec<(Description, Since, String)> {
    let rows =
        families::ALL.iter().flat_map(|&family| Table::new(db, "key:".into(), 1, family).rows);
    rows.flat_map(|row| {
        row.sends.into_iter().map(move |sent| (sent, row.since, row.place.to_string()))
    })
    .collect()
}

/// The entries of a map, which RESP2 sends as a flat list.
fn entries(value: &Value) -> Vec<(String, &Value)> {
    match value {
        Value::Map(entries) => entries.iter().map(|(name, value)| (text(name), value)).collect(),
        other => list(other).chunks(2).map(|entry| (text(&entry[0]), &entry[1])).collect(),
    }
}

fn field<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    entries(value)
        .into_iter()
        .find(|(field, _)| field.eq_ignore_ascii_case(name))
        .map(|(_, value)| value)
}

fn list(value: &Value) -> &[Value] {
    let Value::Array(items) = value else { panic!("expected a list, found {value:?}") };
    items
}

fn text(value: &Value) -> String {
    let Value::Bytes(bytes) = value else { panic!("expected a string, found {value:?}") };
    upper(bytes)
}

/// The option words of a command or of one of its arguments, at any depth.
fn options(docs: &Value) -> Vec<String> {
    let arguments = field(docs, "arguments").map_or(&[][..], list);
    let own = field(docs, "token").map(text).filter(|token| !token.is_empty() && token != "\"\"");
    own.into_iter().chain(arguments.iter().flat_map(options)).collect()
}

#[tokio::test]
async fn every_command_and_option_of_the_server_has_a_method_or_a_reason() {
    let lab = Lab::start().await;
    let db = &lab.admin;
    let docs = db.cmd::<Value>("COMMAND DOCS").await;
    if !Version::of(db).await.has(Since::redis(7, 0)) {
        return drop(fails(docs, ErrorKind::Server));
    }
    let mut sent_words = BTreeMap::<String, BTreeSet<String>>::new();
    for (sent, ..) in everything_sent(db) {
        sent_words
            .entry(name_of(&sent))
            .or_default()
            .extend(sent.words.iter().map(|word| upper(word)));
    }
    let docs = docs.unwrap();
    let commands = entries(&docs).into_iter().flat_map(|(name, docs)| {
        field(docs, "subcommands").map_or_else(|| vec![(name, docs)], entries)
    });
    let in_scope =
        |docs: &Value| lists(GROUPS, &text(field(docs, "group").unwrap()).to_lowercase());
    let commands: Vec<_> = commands.filter(|(_, docs)| in_scope(docs)).collect();
    assert!(commands.len() > 200, "the server lists only {} commands", commands.len());

    let mut gaps = BTreeSet::new();
    for (name, docs) in commands {
        let has_reason = OTHER_COMMANDS.iter().any(|(names, _)| lists(names, &name));
        let is_excused = |option: &String| {
            OTHER_OPTIONS.iter().any(|(names, words, _)| {
                (*names == "*" || lists(names, &name)) && lists(words, option)
            })
        };
        match (sent_words.get(&name), has_reason) {
            (None, true) => {}
            (None, false) => gaps.extend([format!("{name} has neither a row nor a reason")]),
            (Some(_), true) => gaps.extend([format!("{name} has a row, and needs no reason")]),
            (Some(words), false) => {
                let missing = options(docs)
                    .into_iter()
                    .filter(|option| !words.contains(option) && !is_excused(option));
                gaps.extend(
                    missing.map(|option| format!("{name} {option} has neither a row nor a reason")),
                );
            }
        }
    }
    assert!(gaps.is_empty(), "{gaps:#?}");
}

/// The flags and ACL categories of a command. Redis 6.2 knows only those of a subcommand's parent.
async fn traits_of(db: &Client, name: &str) -> BTreeSet<String> {
    let parent = name.split('|').next().unwrap();
    let found: Vec<Option<Vec<Value>>> = db.cmd("COMMAND INFO").arg([name, parent]).await.unwrap();
    let info = found.into_iter().flatten().next().unwrap();
    list(&info[2]).iter().chain(list(&info[6])).map(text).collect()
}

async fn keys_of(db: &Client, sent: &Description) -> Vec<Bytes> {
    if lists(ROUTED_BY_CHANNEL, &name_of(sent)) {
        return sent.words.iter().skip(name_of(sent).split('|').count()).take(1).cloned().collect();
    }
    // Some servers find no key at all in a PFMERGE without sources.
    if sent.words.len() == 2 && sent.words[0] == "PFMERGE" {
        return sent.words[1..].to_vec();
    }
    // A command without keys is an error here.
    db.cmd("COMMAND GETKEYS").arg(&sent.words).await.unwrap_or_default()
}

#[tokio::test]
async fn keys_and_flags_are_those_that_the_server_names() {
    let lab = Lab::start().await;
    let (db, version) = (&lab.admin, Version::of(&lab.admin).await);
    let (mut checked, mut wrong) = (0, Vec::new());
    for (sent, _, place) in
        everything_sent(db).into_iter().filter(|(_, since, _)| version.has(*since))
    {
        let name = name_of(&sent);
        let (traits, mut keys) = tokio::join!(traits_of(db, &name), keys_of(db, &sent));
        let has_word = |wanted: &str| sent.words.iter().any(|word| word == wanted);
        let writes = match &*name {
            "SORT" => has_word("STORE"),
            _ => traits.contains("WRITE") || lists(UNFLAGGED_WRITES, &name),
        };
        let blocks = match &*name {
            "XREAD" | "XREADGROUP" => has_word("BLOCK"),
            // Before Redis 7.2, WAIT lacks the category.
            _ => traits.contains("@BLOCKING") || name == "WAIT",
        };
        let mut marked = sent.keys.clone();
        marked.sort();
        keys.sort();
        if (&marked, sent.writes, sent.blocks) != (&keys, writes, blocks) {
            wrong.push(format!("{place}: {sent:?}, but the server says {keys:?}, writes: {writes}, blocks: {blocks}"));
        }
        checked += 1;
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(checked > 400, "only {checked} commands were checked");
}
