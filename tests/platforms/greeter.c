// A plain C module.
#include <lauxlib.h>

static int greet(lua_State *L) {
    lua_pushfstring(L, "hello, %s", luaL_checkstring(L, 1));
    return 1;
}

int luaopen_greeter(lua_State *L) {
    lua_pushcfunction(L, greet);
    return 1;
}
