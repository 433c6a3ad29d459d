// Part of lua_bridge.hpp: envs, their options, and the guards that use one.

#ifndef LUA_BRIDGE_ENV_HPP
#define LUA_BRIDGE_ENV_HPP

#include <exception>
#include <vector>

extern "C" {
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
}

#include "ref.hpp"

LB_BEGIN_

// How Lua::expose makes an object.
struct Spawn {
    // The module to bind it to, unless its class declares one, and what `Initialize` gets.
    const char *module = nullptr;
    Ref init;
    // LB_SHARED, LB_UNBOUND, or both.
    uint32_t flags = 0;
};

// What Lua::dispatch gives: the script's result, or whether there was a script.
template <class R> using Handled = std::conditional_t<std::is_void_v<R>, bool, std::optional<R>>;

// The use of an env, without owning it. Once that closes, every call fails.
class Lua : public detail::Access {
public:
    // ---- Code and values ----

    // Runs code. `file` is the name that its errors show.
    Outcome<> exec(std::string_view code, const char *file = nullptr) const {
        return eval<void>(code, file);
    }

    Outcome<> exec_file(const char *path) const { return check(lb_exec_file(env_, path)); }

    // Runs code, and converts what it returns.
    template <class R = Ref>
    Outcome<R> eval(std::string_view code, const char *file = nullptr) const {
        return read<R>([&](lb_value *results, size_t count) {
            return lb_exec(env_, detail::str(code), file, results, count);
        });
    }

    // Compiles code into a function. With `globals`, that table is its environment.
    Outcome<Ref> load(std::string_view code, const char *file = nullptr,
                      const Ref &globals = {}) const {
        lb_value result;
        return own(globals.kind() == LB_NIL
                       ? lb_load(env_, detail::str(code), file, &result)
                       : lb_load_in(env_, detail::str(code), file, globals.raw(), &result),
                   result);
    }

    // Calls a global function. A pointer or an lvalue among `args` is lent until it returns.
    template <class R = void, class... Args>
    Outcome<R> call(const char *name, Args &&...args) const {
        const auto run = [&](auto... rest) { return lb_call(env_, name, rest...); };
        return detail::call<R>(*this, detail::Lifetime::lent, run, std::forward<Args>(args)...);
    }

    // Like call, but returns a failure.
    template <class R = void, class... Args>
    Result<R> try_call(const char *name, Args &&...args) const {
        return attempt([&] { return call<R>(name, std::forward<Args>(args)...); });
    }

    // Reads a global.
    template <class T = Ref> Outcome<T> global(const char *name) const {
        static_assert(!std::is_void_v<T>);
        return read<T>([&](lb_value *result, size_t) { return lb_get_global(env_, name, result); });
    }

    // Assigns a global.
    template <class T> Outcome<> set_global(const char *name, T &&value) const {
        const auto run = [&](const lb_value *args, size_t, lb_value *, size_t) {
            return lb_set_global(env_, name, args[0]);
        };
        return detail::call<void>(*this, detail::Lifetime::unknown, run, std::forward<T>(value));
    }

    // Makes an empty table.
    Outcome<Ref> table() const {
        lb_value result;
        return own(lb_table_new(env_, &result), result);
    }

    // Converts a value to Lua. An rvalue of a class becomes an object that Lua owns.
    template <class T> Outcome<Ref> value(T &&from) const {
        const auto run = [&](const lb_value *args, size_t, lb_value *result, size_t) {
            return lb_value_copy(env_, args[0], result);
        };
        return detail::call<Ref>(*this, detail::Lifetime::unknown, run, std::forward<T>(from));
    }

    // Makes a Lua function of a function or a lambda. `name` is what its errors show.
    template <class F, class... Options>
    Outcome<Ref> function(F body, const char *name = "function", Options &&...options) const;

    // Registers a function or a lambda as `Host.name`.
    template <class F, class... Options>
    Outcome<> define(const char *name, F body, Options &&...options) const;

