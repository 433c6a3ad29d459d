//! The inline functions behave as the macros of `lua.h` and `luaconf.h` do.

#[path = "support/state.rs"]
mod state;

use std::ffi::c_int;

use lua_sys::*;
use state::{State, text};

#[test]
fn stack_macros_move_the_right_slots() {
    let lua = State::new();
    let after = |change: unsafe fn(*mut lua_State, c_int), argument| {
        // SAFETY: four values fit, and each argument names one of them.
        unsafe {
            (1..=4).for_each(|n| lua_pushinteger(lua.0, n));
            change(lua.0, argument);
        }
        lua.drain()
    };
    assert_eq!(after(lua_pop, 0), "1,2,3,4");
    assert_eq!(after(lua_pop, 3), "1");
    for second in [2, -3] {
        assert_eq!(after(lua_insert, second), "1,4,2,3");
        assert_eq!(after(lua_remove, second), "1,3,4");
        assert_eq!(after(lua_replace, second), "1,4,3");
    }
}

#[test]
fn each_predicate_accepts_only_its_type() {
    let lua = State::new();
    let code = c"return nil, false, 1, 's', {}, print, coroutine.create(print), io.stdout";
    // SAFETY: the chunk runs protected and nine values fit.
    unsafe {
        assert_eq!(luaL_dostring(lua.0, code.as_ptr()), 0);
        lua_pushlightuserdata(lua.0, lua.0.cast());
    }
    let accepted = |is: unsafe fn(*mut lua_State, c_int) -> c_int| -> Vec<_> {
        // SAFETY: indices within `LUA_MINSTACK` are acceptable.
        (1..=10).filter(|&i| unsafe { is(lua.0, i) } == 1).collect()
    };
    assert_eq!(accepted(lua_isnil), [1]);
    assert_eq!(accepted(lua_isboolean), [2]);
    assert_eq!(accepted(lua_istable), [5]);
    assert_eq!(accepted(lua_isfunction), [6]);
    assert_eq!(accepted(lua_isthread), [7]);
    assert_eq!(accepted(lua_islightuserdata), [9]);
    assert_eq!(accepted(lua_isnone), [10]);
    assert_eq!(accepted(lua_isnoneornil), [1, 10]);
}

#[test]
fn conversions_and_comparisons_follow_lua() {
    let lua = State::new();
    // SAFETY: only the three pushed values are read.
    unsafe {
        assert_eq!(text(lua_pushliteral(lua.0, c"2.5")), "2.5");
        lua_pushunsigned(lua.0, u64::MAX);
        lua_pushnumber(lua.0, 7.0);
        assert_eq!((lua_tonumber(lua.0, 1), lua_tointeger(lua.0, 1)), (2.5, 0));
        assert_eq!(lua_tointeger(lua.0, 2), -1);
        assert_eq!(lua_tounsigned(lua.0, 2), u64::MAX);
        let mut converted = 0;
        assert_eq!(lua_tounsignedx(lua.0, 3, &mut converted), 7);
        assert_eq!(converted, 1);
        assert_eq!((lua_strlen(lua.0, 1), lua_objlen(lua.0, 1)), (3, 3));
        assert_eq!((lua_equal(lua.0, 2, 2), lua_equal(lua.0, 2, 3)), (1, 0));
        assert_eq!(lua_lessthan(lua.0, 2, 3), 1);
        assert_eq!(lua_lessthan(lua.0, 2, 2), 0);
        assert_eq!(text(lua_tostring(lua.0, 3)), "7.0");
    }
}

#[test]
fn numbertointeger_refuses_what_does_not_fit() {
    let convert = |number| {
        let mut integer = 0;
        // SAFETY: the pointer is to a local.
        (unsafe { lua_numbertointeger(number, &mut integer) } == 1).then_some(integer)
    };
    assert_eq!(convert(-3.0), Some(-3));
    assert_eq!(convert(i64::MIN as f64), Some(i64::MIN));
    for number in [i64::MAX as f64, -1e19, f64::NAN, f64::INFINITY] {
        assert_eq!(convert(number), None);
    }
}

