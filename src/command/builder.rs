//! Commands with options.

use super::Cmd;
use crate::{convert::Args, exec::Choice};

impl<T> Cmd<'_, T> {
    /// Adds an option.
    #[inline]
    pub(crate) fn option(self, option: impl Args) -> Self {
        self.edit(|c| c.option(option))
    }

    /// Adds an option that excludes the others of its kind.
    #[inline]
    pub(crate) fn choose(self, choice: Choice, option: impl Args) -> Self {
        self.edit(|c| c.choose(choice).option(option))
    }

    /// Rules out the options of a kind.
    pub(crate) fn exclude(self, choice: Choice) -> Self {
        self.edit(|c| c.choose(choice))
    }
}

/// Declares a command with options: a wrapper around `Cmd` that is a future and a batch just like it.
macro_rules! builder {
    ($(#[$doc:meta])+ $name:ident) => {
        $(#[$doc])+
        #[must_use = "a command does nothing until it is awaited or put in a batch"]
        pub struct $name<'a, T>(pub(crate) $crate::command::Cmd<'a, T>);

        impl<'a, T: Send + 'static> $name<'a, T> {
            /// See [`Cmd::catch`](crate::Cmd::catch).
            pub fn catch(self) -> $crate::command::Cmd<'a, $crate::error::Result<T>> {
                self.0.catch()
            }

            /// See [`Cmd::ignore`](crate::Cmd::ignore).
            pub fn ignore(self) -> $crate::command::Cmd<'a, ()> {
                self.0.ignore()
            }
        }

        impl<'a, T> From<$name<'a, T>> for $crate::command::Cmd<'a, T> {
            fn from(builder: $name<'a, T>) -> Self {
                builder.0
            }
        }

        impl<T> Clone for $name<'_, T> {
            fn clone(&self) -> Self {
                Self(self.0.clone())
            }
        }

        impl<T> std::fmt::Debug for $name<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl<T> Future for $name<'_, T> {
            type Output = $crate::error::Result<T>;

            #[inline]
            fn poll(
                mut self: std::pin::Pin<&mut Self>,
                cx: &mut std::task::Context<'_>,
            ) -> std::task::Poll<Self::Output> {
                std::pin::Pin::new(&mut self.0).poll(cx)
            }
        }

        impl<T: Send + 'static> $crate::command::Batch for $name<'_, T> {
            type Output = T;
            type Decoder = $crate::command::Decoder<T>;

            #[inline]
            fn append(&mut self, to: &mut $crate::command::Appender<'_>) -> Self::Decoder {
                self.0.append(to)
            }
        }
    };
}
pub(crate) use builder;
