//! Values that go through serde.

mod read_fields;
mod write_fields;

use super::{Arg, ArgWriter, Args, ArgsWriter, FromReply, Written};
use crate::{
    error::{Error, ErrorKind, Result},
    resp::Reply,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::error::Category;
use std::any::type_name;

/// A value that is stored as JSON text: one argument, or one string of a reply. Needs the `serde` feature.
///
/// ```
/// use redlatch::Json;
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Cart { items: Vec<String> }
///
/// # async fn example(db: redlatch::Client, cart: Cart) -> redlatch::Result<()> {
/// db.set("cart:7", Json(&cart)).await?;
/// if let Some(Json(cart)) = db.get::<Json<Cart>>("cart:7").await? {
///     println!("{} items", cart.items.len());
/// }
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Json<T>(pub T);

impl<T: Serialize> Arg for Json<T> {
    fn write_arg(&self, out: ArgWriter<'_>) -> Written {
        match serde_json::to_vec(&self.0) {
            Ok(json) => out.bytes(&json),
            Err(cause) => {
                out.reject(format_args!("cannot write {} as JSON: {cause}", type_name::<T>()))
            }
        }
    }
}

impl<T: DeserializeOwned + Send + 'static> FromReply for Json<T> {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        let json = reply.scalar("JSON text")?;
        serde_json::from_slice(json).map(Self).map_err(|cause| {
            let (wanted, came) = (type_name::<T>(), describe_json(&cause));
            Error::new(
                ErrorKind::Conversion,
                format!("wanted {wanted} as JSON, but the reply is {came}"),
            )
        })
    }
}

/// Says what is wrong without quoting the text, as most of serde's own messages do.
fn describe_json(error: &serde_json::Error) -> String {
    let (message, line, column) = (error.to_string(), error.line(), error.column());
    match error.classify() {
        Category::Data if message.starts_with("missing field") => format!("JSON with a {message}"),
        Category::Data => format!("JSON with another type or value at line {line} column {column}"),
        _ => format!("not JSON: {message}"),
    }
}

/// A struct or map that is stored as fields and values: a hash, or a stream's entry. Needs the `serde`
/// feature.
///
/// | A field of type | is stored as |
/// |---|---|
/// | text, number, `bool`, serde's bytes | the same [`Arg`], so HINCRBY works on it |
/// | an enum's variant without data | its name |
/// | `None` | nothing: an older value in the hash stays until it is deleted |
/// | anything else | JSON text |
///
/// `Option<Fields<T>>` is `None` for a missing key.
///
/// A hash does not record types. So what serde reads without naming one (`#[serde(flatten)]`, an untagged
/// enum, `serde_json::Value`) sees a JSON object or array as such, and all else as text, numbers included.
///
/// ```
/// use redlatch::Fields;
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct User { name: String, visits: u64, email: Option<String> }
///
/// # async fn example(db: redlatch::Client, user: User) -> redlatch::Result<()> {
/// db.hset("user:7", Fields(&user)).await?;
/// db.hincrby("user:7", "visits", 1).await?;
/// let user: Option<Fields<User>> = db.hgetall("user:7").await?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fields<T>(pub T);

impl<T: Serialize> Args for Fields<T> {
    fn write_args(&self, out: &mut ArgsWriter<'_>) {
        if let Err(cause) = self.0.serialize(write_fields::Record(out)) {
            out.reject(format_args!("cannot write {} as fields: {cause}", type_name::<T>()));
        }
    }
}

impl<T: DeserializeOwned + Send + 'static> FromReply for Fields<T> {
    const EMPTY_IS_MISSING: bool = true;

    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        T::deserialize(read_fields::Record::new(reply.parse()?)).map(Self).map_err(|cause| {
            Error::new(ErrorKind::Conversion, format!("wanted {}, but {cause}", type_name::<T>()))
        })
    }
}