    // The name of the type whose table a script has passed, as in `Spawn(Host.Actor)`.
    Outcome<std::string> type_name(const Ref &type) const {
        lb_string name{};
        if (lb_type_name(env_, type.raw(), &name)) return detail::failure<std::string>();
        const std::unique_ptr<lb_string, lb_status (*)(lb_string *)> owner(&name, lb_string_free);
        return std::string(name.data, name.len);
    }

    // ---- Objects ----

    // Shows scripts an object that the host owns, until release.
    template <class T> Outcome<Ref> expose(T &object, const Spawn &spawn = {}) const;

    // Ends an object before the host frees it, if scripts know it. A destructor may call this.
    template <class T> void release(const T &object) const noexcept;

    // Binds an object that was exposed as LB_UNBOUND, but keeps it if that fails.
    template <class T>
    Outcome<> bind(const T &object, const char *module = nullptr, const Ref &init = {}) const {
        return check(lb_bind_new(env_, weak(object).raw, module, init.raw()));
    }

    // A handle to an object. It is empty if scripts do not know that.
    template <class T> Weak<T> weak(const T &object) const noexcept;

    // The object of a handle, or null. Any script may destroy it, so ask again after one has run.
    template <class T> T *get(Weak<T> handle) const noexcept;

    // Whether a collector must keep an object: it is pinned, or shared and held by Lua.
    template <class T> bool is_referenced(const T &object) const noexcept {
        bool referenced = false;
        lb_object_state(env_, weak(object).raw, nullptr, &referenced);
        return referenced;
    }

    // For a tracing host, whose objects are Ts: as lb_trace. `mark` gets a std::vector<T *> of
    // those that Lua reaches, and returns one of those that it has newly marked.
    template <class T, class Mark> Outcome<> trace(Mark mark) const;

    // ---- Overrides, delegates and tasks ----

    // Runs the object's override of `name`, or broadcasts its multicast, or executes its delegate.
    // Pass each out parameter as std::ref. It is empty or false if no script has handled it.
    template <class R = void, class T, class... Args>
    Outcome<Handled<R>> dispatch(T &object, const char *name, Args &&...args) const;

    // Adds a Lua function, or a lambda, to an object's multicast, or makes it its delegate's.
    template <class T, class F>
    Outcome<> listen(const T &object, const char *name, F listener) const;

    // Calls a function as a task, which may wait for latent functions.
    template <class... Args> Outcome<Task> start_task(const Ref &body, Args &&...args) const;

    // Gives an error that has no caller to the error handler.
    void report(const Error &error) const noexcept { lb_report(env_, error.fail()); }

    // ---- Modules ----

    // Lets `require` find modules in a folder.
    Outcome<> add_script_folder(const char *path) const {
        return check(lb_add_script_folder(env_, path));
    }

    // Gives or replaces the source of a module.
    Outcome<> set_source(const char *module, std::string_view code) const {
        return check(lb_set_source(env_, module, detail::str(code)));
    }

    // Binds new objects whose class name matches `pattern`, with `*` and `?`, to a module.
    Outcome<> add_binding_rule(const char *pattern, const char *module) const {
        return check(lb_add_binding_rule(env_, pattern, module));
    }

    // Loads a module again, and merges it into the running one. Needs Config::hot_reload.
    Outcome<> reload(const char *module) const { return check(lb_reload(env_, module, nullptr)); }

    // Writes editor annotations for all that is defined.
    Outcome<> write_stubs(const char *folder) const { return check(lb_write_stubs(env_, folder)); }

    // ---- Saved games ----

    // Gives an object that scripts know the id by which saves know it: see lb_set_save_id.
    template <class T> Outcome<> set_save_id(const T &object, uint64_t id) const {
        return check(lb_set_save_id(env_, weak(object).raw, id));
    }

    // A save, and a sentence for each task and listener that is not in it.
    struct Saved {
        std::string bytes;
        std::vector<std::string> left_out;
    };

    // Saves what scripts have attached to each object that has an id, and some modules' data.
    Outcome<Saved> save(const std::vector<lb_module_data> &data = {}) const {
        return save_with({sizeof(lb_saving), nullptr, 0, data.data(), data.size()});
    }

