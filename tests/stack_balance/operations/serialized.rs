//! Conversions through serde.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::*;
use crate::probes::boom;

#[derive(Serialize, Deserialize, Debug)]
enum Order {
    Rest,
    Go(u8, u8),
    Guard { radius: Option<u64> },
}

#[derive(Deserialize, Debug)]
#[serde(tag = "kind")]
enum Wave {
    Of { all: Vec<u8> },
}

/// Panics when its turn comes, in the midst of a table.
#[derive(Debug)]
struct Mine;

impl Serialize for Mine {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        boom();
        serializer.serialize_unit()
    }
}

impl<'de> Deserialize<'de> for Mine {
    fn deserialize<D: serde::Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        boom();
        Ok(Self)
    }
}

pub fn serialized() -> Vec<Operation> {
    host! { |lua, s|
        "Serde":
            lua.convert::<Serde<Vec<(String, Option<u8>)>>>(Serde([("a", Some(1)), ("b", None)])).map(|it| it.0)
            => Gives("[(\"a\", Some(1)), (\"b\", None)]");
        "Serde: bad value to Lua": lua.convert::<Value>(Serde([[1, u64::MAX]]))
            => Fails(Conversion, "[1][2]");
        "Serde: bad value from Lua": lua.convert::<Serde<Vec<Vec<u8>>>>([[1, 300]]).map(drop)
            => Fails(Conversion, "[1][2]");
        "create_serde_library": {
            let library = lua.create_serde_library()?;
            library.call::<Vec<i32>>(lua, "array", [1])
        } => Gives("[1]");
        "Serde: enums": lua.convert::<Serde<Vec<Order>>>(
            Serde([Order::Rest, Order::Go(1, 2), Order::Guard { radius: None }]),
        ).map(|it| it.0) => Gives("[Rest, Go(1, 2), Guard { radius: None }]");
        "Serde: bad field to Lua": lua.convert::<Value>(Serde(Order::Guard { radius: Some(u64::MAX) }))
            => Fails(Conversion, "Guard.radius");
        "Serde: bad field from Lua": lua.eval::<Serde<Order>>("return { Guard = { radius = {} } }")
            => Fails(Conversion, "Guard.radius");
        "Serde: two variants": lua.eval::<Serde<Order>>("return { Go = 1, Rest = 2 }")
            => Fails(Conversion, "several keys");
        "Serde: nulls and empty arrays":
            lua.convert::<Serde<Json>>(Serde(json!({ "a": [null, [], {}] }))).map(|it| it.to_string())
            => Gives(r#""{\"a\":[null,[],{}]}""#);
        "Serde: a host's struct": lua.convert::<Serde<Json>>(Point::new(1, 2)).map(|it| it["y"] == 2)
            => Gives("true");
        "Serde: a number as a key": lua.eval::<Serde<Json>>("return { [5] = 1 }").map(|it| it["5"] == 1)
            => Gives("true");
        "Serde: a key twice": lua.eval::<Serde<Json>>("return { 1, ['1'] = 2 }")
            => Fails(Conversion, "has both");
        "Serde: null as None": lua.convert::<Vec<Option<String>>>(Serde([()])) => Gives("[None]");
        "Serde: an empty table as a map": lua.eval::<Serde<Wave>>("return { kind = 'Of', all = {} }")
            => Fails(Conversion, "set_empty_tables_as_arrays");
        "set_empty_tables_as_arrays": {
            lua.set_empty_tables_as_arrays(true);
            let wave = lua.eval::<Serde<Wave>>("return { kind = 'Of', all = {} }");
            lua.set_empty_tables_as_arrays(false);
            wave.map(|Serde(Wave::Of { all })| all)
        } => Gives("[]");
        "create_serde_library: map": {
            let library = lua.create_serde_library()?;
            library.call::<Serde<Json>>(lua, "map", [1]).map(|it| it.is_object())
        } => Gives("true");
        "Serde: cycle": lua.eval::<Serde<Json>>("local t = {} t[1] = t return t")
            => Fails(Limit, "contains itself");
        "Serde: Serialize panics": lua.convert::<Value>(Serde([[Mine]])) => Panics;
        "Serde: Deserialize panics": lua.convert::<Serde<Vec<Vec<Mine>>>>([[1]]) => Panics;
    }
}
