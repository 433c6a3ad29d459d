// Part of lua_bridge.hpp: the thunk of each C++ function.
//
// The library converts the arguments before a thunk starts, and raises after it has returned, so
// no longjmp crosses a C++ frame. Every thunk catches all, so no exception leaves one.

#ifndef LUA_BRIDGE_FUNCTION_HPP
#define LUA_BRIDGE_FUNCTION_HPP

#include "callback.hpp"

LB_BEGIN_
namespace detail {

// The result and the parameters of a function, a member function or a lambda.
template <class R, class... Args> struct Types {};
template <class R, class... Args> Types<R, Args...> types_of(R (*)(Args...));
template <class R, class C, class... Args> Types<R, Args...> types_of(R (C::*)(Args...));
template <class R, class C, class... Args> Types<R, Args...> types_of(R (C::*)(Args...) const);
template <class R, class C, class... Args> Types<R, Args...> types_of(R (C::*)(Args...) &);
template <class R, class C, class... Args> Types<R, Args...> types_of(R (C::*)(Args...) const &);
template <class F> auto types_of(const F &) -> decltype(types_of(&F::operator()));

template <class F, class = void> constexpr bool has_types = false;
template <class F>
constexpr bool has_types<F, std::void_t<decltype(types_of(std::declval<F &>()))>> = true;

template <class F> auto checked_types() {
    static_assert(
        has_types<F>,
        "this has no one signature: give a lambda's parameters their types, or use lb::pick");
    if constexpr (has_types<F>) return decltype(types_of(std::declval<F &>()))();
    else return Types<void, const Lua &>();
}

// A new object of exactly its class, for Lua to own.
template <class T> struct Made {
    T *object;
};
template <class T> struct BuiltIn<Made<T>> : Crossing<Form::converted> {
    static std::string shown(const Access &lua) { return name_of(lua, type_id<T>); }
    static void write(Writer &writer, Made<T> made) {
        writer.value(type_id<T>, made.object, destroy<T>);
    }
};

// How one result goes back to Lua. `InPlace` is false in a tuple that has more than scalars.
template <class R, bool InPlace> struct Returned {
    using Plain = std::decay_t<R>;
    static constexpr bool is_scalar = InPlace && form_of<R> == Form::scalar;
    static constexpr bool is_string =
        InPlace && std::is_base_of_v<std::string, Plain> && form_of<R> == Form::string;

    static constexpr bool may_be_blank() {
        if constexpr (InPlace && form_of<R> == Form::object && !std::is_reference_v<R>)
            return std::is_trivially_copyable_v<Plain>;
        else return false;
    }

    static constexpr Parameter described() {
        if constexpr (is_scalar) return parameter<Plain>(Role::value, shown<Plain>);
        if constexpr (is_string) return parameter<lb_string>(Role::value, shown<Plain>);
        if constexpr (may_be_blank())
            return parameter<Plain>(Role::reference, shown<Plain>, &type_id<Plain>);
        Parameter it = parameter<lb_value>(Role::converted, shown<Plain>);
        if constexpr (form_of<R> == Form::object && !std::is_lvalue_reference_v<R>)
            it.id = &type_id<Plain>;
        if constexpr (InPlace && form_of<R> == Form::pointer) {
            using Class = std::remove_cv_t<std::remove_pointer_t<Plain>>;
            if constexpr (can_delete<Class>) it.free = destroy<Class>;
        }
        return it;
    }

    template <class Value> static void write(Writer &writer, Value &&value) {
        if constexpr (std::is_lvalue_reference_v<R> && form_of<R> == Form::object) {
            // As a pointer, it is read-only if it is a copy.
            detail::write(writer, std::addressof(value));
        } else {
            detail::write(writer, std::forward<Value>(value));
        }
    }
};

template <class R> struct Returns {
    using One = Returned<R, true>;
    static constexpr Parameter all[] = {One::described()};
    static constexpr size_t count = 1;

    template <class Value>
    static lb_status store(const Callback &callback, char *buffer, Slot slot, Value &&value) {
        using Plain = std::decay_t<R>;
        if constexpr (One::is_scalar) {
            return at<Plain>(buffer + slot.offset) = value, LB_OK;
        } else if constexpr (One::is_string) {
            return lb_string_set(&at<lb_string>(buffer + slot.offset), str(value));
        } else {
            if constexpr (One::may_be_blank()) {
                if (callback.is_blank)
                    return ::new (buffer + slot.offset) Plain(std::forward<Value>(value)), LB_OK;
            }
            return store_other(callback, buffer, std::forward<Value>(value));
        }
    }

    template <class Value>
    LB_OUTLINED_ static lb_status store_other(const Callback &callback, char *buffer,
                                              Value &&value) {
        Callback::Output output(callback, buffer);
        One::write(output, std::forward<Value>(value));
        return callback.finish(buffer, output);
    }
};

template <> struct Returns<void> {
    static constexpr const Parameter *all = nullptr;
    static constexpr size_t count = 0;
};

template <class... R> struct Returns<std::tuple<R...>> {
    static constexpr bool are_scalars = ((form_of<R> == Form::scalar) && ...);
    static constexpr Parameter all[] = {Returned<R, are_scalars>::described()..., {}};
    static constexpr size_t count = sizeof...(R);

    static lb_status store(const Callback &callback, char *buffer, Slot, std::tuple<R...> values) {
        const auto store_all = [&](auto &&...each) {
            if constexpr (are_scalars) {
                [[maybe_unused]] const Slot *slot = &callback.slots.back() - count;
                return ((at<std::decay_t<R>>(buffer + slot++->offset) = each), ..., LB_OK);
            } else {
                Callback::Output output(callback, buffer);
                (Returned<R, false>::write(output, std::forward<decltype(each)>(each)), ...);
                return callback.finish(buffer, output);
            }
        };
        return std::apply(store_all, std::move(values));
    }
};

template <class R> struct Returns<Result<R>> : Returns<R> {
    static lb_status store([[maybe_unused]] const Callback &callback, [[maybe_unused]] char *buffer,
                           [[maybe_unused]] Slot slot, Result<R> result) {
        if (!result) return result.error().fail();
        if constexpr (std::is_void_v<R>) return LB_OK;
        else return Returns<R>::store(callback, buffer, slot, std::move(result.value()));
    }
};

template <class F, class Class, class Self, class... Args>
decltype(auto) call_body(F Class::*method, Self &self, Args &&...args) {
    return (self.*method)(std::forward<Args>(args)...);
}

template <class F, class... Args, std::enable_if_t<!std::is_member_pointer_v<F>, int> = 0>
decltype(auto) call_body(F &function, Args &&...args) {
    return function(std::forward<Args>(args)...);
}

template <class R, class = void> constexpr bool may_be_blank = false;
template <class R>
constexpr bool may_be_blank<R, std::void_t<typename Returns<R>::One>> =
    std::is_same_v<R, Unwrapped<R>> && Returns<R>::One::may_be_blank();

template <class T> constexpr bool is_self = false;
template <class T> constexpr bool is_self<Self<T>> = true;

// Where Callback::place puts a parameter, or the result after the last, if no option can move it.
// Otherwise -1.
constexpr int fixed_offset(const Parameter *all, size_t index, const Parameter &own,
                           bool has_self) {
    uint32_t offset = 0;
    for (size_t next = 0; next <= index; next++) {
        const Parameter &it = next < index ? all[next] : own;
        const bool is_pointer = (it.role == Role::reference || it.role == Role::pointer) &&
                                (it.is_const || (has_self && next == 0));
        if (it.align > 8 || it.can_be_null ||
            !(is_pointer || it.role == Role::value || it.role == Role::env))
            return -1;
        if (next < index && it.role != Role::env) offset += (it.size + 7) / 8 * 8;
    }
    return static_cast<int>(offset);
}

template <class F, class Shape, class Indices> struct Bound;
template <class F, class R, class... Args, size_t... I>
struct Bound<F, Types<R, Args...>, std::index_sequence<I...>> final : Callback {
    static constexpr Parameter parameters[] = {Param<Args>::described()..., {}};
    static constexpr Signature signature{parameters, sizeof...(Args), Returns<R>::all,
                                         Returns<R>::count};

