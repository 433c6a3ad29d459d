// The C API beside lua.h.

#include "check.h"

TEST(values_are_pushed_and_read) {
    lb_value value = lb_nil();
    EXPECT(LB_OK, "", 1, lb_push(watched, lb_object_value(unit)));
    OK(lb_read(watched, -1, &value));
    CHECK(value.kind == LB_OBJECT && !memcmp(&value.as.object, &unit, sizeof unit));
    static const int outside[] = {0, 3, -3, 1000000, INT32_MIN};
    for (size_t i = 0; i < LB_COUNT(outside); i++)
        FAILS(LB_ERROR_USAGE, "", lb_read(watched, outside[i], &value));
    // More than Lua's minimum of free slots.
    for (int i = 0; i < 300; i++) EXPECT(LB_OK, "", 1, lb_push(watched, lb_integer(i)));
    CHECK(lua_tointeger(watched, -1) == 299);
    RUN("assert(u.hp == 10)");
}

TEST(a_state_that_no_env_owns_is_refused) {
    lua_State *foreign = luaL_newstate();
    FAILS(LB_ERROR_USAGE, "no env", lb_push(foreign, lb_nil()));
    CHECK(lua_gettop(foreign) == 0);
    lua_close(foreign);
}

// Calls succeed and fail on the caller's coroutine, and leave its stack alone.
static lb_status use_running_thread(lb_env *env, UNUSED void *data) {
    lua_State *outer = watched, *state = NULL;
    OK(lb_state(env, &state));
    CHECK(state != outer);
    watched = state;
    RUN("assert(coroutine.running() == caller); calls = calls + 1");
    FAILS(LB_ERROR_RUNTIME, "yield", lb_exec(env, lb_cstr("coroutine.yield()"), NULL, NULL, 0));
    FAILS(LB_ERROR_RUNTIME, "index", lb_set(env, lb_nil(), lb_nil(), lb_nil()));
    watched = outer;
    return LB_OK;
}

THUNK(thunk_on_coroutine) { return use_running_thread(env, NULL); }

static int raw_on_coroutine(lua_State *state) {
    FAILS(LB_ERROR_USAGE, "lb_with_state", lb_gc_collect(env));
    OK(lb_with_state(state, use_running_thread, NULL));
    return 0;
}

static int open_module(lua_State *state) {
    lua_pushcfunction(state, raw_on_coroutine);
    return 1;
}

TEST(only_a_module_joins_anothers_state) {
    lua_State *state;
    lb_env *guest;
    OK(lb_state(env, &state));
    FAILS(LB_ERROR_USAGE, "`module` feature", lb_open_in(state, NULL, &guest));
    FAILS(LB_ERROR_USAGE, "state", lb_open_in(NULL, NULL, &guest));
}

TEST(a_callbacks_calls_run_on_its_callers_coroutine) {
    define_thunk("Thunk", thunk_on_coroutine);
    OK(lb_preload(env, "raw", open_module));
    RUN("calls = 0\n"
        "for _, f in ipairs { Host.Thunk, (require 'raw') } do\n"
        "  caller = coroutine.create(f); assert(coroutine.resume(caller, {}))\n"
        "end\n"
        "assert(calls == 2)");
}
