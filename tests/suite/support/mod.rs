//! Set-up that the tests share.
//!
//! A test of behaviour calls [`client`]. A test that breaks, pauses, flushes or reconfigures a
//! server starts a [`Lab`], which is always its own.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `REDLATCH_SERVER` | The server program to start |
//! | `REDLATCH_PROTOCOL` | `2` or `3` (the default) |
//! | `REDLATCH_TOPOLOGY` | What [`client`] connects to: `single` (the default), `cluster`, `sentinel`, or `tls`, which a [`Lab`] follows too |
//! | `REDIS_URL` | An existing server for [`client`] to use instead of starting one |

mod environment;
mod events;
mod lab;
mod load;
mod pair;
mod probe;
mod scope;
mod shared;
mod trace;
mod waiting;

pub use environment::with_settings;
pub use events::{next_gap, next_message, next_text};
pub use lab::Lab;
pub use load::Writer;
pub use pair::Pair;
pub use probe::{Frozen, Probe};
pub use scope::{Scope, client};
pub use shared::Shared;
pub use trace::{Fields, Trace};
pub use waiting::{eventually, ms, poll_once, secs, soon};

use redlatch::{ErrorKind, Result};

/// Returns once bulk takes a socket of its own, which a slow dial can put off.
pub async fn open_second_socket(db: &redlatch::Client) {
    let id = || db.cmd::<u64>("CLIENT ID");
    eventually("bulk has its own socket", async || {
        let (bulk, _) = db.pipeline((id(), db.exists(vec![b'x'; 200_000]))).await.unwrap();
        bulk != id().await.unwrap()
    })
    .await;
}

/// The error of a call that must fail with `kind`.
#[track_caller]
pub fn fails<T>(result: Result<T>, kind: ErrorKind) -> redlatch::Error {
    let Err(error) = result else { panic!("the call succeeded, but should fail with {kind:?}") };
    assert_eq!(error.kind(), kind, "{}", full_text(&error));
    error
}

/// An error's message followed by those of its causes.
pub fn full_text(error: &redlatch::Error) -> String {
    let chain =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
