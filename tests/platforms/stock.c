// Runs a script on a Lua that has nothing of ours.
#include <lauxlib.h>
#include <lualib.h>

int main(int argc, char **argv) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    int failed = argc != 2 || luaL_dofile(L, argv[1]);
    if (failed) fprintf(stderr, "%s\n", argc != 2 ? "usage: stock SCRIPT" : lua_tostring(L, -1));
    lua_close(L);
    return failed;
}
