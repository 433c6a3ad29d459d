// The fixture's bindings and command line, which `tests/run-script cpp` starts.
#include <charconv>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <numeric>

#include "world.hpp"

using lb::args;

static int64_t add(int64_t a, int64_t b) {
    return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

static double clamp(double x, double lo, double hi) { return x < lo ? lo : x > hi ? hi : x; }

static int32_t div_mod(int32_t a, int32_t b, int32_t &rem) {
    if (b == 0) throw std::domain_error("division by zero");
    if (a == INT32_MIN && b == -1) throw std::overflow_error("overflow");
    return rem = a % b, a / b;
}

static int64_t sum(const std::vector<int32_t> &values) {
    return std::accumulate(values.begin(), values.end(), int64_t{0});
}

static void define_math(const lb::Lua &lua, const char *name) {
    lb::Library(lua, name)
        .doc("Functions over numbers, strings and arrays.")
        .function("Add", add, args("a", "b"))
        .function("Clamp", clamp, args("x", "lo", "hi"), lb::defaults(0.0, 1.0))
        .function("DivMod", div_mod, args("a", "b", "rem"), lb::out<3>)
        .function("Byte", [](uint8_t x) { return x; }, args("x"))
        .function("Not", [](bool x) { return !x; }, args("x"))
        .function("Echo", [](std::string data) { return data; }, args("data"))
        .function("Greet", [](const lb::Text &who) { return "Hello, " + who; }, args("name"))
        .function("Sum", sum, args("values"))
        .define();
}

static void define_values(const lb::Lua &lua) {
    lb::Struct<Vec3>(lua, "Vec3")
        .doc("A point or a direction.")
        .constructor<double, double, double>(args("X", "Y", "Z"), lb::defaults(0.0, 0.0, 0.0))
        .field("X", &Vec3::x)
        .field("Y", &Vec3::y)
        .field("Z", &Vec3::z)
        .method("__add", &Vec3::operator+, args("other"))
        .method("__mul", &Vec3::operator*, args("factor"))
        .method("Length", &Vec3::length)
        .define();
    lb::Struct<Simd>(lua, "Simd")
        .constructor<>()
        .method("IsAligned",
                [](const Simd &self) {
                    // Otherwise the compiler would assume the answer.
                    const void *volatile address = &self;
                    return reinterpret_cast<uintptr_t>(address) % alignof(Simd) == 0;
                })
        .define();
    lb::Enum<Team>(lua, "Team")
        .entry("Neutral", Team::neutral)
        .entry("Red", Team::red)
        .entry("Blue", Team::blue)
        .define();
    lb::Class<Item>(lua, "Item").field("Value", &Item::value).define();
    lb::Class<Widget>(lua, "Widget")
        .constructor<>()
        .field("Position", &Widget::position)
        .multicast<>("OnClick")
        .function("Live", [] { return Widget::live; })
        .define();
}

static void define_actors(const lb::Lua &lua) {
    lb::Class<Actor>(lua, "Actor")
        .doc("Something in the world.")
        .field("Id", &Actor::id)
        .field("Name", &Actor::name)
        .field("Hp", &Actor::hp)
        .field("Ticks", &Actor::ticks)
        .field("Hits", &Actor::hits)
        .field("Team", &Actor::team)
        .field("Location", &Actor::location)
        .field("Target", &Actor::target)
        .field("Path", &Actor::path)
        .field("Stats", &Actor::stats)
        .field("Tags", &Actor::tags)
        .multicast<int32_t, Actor *>("OnDamaged", args("amount", "by"))
        .delegate<bool(int32_t)>("CanBeHit", args("amount"))
        .overridable("BeginPlay", &Actor::begin_play, lb::latent)
        .overridable("Tick", &Actor::tick, args("dt"))
        .overridable("TakeDamage", &Actor::take_damage, args("amount", "by"))
        .overridable("Describe", &Actor::describe, args("level"), lb::out<1>)
        .method("Add", [](Actor &, int32_t a, int32_t b) { return wrapping_add(a, b); }, args("a", "b"))
        .method("SetLocation", [](Actor &self, const Vec3 &to) { self.location = to; }, args("to"))
        .method("GetLocation", [](const Actor &self) { return self.location; })
        .method("ClearPath", [](Actor &self) { std::vector<Vec3>().swap(self.path); })
        .method("Trace", &Actor::trace, args("distance", "hit"), lb::out<2>)
        .method("Attack", &Actor::attack, args("other", "amount"))
        .define();
    lb::Class<Pawn>(lua, "Pawn").base<Actor>().field("Speed", &Pawn::speed).define();
    lb::Class<Guard>(lua, "Guard").base<Pawn>().module("Guard").define();
    lb::Class<Turret>(lua, "Turret").base<Actor>().define();
    lua.add_binding_rule("Tur*", "Rules.Turret");
}

// A function that calls a method of the one world.
template <class R, class... Args> static auto of(World &world, R (World::*method)(Args...)) {
    return [&world, method](Args... all) { return (world.*method)(std::forward<Args>(all)...); };
}

static void define_world(const lb::Lua &lua, World &world) {
    lb::Library(lua, "World")
        .doc("The host's actors, items and clock.")
        .function("Spawn", of(world, &World::spawn), args("class", "module", "init"))
        .function("Destroy", of(world, &World::destroy), args("actor"))
        .function("Forget", of(world, &World::forget), args("actor"))
        .function("NewItem", of(world, &World::new_item))
        .function("CollectGarbage", of(world, &World::collect_garbage))
        .function("Find", [&world](int64_t id) { return world.find(id); }, args("id"))
        .function("Count", [&world] { return world.count(); })
        .function("Tick", of(world, &World::tick), args("dt"))
        .function("Delay", of(world, &World::delay), args("seconds"))
        .function("SetSource", [](lb::Lua &env, const lb::Text &module, std::string_view code) {
            env.set_source(module.c_str(), code);
        }, args("module", "code"))
        .function("TakeErrors", [&world] { return std::exchange(world.errors, {}); })
        .define();
}

static std::string with_traceback(const lb::Error &error) {
    return error.traceback.empty() ? error.message : error.message + '\n' + error.traceback;
}

struct Options {
    const char *script = nullptr, *stubs = nullptr, *profile = nullptr;
    std::optional<uint16_t> debug_port;
    bool is_sandboxed = false, is_unsafe = false;
};

static std::optional<uint16_t> parse_port(std::string_view text) {
    uint16_t port = 0;
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), port);
    return failure == std::errc() && end == text.data() + text.size() ? std::optional(port)
                                                                      : std::nullopt;
}

