//! The VM's structs describe the Lua that is linked.

#![cfg(not(custom_lua))]

#[path = "support/state.rs"]
mod state;

use std::ffi::{c_int, c_void};

use lua_sys::internal::{self as vm, *};
use lua_sys::{LUA_ERRRUN, luaL_dostring, luaL_error};
use state::{State, text};

#[test]
fn stack_slots_hold_the_declared_tags_and_values() {
    let lua = State::new();
    let code = c"return 42, 1.5, true, ('x'):rep(40), ('x'):rep(41), {7}, print";
    // SAFETY: the seven results are live, and each is read as the type its tag gives.
    unsafe {
        assert_eq!(luaL_dostring(lua.0, code.as_ptr()), 0);
        let state = lua.0.cast::<vm::lua_State>();
        let base = (*(*state).ci).func.p;
        assert_eq!((*state).top.p.offset_from(base), 8);
        let slot = |index| (*base.add(index)).val;
        let tags: Vec<_> = (1..=7).map(|i| c_int::from(slot(i).tt_)).collect();
        let [short, long, table] =
            [LUA_VSHRSTR, LUA_VLNGSTR, LUA_VTABLE].map(|tag| tag | BIT_ISCOLLECTABLE);
        assert_eq!(tags, [LUA_VNUMINT, LUA_VNUMFLT, LUA_VTRUE, short, long, table, LUA_VLCF]);
        assert_eq!((slot(1).value_.i, slot(2).value_.n), (42, 1.5));
        let string = slot(4).value_.gc.cast::<TString>();
        assert_eq!(c_int::from((*string).shrlen), LUAI_MAXSHORTLEN);
        assert_eq!(text((&raw const (*string).contents).cast()), "x".repeat(40));
        assert_eq!((*(*slot(6).value_.gc.cast::<Table>()).array).value_.i, 7);
        assert_eq!((*(*state).l_G).mainthread, state);
    }
}

#[test]
fn the_internal_pcall_links_and_catches_errors() {
    unsafe extern "C-unwind" fn raise(state: *mut vm::lua_State, data: *mut c_void) {
        // SAFETY: `data` is a C string, and this frame has nothing to drop.
        unsafe { luaL_error(state.cast(), c"raised %s".as_ptr(), data) };
    }
    let lua = State::new();
    let state = lua.0.cast::<vm::lua_State>();
    // SAFETY: the old top is given as Lua saves it, in bytes from the stack's start.
    let status = unsafe {
        let top = (*state).top.p.byte_offset_from((*state).stack.p);
        luaD_pcall(state, Some(raise), c"here".as_ptr() as _, top, 0)
    };
    assert_eq!((status, &*lua.drain()), (LUA_ERRRUN, "raised here"));
    assert_eq!(lua.run(c"return 1 + 1"), "2");
}
