// lua-bridge for C++17: RAII, typed calls, lambdas and classes, over lua_bridge.h.
//
//     lb::Env env;
//     env.define("Add", [](int a, int b) { return a + b; });
//     int sum = env.eval<int>("return Host.Add(1, 2)");
//
// ERRORS. A failure throws lb::Error; try_call and lb::attempt return it instead. What a callback
// throws becomes a Lua error once the callback has unwound, so no destructor is ever skipped.
//
// TYPES. bool, integers, float, double, std::string, std::string_view, const char *,
// std::optional, std::vector, lb::Ref (any value) and classes. Several results are a std::tuple.
// A callback's lb::Lua & parameter is its env. Views, pointers and references that a callback is
// given last until it returns.
//
// OBJECTS. An rvalue of a class moves into an object that Lua owns. A pointer or an lvalue stands
// for an object that Lua knows already: one of its own, or one that is lb::Exposed.

#ifndef LUA_BRIDGE_HPP
#define LUA_BRIDGE_HPP

#include "lua_bridge/error.hpp" // Error, Result, attempt, check
#include "lua_bridge/env.hpp"   // Lua, Env, Ref, Exposed, StackGuard
#include "lua_bridge/convert.hpp"
#include "lua_bridge/bind.hpp" // Class

#endif // LUA_BRIDGE_HPP
