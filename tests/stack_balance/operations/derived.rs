//! Structs that convert as plain tables.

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
    }
}
