//! The output compiles, with no warning, whatever is in scope.

use lua_bridge::Result;

use crate::env;

#[no_implicit_prelude]
#[deny(warnings)]
pub mod hostile {
    #[allow(unused_imports, reason = "the output must use none of them")]
    use namesakes::*;

    #[allow(dead_code, non_camel_case_types, non_upper_case_globals, unused_macros)]
    #[allow(clippy::upper_case_acronyms)]
    #[macro_use]
    mod namesakes {
        pub mod core {}
        pub mod std {}
        pub mod lua_bridge {}
        pub struct i64;
        pub struct str;
        pub struct Option;
        pub struct Some;
        pub struct None;
        pub struct Ok;
        pub struct Vec;
        pub struct TypeDef;
        pub struct B;
        pub struct KEY;
        pub struct def;
        pub struct value;

        macro_rules! concat {
            () => {};
        }
    }

    /// Two
    /// lines.
    #[derive(::lua_bridge::Enum, ::core::clone::Clone)]
    #[repr(u64)]
    pub enum HostileEnum {
        Some,
        None,
        #[allow(clippy::upper_case_acronyms)]
        NAME,
    }

    #[derive(::lua_bridge::Struct, ::core::clone::Clone, ::core::default::Default)]
    pub struct HostileStruct {
        pub definition: i32,
    }

    /// Two
    /// lines.
    #[derive(::lua_bridge::FromLua, ::lua_bridge::IntoLua)]
    pub struct HostileTable {
        #[lua(default)]
        pub lua: i32,
        #[lua(skip)]
        pub _skipped: i32,
        pub fields: i32,
    }

    #[derive(::lua_bridge::FromLua, ::lua_bridge::IntoLua)]
    pub struct HostileEmpty {}

    #[derive(::lua_bridge::Class, ::core::default::Default)]
    struct HostileBase {
        only_scripts_read_this: i32,
    }

    #[derive(::lua_bridge::Class, ::core::default::Default)]
    pub struct HostileClass {
        #[lua(base)]
        base: HostileBase,
        part: HostileStruct,
        unused_by_the_host: ::lua_bridge::Multicast<()>,
        pub key: ::lua_bridge::Delegate<(i32,)>,
    }

    #[::lua_bridge::export]
    impl HostileClass {
        #[lua(constructor)]
        fn definition() -> Self {
            ::core::default::Default::default()
        }

        #[lua(getter)]
        fn parts(&self) -> (::std::vec::Vec<&HostileStruct>,) {
            (::std::vec![&self.part],)
        }

        #[lua(setter)]
        fn set_parts(&mut self, #[lua(default = 1)] definition: i32) {
            self.part.definition = definition;
        }

        #[deprecated]
        fn old() {}

        #[lua(overridable)]
        pub fn run(
            _this: ::lua_bridge::Obj<Self>,
            _token: &mut ::lua_bridge::Lua,
            lua: i32,
            #[lua(out)] result: &mut i32,
        ) -> ::lua_bridge::Result<()> {
            *result = lua;
            ::core::result::Result::Ok(())
        }
    }

    #[::lua_bridge::export(name = "hostile_function")]
    fn definition(#[lua(default = "x")] text: ::std::string::String) -> HostileEnum {
        if text.is_empty() { HostileEnum::Some } else { HostileEnum::None }
    }
}

/// Types and options reach the macros inside invisible groups.
macro_rules! library {
    ($ty:ty, $name:expr, $token:ty, $text:ty) => {
        #[lua_bridge::export(library, name = $name)]
        impl $ty {
            fn length(text: $text, _lua: $token) -> usize {
                text.len()
            }
        }
    };
}

struct Generated;

library!(Generated, "FromMacro", &mut lua_bridge::Lua, &str);

#[test]
fn namesakes_and_a_missing_prelude_change_nothing() -> Result<()> {
    env().exec(
        "local object = Host.HostileClass()
         object.parts = 4
         assert(object.parts[1].definition == 4 and object.only_scripts_read_this == 0)
         assert(object:run(5) == 5)
         assert(Host.hostile_function() == Host.HostileEnum.None and Host.HostileEnum.NAME == 2)",
    )
}

#[test]
fn macro_rules_can_supply_types_and_options() -> Result<()> {
    env().exec("assert(Host.FromMacro.length('four') == 4)")
}
