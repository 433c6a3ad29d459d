// Overrides, delegates, waits, reloads, the sandbox, stubs, threads, and raw code on the state.
#include <filesystem>
#include <fstream>
#include <thread>

#include "harness.hpp"

namespace {

struct Door {
    explicit Door(const lb::Lua &env) : lua(env) {}
    virtual ~Door() = default;
    virtual int open(int force) { return lua.dispatch<int>(*this, "Open", force).value_or(force); }
    lb::Lua lua;
};

void define_doors(const lb::Lua &lua) {
    lb::Class<Door>(lua, "Game.Door").overridable("Open", &Door::open, lb::args("force"), lb::doc("Pushes it."))
        .multicast<int>("OnKnock").delegate<bool(const std::string &)>("MayEnter").define();
}

} // namespace

TEST(a_module_overrides_a_virtual_function_and_reloads) {
    const lb::Env live(lb::Config().hot_reload());
    define_doors(live);
    const std::string head = "local M = {}; function M:Open(force) return self.Overridden.Open(self, force) ";
    live.set_source("Heavy", head + "- 1 end; return M");
    Door plain(live), heavy(live);
    const lb::Exposed shown(live, heavy, "Heavy");
    CHECK(plain.open(5) == 5 && heavy.open(5) == 4);
    live.set_source("Heavy", head + "- 2 end; return M");
    live.reload("Heavy");
    CHECK(heavy.open(5) == 3);
    fails("has other arguments", [&] { live.dispatch(heavy, "Open"); });
    fails("no overridable function or delegate 'Shut'", [&] { live.dispatch(heavy, "Shut"); });
}

TEST(delegates_have_listeners_of_both_languages) {
    define_doors(env);
    Door door(env);
    int knocks = 0;
    env.set_global("door", env.expose(door));
    CHECK(!env.dispatch(door, "OnKnock", 1) && !env.dispatch<bool>(door, "MayEnter", "cat"));
    env.listen(door, "OnKnock", [&](int count) { knocks += count; });
    script(env, "door.OnKnock:Add(function(count) heard = count end); door.MayEnter:Bind(function(who) return who == 'cat' end)");
    CHECK(env.dispatch(door, "OnKnock", 2) && knocks == 2 && env.global<int>("heard") == 2);
    CHECK(env.dispatch<bool>(door, "MayEnter", "dog") == false);
    env.release(door);
}

TEST(an_override_changes_a_struct_that_it_is_given) {
    struct Spot {
        int x;
    } spot{1};
    lb::Struct<Spot>(env, "Spot").field("x", &Spot::x).define();
    lb::Class<Door>(env, "Door").overridable("Move", [](Door &, Spot &) {}).define();
    env.set_source("Mover", "return { Move = function(_, spot) spot.x = spot.x + 4 end }");
    Door door(env);
    const lb::Exposed shown(env, door, "Mover");
    CHECK(env.dispatch(door, "Move", std::ref(spot)) && spot.x == 5);
    fails("std::ref", [&] { env.dispatch(door, "Move", spot); });
}

TEST(a_task_waits_for_a_latent_function) {
    std::vector<lb::Wait<int>> waits;
    env.define("Next", [&](lb::Wait<int> wait) { waits.push_back(std::move(wait)); });
    const lb::Task task = env.start_task(env.eval("return function(a) sum = a + Host.Next(); why = select(2, pcall(Host.Next)); Host.Next() end"), 1);
    waits[0].complete(2);
    waits[1].fail("no more");
    CHECK(env.global<int>("sum") == 3 && env.global<std::string>("why").find("no more") != std::string::npos);
    CHECK(!task.is_done() && !waits[2].is_cancelled());
    task.cancel();
    CHECK(task.is_done() && waits[2].is_cancelled());
}

TEST(the_sandbox_limits_scripts) {
    const lb::Env boxed(lb::Config().sandbox().time_limit(0.05).memory_limit(4 << 20));
    CHECK(boxed.eval<bool>("return io == nil"));
    CHECK(script_fails(boxed, "while true do end", "time limit").kind == LB_ERROR_TIME_LIMIT);
    script_fails(boxed, "local s = ('x'):rep(8 << 20)", "memory");
}

