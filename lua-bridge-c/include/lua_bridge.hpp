// lua-bridge for C++17: classes, value types, lambdas and typed calls, over lua_bridge.h.
//
//     lb::Env env;
//     env.define("Add", [](int a, int b) { return a + b; });
//     int sum = env.eval<int>("return Host.Add(1, 2)");
//
// ERRORS. A failure throws lb::Error; try_call and lb::attempt return it instead. What a callback
// throws becomes a Lua error once the callback has unwound, so no destructor is ever skipped.
// Without exceptions, each function that would throw returns an lb::Result.
//
// TYPES. Numbers, bool, enums, strings, classes and pointers to them, lb::Ref (any value), smart
// pointers, and the standard optional, vector, array, map, set, pair, variant and function.
// lb::Conversion adds more. Several results are a std::tuple. A callback's lb::Lua & parameter is
// its env. Views, pointers and references that a callback is given last until it returns.
//
// OBJECTS. An rvalue of a class moves into an object that Lua owns. A pointer or an lvalue is lent
// if it is an argument, and is tied to `self` if it is a method's result: see options.hpp.

#ifndef LUA_BRIDGE_HPP
#define LUA_BRIDGE_HPP

#include "lua_bridge/error.hpp"   // Error, Result, attempt, check
#include "lua_bridge/ref.hpp"     // Ref, Text, Weak, Task, Wait
#include "lua_bridge/env.hpp"     // Lua, Env, Config, Exposed, Watcher, StackGuard
#include "lua_bridge/convert.hpp" // Conversion
#include "lua_bridge/options.hpp" // args, defaults, out, keeps, destroys, pick
#include "lua_bridge/bind.hpp"    // Class, Struct, Library, Enum
#include "lua_bridge/objects.hpp"

#endif // LUA_BRIDGE_HPP