    // The same for only these objects, each given as `weak(object).raw`.
    Outcome<Saved> save(const std::vector<lb_module_data> &data,
                        const std::vector<lb_object> &objects) const {
        const lb_object none{}, *first = objects.empty() ? &none : objects.data();
        return save_with({sizeof(lb_saving), first, objects.size(), data.data(), data.size()});
    }

    // Restores a save to objects that were exposed as LB_UNBOUND, and have their ids. It
    // may have only this module data.
    Outcome<> restore(std::string_view bytes, const std::vector<lb_module_data> &data = {}) const {
        const lb_saving what{sizeof(lb_saving), nullptr, 0, data.data(), data.size()};
        return check(lb_restore(env_, &what, detail::str(bytes)));
    }

    // ---- The debugger and the profiler, in a library that was built with them ----

    // Lets an editor attach, and gives the port: see lb_start_debugger and lb_start_debugger_at.
    Outcome<uint16_t> start_debugger(uint16_t port, const char *address = "127.0.0.1",
                                     const char *token = nullptr) const {
        if (lb_start_debugger_at(env_, address, port, token, &port))
            return detail::failure<uint16_t>();
        return port;
    }

    // Whether a client has attached and set its breakpoints within `seconds`; 0 is no limit.
    Outcome<bool> wait_for_debugger(double seconds = 0) const {
        bool attached = false;
        if (lb_wait_for_debugger(env_, seconds, &attached)) return detail::failure<bool>();
        return attached;
    }

    Outcome<> stop_debugger() const { return check(lb_stop_debugger(env_)); }

    Outcome<> profile_time(uint32_t per_second = 1000) const {
        return check(lb_profile_time(env_, per_second));
    }
    Outcome<> profile_allocations() const { return check(lb_profile_allocations(env_)); }

    // Folded stacks, a flame graph in SVG, and a short table.
    struct Profile {
        std::string folded, flame_graph, table;
    };

    Outcome<Profile> stop_profiler() const {
        Received folded, flame_graph, table;
        if (lb_stop_profiler(env_, &folded.raw, &flame_graph.raw, &table.raw))
            return detail::failure<Profile>();
        return Profile{folded.copy(), flame_graph.copy(), table.copy()};
    }

    // ---- The env itself ----

    Outcome<> collect_garbage() const { return check(lb_gc_collect(env_)); }

    // Takes the idle env off this thread, with all its Refs. Any thread can then attach it.
    Outcome<> detach() const { return check(lb_detach(env_)); }
    Outcome<> attach() const { return check(lb_attach(env_)); }

    // In a lua_CFunction, such as one of sol2's, the env may be used only inside `body`. It never
    // throws, since Lua's own frames lie beneath.
    template <class Body> auto with_state(lua_State *state, Body body) const noexcept;

protected:
    Lua() = default;

private:
    // A string that the library assigns.
    struct Received {
        lb_string raw{};
        ~Received() { lb_string_free(&raw); }
        std::string copy() const { return std::string(detail::view({raw.data, raw.len})); }
    };

    Outcome<Saved> save_with(const lb_saving &what) const {
        Received bytes, lines;
        if (lb_save(env_, &what, &bytes.raw, &lines.raw)) return detail::failure<Saved>();
        Saved saved{bytes.copy(), {}};
        const std::string all = lines.copy();
        for (size_t start = 0, end; (end = all.find('\n', start)) != all.npos; start = end + 1)
            saved.left_out.push_back(all.substr(start, end - start));
        return saved;
    }

    template <class R, class Run> Outcome<R> read(Run run) const {
        const auto without_args = [&](const lb_value *, size_t, lb_value *results, size_t count) {
            return run(results, count);
        };
        return detail::call<R>(*this, detail::Lifetime::unknown, without_args);
    }

    Outcome<Ref> own(lb_status status, const lb_value &result) const {
        if (status != LB_OK) return detail::failure<Ref>();
        return Ref(*this, result);
    }
};

