//! Which server errors prove that a command did not run. Pure functions of the error's text.

use super::catalog::Flags;
use crate::topology::Slot;

/// The server did not run the command, and may if it is asked again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refusal<'a> {
    Moved {
        slot: Slot,
        endpoint: &'a str,
    },
    Ask {
        endpoint: &'a str,
    },
    NoScript,
    /// TRYAGAIN: some of the keys have moved on, and some have not yet.
    HalfMigrated,
    CrossSlot,
    /// LOADING, CLUSTERDOWN, READONLY and the like.
    NotNow,
}

/// Ends the error of a write that was spread over a Cluster, and failed only in some places.
pub(super) const PARTLY_RUN: &str = " (for part of the Cluster)";

/// Each code, with the ways in which servers go on.
const NOT_NOW: &[(&str, &[&str])] = &[
    ("TRYAGAIN ", &["Multiple keys request"]),
    ("LOADING ", &["Redis is loading", "Valkey is loading"]),
    ("CLUSTERDOWN ", &["The cluster is down", "Hash slot not served"]),
    ("READONLY ", &["You can't write against", "Can't run script with write flag"]),
    ("MASTERDOWN ", &["Link with"]),
    ("ERR max number of clients", &[""]),
];

/// Ends a blocking command when its server becomes a replica.
const DEMOTED: &str = "UNBLOCKED force unblock";

impl<'a> Refusal<'a> {
    /// `flags` are those of the command that the error answers.
    pub(crate) fn of(line: &'a [u8], flags: Flags) -> Option<Self> {
        let line = std::str::from_utf8(line).ok()?;
        let line = match line.strip_prefix("EXECABORT Transaction discarded because of: ") {
            Some(cause) if flags.contains(Flags::CLOSES) => cause,
            _ => line,
        };
        // A script can raise or return any code after it has written, so only the server's own
        // wording counts there.
        let is_script = flags.contains(Flags::SCRIPT);
        if is_script && was_raised_in_script(line) {
            return None;
        }
        // A read from `$` or a WAIT that was interrupted cannot be taken up elsewhere.
        if line.starts_with(DEMOTED) {
            let resumable = !flags.intersects(Flags::SCRIPT | Flags::ONCE | Flags::WAITS);
            return resumable.then_some(Self::NotNow);
        }
        let not_now = NOT_NOW.iter().any(|(code, wordings)| {
            line.strip_prefix(code)
                .is_some_and(|rest| !is_script || wordings.iter().any(|w| rest.starts_with(w)))
        });
        if not_now {
            let is_half_migrated = line.starts_with("TRYAGAIN ");
            return Some(if is_half_migrated { Self::HalfMigrated } else { Self::NotNow });
        } else if line.starts_with("CROSSSLOT Keys in request") {
            return Some(Self::CrossSlot);
        } else if line.starts_with("NOSCRIPT No matching script") {
            return (!flags.contains(Flags::WITH_BODY)).then_some(Self::NoScript);
        }
        let mut words = line.split(' ');
        match (words.next()?, words.next()?.parse().ok()?, words.next()?, words.next()) {
            ("MOVED", slot, endpoint, None) => Some(Self::Moved { slot, endpoint }),
            ("ASK", _, endpoint, None) => Some(Self::Ask { endpoint }),
            _ => None,
        }
    }
}

fn was_raised_in_script(line: &str) -> bool {
    line.contains(" script: ") || line.contains("@user_")
}

/// Whether a command that was answered with this error has certainly changed nothing. Built-in
/// commands check before they write; a script or a command that we do not know may stop halfway.
pub(crate) fn proves_unrun(line: &str, flags: Flags) -> bool {
    let beginnings: &[&str] = if line.ends_with(PARTLY_RUN) {
        return false;
    } else if flags.contains(Flags::SCRIPT) {
        &[
            "ERR Error compiling script",
            "BUSY Redis is busy",
            "BUSY Valkey is busy",
            "ERR Function not found",
        ]
    } else if flags.contains(Flags::RAW) {
        &[
            "ERR unknown ",
            "ERR wrong number of arguments",
            "ERR syntax",
            "WRONGTYPE ",
            "NOPERM ",
            "NOAUTH ",
            "BUSY ",
            "OOM ",
        ]
    } else {
        // MIGRATE is the exception: it has moved the keys that came before.
        return !line.starts_with("IOERR") && !line.starts_with("ERR Target instance");
    };
    Refusal::of(line.as_bytes(), flags).is_some()
        || beginnings.iter().any(|beginning| line.starts_with(beginning))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redirects_are_taken_apart() {
        let of = |line: &'static str| Refusal::of(line.as_bytes(), Flags::WRITES);
        assert_eq!(
            of("MOVED 15495 ::1:7212"),
            Some(Refusal::Moved { slot: 15495, endpoint: "::1:7212" })
        );
        assert_eq!(of("ASK 3 :7212"), Some(Refusal::Ask { endpoint: ":7212" }));
        assert_eq!(of("MOVED house last week"), None);
    }

    #[test]
    fn an_error_from_inside_a_script_is_no_refusal() {
        let of = |line: &'static str| Refusal::of(line.as_bytes(), Flags::SCRIPT);
        assert_eq!(of("LOADING Redis is loading the dataset in memory"), Some(Refusal::NotNow));
        assert_eq!(
            of(
                "READONLY You can't write against a read only replica. script: 1f, on @user_script:1."
            ),
            None
        );
        assert_eq!(of("TRYAGAIN the shop opens at nine"), None);
    }
}
