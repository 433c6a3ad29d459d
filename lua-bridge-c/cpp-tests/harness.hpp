// What the tests of lua_bridge.hpp share.
#pragma once

#include <lua_bridge.hpp>

using Test = void (*)(lb::Env &);

inline std::vector<std::pair<const char *, Test>> tests;

// Each test gets a new env. Its stack must end as it began, and no Tracked may outlive it.
#define TEST(name) \
    static void name(lb::Env &); \
    static const bool name##_is_listed = (tests.emplace_back(#name, name), true); \
    static void name([[maybe_unused]] lb::Env &env)

struct Failure {
    std::string why;
};

#define CHECK(...) \
    ((__VA_ARGS__) ? void() : throw Failure{"line " + std::to_string(__LINE__) + ": " #__VA_ARGS__})

// Checks that `body` fails with a message that has `words`.
template <class Body> lb::Error fails(std::string_view words, Body body) {
    const auto result = lb::attempt(body);
    if (result) throw Failure{"no failure with: " + std::string(words)};
    if (result.error().message.find(words) == std::string::npos) {
        throw Failure{"'" + std::string(words) + "' is not in: " + result.error().message};
    }
    return result.error();
}

inline lb::Error script_fails(const lb::Lua &lua, const char *code, std::string_view words) {
    return fails(words, [&] { lua.exec(code, "test.lua"); });
}

// Runs a script, whose assertions must hold. It has `raises(words, function, ...)`,
// `released(object)` and `collect()`.
inline void script(const lb::Lua &lua, const std::string &code) {
    lua.exec(R"(
        function raises(words, ...)
          local ok, why = pcall(...)
          if ok or not tostring(why):find(words, 1, true) then
            error(("wanted '%s', got %s"):format(words, ok and "success" or why), 2)
          end
        end
        function released(object) return not object:IsValid() end
        function collect() for _ = 1, 3 do collectgarbage() end end)");
    lua.exec(code, "test.lua");
}

// Counts constructions against destructions.
struct Tracked {
    static inline int alive = 0, made = 0;
    Tracked() { alive++, made++; }
    Tracked(const Tracked &) : Tracked() {}
    Tracked &operator=(const Tracked &) = default;
    ~Tracked() { alive--; }
};
