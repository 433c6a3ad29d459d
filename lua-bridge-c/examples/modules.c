// Loads the system's C modules, here LPeg and Lua CJSON: `modules '/their/folder/?.so'`. A second
// argument is run in place of the script.
#include <lua_bridge.h>
#include <stdio.h>

static const char script[] =
    "local lpeg, cjson = require 'lpeg', require 'cjson'\n"
    "local number = lpeg.R'09'^1 / math.tointeger\n"
    "print(cjson.encode(lpeg.Ct(number * (',' * number)^0):match '1,22,333'))";

int main(int argc, char **argv) {
    if (argc != 2 && argc != 3) return fputs("usage: modules CPATH [CODE]\n", stderr), 2;
    lb_config config = {.size = sizeof config, .flags = LB_UNSAFE_C_MODULES};
    lb_env *env;
    if (lb_open(&config, &env) || lb_set_global(env, "cpath", lb_text(argv[1])) ||
        lb_exec(env, lb_cstr("package.cpath = cpath"), NULL, NULL, 0) ||
        lb_exec(env, lb_cstr(argc == 3 ? argv[2] : script), "modules.lua", NULL, 0)) {
        fprintf(stderr, "%s\n", lb_last_error().message.data);
        return 1;
    }
    return lb_close(env);
}
