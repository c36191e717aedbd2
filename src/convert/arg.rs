//! Values that are exactly one argument.

use crate::{error::Error, resp::Encoder};
use bytes::{Bytes, BytesMut};
use std::{
    borrow::Cow,
    fmt::{Display, NumBuffer},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    num::NonZero,
    rc::Rc,
    sync::Arc,
};

/// Exactly one argument: text, bytes, a number, an IP address or a `bool` (sent as 1 or 0).
///
/// `u8` is not an argument, so that bytes are always one string. Nor is `Option`, because a missing
/// argument would shift the others.
///
/// ```
/// use redlatch::{Arg, ArgWriter, Written};
///
/// struct UserKey(u64);
///
/// impl Arg for UserKey {
///     fn write_arg(&self, out: ArgWriter<'_>) -> Written {
///         out.display(format_args!("user:{}", self.0))
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a single Redis argument",
    note = "pass text, bytes or a number: unwrap an `Option`, widen a `u8`, or implement `redlatch::Arg`",
    note = "for a struct, enable the `serde` feature and wrap it in `Json(..)`; for a list, look for the command that takes many"
)]
pub trait Arg {
    /// Writes the value, by calling one method of `out`.
    fn write_arg(&self, out: ArgWriter<'_>) -> Written;
}

/// Takes one argument.
pub struct ArgWriter<'a>(pub(super) &'a mut Encoder);

/// Proof that an [`ArgWriter`] has been used.
pub struct Written(());

impl ArgWriter<'_> {
    /// Writes these bytes.
    #[inline]
    pub fn bytes(self, bytes: &[u8]) -> Written {
        self.0.push(bytes);
        Written(())
    }

    /// Writes a value as it is displayed.
    pub fn display(self, value: impl Display) -> Written {
        self.bytes(value.to_string().as_bytes())
    }

    /// Fails the call with [`ErrorKind::Usage`](crate::ErrorKind::Usage) before anything is sent.
    pub fn reject(self, reason: impl Display) -> Written {
        self.0.reject(Error::usage(reason.to_string()));
        Written(())
    }
}

macro_rules! byte_strings {
    ($($string:ty),+) => {$(
        impl Arg for $string {
            #[inline]
            fn write_arg(&self, out: ArgWriter<'_>) -> Written {
                out.bytes(self.as_ref())
            }
        }
    )+};
}
byte_strings!(str, String, [u8], Vec<u8>, Bytes, BytesMut);

impl<const N: usize> Arg for [u8; N] {
    #[inline]
    fn write_arg(&self, out: ArgWriter<'_>) -> Written {
        out.bytes(self)
    }
}

macro_rules! pointers {
    ($($pointer:ty $(where T: $bound:ident)?),+) => {$(
        impl<T: Arg $(+ $bound)? + ?Sized> Arg for $pointer {
            #[inline]
            fn write_arg(&self, out: ArgWriter<'_>) -> Written {
                (**self).write_arg(out)
            }
        }
    )+};
}
pointers!(&T, Box<T>, Arc<T>, Rc<T>, Cow<'_, T> where T: ToOwned);

macro_rules! integers {
    ($($integer:ty),+) => {$(
        impl Arg for $integer {
            #[inline]
            fn write_arg(&self, out: ArgWriter<'_>) -> Written {
                out.bytes(self.format_into(&mut NumBuffer::new()).as_bytes())
            }
        }

        impl Arg for NonZero<$integer> {
            #[inline]
            fn write_arg(&self, out: ArgWriter<'_>) -> Written {
                self.get().write_arg(out)
            }
        }
    )+};
}
integers!(i8, i16, i32, i64, i128, isize, u16, u32, u64, u128, usize);

macro_rules! floats {
    ($($float:ty),+) => {$(
        impl Arg for $float {
            fn write_arg(&self, out: ArgWriter<'_>) -> Written {
                if self.is_nan() {
                    out.reject("NaN cannot be an argument")
                } else if (1.0..(1_u64 << Self::MANTISSA_DIGITS) as Self).contains(&self.abs())
                    && *self as i64 as Self == *self
                {
                    (*self as i64).write_arg(out)
                } else if *self == 0.0 || (1e-6..1e17).contains(&self.abs()) {
                    out.display(self)
                } else {
                    out.display(format_args!("{self:e}"))
                }
            }
        }
    )+};
}
floats!(f32, f64);

macro_rules! displayed {
    ($($value:ty),+) => {$(
        impl Arg for $value {
            #[inline]
            fn write_arg(&self, out: ArgWriter<'_>) -> Written {
                out.display(self)
            }
        }
    )+};
}
displayed!(IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr);

impl Arg for bool {
    fn write_arg(&self, out: ArgWriter<'_>) -> Written {
        out.bytes(if *self { b"1" } else { b"0" })
    }
}

impl Arg for char {
    fn write_arg(&self, out: ArgWriter<'_>) -> Written {
        out.bytes(self.encode_utf8(&mut [0; 4]).as_bytes())
    }
}
