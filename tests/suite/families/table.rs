//! Runs a table of calls, and compares each result with the one that is written next to it.

use super::version::{Since, Version, knows_command};
use crate::support::{self, Lab};
use futures::{FutureExt, future::LocalBoxFuture};
use redlatch::{
    Client, Cmd, ErrorKind, Result,
    testing::{Description, describe},
};
use std::{fmt::Debug, panic::Location};

/// Not UTF-8, and with the protocol's own line end.
pub const BINARY: &[u8] = b"\xff\0\r\n$";
pub const NONE: Option<()> = None;
pub const EMPTY: [(); 0] = [];
/// The password of a table's second server.
pub const PEER_PASSWORD: &str = "open sesame";

pub type Family = for<'a> fn(&'a Client, &mut Table<'a>);

#[derive(Clone, Copy)]
pub enum Place {
    /// Whatever the environment names.
    Shared,
    /// A server that the table may flush, and a second one.
    Own,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Alone,
    Pipeline,
    Transaction,
}

pub struct Table<'a> {
    db: &'a Client,
    prefix: String,
    pub peer_port: u16,
    since: Since,
    opens_section: bool,
    pub rows: Vec<Row<'a>>,
}

pub struct Row<'a> {
    pub place: &'static Location<'static>,
    pub since: Since,
    pub sends: Vec<Description>,
    opens_section: bool,
    call: Call<'a>,
    expected: Expected,
}

/// Makes a call, and shows its result as text.
type Call<'a> = Box<dyn Fn(Mode) -> LocalBoxFuture<'a, Result<String>> + 'a>;

enum Expected {
    Result(String),
    Error(ErrorKind, &'static str),
}

impl<'a> Table<'a> {
    pub fn new(db: &'a Client, prefix: String, peer_port: u16, family: Family) -> Self {
        let since = Since::ALWAYS;
        let mut table =
            Table { db, prefix, peer_port, since, opens_section: false, rows: Vec::new() };
        family(db, &mut table);
        table
    }

    pub fn keys<const N: usize>(&self, names: [&str; N]) -> [String; N] {
        names.map(|name| format!("{}{name}", self.prefix))
    }

    /// The rows from here on need a newer server. An older one must refuse the first of them, and
    /// must say of each command that it lacks that it does.
    pub fn since(&mut self, since: Since) {
        (self.since, self.opens_section) = (since, true);
    }

    /// The result must print as `expected` does, so that `["a"]` fits a `Vec<String>`.
    #[track_caller]
    pub fn is<T: Debug + Send + 'static>(
        &mut self,
        call: impl Into<Cmd<'a, T>>,
        expected: impl Debug,
    ) {
        self.add(call.into(), show, Expected::Result(format!("{expected:?}")));
    }

    /// Like `is`, for what `view` makes of the result.
    #[track_caller]
    pub fn has<T: Send + 'static, U: Debug>(
        &mut self,
        call: impl Into<Cmd<'a, T>>,
        view: impl Fn(T) -> U + 'a,
        expected: impl Debug,
    ) {
        self.add(
            call.into(),
            move |result| show(view(result)),
            Expected::Result(format!("{expected:?}")),
        );
    }

    #[track_caller]
    pub fn fails<T: Debug + Send + 'static>(
        &mut self,
        call: impl Into<Cmd<'a, T>>,
        kind: ErrorKind,
        text: &'static str,
    ) {
        self.add(call.into(), show, Expected::Error(kind, text));
    }

    /// Two options of the call exclude each other.
    #[track_caller]
    pub fn conflicts<T: Debug + Send + 'static>(&mut self, call: impl Into<Cmd<'a, T>>) {
        self.fails(call, ErrorKind::Usage, "exclude each other");
    }

    #[track_caller]
    fn add<T: Send + 'static>(
        &mut self,
        command: Cmd<'a, T>,
        view: impl Fn(T) -> String + 'a,
        expected: Expected,
    ) {
        let (sends, call) = erase(self.db, command, std::rc::Rc::new(view));
        let opens_section = std::mem::take(&mut self.opens_section);
        self.rows.push(Row {
            place: Location::caller(),
            since: self.since,
            sends,
            opens_section,
            call,
            expected,
        });
    }
}

