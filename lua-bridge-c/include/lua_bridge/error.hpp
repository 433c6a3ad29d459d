// Part of lua_bridge.hpp: from statuses to exceptions, and back.

#ifndef LUA_BRIDGE_ERROR_HPP
#define LUA_BRIDGE_ERROR_HPP

#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

#include "../lua_bridge.h"

namespace lb {

namespace detail {

inline std::string_view view(lb_str str) { return {str.data, str.len}; }
inline lb_str str(std::string_view text) { return lb_bytes(text.data(), text.size()); }

} // namespace detail

// A failure. Thrown on by a callback, a script's error reaches the calling script unchanged.
class Error : public std::runtime_error {
public:
    lb_status kind;
    // Unlike what(), it may hold NULs.
    std::string message;
    // Where a script failed, and its calls; empty if none did.
    std::string file, traceback;
    uint32_t line = 0;

    Error(lb_status status, const std::string &text)
        : std::runtime_error(text), kind(status), message(text) {}

    // Copies lb_last_error.
    static Error last() {
        const lb_error raw = lb_last_error();
        Error error(raw.kind, std::string(detail::view(raw.message)));
        error.file = detail::view(raw.file);
        error.traceback = detail::view(raw.traceback);
        error.line = raw.line;
        error.serial_ = ++newest();
        return error;
    }

    // Gives the status with which a callback fails with this error.
    lb_status fail() const noexcept {
        // The library still has the original, with its Lua value, until it is passed on once.
        const lb_error raw = lb_last_error();
        const bool is_newest = serial_ == newest()++;
        if (is_newest && raw.kind == kind && detail::view(raw.message) == message) return kind;
        const bool is_kind = kind > LB_OK && kind < LB_ERROR_INTERNAL;
        return lb_fail_with(is_kind ? kind : LB_ERROR_HOST, detail::str(message));
    }

private:
    static uint64_t &newest() noexcept {
        static thread_local uint64_t serial = 1;
        return serial;
    }

    uint64_t serial_ = 0;
};

// Throws the failure of a C function: `lb::check(lb_reload(env.raw(), "Guard", nullptr))`.
inline void check(lb_status status) {
    if (status != LB_OK) throw Error::last();
}

// Runs the body of a C callback, and turns what it throws into a status.
template <class Body> lb_status guard(Body &&body) noexcept {
    try {
        body();
        return LB_OK;
    } catch (const Error &error) {
        return error.fail();
    } catch (const std::bad_alloc &) {
        return lb_fail_with(LB_ERROR_MEMORY, lb_cstr("not enough memory"));
    } catch (const std::exception &error) {
        return lb_fail(error.what());
    } catch (...) {
        return lb_fail("a C++ exception that is no std::exception");
    }
}

// A value, or the Error that came instead.
template <class T = void> class [[nodiscard]] Result {
public:
    using Value = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

    Result(Value value) : contents_(std::in_place_index<0>, std::move(value)) {}
    Result(Error error) : contents_(std::in_place_index<1>, std::move(error)) {}

    explicit operator bool() const noexcept { return contents_.index() == 0; }
    // Needs a failure.
    const Error &error() const { return std::get<1>(contents_); }
    // Throws the error, if there is one.
    Value &value() {
        if (!*this) throw error();
        return std::get<0>(contents_);
    }

private:
    std::variant<Value, Error> contents_;
};

// Runs `body`, and returns the Error that it would have thrown.
template <class Body> auto attempt(Body &&body) -> Result<std::decay_t<decltype(body())>> {
    try {
        if constexpr (std::is_void_v<decltype(body())>) return body(), std::monostate{};
        else return body();
    } catch (Error &error) {
        return std::move(error);
    }
}

} // namespace lb

#endif // LUA_BRIDGE_ERROR_HPP
