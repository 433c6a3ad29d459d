// Part of lua_bridge.hpp: from statuses to exceptions or results, and back.
//
// Inside this header a function that fails returns false, and leaves the cause in lb_last_error.
// Only the public functions turn that into an exception, so the rest also builds without those.

#ifndef LUA_BRIDGE_ERROR_HPP
#define LUA_BRIDGE_ERROR_HPP

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

#include "../lua_bridge.h"

#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#define LB_EXCEPTIONS_ 1
#define LB_TRY_ try
#define LB_CATCH_(handler) \
    catch (...) {          \
        handler;           \
    }
#define LB_BEGIN_ namespace lb {
#define LB_END_ }
#else
#define LB_EXCEPTIONS_ 0
#define LB_TRY_
#define LB_CATCH_(handler)
// The functions return other types here, so the linker must not mix them with the usual ones.
#define LB_BEGIN_  \
    namespace lb { \
    inline namespace without_exceptions {
#define LB_END_ \
    }           \
    }
#endif

// Cold is what runs once for each definition, or on a failure: it compiles faster. What is outlined
// stays out of a quick path.
#ifdef __GNUC__
#define LB_COLD_ __attribute__((cold))
#define LB_OUTLINED_ __attribute__((noinline))
#else
#define LB_COLD_
#define LB_OUTLINED_
#endif

LB_BEGIN_

namespace detail {

inline std::string_view view(lb_str str) { return {str.data, str.len}; }
inline lb_str str(std::string_view text) { return lb_bytes(text.data(), text.size()); }

using Words = std::initializer_list<std::string_view>;

LB_COLD_ inline std::string join(Words words) {
    std::string text;
    for (std::string_view word : words) text.append(word.data(), word.size());
    return text;
}

LB_COLD_ inline std::string decimal(size_t number) {
    char digits[24];
    return {digits, static_cast<size_t>(std::snprintf(digits, sizeof digits, "%zu", number))};
}

inline bool ok(lb_status status) { return status == LB_OK; }

// The status of a callback that has or has not succeeded.
inline lb_status status_of(bool is_ok) { return is_ok ? LB_OK : lb_last_error().kind; }

LB_COLD_ inline bool fail(lb_status kind, Words words) {
    return ok(lb_fail_with(kind, str(join(words))));
}

// Whether the last failure is that a value does not fit, rather than a limit or a script's error.
inline bool is_refusal() {
    const lb_status kind = lb_last_error().kind;
    return kind == LB_ERROR_CONVERSION || kind == LB_ERROR_UNKNOWN || kind == LB_ERROR_HOST;
}

// Puts the place of the last failure before its message. `[1]` and `[2]` join as `[1][2]`.
LB_COLD_ inline bool blame(Words place) {
    const lb_error last = lb_last_error();
    const bool is_ours = is_refusal() || last.kind == LB_ERROR_RELEASED ||
                         last.kind == LB_ERROR_USAGE || last.kind == LB_ERROR_DEFINITION;
    if (!is_ours || last.line) return false;
    const std::string before = join(place);
    const bool is_path = before.back() == ']' && last.message.data[0] == '[';
    return fail(last.kind, {before, is_path ? "" : ": ", view(last.message)});
}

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
    // A failure of the host's.
    explicit Error(const std::string &text) : Error(LB_ERROR_HOST, text) {}
    LB_COLD_ explicit Error(const lb_error &raw)
        : Error(raw.kind, std::string(detail::view(raw.message))) {
        file = detail::view(raw.file);
        traceback = detail::view(raw.traceback);
        line = raw.line;
    }

    // Copies lb_last_error.
    LB_COLD_ static Error last() {
        Error error(lb_last_error());
        error.serial_ = ++newest();
        return error;
    }

    // Gives the status with which a callback fails with this error.
    LB_COLD_ lb_status fail() const noexcept {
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

// A value, or the Error that came instead. A callback may return one, to fail without throwing.
template <class T = void> class [[nodiscard]] Result {
public:
    using Value = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

    Result() = default;
    Result(Value value) : contents_(std::in_place_index<0>, std::move(value)) {}
    Result(Error error) : contents_(std::in_place_index<1>, std::move(error)) {}

    explicit operator bool() const noexcept { return contents_.index() == 0; }
    // Needs a failure.
    const Error &error() const { return std::get<1>(contents_); }
    // Throws the error, if there is one. Without exceptions it then ends the program.
    Value &value() {
#if LB_EXCEPTIONS_
        if (!*this) throw error();
#else
        if (!*this) std::fprintf(stderr, "lb::Result: %s\n", error().what()), std::abort();
#endif
        return std::get<0>(contents_);
    }

private:
    std::variant<Value, Error> contents_;
};

// Outcome<R> is what a function returns that can fail: an R, or without exceptions a Result of one.
#if LB_EXCEPTIONS_

template <class R = void> using Outcome = R;

namespace detail {

[[noreturn]] LB_COLD_ inline void raise() { throw Error::last(); }
template <class R> R failure() { raise(); }
inline void outcome(bool is_ok) {
    if (!is_ok) raise();
}

// The status for the exception that is being handled.
LB_COLD_ inline lb_status caught() noexcept {
    try {
        throw;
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

} // namespace detail

// Runs `body`, and returns the Error that it would have thrown.
template <class Body> auto attempt(Body &&body) -> Result<std::decay_t<decltype(body())>> {
    try {
        if constexpr (std::is_void_v<decltype(body())>) return body(), std::monostate{};
        else return body();
    } catch (Error &error) {
        return std::move(error);
    }
}

#else

template <class R = void>
using Outcome = Result<std::conditional_t<std::is_reference_v<R>,
                                          std::reference_wrapper<std::remove_reference_t<R>>, R>>;

namespace detail {

template <class R> Outcome<R> failure() { return Error::last(); }
inline Result<> outcome(bool is_ok) { return is_ok ? Result<>() : failure<void>(); }

} // namespace detail

// Runs `body`, which returns its Result by itself here.
template <class Body> auto attempt(Body &&body) { return body(); }

#endif

// Throws the failure of a C function: `lb::check(lb_gc_collect(env.raw()))`.
inline Outcome<> check(lb_status status) { return detail::outcome(status == LB_OK); }

// Runs the body of a C callback, and turns what it throws into a status.
template <class Body> lb_status guard(Body &&body) noexcept {
    LB_TRY_ {
        body();
        return LB_OK;
    } LB_CATCH_(return detail::caught())
}

namespace detail {

// For a constructor, which can return no Result: throws, or else tells the env's error handler.
LB_COLD_ inline void raise_or_report([[maybe_unused]] lb_env *env) {
#if LB_EXCEPTIONS_
    raise();
#else
    const Error error = Error::last();
    if (lb_report(env, error.kind)) std::fprintf(stderr, "%s\n", error.what());
#endif
} // namespace detail

// The type inside a Result.
template <class R> struct Unwrap {
    using Type = R;
};
template <class R> struct Unwrap<Result<R>> {
    using Type = R;
};
template <class R> using Unwrapped = typename Unwrap<R>::Type;

} // namespace detail

LB_END_

#endif // LUA_BRIDGE_ERROR_HPP
