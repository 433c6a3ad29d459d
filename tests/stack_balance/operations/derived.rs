//! Types that derive `FromLua` and `IntoLua`.

use super::*;
use crate::probes::Tracked;

#[derive(FromLua, IntoLua, Debug)]
struct Plan {
    #[lua(default)]
    tracked: Tracked,
    run: Option<Function>,
    #[lua(default)]
    steps: Vec<Plan>,
    #[lua(default = 1)]
    cost: u64,
}

#[derive(FromLua, IntoLua, Debug)]
struct Cost(u64);

#[derive(FromLua, IntoLua, Debug)]
enum Outer {
    Rest,
    Pay(Cost, Option<u8>),
    Then { next: Box<Inner> },
}

#[derive(FromLua, IntoLua, Debug)]
#[lua(tag = "t")]
enum Inner {
    Stop,
    Plan(Plan),
    Any(Value),
}

#[derive(FromLua, IntoLua, Debug)]
#[lua(tag = "t", content = "c")]
enum Beside {
    Pay(Cost),
}

#[derive(FromLua, IntoLua, Debug)]
#[lua(untagged)]
enum Bare {
    Nothing,
    List(Vec<Bare>),
    Inner(Inner),
    Cost(Cost),
}

fn plan(cost: u64, steps: Vec<Plan>) -> Plan {
    Plan { tracked: Tracked::new(), run: None, steps, cost }
}

pub fn tables() -> Vec<Operation> {
    host! { |lua, s|
        "derive(FromLua)":
            lua.eval::<Plan>("return { run = Add, steps = { {} } }").map(|it| it.steps[0].cost)
            => Gives("1");
        "derive(FromLua): bad field":
            lua.eval::<Plan>("return { run = Add, steps = { { cost = {} } } }")
            => Fails(Conversion, "steps[1].cost");
        "derive(FromLua): no table": lua.convert::<Plan>(1) => MISMATCH;
        "derive(FromLua): cycle": lua.eval::<Plan>("local t = {} t.steps = { t } return t")
            => Fails(Limit, "contains itself");
        "derive(IntoLua)": lua.convert::<Table>(plan(2, vec![plan(3, vec![])]))?.get::<i32>(lua, "cost")
            => Gives("2");
        "derive(IntoLua): bad field": lua.convert::<Table>(plan(2, vec![plan(u64::MAX, vec![])]))
            => Fails(Conversion, "steps[1].cost");
        "newtype": lua.convert::<Cost>(Cost(2)) => Gives("Cost(2)");
        "newtype: bad value from Lua": lua.convert::<Cost>("a") => MISMATCH;
        "newtype: bad value to Lua": lua.convert::<Value>(Cost(u64::MAX))
            => Fails(Conversion, "out of range");
        "external tag": lua.convert::<Vec<Outer>>(
            [Outer::Rest, Outer::Pay(Cost(1), None), Outer::Then { next: Box::new(Inner::Stop) }],
        ) => Gives("[Rest, Pay(Cost(1), None), Then { next: Stop }]");
        "external tag: unknown": lua.convert::<Outer>("Dance") => Fails(Unknown, "Rest, Pay, Then");
        "external tag: two keys": lua.eval::<Outer>("return { Rest = 1, Pay = 2 }")
            => Fails(Conversion, "several keys");
        "external tag: bad content from Lua": lua.eval::<Outer>("return { Pay = { 1, {} } }")
            => Fails(Conversion, "Pay[2]");
        "external tag: bad content to Lua": lua.convert::<Value>(Outer::Pay(Cost(u64::MAX), None))
            => Fails(Conversion, "Pay[1]");
        "internal tag":
            lua.convert::<Inner>(Inner::Plan(plan(2, vec![]))).map(|it| matches!(it, Inner::Plan(_)))
            => Gives("true");
        "internal tag: missing": lua.convert::<Inner>(&s.plain) => Fails(Conversion, "t: expected");
        "internal tag: bad content from Lua": lua.eval::<Inner>("return { t = 'Plan', cost = {} }")
            => Fails(Conversion, "cost");
        "internal tag: no table": lua.convert::<Value>(Inner::Any(Value::Integer(1))) => MISMATCH;
        "internal tag: metatable": lua.convert::<Value>(Inner::Any(Value::Table(s.hostile.clone())))
            => Fails(Conversion, "metatable");
        "adjacent tag": lua.convert::<Beside>(Beside::Pay(Cost(1))) => Gives("Pay(Cost(1))");
        "adjacent tag: bad content from Lua": lua.eval::<Beside>("return { t = 'Pay' }")
            => Fails(Conversion, "c: expected");
        "adjacent tag: bad content to Lua": lua.convert::<Value>(Beside::Pay(Cost(u64::MAX)))
            => Fails(Conversion, "out of range");
        "untagged": lua.convert::<Bare>(
            Bare::List(vec![Bare::Cost(Cost(1)), Bare::Inner(Inner::Stop), Bare::Nothing]),
        ) => Gives("List([Cost(Cost(1)), Inner(Stop), Nothing])");
        "untagged: nothing fits": lua.eval::<Bare>("return { { t = 'Plan', cost = {} } }")
            => Fails(Conversion, "no variant");
        "untagged: cycle": lua.eval::<Bare>("local t = {} t[1] = t return t")
            => Fails(Limit, "contains itself");
    }
}
