// Part of lua_bridge.hpp: calls into Lua, and the values that the host reads out of it.

#ifndef LUA_BRIDGE_CALL_HPP
#define LUA_BRIDGE_CALL_HPP

#include "convert.hpp"

LB_BEGIN_
namespace detail {

// A result type as a list of values: none, one, or a tuple's.
template <class R> struct Results {
    using Tuple = std::tuple<R>;
    static constexpr size_t count = 1;
};
template <> struct Results<void> {
    using Tuple = std::tuple<>;
    static constexpr size_t count = 0;
};
template <class... T> struct Results<std::tuple<T...>> {
    using Tuple = std::tuple<T...>;
    static constexpr size_t count = sizeof...(T);
};

// Converts what a script has returned, which is gone soon.
template <class T>
bool read_result(const Access &lua, const lb_value &value, std::optional<T> &out) {
    Reader reader{lua};
    if constexpr (form_of<T> == Form::converted_or_object && borrows<T>) {
        if (has_builder(lua, type_id<T>)) return AsObject<T>::read(reader, value, out);
        return fail(LB_ERROR_USAGE,
                    {cpp_name(type_id<T>), " could dangle: ask for copies, lb::Weak or lb::Ref"});
    } else {
        return detail::read(reader, value, out);
    }
}

// A standard type that borrows may be an lb::Class, which only read_result can tell.
template <class T>
constexpr bool can_dangle =
    std::is_reference_v<T> || (borrows<T> && form_of<T> != Form::converted_or_object);

template <class T> constexpr void require_owned() {
    static_assert(!can_dangle<T>, "this could dangle: ask for a copy, an lb::Weak or an lb::Ref");
}

template <class... T, size_t... I>
Outcome<std::tuple<T...>> read_tuple([[maybe_unused]] const Access &lua,
                                     [[maybe_unused]] const lb_value *values, std::tuple<T...> *,
                                     std::index_sequence<I...>) {
    (require_owned<T>(), ...);
    [[maybe_unused]] std::tuple<std::optional<std::decay_t<T>>...> parts;
    if (!(detail::read_result(lua, values[I], std::get<I>(parts)) && ...))
        return failure<std::tuple<T...>>();
    return std::tuple<T...>(std::move(*std::get<I>(parts))...);
}

// Outputs of the C API, which are released when this goes. It has a spare, since no array is empty.
template <size_t Count> struct Outputs {
    lb_value values[Count + 1]{};
    ~Outputs() {
        for (size_t index = 0; index < Count; index++) lb_release(values[index].ref);
    }
};

// Makes the arguments of a call into Lua.
inline bool make_arguments(Writer &writer, lb_value *values, size_t count) {
    // A script may now dispatch for itself.
    if (Registry *registry = registry_of(writer.lua)) registry->bypassed = nullptr;
    for (size_t index = 0; index < count; index++) {
        if (!writer.next(values[index])) return false;
    }
    return true;
}

template <class R, class Run, class... Args>
Outcome<R> call(const Access &lua, Lifetime lifetime, Run run, Args &&...args) {
    constexpr size_t count = Results<R>::count;
    Writer writer(lua, lifetime);
    (detail::write(writer, std::forward<Args>(args)), ...);
    lb_value inputs[sizeof...(Args) + 1]{};
    Outputs<count> results;
    const bool is_ok = make_arguments(writer, inputs, sizeof...(Args)) &&
                       ok(run(inputs, sizeof...(Args), results.values, count));
    if constexpr (std::is_void_v<R>) {
        return outcome(is_ok);
    } else if constexpr (std::is_same_v<R, typename Results<R>::Tuple>) {
        if (!is_ok) return failure<R>();
        return detail::read_tuple(writer.lua, results.values, static_cast<R *>(nullptr),
                                  std::make_index_sequence<count>());
    } else {
        require_owned<R>();
        std::optional<std::decay_t<R>> result;
        if (!is_ok || !detail::read_result(writer.lua, results.values[0], result))
            return failure<R>();
        return std::move(*result);
    }
}

} // namespace detail

template <class T> Outcome<T> Ref::as() const {
    using Plain = std::decay_t<T>;
    if constexpr (std::is_reference_v<T> && detail::is_object<T>) {
        using Class = std::remove_reference_t<T>;
        lb_reference found;
        if (!detail::read_reference(lua_, detail::type_id<Plain>, value_, std::is_const_v<Class>,
                                    false, found)) {
            return detail::failure<T>();
        }
        return Outcome<T>(*static_cast<Class *>(found.address));
    } else {
        static_assert(!detail::can_dangle<T> || detail::form_of<T> == detail::Form::pointer,
                      "this would dangle: ask for a type that owns its contents");
        std::optional<Plain> result;
        if (!detail::read_result(lua_, value_, result)) return detail::failure<T>();
        return std::move(*result);
    }
}

template <class Key, class T> Outcome<std::vector<std::pair<Key, T>>> Ref::pairs() const {
    using Pairs = std::vector<std::pair<Key, T>>;
    detail::require_owned<Key>(), detail::require_owned<T>();
    Pairs all;
    for (Ref last;;) {
        detail::Outputs<2> entry;
        if (lb_next(lua_.raw(), value_, last.value_, entry.values)) return detail::failure<Pairs>();
        if (entry.values[0].kind == LB_NIL) return all;
        std::optional<Key> key;
        std::optional<T> part;
        if (!detail::read_result(lua_, entry.values[0], key) ||
            !detail::read_result(lua_, entry.values[1], part)) {
            return detail::blame_key(entry.values[0]), detail::failure<Pairs>();
        }
        all.emplace_back(std::move(*key), std::move(*part));
        last = Ref(lua_, std::exchange(entry.values[0], lb_nil()));
    }
}

LB_END_

#endif // LUA_BRIDGE_CALL_HPP
