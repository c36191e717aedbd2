//! Replies that name their fields.

/// Implements `FromReply` for a struct that the server sends as a map, or as a flat list of names and
/// values. A field is converted by its type, or `by` a method of `Reply`. Fields that the server leaves
/// out keep their default, and those that the struct lacks are skipped, so every version fits.
macro_rules! record {
    ($record:ty { $($name:literal => $field:ident $(by $read:ident)?),+ $(,)? }) => {
        impl $crate::convert::FromReply for $record {
            #[inline]
            fn from_reply(reply: $crate::resp::Reply<'_>) -> $crate::error::Result<Self> {
                let (mut record, mut items) = (Self::default(), reply.items()?);
                while !items.is_empty() {
                    match items.next_rare()?.str()? {
                        $($name => record.$field = record!(@read items.next_rare()?, $($read)?)?,)+
                        _ => items.skip(1),
                    }
                }
                Ok(record)
            }
        }
    };
    (@read $value:expr,) => { $value.parse() };
    (@read $value:expr, $read:ident) => { $value.$read() };
}
pub(crate) use record;
