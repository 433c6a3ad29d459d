// Exceptions become Lua errors, and no destructor is skipped.
#include "harness.hpp"

namespace {

struct Fragile {
    Tracked tracked;
    explicit Fragile(bool breaks) {
        if (breaks) throw std::logic_error("broke while made");
    }
    int get() const { throw std::logic_error("broke while read"); }
    void set(int) { throw std::logic_error("broke while written"); }
};

void define_fragile(const lb::Lua &lua) {
    lb::Class<Fragile>(lua, "Fragile")
        .constructor<bool>()
        .property("Value", &Fragile::get, &Fragile::set)
        .method("Get", &Fragile::get)
        .define();
}

} // namespace

TEST(an_exception_becomes_a_lua_error_after_unwinding) {
    env.define("Throw", [] {
        Tracked local;
        throw std::runtime_error("boom");
    });
    env.define("Alive", [] { return Tracked::alive; });
    auto [ok, message, alive] = env.eval<std::tuple<bool, std::string, int>>(
        "local ok, message = pcall(Host.Throw) return ok, message, Host.Alive()");
    CHECK(!ok && message.find("boom") != std::string::npos && alive == 0 && Tracked::made == 1);
    const lb::Error error = script_fails(env, "\nHost.Throw()", "boom");
    CHECK(error.kind == LB_ERROR_HOST && error.file == "test.lua" && error.line == 2);
    CHECK(!error.traceback.empty());
}

TEST(anything_can_be_thrown) {
    env.define("Number", [] { throw 7; });
    env.define("Memory", [] { throw std::bad_alloc(); });
    env.define("Kind", [](int kind) { throw lb::Error(kind, "of my own"); });
    script_fails(env, "Host.Number()", "C++ exception");
    CHECK(script_fails(env, "Host.Memory()", "memory").kind == LB_ERROR_MEMORY);
    CHECK(script_fails(env, "Host.Kind(8)", "of my own").kind == LB_ERROR_IO);
    CHECK(script_fails(env, "Host.Kind(0)", "of my own").kind == LB_ERROR_HOST);
}

TEST(constructors_accessors_and_methods_may_throw) {
    define_fragile(env);
    script_fails(env, "Host.Fragile(true)", "broke while made");
    CHECK(Tracked::made == 1 && Tracked::alive == 0);
    script_fails(env, "return Host.Fragile(false).Value", "broke while read");
    script_fails(env, "Host.Fragile(false).Value = 1", "broke while written");
    script_fails(env, "Host.Fragile(false):Get()", "broke while read");
}

TEST(a_script_error_unwinds_every_callback_and_keeps_its_value) {
    env.define("Through", [](const lb::Ref &next) {
        Tracked local;
        next.call();
    });
    CHECK(env.eval<bool>(R"(local thrown = {}
        local function down(n)
            if n == 0 then error(thrown) end
            Host.Through(function() down(n - 1) end)
        end
        return select(2, pcall(down, 5)) == thrown)"));
    CHECK(Tracked::made == 5 && Tracked::alive == 0);
}

TEST(a_saved_error_can_be_thrown_again_and_again) {
    const lb::Error saved = script_fails(env, "error('first')", "first");
    env.define("Again", [&] { throw saved; });
    env.exec("for _ = 1, 3 do assert(select(2, pcall(Host.Again)):find 'first') end");
}

TEST(a_yield_across_a_callback_unwinds_it) {
    env.define("Through", [](const lb::Ref &next) {
        Tracked local;
        next.call();
    });
    script_fails(env, "coroutine.wrap(function() Host.Through(coroutine.yield) end)()", "yield");
    CHECK(Tracked::made == 1 && Tracked::alive == 0);
}

TEST(endless_recursion_unwinds) {
    env.define("Recur", [](lb::Lua &lua) {
        Tracked local;
        lua.exec("Host.Recur()");
    });
    script_fails(env, "Host.Recur()", "overflow");
    CHECK(Tracked::made > 1 && Tracked::alive == 0);
}

TEST(a_bad_third_argument_leaks_nothing) {
    define_fragile(env);
    env.define("Early", [](Fragile, std::string, int) {});
    env.define("Late", [](Fragile, std::string, std::optional<int>) {});
    env.exec("kept = Host.Fragile(false)");
    script_fails(env, "Host.Early(kept, ('x'):rep(99), 'no')", "argument #3");
    script_fails(env, "Host.Late(kept, ('x'):rep(99), 'no')", "expected i32");
    CHECK(Tracked::alive == 1);
}

TEST(a_failed_definition_destroys_its_captures) {
    env.define("Taken", [] {});
    fails("Taken", [&] { env.define("Taken", [capture = Tracked()] {}); });
    fails("Taken", [&] {
        lb::Class<Fragile>(env, "Taken").method("M", [capture = Tracked()](Fragile &) {}).define();
    });
    CHECK(Tracked::made >= 2 && Tracked::alive == 0);
    fails("not defined", [&] { env.set_global("x", Fragile(false)); });
}

TEST(captures_go_with_their_function) {
    env.set_global("f", env.function([capture = std::make_unique<Tracked>()] {}));
    lb::check(lb_gc_collect(env.raw()));
    CHECK(Tracked::alive == 1);
    env.exec("f = nil collectgarbage() collectgarbage()");
    CHECK(Tracked::alive == 0);
}

TEST(every_destructor_runs_whichever_allocation_fails) {
    static int allowed;
    lb_config config{};
    config.size = sizeof config;
    config.allocate = [](void *block, size_t old_size, size_t size, void *) -> void * {
        if (size == 0) return free(block), nullptr;
        return (!block || size > old_size) && allowed-- <= 0 ? nullptr : realloc(block, size);
    };
    int failures = 0;
    for (bool is_done = false; !is_done; CHECK(Tracked::alive == 0)) {
        allowed = INT_MAX;
        lb::Env tight(&config);
        define_fragile(tight);
        tight.define("Make", [](const std::string &text) {
            Tracked local;
            return std::tuple(text + text, Fragile(false), std::vector{text, text});
        });
        tight.exec("function Run() return Host.Fragile(false), Host.Make(('x'):rep(50)) end");
        allowed = failures;
        const auto result = tight.try_call<std::tuple<lb::Ref, std::string>>("Run");
        allowed = INT_MAX;
        is_done = bool(result);
        if (!is_done) CHECK(result.error().kind == LB_ERROR_MEMORY), failures++;
    }
    CHECK(failures > 5);
}

TEST(a_finalizer_cannot_free_a_result_while_it_converts) {
    using Names = std::vector<std::string>;
    auto names = std::make_shared<Names>();
    const auto refill = [names]() -> const Names & { return *names = Names(200, std::string(99, 'x')); };
    env.define("Names", refill);
    env.define("Both", [refill] {
        const Names &all = refill();
        return std::tuple<const Names &, std::string_view, const char *>(all, all[0], all[1].c_str());
    });
    env.define("Clear", [names] { Names().swap(*names); });
    env.exec(R"(
        local cleared, name = 0, ('x'):rep(99)
        local function arm() setmetatable({}, {__gc = function()
          Host.Clear(); cleared = cleared + 1; if cleared < 50 then arm() end
        end}) end
        collectgarbage('generational', 1); arm()
        while cleared < 50 do
          local all, first, second = Host.Both()
          assert(#Host.Names() == 200 and all[200] == name and first == name and second == name)
        end)");
}
