//! Every scenario, with the size of its rounds and its targets.

use crate::target::Target::{self, Beats, Bytes, CppTimesC, Times};

/// A contender's place in the table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Column {
    Bridge,
    Portable,
    Sandbox,
    Cpp,
    C,
    Mlua,
    LuaJit,
    Luau,
}

use Column::{Bridge, C, Cpp, LuaJit, Luau, Mlua, Portable, Sandbox};

impl Column {
    pub const ALL: [Self; 8] = [Bridge, Portable, Sandbox, Cpp, C, Mlua, LuaJit, Luau];

    pub fn name(self) -> &'static str {
        match self {
            Bridge => "bridge",
            Portable => "portable",
            Sandbox => "sandbox",
            Cpp => "cpp",
            C => "c",
            Mlua => "mlua",
            LuaJit => "luajit",
            Luau => "luau",
        }
    }
}

pub struct Scenario {
    pub name: &'static str,
    /// Operations in one timed round.
    pub round: u64,
    pub targets: &'static [Target],
}

impl Scenario {
    /// The smaller of the two counts that callgrind runs. A `scale_*` round cannot be divided.
    pub fn counted_round(&self) -> u64 {
        if SCALES.contains(&self.name) { self.round } else { self.round.div_ceil(5) }
    }

    /// Each pass has new processes, so that no figure rests on one hash seed or one noisy second.
    pub fn passes(&self) -> u32 {
        if self.round < 1_000_000 { PASSES } else { 2 }
    }

    /// Whether callgrind gets through it in seconds.
    pub fn is_quick_to_count(&self) -> bool {
        self.counted_round() < CALLS
    }
}

pub const PASSES: u32 = 8;
const CALLS: u64 = 100_000;
const SCALES: &[&str] = &["scale_10k", "scale_100k", "scale_1m"];
const NEAR_C: &[Target] = &[Times(1.1, C, None), Beats(Mlua)];
const AT_SCALE: &[Target] = &[Times(2.0, C, None), Bytes(280.0)];

const fn scenario(name: &'static str, round: u64, targets: &'static [Target]) -> Scenario {
    Scenario { name, round, targets }
}

#[rustfmt::skip]
pub const SCENARIOS: &[Scenario] = &[
    scenario("empty_call", CALLS, &[Times(0.8, C, None)]),
    scenario("static_call", CALLS, &[Times(0.6, C, None)]),
    scenario("dynamic_call", CALLS, &[Times(1.3, Bridge, Some("static_call"))]),
    scenario("method_call", CALLS, &[Times(0.45, C, None), CppTimesC(0.6)]),
    scenario("property_get", CALLS, &[Times(0.4, C, None), CppTimesC(0.6)]),
    scenario("property_set", CALLS, &[Times(0.4, C, None), CppTimesC(0.6)]),
    scenario("new_struct", CALLS, &[Times(0.65, C, None)]),
    scenario("struct_add", CALLS, &[CppTimesC(0.6)]),
    scenario("struct_math", CALLS, &[Times(0.5, C, None)]),
    scenario("host_calls_lua", CALLS, &[Times(0.75, C, None)]),
    scenario("table_get", CALLS, &[Times(0.4, C, None)]),
    scenario("table_get_str", CALLS, NEAR_C),
    scenario("table_set_str", CALLS, NEAR_C),
    scenario("string_call", CALLS, &[Times(0.85, C, None)]),
    scenario("multi_return", CALLS, &[Times(0.6, C, None)]),
    scenario("closure_call", CALLS, &[Times(0.7, C, None)]),
    scenario("inherited_method", CALLS, &[Times(0.45, C, None)]),
    scenario("instance_method", CALLS, &[Times(0.4, C, None)]),
    scenario("view_set", CALLS, &[Times(0.5, C, None), Bytes(0.0)]),
    scenario("override_dispatch", CALLS, &[Times(0.75, C, None)]),
    scenario("native_dispatch", CALLS, &[Times(0.2, C, Some("host_calls_lua"))]),
    scenario("broadcast", CALLS, &[Times(0.9, C, None)]),
    scenario("c_api_call", CALLS, &[Times(0.75, C, Some("static_call"))]),
    scenario("error_call", 5_000, &[Times(2.5, C, None)]),
    scenario("task_switch", 50_000, &[Times(1.5, C, None)]),
    scenario("new_env", 100, &[Times(1.5, C, None)]),
    scenario("scale_10k", 10_000, AT_SCALE),
    scenario("scale_100k", 100_000, AT_SCALE),
    scenario("scale_1m", 1_000_000, AT_SCALE),
    scenario("listeners_100k", 100_000, &[]),
    scenario("handles_5m", 5_000_000, &[]),
    scenario("two_envs", 400_000, &[]),
    scenario("frame", 4, &[Times(0.7, Mlua, None)]),
    scenario("frame_natural", 4, &[Times(0.85, Mlua, Some("frame_by_index"))]),
    scenario("frame_by_index", 4, &[Times(0.5, Mlua, None)]),
];
