//! The one error type.

use std::{borrow::Cow, fmt, sync::Arc};

/// The result of a redlatch call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and whether the call may have been applied all the same.
///
/// An error never holds a password or a stored value, so it is safe to log.
///
/// Its text names its cause. So that a printed chain says nothing twice, `source()` goes on behind that
/// cause; [`find_cause`](Self::find_cause) gives the cause itself.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: Cow<'static, str>,
    code: Option<Box<str>>,
    command: Option<Box<str>>,
    index: Option<usize>,
    may_have_run: bool,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// The broad class of an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A URL or setting is wrong, or does not fit the server.
    Config,
    /// The server cannot be reached, or the connection broke.
    Connection,
    /// The server did not accept the credentials.
    Auth,
    /// The deadline passed.
    Timeout,
    /// The server answered with an error: see [`Error::code`].
    Server,
    /// The reply does not fit the type that was asked for.
    Conversion,
    /// The reply is malformed, or past a limit.
    Protocol,
    /// An optimistic transaction kept losing to other writers until its deadline.
    Conflict,
    /// The lock is no longer held.
    LockLost,
    /// The primary applied the write, but not every replica confirmed it, so a failover could undo it.
    NotReplicated,
    /// The call cannot mean what it says, and was not sent.
    Usage,
    /// The client has been closed.
    Closed,
}

impl Error {
    /// The broad class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The server's error code, such as `WRONGTYPE`. A timeout has the code of the last refusal.
    pub fn code(&self) -> Option<&str> {
        self.0.code.as_deref()
    }

    /// False only when it is certain that nothing was applied, so that repeating the call is safe.
    pub fn may_have_run(&self) -> bool {
        self.0.may_have_run
    }

    /// Which command of a batch failed, counting from 0 through any nesting.
    pub fn index(&self) -> Option<usize> {
        self.0.index
    }

