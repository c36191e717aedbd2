//! `Client::cmd` runs anything that leaves the connection as it was, and refuses the rest.

use crate::support::{self, Lab, fails, soon};
use redlatch::{Cmd, ErrorKind, Value};

/// Each with a word of the remedy that its error must name.
const REFUSED: &[(&str, &str)] = &[
    ("SUBSCRIBE a b", "subscribe"),
    ("PSUBSCRIBE a*", "subscribe"),
    ("SSUBSCRIBE a", "subscribe"),
    ("UNSUBSCRIBE", "subscri"),
    ("PUNSUBSCRIBE", "subscri"),
    ("MULTI", "transaction"),
    ("EXEC", "transaction"),
    ("DISCARD", "transaction"),
    ("WATCH k", "watch"),
    ("UNWATCH", "watch"),
    ("SELECT 1", "database"),
    ("AUTH user word", "password"),
    ("HELLO 2", "protocol"),
    ("QUIT", "close"),
    ("CLIENT SETNAME x", "client_name"),
    ("CLIENT REPLY OFF", ""),
    ("CLIENT REPLY SKIP", ""),
    ("CLIENT TRACKING ON", ""),
    ("SCRIPT DEBUG YES", ""),
    ("REPLCONF ACK 0", ""),
    ("MONITOR", ""),
    ("RESET", ""),
    ("SYNC", ""),
    ("PSYNC ? -1", ""),
    ("ASKING", ""),
    ("READONLY", ""),
    ("POST", ""),
];

#[tokio::test]
async fn commands_that_would_change_the_connection_are_refused_unsent() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    lab.relay.record();
    for (command, remedy) in REFUSED {
        for command in [command.to_string(), command.to_lowercase()] {
            let words: Vec<&str> = command.split(' ').collect();
            for raw in [db.cmd::<Value>(&command), db.cmd(words[0]).arg(&words[1..])] {
                let Err(error) = soon(raw.clone()).await else { panic!("{command} was accepted") };
                assert_eq!(
                    (error.kind(), error.may_have_run()),
                    (ErrorKind::Usage, false),
                    "{command}: {error}"
                );
                assert!(error.to_string().contains(remedy), "{command}: {error}");
                fails(db.pipeline((db.incr("n"), raw.clone())).await, ErrorKind::Usage);
                fails(db.transaction((db.incr("n"), raw)).await, ErrorKind::Usage);
            }
        }
    }
    assert_eq!(lab.relay.recorded(), [""; 0]);
    assert_eq!(db.echo::<String>("x").await.unwrap(), "x");
}

#[tokio::test]
async fn empty_input_is_settled_without_the_server() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    lab.relay.record();
    fails(soon(db.cmd::<Value>("")).await, ErrorKind::Usage);
    fails(soon(db.cmd::<Value>("  ")).await, ErrorKind::Usage);
    soon(db.pipeline(())).await.unwrap();
    assert_eq!(soon(db.pipeline(Vec::<Cmd<i64>>::new())).await.unwrap(), [0; 0]);
    assert_eq!(soon(db.transaction(Vec::<Cmd<i64>>::new())).await.unwrap(), [0; 0]);
    assert_eq!(soon(db.del(())).await.unwrap(), 0);
    assert_eq!(lab.relay.recorded(), [""; 0]);
    assert_eq!(db.echo::<String>("x").await.unwrap(), "x");
}

#[tokio::test]
async fn a_name_is_split_at_spaces_and_an_argument_is_not() {
    let (db, scope) = support::client().await;
    let key = &scope.key("two words");
    assert_eq!(db.cmd::<u64>("append").key(key).arg("a b").await.unwrap(), 3);
    assert!(db.cmd::<Option<String>>("OBJECT ENCODING").key(key).await.unwrap().is_some());
    assert_eq!(db.get::<String>(key).await.unwrap().as_deref(), Some("a b"));
}

#[tokio::test]
async fn an_unknown_command_is_the_servers_to_refuse() {
    let (db, _scope) = support::client().await;
    assert_eq!(fails(db.cmd::<Value>("NO.SUCH").await, ErrorKind::Server).code(), Some("ERR"));
    db.ping().await.unwrap();
}

#[tokio::test]
async fn a_reply_with_aggregates_inside_sets_is_read() {
    let (db, _scope) = support::client().await;
    let commands: Vec<Vec<Value>> = db.cmd("COMMAND INFO").arg(["get", "eval"]).await.unwrap();
    assert_eq!(
        commands.iter().map(|info| &info[0]).collect::<Vec<_>>(),
        [&Value::Bytes("get".into()), &Value::Bytes("eval".into())]
    );
}

#[tokio::test]
async fn wait_is_refused_unless_it_follows_its_writes_in_a_pipeline() {
    let (db, scope) = support::client().await;
    let wait = || db.cmd::<u64>("WAIT").arg((0, 10));
    assert!(fails(wait().await, ErrorKind::Usage).to_string().contains("pipeline"));
    fails(db.cmd::<Value>("WAITAOF").arg((0, 0, 10)).await, ErrorKind::Usage);
    fails(db.transaction((db.incr(scope.key("n")), wait())).await, ErrorKind::Usage);
    assert_eq!(db.pipeline((db.incr(scope.key("n")), wait())).await.unwrap().0, 1);
}