// The options of an env: `lb::Env env(lb::Config().sandbox().time_limit(0.2))`.
class Config {
public:
    // For untrusted scripts: see LB_SANDBOX.
    Config &sandbox() { return flags(LB_SANDBOX); }
    Config &hot_reload() { return flags(LB_HOT_RELOAD); }
    // Adds any of lb_config's flags.
    Config &flags(uint32_t more) { return raw_.flags |= more, *this; }
    Config &memory_limit(size_t bytes) { return raw_.memory_limit = bytes, *this; }
    // For each outermost call.
    Config &time_limit(double seconds) { return raw_.time_limit = seconds, *this; }

    // These take each line of `print`, each warning, and each error that has no caller. They cannot
    // use the env.
    Config &on_print(std::function<void(std::string_view)> take) {
        return print_ = std::move(take), *this;
    }
    Config &on_warn(std::function<void(std::string_view)> take) {
        return warn_ = std::move(take), *this;
    }
    Config &on_error(std::function<void(const Error &)> take) {
        return error_ = std::move(take), *this;
    }

private:
    friend class Env;
    friend class Guest;

    static const Config &of(void *data) { return *static_cast<Config *>(data); }

    template <class Open> LB_COLD_ bool open(Open open_with) const {
        auto kept = std::make_unique<Config>(*this);
        lb_config config = raw_;
        config.size = sizeof config, config.data = kept.get(),
        config.finalize = detail::destroy<Config>;
        if (print_)
            config.print = [](lb_str line, void *data) {
                guard([&] { of(data).print_(detail::view(line)); });
            };
        if (warn_)
            config.warn = [](lb_str line, void *data) {
                guard([&] { of(data).warn_(detail::view(line)); });
            };
        if (error_)
            config.error = [](const lb_error *error, void *data) {
                guard([&] { of(data).error_(Error(*error)); });
            };
        return detail::ok(open_with(&config)) && kept.release();
    }

    lb_config raw_{};
    std::function<void(std::string_view)> print_, warn_;
    std::function<void(const Error &)> error_;
};

// Opens an env, and closes it when it goes. Without exceptions, raw() is null if it did not open.
class Env : public Lua {
public:
    explicit Env(const lb_config *config = nullptr) {
        registry_ = std::make_shared<detail::Registry>();
        if (lb_open(config, &env_)) detail::raise_or_report(nullptr);
    }
    explicit Env(const Config &config) {
        registry_ = std::make_shared<detail::Registry>();
        if (!config.open([&](const lb_config *raw) { return lb_open(raw, &env_); }))
            detail::raise_or_report(nullptr);
    }
    Env(Env &&other) noexcept : Lua(other) { other.env_ = nullptr; }
    Env &operator=(Env other) noexcept {
        std::swap<Lua>(*this, other);
        return *this;
    }
    ~Env() {
        // One that is detached comes to this thread first.
        if (env_ && lb_close(env_) == LB_ERROR_RELEASED && !lb_attach(env_)) lb_close(env_);
    }
};

// Opens an env in a state of the host's own Lua, and pushes the table of its types: see lb_open_in.
// The state owns the env. Make one for each state, and copy that, since it knows the C++ types.
class Guest : public Lua {
public:
    explicit Guest(lua_State *state, const Config &config = {}) {
        registry_ = std::make_shared<detail::Registry>();
        if (!config.open([&](const lb_config *raw) { return lb_open_in(state, raw, &env_); }))
            detail::raise_or_report(nullptr);
    }
};

namespace detail {

// Shows an object as the most derived class that is known, with the flags and module of `spawn`.
inline bool show(const Access &lua, const TypeId &id, const void *object, lb_spawn spawn,
                 lb_value &value, lb_object *shown) {
    Type *type = defined_type(lua, id);
    if (!type) return false;
    spawn.address = const_cast<void *>(object);
    find_dynamic_type(type, spawn.address);
    spawn.size = sizeof spawn;
    spawn.class_name = type->name.c_str();
    return ok(lb_object_show(lua.raw(), &spawn, &value, shown));
}

} // namespace detail