    Bound(const Access &env, F &&body) : Callback(env), function(std::move(body)) {}

    // The compiler makes the most of an offset that it knows.
    template <size_t Index> Slot slot_of() const {
        constexpr bool is_result = Index == sizeof...(Args) && Returns<R>::count;
        constexpr const Parameter *own = is_result ? Returns<R>::all : parameters + Index;
        constexpr int offset = fixed_offset(parameters, Index, *own, (is_self<Args> || ...));
        if constexpr (offset < 0) return slots[Index];
        else return {offset, false};
    }

    // The results are stored while the arguments live, since they may borrow from those.
    template <class... Values> lb_status run([[maybe_unused]] char *buffer, Values &&...values) {
        if constexpr (std::is_void_v<R>) {
            return detail::call_body(function, std::forward<Values>(values)...), LB_OK;
        } else {
            const Slot slot = slot_of<sizeof...(Args)>();
            if constexpr (may_be_blank<R>) {
                // Made in place, it is not read back before the processor has stored it.
                if (is_blank) {
                    ::new (buffer + slot.offset)
                        R(detail::call_body(function, std::forward<Values>(values)...));
                    return LB_OK;
                }
            }
            return Returns<R>::store(*this, buffer, slot,
                                     detail::call_body(function, std::forward<Values>(values)...));
        }
    }

