//! A struct or map to fields and values.

use crate::convert::{Arg, ArgsWriter};
use serde::ser::{self, Impossible, Serialize, SerializeMap, SerializeStruct, Serializer};
use std::fmt;

#[derive(Debug)]
pub(super) enum Refusal {
    /// The value is not of the kind that the serializer takes.
    Shape,
    Other(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Shape => "it must be a struct, or a map with text or numbers as keys",
            Self::Other(reason) => reason,
        })
    }
}

impl std::error::Error for Refusal {}

impl ser::Error for Refusal {
    fn custom<T: fmt::Display>(reason: T) -> Self {
        Self::Other(reason.to_string())
    }
}

type Outcome<T> = Result<T, Refusal>;

/// Implements the methods of `Serializer` for the shapes that it does not take.
macro_rules! refuse {
    ($($method:ident($($argument:ty),*) -> $output:ident;)+) => {$(
        fn $method(self, $(_: $argument),*) -> Outcome<Self::$output> {
            Err(Refusal::Shape)
        }
    )+};
}

/// What both serializers have in common: they see through newtypes, and take no lists.
macro_rules! shared_methods {
    () => {
        type Error = Refusal;
        type SerializeSeq = Impossible<Self::Ok, Refusal>;
        type SerializeTuple = Self::SerializeSeq;
        type SerializeTupleStruct = Self::SerializeSeq;
        type SerializeTupleVariant = Self::SerializeSeq;
        type SerializeStructVariant = Self::SerializeSeq;

        fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Outcome<Self::Ok> {
            value.serialize(self)
        }

        fn serialize_newtype_struct<T: Serialize + ?Sized>(
            self,
            _: &str,
            value: &T,
        ) -> Outcome<Self::Ok> {
            value.serialize(self)
        }

        fn serialize_newtype_variant<T: ?Sized>(
            self,
            _: &str,
            _: u32,
            _: &str,
            _: &T,
        ) -> Outcome<Self::Ok> {
            Err(Refusal::Shape)
        }

        refuse! {
            serialize_unit() -> Ok;
            serialize_unit_struct(&str) -> Ok;
            serialize_seq(Option<usize>) -> SerializeSeq;
            serialize_tuple(usize) -> SerializeTuple;
            serialize_tuple_struct(&str, usize) -> SerializeTupleStruct;
            serialize_tuple_variant(&str, u32, &str, usize) -> SerializeTupleVariant;
            serialize_struct_variant(&str, u32, &str, usize) -> SerializeStructVariant;
        }
    };
}

/// Calls a macro with each method of `Serializer` that takes a plain value, and that value's type.
macro_rules! each_scalar {
    ($each:ident) => {
        $each! {
            serialize_bool: bool, serialize_i8: i8, serialize_i16: i16, serialize_i32: i32,
            serialize_i64: i64, serialize_i128: i128, serialize_u16: u16, serialize_u32: u32,
            serialize_u64: u64, serialize_u128: u128, serialize_f32: f32, serialize_f64: f64,
            serialize_char: char, serialize_str: &str, serialize_bytes: &[u8]
        }
    };
}

/// Takes the struct or map itself.
pub(super) struct Record<'a, 'out>(pub(super) &'a mut ArgsWriter<'out>);

macro_rules! refuse_scalars {
    ($($method:ident: $scalar:ty),+) => { refuse! { $($method($scalar) -> Ok;)+ } };
}

impl<'a, 'out> Serializer for Record<'a, 'out> {
    type Ok = ();
    type SerializeMap = Entries<'a, 'out>;
    type SerializeStruct = Entries<'a, 'out>;

    shared_methods!();
    each_scalar!(refuse_scalars);
    refuse! {
        serialize_u8(u8) -> Ok;
        serialize_none() -> Ok;
        serialize_unit_variant(&str, u32, &str) -> Ok;
    }

    fn serialize_map(self, _: Option<usize>) -> Outcome<Entries<'a, 'out>> {
        Ok(Entries { out: self.0, key: None })
    }

    fn serialize_struct(self, _: &str, _: usize) -> Outcome<Entries<'a, 'out>> {
        self.serialize_map(None)
    }
}

pub(super) struct Entries<'a, 'out> {
    out: &'a mut ArgsWriter<'out>,
    /// Held back, because a key is left out together with a value of `None`.
    key: Option<Box<dyn Arg>>,
}

impl Entries<'_, '_> {
    fn add(&mut self, key: &dyn Arg, value: &(impl Serialize + ?Sized)) -> Outcome<()> {
        let value = match value.serialize(Scalar) {
            Err(Refusal::Shape) => argument(serde_json::to_vec(value).map_err(ser::Error::custom)?),
            scalar => scalar,
        };
        if let Some(value) = value? {
            self.out.arg(key);
            self.out.arg(&value);
        }
        Ok(())
    }
}

impl SerializeStruct for Entries<'_, '_> {
    type Ok = ();
    type Error = Refusal;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Outcome<()> {
        self.add(&name, value)
    }

    fn end(self) -> Outcome<()> {
        Ok(())
    }
}

impl SerializeMap for Entries<'_, '_> {
    type Ok = ();
    type Error = Refusal;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Outcome<()> {
        key.serialize(Scalar).map(|key| self.key = key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Outcome<()> {
        let key = self.key.take().ok_or(Refusal::Shape)?;
        self.add(&key, value)
    }

    fn end(self) -> Outcome<()> {
        Ok(())
    }
}

/// Takes a value that is an argument as it is. `None` gives none.
struct Scalar;

fn argument(value: impl Arg + 'static) -> Outcome<Option<Box<dyn Arg>>> {
    Ok(Some(Box::new(value)))
}

macro_rules! take_scalars {
    ($($method:ident: $scalar:ty),+) => {$(
        fn $method(self, value: $scalar) -> Outcome<Self::Ok> {
            argument(value.to_owned())
        }
    )+};
}

impl Serializer for Scalar {
    type Ok = Option<Box<dyn Arg>>;
    type SerializeMap = Self::SerializeSeq;
    type SerializeStruct = Self::SerializeSeq;

    shared_methods!();
    each_scalar!(take_scalars);
    refuse! {
        serialize_map(Option<usize>) -> SerializeMap;
        serialize_struct(&str, usize) -> SerializeStruct;
    }

    fn serialize_u8(self, value: u8) -> Outcome<Self::Ok> {
        argument(u16::from(value))
    }

    fn serialize_none(self) -> Outcome<Self::Ok> {
        Ok(None)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, name: &'static str) -> Outcome<Self::Ok> {
        argument(name)
    }
}