// A script that fails has a profile too.
static void run_profiled(const lb::Env &env, const char *script, const char *file) {
    env.profile_time();
    const auto outcome = lb::attempt([&] { env.exec_file(script); });
    if (!(std::ofstream(file) << env.stop_profiler().folded << std::flush))
        lb::check(lb_fail(("cannot write " + std::string(file)).c_str()));
    if (!outcome) throw outcome.error();
}

static void run(const Options &options) {
    const auto &[script, stubs, profile, debug_port, is_sandboxed, is_unsafe] = options;
    World world;
    lb::Config config;
    config.hot_reload().on_error(
        [&](const lb::Error &error) { world.errors.push_back(with_traceback(error)); });
    if (is_sandboxed) config.sandbox().memory_limit(64 << 20).time_limit(0.2);
    if (is_unsafe) config.flags(LB_UNSAFE_DEBUG | LB_UNSAFE_BYTECODE | LB_UNSAFE_C_MODULES);
    const lb::Env env(config);
    define_math(env, "MathLib");
    define_math(env, "DynMath");
    define_values(env);
    define_actors(env);
    define_world(env, world);
    if (stubs) return env.write_stubs(stubs);
    // Lua's own default path does not have the folder where Debian installs C modules.
    if (is_unsafe && !is_sandboxed)
        env.exec("package.cpath = package.cpath .. ';/usr/lib/" ARCH "-linux-gnu/lua/5.4/?.so'");
    const std::filesystem::path folder = std::filesystem::path(script).parent_path();
    env.add_script_folder(folder.empty() ? "." : folder.c_str());
    if (debug_port) {
        std::cerr << "127.0.0.1:" + std::to_string(env.start_debugger(*debug_port)) + '\n';
        env.wait_for_debugger();
    }
    profile ? run_profiled(env, script, profile) : env.exec_file(script);
}

int main(int count, char **arguments) {
    Options options;
    auto &[script, stubs, profile, debug_port, is_sandboxed, is_unsafe] = options;
    bool is_usable = true;
    for (int index = 1; index < count && is_usable; index++) {
        const std::string_view argument = arguments[index];
        const bool has_job = script || stubs;
        if (argument == "--sandbox") is_sandboxed = true;
        else if (argument == "--unsafe") is_unsafe = true;
        else if (argument == "--debug" && index + 1 < count)
            is_usable = (debug_port = parse_port(arguments[++index])).has_value();
        else if (argument == "--profile" && index + 1 < count) profile = arguments[++index];
        else if (!has_job && argument == "--stubs" && index + 1 < count) stubs = arguments[++index];
        else if (!has_job && argument.substr(0, 2) != "--") script = arguments[index];
        else is_usable = false, std::cerr << "unexpected " << argument << '\n';
    }
    if (!is_usable || (!script && !stubs)) {
        std::cerr << "usage: SCRIPT [--sandbox] [--unsafe] [--debug PORT] [--profile FILE], or "
                     "--stubs FOLDER\n";
        return EXIT_FAILURE;
    }
    const auto outcome = lb::attempt([&] { run(options); });
    if (!outcome) std::cerr << with_traceback(outcome.error()) << '\n';
    return outcome ? EXIT_SUCCESS : EXIT_FAILURE;
}
