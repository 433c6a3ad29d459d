// A Lua module in C, for any Lua 5.4: `print(require("guest").Math.Hypot(3, 4))`.
#include <lauxlib.h>
#include <lua_bridge.h>
#include <math.h>

LB_EXPORT(Math, Hypot, hypot, f64, f64, f64)

int luaopen_guest(lua_State *L) {
    lb_config config = {.size = sizeof config, .namespace_name = "guest"};
    lb_env *env;
    if (lb_open_in(L, &config, &env)) return luaL_error(L, "%s", lb_last_error().message.data);
    return 1;
}