#[test]
fn closures_read_their_upvalues() {
    unsafe extern "C-unwind" fn swapped(state: *mut lua_State) -> c_int {
        // SAFETY: the closure has two upvalues.
        unsafe {
            lua_pushvalue(state, const { lua_upvalueindex(2) });
            lua_pushvalue(state, lua_upvalueindex(1));
        }
        2
    }
    let lua = State::new();
    // SAFETY: the function cannot raise.
    unsafe {
        lua_pushinteger(lua.0, 10);
        lua_pushinteger(lua.0, 20);
        lua_pushcclosure(lua.0, Some(swapped), 2);
        lua_call(lua.0, 0, 3);
    }
    assert_eq!(lua.drain(), "20,10,nil");
}

#[test]
fn pcall_runs_the_message_handler() {
    unsafe extern "C-unwind" fn handler(state: *mut lua_State) -> c_int {
        // SAFETY: the error is a string, as the format says.
        unsafe { lua_pushfstring(state, c"<%s>".as_ptr(), lua_tostring(state, 1)) };
        1
    }
    let lua = State::new();
    // SAFETY: the call is protected, with its handler at index 1.
    unsafe {
        lua_pushcfunction(lua.0, Some(handler));
        lua_getglobal(lua.0, c"error".as_ptr());
        lua_pushliteral(lua.0, c"oops");
        assert_eq!(lua_pcall(lua.0, 1, 0, 1), LUA_ERRRUN);
        lua_remove(lua.0, 1);
    }
    assert_eq!(lua.drain(), "<oops>");
}

#[test]
fn a_registered_function_yields_and_resumes() {
    unsafe extern "C-unwind" fn pause(state: *mut lua_State) -> c_int {
        // SAFETY: there is an argument to yield, and nothing to drop.
        unsafe { lua_yield(state, 1) }
    }
    let lua = State::new();
    // SAFETY: the stack has room.
    unsafe { lua_register(lua.0, c"pause".as_ptr(), Some(pause)) };
    let code = c"local f = coroutine.wrap(function() return pause(1, 2) + 1 end) return f(), f(8)";
    assert_eq!(lua.run(code), "2,9");
}

#[test]
fn a_new_table_can_be_stored_in_the_globals() {
    let lua = State::new();
    // SAFETY: two values fit, and both are popped.
    unsafe {
        lua_pushglobaltable(lua.0);
        lua_newtable(lua.0);
        lua_setfield(lua.0, 1, c"made".as_ptr());
        lua_pop(lua.0, 1);
    }
    assert_eq!(lua.run(c"return type(made), next(made)"), "table,nil");
}

#[test]
fn userdata_has_exactly_one_user_value() {
    let lua = State::new();
    // SAFETY: index 1 holds the userdata throughout.
    unsafe {
        assert_eq!(lua_newuserdata(lua.0, 24), lua_touserdata(lua.0, 1));
        assert_eq!(lua_rawlen(lua.0, 1), 24);
        lua_pushinteger(lua.0, 5);
        assert_eq!(lua_setuservalue(lua.0, 1), 1);
        assert_eq!(lua_getuservalue(lua.0, 1), LUA_TNUMBER);
        lua_getiuservalue(lua.0, 1, 1);
        assert_eq!(lua_getiuservalue(lua.0, 1, 2), LUA_TNONE);
        lua_remove(lua.0, 1);
    }
    assert_eq!(lua.drain(), "5,5,nil");
}

#[test]
fn new_threads_inherit_the_extra_space() {
    let lua = State::new();
    // SAFETY: the extra space holds one aligned word.
    unsafe {
        lua_getextraspace(lua.0).cast::<usize>().write(0xC0FFEE);
        let space = lua_getextraspace(lua_newthread(lua.0));
        assert_ne!(space, lua_getextraspace(lua.0));
        assert_eq!(space.cast::<usize>().read(), 0xC0FFEE);
    }
}
