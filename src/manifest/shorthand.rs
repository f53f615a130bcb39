//! Values that users can write in a short form or a long one.

use std::fmt;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer};

/// A plain value or a table. Unlike an untagged enum, it keeps the errors of whichever form was written.
#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum ValueOrTable<V, T> {
    Value(V),
    Table(T),
}

impl<'de, V: Deserialize<'de>, T: Deserialize<'de>> Deserialize<'de> for ValueOrTable<V, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<V, T>(PhantomData<(V, T)>);

        impl<'de, V: Deserialize<'de>, T: Deserialize<'de>> de::Visitor<'de> for Visitor<V, T> {
            type Value = ValueOrTable<V, T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a table")
            }

            fn visit_bool<E: de::Error>(self, value: bool) -> Result<Self::Value, E> {
                V::deserialize(value.into_deserializer()).map(ValueOrTable::Value)
            }

            fn visit_i64<E: de::Error>(self, value: i64) -> Result<Self::Value, E> {
                V::deserialize(value.into_deserializer()).map(ValueOrTable::Value)
            }

            fn visit_str<E: de::Error>(self, value: &str) -> Result<Self::Value, E> {
                V::deserialize(value.into_deserializer()).map(ValueOrTable::Value)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map)).map(ValueOrTable::Table)
            }
        }

        deserializer.deserialize_any(Visitor(PhantomData))
    }
}

/// A list, or a string that stands for a list of one.
#[derive(Debug, JsonSchema)]
#[schemars(untagged)]
pub enum OneOrMore<T> {
    One(T),
    More(Vec<T>),
}

impl<T> OneOrMore<T> {
    pub fn items(&self) -> &[T] {
        match self {
            Self::One(item) => std::slice::from_ref(item),
            Self::More(items) => items,
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMore<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = OneOrMore<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a list")
            }

            fn visit_str<E: de::Error>(self, value: &str) -> Result<Self::Value, E> {
                T::deserialize(value.into_deserializer()).map(OneOrMore::One)
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items)).map(OneOrMore::More)
            }
        }

        deserializer.deserialize_any(Visitor(PhantomData))
    }
}