fn show(result: impl Debug) -> String {
    format!("{result:?}")
}

pub fn sorted<T: Ord>(mut list: Vec<T>) -> Vec<T> {
    list.sort();
    list
}

/// The only code that is compiled again for each type of result.
fn erase<'a, T: Send + 'static>(
    db: &'a Client,
    command: Cmd<'a, T>,
    view: std::rc::Rc<dyn Fn(T) -> String + 'a>,
) -> (Vec<Description>, Call<'a>) {
    let sends = describe(db, command.clone()).unwrap_or_default();
    let call = move |mode| {
        let (command, view) = (command.clone(), view.clone());
        let between = |command| (db.echo::<i32>(1), command, db.echo::<i32>(2));
        let batch = match mode {
            Mode::Alone => return command.map(move |result| result.map(&*view)).boxed_local(),
            Mode::Pipeline => db.pipeline(between(command)),
            Mode::Transaction => db.transaction(between(command)),
        };
        let middle = move |(before, result, after)| {
            assert_eq!((before, after), (1, 2), "the neighbours keep their replies");
            view(result)
        };
        batch.map(|results| results.map(middle)).boxed_local()
    };
    (sends, Box::new(call))
}

impl Row<'_> {
    async fn check(&self, db: &Client, version: Version, mode: Mode) -> Result<(), String> {
        if !version.has(self.since) {
            return match self.sends.first() {
                Some(sent) if !knows_command(db, &sent.words[0]).await => {
                    self.compare(
                        mode,
                        &Expected::Error(ErrorKind::Server, "this server lacks the command"),
                    )
                    .await
                }
                _ if self.opens_section => {
                    self.compare(mode, &Expected::Error(ErrorKind::Server, "")).await
                }
                _ => Ok(()),
            };
        }
        self.compare(mode, &self.expected).await
    }

    async fn compare(&self, mut mode: Mode, expected: &Expected) -> Result<(), String> {
        if mode == Mode::Transaction && self.sends.iter().any(|sent| sent.blocks) {
            support::fails((self.call)(mode).await, ErrorKind::Usage);
            mode = Mode::Alone;
        }
        match ((self.call)(mode).await, expected) {
            (Ok(found), Expected::Result(wanted)) if found == *wanted => Ok(()),
            (Err(found), Expected::Error(kind, text))
                if found.kind() == *kind && found.to_string().contains(text) =>
            {
                Ok(())
            }
            (found, Expected::Result(wanted)) => Err(format!("wanted {wanted}, found {found:?}")),
            (found, Expected::Error(kind, text)) => {
                Err(format!("wanted {kind:?}({text}), found {found:?}"))
            }
        }
    }
}

pub async fn run(family: Family, place: Place) {
    const MODES: [Mode; 3] = [Mode::Alone, Mode::Pipeline, Mode::Transaction];
    match place {
        Place::Shared => {
            let (db, scope) = support::client().await;
            for mode in MODES {
                check(Table::new(&db, scope.key(format_args!("{mode:?}:")), 0, family), mode).await;
            }
        }
        Place::Own => {
            for mode in MODES {
                let peer =
                    redlatch::testing::Server::builder().arg("requirepass", PEER_PASSWORD).start();
                let (lab, peer) = tokio::join!(Lab::start(), peer);
                let peer = peer.unwrap();
                check(Table::new(&lab.admin, String::new(), peer.addr().port(), family), mode)
                    .await;
            }
        }
    }
}

async fn check(table: Table<'_>, mode: Mode) {
    let version = Version::of(table.db).await;
    let mut failures = Vec::new();
    for row in &table.rows {
        if let Err(failure) = row.check(table.db, version, mode).await {
            failures.push(format!("{}: {failure}", row.place));
        }
    }
    assert!(failures.is_empty(), "{mode:?}, {version:?}:\n{}", failures.join("\n"));
}