// Shows scripts an object that the host owns. Once the last Exposed of it goes, they find it
// "released", unless they knew it before the first.
class Exposed {
public:
    // `module` (optional) is the module to bind it to.
    template <class T> Exposed(const Lua &lua, T &object, const char *module = nullptr) {
        static_assert(!std::is_const_v<T>,
                      "expose it as it is, and give scripts a const reference");
        lb_spawn spawn{};
        spawn.flags = LB_GUARDED, spawn.module = module;
        lb_value value;
        if (detail::show(lua, detail::type_id<T>, std::addressof(object), spawn, value, &object_)) {
            env_ = lua.raw();
            lb_release(value.ref);
        } else {
            detail::raise_or_report(lua.raw());
        }
    }
    Exposed(Exposed &&other) noexcept
        : env_(std::exchange(other.env_, nullptr)), object_(other.object_) {}
    Exposed &operator=(Exposed other) noexcept {
        std::swap(env_, other.env_);
        std::swap(object_, other.object_);
        return *this;
    }
    ~Exposed() {
        if (env_) lb_object_return(env_, object_, LB_GUARDED);
    }

    // The object, for the functions of lua_bridge.h.
    lb_object raw() const noexcept { return object_; }

private:
    lb_env *env_ = nullptr;
    lb_object object_{};
};

// Watches an env's script folders until it goes. The env needs Config::hot_reload.
class Watcher {
public:
    explicit Watcher(const Lua &lua) : env_(lua.raw()) {
        if (lb_watch_scripts(env_, &handle_.raw)) detail::raise_or_report(env_);
    }

    // Reloads the modules that have been saved, and counts them. Call it once a frame. A module's
    // failure goes to the error handler.
    Outcome<size_t> poll() const {
        size_t count = 0;
        if (lb_watcher_poll(env_, handle_.raw, &count)) return detail::failure<size_t>();
        return count;
    }

private:
    lb_env *env_;
    detail::Handle handle_;
};

// Lends the running thread's stack to code that uses lua.h, and puts its height back when it
// goes, which must be before the env closes. That code raises only under its own lua_pcall.
class StackGuard {
public:
    explicit StackGuard(const Lua &lua) : lua_(lua) {
        if (lb_state(lua.raw(), &state_)) detail::raise_or_report(lua.raw());
        else top_ = lua_gettop(state_);
    }
    StackGuard(const StackGuard &) = delete;
    StackGuard &operator=(const StackGuard &) = delete;
    ~StackGuard() {
        if (state_) lua_settop(state_, top_);
    }

    lua_State *state() const noexcept { return state_; }

    // Pushes a value.
    template <class T> Outcome<> push(T &&value) const {
        const auto run = [&](const lb_value *args, size_t, lb_value *, size_t) {
            return lb_push(state_, args[0]);
        };
        return detail::call<void>(lua_, detail::Lifetime::unknown, run, std::forward<T>(value));
    }

    // Reads a value, and leaves it there.
    template <class T = Ref> Outcome<T> read(int index) const {
        static_assert(!std::is_void_v<T>);
        const auto run = [&](const lb_value *, size_t, lb_value *result, size_t) {
            return lb_read(state_, index, result);
        };
        return detail::call<T>(lua_, detail::Lifetime::unknown, run);
    }

private:
    Lua lua_;
    lua_State *state_ = nullptr;
    int top_ = 0;
};

template <class Body> auto Lua::with_state(lua_State *state, Body body) const noexcept {
    using R = detail::Unwrapped<std::decay_t<decltype(body())>>;
    struct Frame {
        Body &body;
        std::optional<Result<R>> result;
    } frame{body, {}};
    const auto run = [](lb_env *, void *data) {
        return guard([&it = *static_cast<Frame *>(data)] {
            if constexpr (std::is_void_v<decltype(it.body())>) it.body(), it.result.emplace();
            else it.result.emplace(it.body());
        });
    };
    if (lb_with_state(state, run, &frame)) return Result<R>(Error::last());
    return std::move(*frame.result);
}

LB_END_

#endif // LUA_BRIDGE_ENV_HPP
