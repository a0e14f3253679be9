//! A value with a short form and a long one.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};

/// Unlike an untagged enum, reports the parse error of the form that was actually used.
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(untagged, inline))]
pub(super) enum WordOrMap<W, M> {
    Word(W),
    Map(M),
}

impl<'de, W: Deserialize<'de>, M: Deserialize<'de>> Deserialize<'de> for WordOrMap<W, M> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Either<W, M>(PhantomData<(W, M)>);

        impl<'de, W: Deserialize<'de>, M: Deserialize<'de>> Visitor<'de> for Either<W, M> {
            type Value = WordOrMap<W, M>;

            fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str("a text, or keys with their values")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
                W::deserialize(StrDeserializer::new(text)).map(WordOrMap::Word)
            }

            fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<Self::Value, A::Error> {
                M::deserialize(MapAccessDeserializer::new(keys)).map(WordOrMap::Map)
            }
        }
        input.deserialize_any(Either(PhantomData))
    }
}
