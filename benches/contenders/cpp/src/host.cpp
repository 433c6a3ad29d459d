// The globals of workloads.lua, bound as a user of lua_bridge.hpp would.
#include <lua_bridge.hpp>

struct Vec3 {
    double x, y, z;
    Vec3 operator+(const Vec3 &other) const { return {x + other.x, y + other.y, z + other.z}; }
    Vec3 operator*(double factor) const { return {x * factor, y * factor, z * factor}; }
};

struct Actor {
    int64_t hp = 0;
    Vec3 location{};
    int64_t heal(int64_t amount) { return hp += amount; }
};

struct Host {
    Actor actor;
    lb::Env env;
    lb::Ref scenario;
};

extern "C" Host *host_open(const char *name, size_t name_len, const char *code,
                           size_t code_len) noexcept {
    Host *host = new Host;
    const lb::Lua &lua = host->env;
    lb::Struct<Vec3>(lua, "Vec3")
        .field("x", &Vec3::x)
        .field("y", &Vec3::y)
        .field("z", &Vec3::z)
        .method("__add", &Vec3::operator+)
        .method("__mul", &Vec3::operator*)
        .define();
    lb::Class<Actor>(lua, "Actor")
        .field("hp", &Actor::hp)
        .field("location", &Actor::location)
        .method("heal", &Actor::heal)
        .define();
    const auto global = [&](const char *key, auto body) {
        lua.set_global(key, lua.function(body));
    };
    global("nop", [] {});
    global("add", [](int64_t a, int64_t b) { return a + b; });
    global("vec", [](double x, double y, double z) { return Vec3{x, y, z}; });
    global("echo", [](std::string text) { return text; });
    global("sum_diff", [](int64_t a, int64_t b) { return std::tuple(a + b, a - b); });
    global("count", [total = int64_t{0}](int64_t more) mutable { return total += more; });
    lua.set_global("obj", lua.expose(host->actor));
    lua.set_global("body", host->actor);
    host->scenario =
        lua.eval({code, code_len}).get("scenarios").get(std::string_view(name, name_len));
    return host;
}

extern "C" void host_run(Host *host, int64_t n) noexcept { host->scenario.call(n); }
extern "C" void host_close(Host *host) noexcept { delete host; }
