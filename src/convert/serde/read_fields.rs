//! Fields and values to a struct or map.

use super::describe_json;
use crate::{convert::FromReply, resp::Cursor};
use serde::{
    de::{
        self, DeserializeSeed, Deserializer, Expected, IgnoredAny, IntoDeserializer, MapAccess,
        Unexpected, Visitor,
    },
    forward_to_deserialize_any,
};
use std::{fmt, io};

/// What does not fit, in words that quote no stored data.
#[derive(Debug)]
pub(super) struct Misfit(String);

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Misfit {}

impl de::Error for Misfit {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self("the type refuses a value".to_owned())
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self(format!("a value is not {expected}"))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(_: &str, expected: &[&str]) -> Self {
        Self(format!("a value is not one of {expected:?}"))
    }

    fn unknown_field(_: &str, expected: &[&str]) -> Self {
        Self(format!("the reply has a field other than {expected:?}"))
    }

    fn missing_field(name: &str) -> Self {
        Self(format!("the reply has no field `{name}`"))
    }

    fn duplicate_field(name: &str) -> Self {
        Self(format!("the reply has the field `{name}` twice"))
    }
}

type Outcome<T> = Result<T, Misfit>;

pub(super) struct Record {
    pairs: std::vec::IntoIter<(Vec<u8>, Vec<u8>)>,
    current: (Vec<u8>, Vec<u8>),
    /// A struct's fields, which unlike a map's keys are safe to name in an error.
    names: &'static [&'static str],
}

impl Record {
    pub(super) fn new(pairs: Vec<(Vec<u8>, Vec<u8>)>) -> Self {
        Self { pairs: pairs.into_iter(), current: Default::default(), names: &[] }
    }
}

impl<'de> Deserializer<'de> for Record {
    type Error = Misfit;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        visitor.visit_map(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Outcome<V::Value> {
        visitor.visit_map(Self { names, ..self })
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Outcome<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de> MapAccess<'de> for Record {
    type Error = Misfit;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Outcome<Option<K::Value>> {
        let Some(pair) = self.pairs.next() else { return Ok(None) };
        self.current = pair;
        seed.deserialize(Text(&self.current.0)).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Outcome<V::Value> {
        let (field, value) = &self.current;
        seed.deserialize(Text(value)).map_err(|misfit| {
            match self.names.iter().find(|name| name.as_bytes() == field) {
                Some(name) => Misfit(format!("in the field `{name}`, {misfit}")),
                None => misfit,
            }
        })
    }
}

/// One stored string, read as whatever the type asks for.
struct Text<'a>(&'a [u8]);

type JsonReader<'a> = serde_json::Deserializer<serde_json::de::IoRead<io::Cursor<&'a [u8]>>>;

impl<'a> Text<'a> {
    /// Converts as a reply would be, with the same checks.
    fn parse<T: FromReply>(&self, expected: &dyn Expected) -> Outcome<T> {
        let misfit = |_| de::Error::invalid_type(Unexpected::Unit, expected);
        Cursor::new(self.0).string().parse().map_err(misfit)
    }

    fn json<T>(
        &self,
        read: impl FnOnce(&mut JsonReader<'a>) -> serde_json::Result<T>,
    ) -> Outcome<T> {
        let mut json = serde_json::Deserializer::from_reader(io::Cursor::new(self.0));
        let value = read(&mut json).and_then(|value| json.end().map(|()| value));
        value.map_err(|cause| Misfit(format!("a value is {}", describe_json(&cause))))
    }
}

macro_rules! scalars {
    ($($method:ident $visit:ident),+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
            let value = self.parse(&visitor)?;
            visitor.$visit(value)
        }
    )+};
}

macro_rules! from_json {
    ($($method:ident($($argument:ident: $type:ty),*)),+) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Outcome<V::Value> {
            self.json(|json| json.$method($($argument,)* visitor))
        }
    )+};
}

impl<'de> Deserializer<'de> for Text<'_> {
    type Error = Misfit;

    scalars! {
        deserialize_bool visit_bool, deserialize_i8 visit_i8, deserialize_i16 visit_i16,
        deserialize_i32 visit_i32, deserialize_i64 visit_i64, deserialize_i128 visit_i128,
        deserialize_u8 visit_u16, deserialize_u16 visit_u16, deserialize_u32 visit_u32,
        deserialize_u64 visit_u64, deserialize_u128 visit_u128, deserialize_f32 visit_f32,
        deserialize_f64 visit_f64, deserialize_char visit_char, deserialize_bytes visit_byte_buf,
        deserialize_byte_buf visit_byte_buf
    }

    from_json! {
        deserialize_unit(), deserialize_unit_struct(name: &'static str), deserialize_seq(),
        deserialize_tuple(len: usize), deserialize_tuple_struct(name: &'static str, len: usize),
        deserialize_map(), deserialize_struct(name: &'static str, fields: &'static [&'static str])
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        if matches!(self.0.first(), Some(b'{' | b'['))
            && serde_json::from_slice::<IgnoredAny>(self.0).is_ok()
        {
            return self.json(|json| json.deserialize_any(visitor));
        }
        self.deserialize_str(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        visitor.visit_unit()
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        match std::str::from_utf8(self.0) {
            Ok(text) => visitor.visit_str(text),
            Err(_) => visitor.visit_bytes(self.0),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Outcome<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Outcome<V::Value> {
        if self.0.starts_with(b"{") {
            return self.json(|json| json.deserialize_enum(name, variants, visitor));
        }
        let variant: String = self.parse(&visitor)?;
        visitor.visit_enum(variant.into_deserializer())
    }
}