    /// The first cause of type `E`, such as an [`io::Error`](std::io::Error) or the error of a
    /// [`CredentialsProvider`](crate::CredentialsProvider).
    pub fn find_cause<E: std::error::Error + 'static>(&self) -> Option<&E> {
        let mut causes = std::iter::successors(self.direct_cause(), |&cause| {
            cause.downcast_ref().map_or_else(|| cause.source(), Self::direct_cause)
        });
        causes.find_map(|cause| cause.downcast_ref())
    }

    fn direct_cause(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.as_deref().map(|cause| cause as _)
    }

    pub(crate) fn has_cause(&self) -> bool {
        self.0.cause.is_some()
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        let message = message.into();
        Self(Box::new(Details {
            kind,
            message,
            code: None,
            command: None,
            index: None,
            may_have_run: false,
            cause: None,
        }))
    }

    pub(crate) fn config(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn connection(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::Connection, message)
    }

    pub(crate) fn protocol(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::Protocol, message)
    }

    pub(crate) fn usage(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the client is closed")
    }

    pub(crate) fn no_randomness(cause: getrandom::Error) -> Self {
        Self::config(format!("the system gives no random numbers: {cause}"))
    }

    /// A passed deadline, with the last real cause if there was one.
    pub(crate) fn timeout(waiting_for: &'static str, cause: Option<&Error>) -> Self {
        let error = Self::new(ErrorKind::Timeout, format!("timed out waiting for {waiting_for}"));
        match cause {
            Some(cause) => error.because(cause.clone()),
            None => error,
        }
    }

    /// An error line from the server, which need not be UTF-8.
    #[cold]
    pub(crate) fn from_server(line: &[u8]) -> Self {
        let line = String::from_utf8_lossy(line);
        // The server echoes the arguments of an unknown command, passwords included.
        let message = match line.split_once(", with args beginning with") {
            Some((unknown, _)) => format!("{unknown}: this server lacks the command"),
            None if line.starts_with("CROSSSLOT ") => {
                format!("{line}; give them the same hash tag, as in {{user:1}}:cart")
            }
            None => line.into_owned(),
        };
        let is_code = |word: &&str| {
            word.starts_with(|c: char| c.is_ascii_uppercase())
                && word.bytes().all(|b| b.is_ascii_uppercase() || b.is_ascii_digit() || b == b'_')
        };
        let code: Option<Box<str>> = message.split(' ').next().filter(is_code).map(Into::into);
        let kind = match code.as_deref() {
            Some("NOAUTH" | "WRONGPASS") => ErrorKind::Auth,
            _ => ErrorKind::Server,
        };
        let mut error = Self::new(kind, message);
        error.0.code = code;
        error
    }

    /// The text without command, index and cause: for a server error, the server's own line.
    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub(crate) fn with_source(
        mut self,
        cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        self.0.cause = Some(cause.into().into());
        self
    }

    /// Adds another of our errors as the cause, and takes over its server code.
    pub(crate) fn because(mut self, cause: Error) -> Self {
        self.0.code.clone_from(&cause.0.code);
        self.with_source(cause.with_may_have_run(false))
    }

    pub(crate) fn with_may_have_run(mut self, may_have_run: bool) -> Self {
        self.0.may_have_run = may_have_run;
        self
    }

    pub(crate) fn or_may_have_run(mut self, may_have_run: bool) -> Self {
        self.0.may_have_run |= may_have_run;
        self
    }

    pub(crate) fn with_index(mut self, index: usize) -> Self {
        self.0.index = Some(index);
        self
    }

    pub(crate) fn with_command(mut self, name: &[u8]) -> Self {
        self.0.command = Some(String::from_utf8_lossy(name).into());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.0.command, self.0.index) {
            (Some(command), Some(index)) => write!(f, "{command} (index {index} of the batch): ")?,
            (Some(command), None) => write!(f, "{command}: ")?,
            (None, Some(index)) => write!(f, "index {index} of the batch: ")?,
            (None, None) => {}
        }
        f.write_str(&self.0.message)?;
        if let Some(cause) = &self.0.cause {
            write!(f, ": {cause}")?;
        }
        match (self.0.may_have_run, self.0.index) {
            (true, Some(_)) => f.write_str(" (the batch has run, and is not rolled back)"),
            (true, None) => f.write_str(" (the call may have run)"),
            (false, _) => Ok(()),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({self})", self.0.kind)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.direct_cause()?.source()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_one_pointer_wide() {
        assert_eq!(size_of::<Result<()>>(), size_of::<usize>());
    }

    #[test]
    fn a_printed_chain_names_each_cause_once() {
        let foreign = anyhow::Error::new(fmt::Error).context("no token");
        let provider = Error::connection("the provider failed").with_source(foreign);
        let error = Error::timeout("a connection", Some(&provider));
        let text = "timed out waiting for a connection: the provider failed: no token";
        assert_eq!(error.to_string(), text);
        assert_eq!(error.find_cause::<Error>().unwrap().kind(), ErrorKind::Connection);
        assert_eq!(error.find_cause(), Some(&fmt::Error));
        assert_eq!(format!("{:#}", anyhow::Error::new(error)), format!("{text}: {}", fmt::Error));
    }

    #[test]
    fn echoed_arguments_are_cut_from_server_errors() {
        let error = Error::from_server(
            b"ERR unknown command `HELLO`, with args beginning with: `3`, `AUTH`, `me`, `hunter2`",
        );
        assert_eq!(error.code(), Some("ERR"));
        assert_eq!(error.to_string(), "ERR unknown command `HELLO`: this server lacks the command");
    }

    #[test]
    fn only_an_upper_case_first_word_is_a_code() {
        assert_eq!(Error::from_server(b"NOGROUP no key \xff").code(), Some("NOGROUP"));
        assert_eq!(Error::from_server(b"out of stock").code(), None);
        assert_eq!(Error::from_server(b"").code(), None);
    }
}
