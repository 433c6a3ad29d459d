// Part of lua_bridge.hpp: what the host holds of Lua's: values, objects, tasks and waits.

#ifndef LUA_BRIDGE_REF_HPP
#define LUA_BRIDGE_REF_HPP

#include <optional>
#include <tuple>

#include "writer.hpp"

LB_BEGIN_

namespace detail {

// Calls `run(args, arg_count, results, result_count)`, with conversions on both sides. Pointers and
// lvalues among the arguments have `lifetime`.
template <class R, class Run, class... Args>
Outcome<R> call(const Access &lua, Lifetime lifetime, Run run, Args &&...args);

// A handle of the C API, which is released when this goes.
class Handle {
public:
    explicit Handle(lb_handle handle = 0) noexcept : raw(handle) {}
    Handle(Handle &&other) noexcept : raw(std::exchange(other.raw, 0)) {}
    Handle &operator=(Handle other) noexcept { return std::swap(raw, other.raw), *this; }
    ~Handle() {
        if (raw) lb_release(raw);
    }

    lb_handle raw;
};

} // namespace detail

// A std::string that takes only UTF-8 from scripts.
struct Text : std::string {
    using std::string::string;
    Text(std::string text) noexcept : std::string(std::move(text)) {}
};

// Any Lua value, which it keeps alive. Copies name the same value. It may outlive its env.
class Ref {
public:
    // Nil.
    Ref() = default;
    // Takes over an output of the C API.
    Ref(detail::Access lua, lb_value value) noexcept : lua_(std::move(lua)), value_(value) {}
    Ref(Ref &&other) noexcept : lua_(std::move(other.lua_)), value_(other.release()) {
        other.lua_ = {};
    }
    Ref(const Ref &other) : lua_(other.lua_), value_(other.value_) {
        if (value_.ref && lb_retain(other.value_.ref, &value_.ref))
            detail::raise_or_report(lua_.raw());
    }
    Ref &operator=(Ref other) noexcept {
        std::swap(lua_, other.lua_);
        std::swap(value_, other.value_);
        return *this;
    }
    ~Ref() {
        if (value_.ref) lb_release(value_.ref);
    }

    // LB_NIL, LB_TABLE and so on.
    uint32_t kind() const noexcept { return value_.kind; }
    // Lends the value to the C API.
    const lb_value &raw() const noexcept { return value_; }
    // Gives the value and its handle up, and leaves nil.
    lb_value release() noexcept { return std::exchange(value_, lb_nil()); }

    // Converts it. A reference or pointer to an object is good while that lives.
    template <class T> Outcome<T> as() const;

    // Converts the keys and values of a table: `for (auto &[key, value] : table.pairs<int,
    // int>())`.
    template <class Key = Ref, class T = Ref> Outcome<std::vector<std::pair<Key, T>>> pairs() const;

    // Reads `value[key]`.
    template <class T = Ref, class Key> Outcome<T> get(Key &&key) const {
        const auto run = [&](const lb_value *args, size_t, lb_value *result, size_t) {
            return lb_get(lua_.raw(), value_, args[0], result);
        };
        static_assert(!std::is_void_v<T>);
        return detail::call<T>(lua_, detail::Lifetime::unknown, run, std::forward<Key>(key));
    }

    // Assigns `value[key]`.
    template <class Key, class T> Outcome<> set(Key &&key, T &&value) const {
        const auto run = [&](const lb_value *args, size_t, lb_value *, size_t) {
            return lb_set(lua_.raw(), value_, args[0], args[1]);
        };
        return detail::call<void>(lua_, detail::Lifetime::unknown, run, std::forward<Key>(key),
                                  std::forward<T>(value));
    }

    // Calls it.
    template <class R = void, class... Args> Outcome<R> call(Args &&...args) const {
        const auto run = [&](auto... rest) { return lb_call_value(lua_.raw(), value_, rest...); };
        return detail::call<R>(lua_, detail::Lifetime::lent, run, std::forward<Args>(args)...);
    }

    // Like call, but returns a failure.
    template <class R = void, class... Args> Result<R> try_call(Args &&...args) const {
        return attempt([&] { return call<R>(std::forward<Args>(args)...); });
    }

    // Calls `value:name(args)`.
    template <class R = void, class... Args>
    Outcome<R> call_method(const char *name, Args &&...args) const {
        const auto run = [&](auto... rest) {
            return lb_call_method(lua_.raw(), value_, name, rest...);
        };
        return detail::call<R>(lua_, detail::Lifetime::lent, run, std::forward<Args>(args)...);
    }

private:
    detail::Access lua_;
    lb_value value_ = lb_nil();
};

// Names an object, without keeping it alive. Once that is gone, Lua::get gives null for this, and
// scripts read it as nil.
template <class T> struct Weak {
    lb_object raw{};
};

// A Lua function that runs in a coroutine of its own. Dropping this leaves it running.
class Task {
public:
    Task(lb_env *env, lb_handle handle) noexcept : env_(env), handle_(handle) {}

    // Closes it, so that its `<close>` variables run.
    Outcome<> cancel() const { return check(lb_task_cancel(env_, handle_.raw)); }

    // Whether it has returned, failed or been closed.
    Outcome<bool> is_done() const {
        bool done;
        if (lb_task_is_done(env_, handle_.raw, &done)) return detail::failure<bool>();
        return done;
    }

private:
    lb_env *env_;
    detail::Handle handle_;
};

// As a parameter, it makes a function latent: the script waits until this gives it the results.
// Dropping it first fails the wait.
template <class... Results> class Wait {
public:
    Wait(detail::Access lua, lb_handle handle) noexcept : lua_(std::move(lua)), handle_(handle) {}

    // Runs the script until it next waits. Its error goes to the error handler.
    Outcome<> complete(Results... results) {
        // The script may move or destroy this.
        const Wait self = std::move(*this);
        const auto run = [&](const lb_value *values, size_t count, lb_value *, size_t) {
            return self.end(lb_complete(self.lua_.raw(), self.handle_.raw, values, count));
        };
        return detail::call<void>(self.lua_, detail::Lifetime::unknown, run,
                                  std::forward<Results>(results)...);
    }

    // Makes the function raise an error in the script.
    Outcome<> fail(const char *why) {
        const Wait self = std::move(*this);
        return check(self.end(lb_abandon(self.lua_.raw(), self.handle_.raw, lb_fail(why))));
    }

    // Whether nobody waits any more.
    bool is_cancelled() const {
        bool cancelled = true;
        lb_is_cancelled(lua_.raw(), handle_.raw, &cancelled);
        return cancelled;
    }

private:
    // A wait that has ended is released already.
    lb_status end(lb_status status) const {
        if (status == LB_OK) handle_.raw = 0;
        return status;
    }

    detail::Access lua_;
    mutable detail::Handle handle_;
};

LB_END_

#endif // LUA_BRIDGE_REF_HPP
