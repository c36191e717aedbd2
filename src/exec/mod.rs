//! The one request loop: route, send, retry, deadline.

mod abandoned;
mod blocking;
mod catalog;
mod command;
mod handle;
mod merge;
mod part;
mod plan;
mod progress;
mod put_back;
mod refusal;
mod route;
mod run;
mod spread;
mod traced;

pub(crate) use abandoned::{InFlight, Mark};
pub(crate) use catalog::{Flags, Spec, name_of, spec};
pub(crate) use command::{Choice, Command, Local, ScriptBody};
pub(crate) use handle::{Core, Handle};
pub(crate) use part::Part;
pub(crate) use plan::{Plan, PlanBuilder, expectation};
pub(crate) use put_back::{Pledge, Pops};
pub(crate) use refusal::proves_unrun;
pub(crate) use route::Route;
pub(crate) use run::{Lane, execute, run, within};