    static lb_status thunk(lb_env *, void *, void *params, void *data) noexcept {
        Bound &it = *static_cast<Bound *>(static_cast<Data *>(data));
        char *buffer = static_cast<char *>(params);
        LB_TRY_ {
            return it.run(buffer, Param<Args>::load(it.lua, buffer, it.template slot_of<I>())...);
        } LB_CATCH_(return caught())
    }

    F function;
};

// A function that is yet to be described.
struct Binding {
    Callback *callback;
    lb_thunk thunk;
    const Signature *signature;
};

template <class F, class R, class... Args>
Binding bind(const Access &lua, F &&body, Types<R, Args...>) {
    using Function = Bound<F, Types<R, Args...>, std::index_sequence_for<Args...>>;
    return {new Function(lua, std::move(body)), Function::thunk, &Function::signature};
}

// Defines a function under `Host`, or with `result` only makes it. It takes over the callback.
LB_COLD_ inline bool define_function(const char *name, Binding binding, Options &options,
                                     lb_value *result) {
    std::unique_ptr<Callback> callback(binding.callback);
    lb_env *env = callback->lua.raw();
    lb_function function;
    return callback->describe(name, 0, binding.thunk, *binding.signature, options, nullptr,
                              function) &&
           ok(result ? lb_function_new(env, &function, result)
                     : lb_define_function(env, &function)) &&
           callback.release();
}

template <class F> bool make_function(const Access &lua, void *function, lb_value &result) {
    Options options(lua);
    return define_function("function",
                           detail::bind(lua, std::move(at<F>(function)), checked_types<F>()),
                           options, &result);
}

} // namespace detail

template <class F, class... Options>
Outcome<Ref> Lua::function(F body, const char *name, Options &&...options) const {
    detail::Options all(*this);
    (all.add(options), ...);
    lb_value result;
    const bool is_ok = detail::define_function(
        name, detail::bind(*this, std::move(body), detail::checked_types<F>()), all, &result);
    return own(detail::status_of(is_ok), result);
}

template <class F, class... Options>
Outcome<> Lua::define(const char *name, F body, Options &&...options) const {
    detail::Options all(*this);
    (all.add(options), ...);
    return detail::outcome(detail::define_function(
        name, detail::bind(*this, std::move(body), detail::checked_types<F>()), all, nullptr));
}

LB_END_

#endif // LUA_BRIDGE_FUNCTION_HPP
