// Mistakes that do not compile. Each gives the one error that stands above it.
#include <lua_bridge.hpp>

struct Base {};

struct Thing {
    Thing(const Thing &) = delete;
};

void mistakes(const lb::Lua &lua) {
    // lua_bridge.hpp cannot convert this type: specialize lb::Conversion for it
    lua.define("F", [](long double) {});
    // this has no one signature: give a lambda's parameters their types, or use lb::pick
    lua.define("F", [](auto) {});
    // this could dangle: ask for a copy, an lb::Weak or an lb::Ref
    lua.call<const char *>("f");
    // this is no enum
    lb::Enum<int>(lua, "Int");
}
