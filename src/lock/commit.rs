//! A batch that applies only while its guard's token is the owner.

use super::{
    LockGuard,
    entry::lock_lost,
    requests::{run_on_link, unexpected},
};
use crate::{
    command::{Batch, Cmd, Decode, Replies, Script, encode},
    connection::Answer,
    error::{Error, ErrorKind, Result},
    exec::{Command, Flags, Plan, proves_unrun},
    resp::{Cursor, Token, arguments},
};
use std::sync::atomic::Ordering;

static COMMIT: Script = Script::new(include_str!("commit.lua"));

/// Lua unpacks fewer than 8,000 values, and a few less than that crash Redis 6.2.
const MOST_WORDS: usize = 7000;

pub(super) fn commit<B: Batch>(guard: &LockGuard, batch: B) -> Cmd<'_, B::Output> {
    let prepared = encode(&guard.handle, batch)
        .and_then(|(plan, decoder)| Ok((script_call(guard, &plan)?, plan, decoder)));
    prepared.map_or_else(Cmd::failed, |(call, plan, decoder)| {
        Cmd::custom(async move { decode(&send(guard, call).await?, &plan, &decoder) })
    })
}

fn script_call(guard: &LockGuard, plan: &Plan) -> Result<Command> {
    let reason = "a commit runs inside a script, so it cannot hold a script, a transaction or a blocking command";
    plan.forbid(Flags::SCRIPT | Flags::OPENS | Flags::BLOCKS, reason)?;
    let names = &guard.entry.names;
    // Commands in a row often share a key, and each argument costs the server a Lua string.
    let mut keys: Vec<_> = plan.keys().collect();
    keys.dedup();
    let mut call = COMMIT.call((&names.lock, keys), names.token(guard.token));
    let mut words = Vec::new();
    for (index, step) in plan.steps.iter().enumerate() {
        words.clear();
        words.extend(arguments(plan.wire_of(index)));
        if words.len() > MOST_WORDS {
            return Err(
                plan.blame(index, Error::usage("in a commit, a command is limited to 7,000 words"))
            );
        }
        let sign = if step.flags.contains(Flags::CAUGHT) { -1 } else { 1 };
        call.arg((sign * words.len() as isize, &words));
    }
    Ok(call)
}

/// Gives the script's answer, once the replicas have its writes.
async fn send(guard: &LockGuard, mut call: Command) -> Result<Answer> {
    let LockGuard { entry, handle, .. } = guard;
    let (_hold, deadline) = (handle.core.work.hold(), handle.deadline());
    handle.ensure_open()?;
    if !guard.is_held() {
        return Err(refused());
    }
    let disown = || entry.update(|state, now| state.machine.disown(guard.ticket, now));
    // Taken back only for a known outcome, so not if this future is dropped.
    guard.unsettled_commits.fetch_add(1, Ordering::Relaxed);
    let (answer, link) =
        run_on_link(handle, &entry.links, &mut call, deadline).await.inspect_err(|error| {
            if error.may_have_run() {
                disown();
            }
        })?;
    let is_refused =
        Cursor::over(&answer.frames).reply().map(|reply| reply.is_nil()).map_err(|error| {
            let never_began =
                error.code() == Some("NOPERM") || proves_unrun(error.message(), Flags::SCRIPT);
            error.with_may_have_run(!never_began)
        })?;
    if is_refused {
        disown();
        return Err(refused());
    }
    link.replicated_by(deadline).await.map_err(|error| match error.kind() {
        ErrorKind::NotReplicated | ErrorKind::Config => error,
        _ => Error::new(ErrorKind::NotReplicated, "the replicas did not confirm the commit")
            .because(error)
            .with_may_have_run(true),
    })?;
    guard.unsettled_commits.fetch_sub(1, Ordering::Relaxed);
    Ok(answer)
}

fn decode<D: Decode>(answer: &Answer, plan: &Plan, decoder: &D) -> Result<D::Output> {
    let mut cursor = Cursor::over(&answer.frames);
    let reply = cursor.reply()?;
    if let Token::Int(_) = reply.token() {
        let error = Error::new(
            ErrorKind::Conversion,
            "the commit stopped here, as Lua rounds an integer of 2^53 or more",
        );
        return Err(plan.blame(reply.parse()?, error).with_may_have_run(true));
    }
    let results = reply.items().map_err(|_| unexpected().with_may_have_run(true))?;
    let ran = results.len();
    Replies::new(results, plan, 0).group(ran, |replies| decoder.decode(replies))
}

fn refused() -> Error {
    lock_lost("the lock is no longer held, so nothing was committed")
}