TEST(stubs_show_names_types_and_namespaces) {
    define_doors(env);
    env.define("Find", [](const std::map<std::string, int> &) -> Door * { return nullptr; }, lb::args("scores"));
    std::string folder = std::filesystem::temp_directory_path() / "stubs-XXXXXX", text;
    env.write_stubs(mkdtemp(folder.data()));
    std::getline(std::ifstream(folder + "/host.meta.lua"), text, '\0');
    std::filesystem::remove_all(folder);
    for (const char *line : {"--- Pushes it.", "@param force integer", "@param scores table<string, integer>", "@return Host.Game.Door|nil", "host.Game.Door = "}) {
        if (text.find(line) == std::string::npos) throw Failure{line + (" is not in: " + text)};
    }
    CHECK(text.find("C++#") == std::string::npos);
}

TEST(a_trace_refuses_a_coroutine_that_is_too_deep) {
    define_doors(env);
    script(env, "local function f(n) return n > 0 and f(n - 1) + 1 or coroutine.yield() end; deep = coroutine.wrap(f); deep(10001)");
    fails("too deep", [&] { env.trace<Door>([](std::vector<Door *> all) { return all; }); });
}

TEST(a_chunk_can_have_its_own_globals) {
    const lb::Ref globals = env.eval("return { a = 1 }");
    env.load("b = a + 1", "mod.lua", globals).call();
    CHECK(globals.get<int>("b") == 2 && env.global("b").kind() == LB_NIL);
}

TEST(an_idle_env_moves_between_threads) {
    lb::Class<Tracked>(env, "Tracked").constructor<>().define();
    const lb::Ref make = env.eval("return function() Host.Tracked(); return 5 end");
    int result = 0;
    env.detach();
    fails("thread", [&] { make.call(); });
    std::thread([&] { env.attach(), result = make.call<int>(), env.detach(); }).join();
    env.attach();
    CHECK(result == 5 && make.call<int>() == 5);
}

TEST(a_raw_function_uses_the_env_inside_with_state) {
    const lb::StackGuard stack(env);
    lua_pushlightuserdata(stack.state(), &env);
    lua_pushcclosure(stack.state(), [](lua_State *state) {
        const auto &lua = *static_cast<lb::Env *>(lua_touserdata(state, lua_upvalueindex(1)));
        auto sum = lua.with_state(state, [&] { return lua.call<int>("add", lb::StackGuard(lua).read<int>(1)); });
        lua_pushinteger(state, sum ? sum.value() : -1);
        return 1;
    }, 1);
    lua_setglobal(stack.state(), "raw");
    script(env, "function add(x) return x + 1 end; assert(raw(1) == 2 and coroutine.wrap(raw)(2) == 3 and raw('x') == -1)");
}

TEST(a_game_is_saved_and_restored) {
    const char *const source = "return { count = 0, Open = function(self) return self.key end }";
    define_doors(env);
    env.set_source("Locked", source);
    Door door(env);
    const lb::Exposed shown(env, door, "Locked");
    env.set_save_id(door, 4);
    env.set_global("door", &door);
    script(env, "door.key, require('Locked').count = 12, 3; door.OnKnock:Add(function() end)");
    const lb::Lua::Saved saved = env.save({{"Locked", "count"}});
    CHECK(saved.left_out.size() == 1 && saved.left_out[0].find("OnKnock of Locked 4") != std::string::npos);
    CHECK(env.save({}, {}).left_out.empty() && env.save({}, {env.weak(door).raw}).left_out.size() == 1);

    const lb::Env other;
    define_doors(other);
    other.set_source("Locked", source);
    Door again(other);
    other.expose(again, {nullptr, {}, LB_UNBOUND});
    other.set_save_id(again, 4);
    fails("damaged", [&] { other.restore(saved.bytes + "x"); });
    other.restore(saved.bytes, {{"Locked", "count"}});
    CHECK(again.open(0) == 12 && other.eval<int>("return require('Locked').count") == 3);
    other.release(again);
}
