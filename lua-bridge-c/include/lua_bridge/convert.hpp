// Part of lua_bridge.hpp: conversions. The library does every check; a Convert only names a C
// type for it, and has:
//
//     Raw, spelling(lua)   the C type that it is read as, and its name
//     load(lua, raw)       the C++ value, which may borrow from `raw`
//     input(lua, value)    a Ref for one C call, which may borrow from `value`
//     borrows              whether what `load` gives can dangle

#ifndef LUA_BRIDGE_CONVERT_HPP
#define LUA_BRIDGE_CONVERT_HPP

#include <climits>
#include <optional>
#include <vector>

#include "env.hpp"

namespace lb {
namespace detail {

template <class T> constexpr bool borrows = std::is_reference_v<T> || ConvertOf<T>::borrows;

template <class T> Ref input(const Access &lua, T &&value) {
    return ConvertOf<T>::input(lua, std::forward<T>(value));
}

// Makes a value that borrows nothing.
inline Ref own(const Access &lua, lb_value value) {
    check(lb_value_copy(lua.raw(), value, &value));
    return {lua, value};
}

// A C value that frees what it owns.
template <class Raw> struct Owned {
    Raw raw{};
    ~Owned() {
        if constexpr (std::is_same_v<Raw, lb_string>) lb_string_free(&raw);
        if constexpr (std::is_same_v<Raw, lb_array>) lb_array_free(&raw);
        if constexpr (std::is_same_v<Raw, lb_value>) lb_release(raw.ref);
    }
};

template <class T> T convert(const Access &lua, const lb_value &value) {
    using C = ConvertOf<T>;
    static_assert(!borrows<T> || std::is_same_v<typename C::Raw, lb_object>,
                  "this would dangle: ask for a type that owns its contents");
    Owned<typename C::Raw> target;
    check(lb_convert(lua.raw(), value, C::spelling(lua).c_str(), &target.raw));
    return C::load(lua, target.raw);
}

// A class.
template <class T, class> struct Convert {
    static_assert(std::is_class_v<T>, "lua_bridge.hpp cannot convert this type");
    using Raw = lb_object;
    static constexpr bool borrows = false;
    static std::string spelling(const Access &lua) {
        return "object<" + lua.class_entry<T>().name + ">";
    }
    static T &load(const Access &lua, lb_object object) {
        void *address;
        check(lb_object_address(lua.raw(), object, lua.class_name<T>(), &address));
        return *static_cast<T *>(address);
    }
    static Ref input(const Access &lua, const T &value) {
        const char *name = lua.class_name<T>();
        lb_object object;
        check(lb_object_find(lua.raw(), name, std::addressof(value), 0, &object));
        if (!lb_object_is_none(object)) return own(lua, lb_object_value(object));
        throw Error(LB_ERROR_UNKNOWN,
                    std::string("this ") + name + " is not exposed; use lb::Exposed, or move it");
    }
    static Ref input(const Access &lua, T &&value) { return make(lua, std::move(value)); }

    template <class... Args> static Ref make(const Access &lua, Args &&...args) {
        const char *name = lua.class_name<T>();
        // A call that is refused would not take the object over, so ask first.
        lua_State *state;
        check(lb_state(lua.raw(), &state));
        T *object;
        if constexpr (std::is_constructible_v<T, Args...>) {
            object = new T(std::forward<Args>(args)...);
        } else {
            object = new T{std::forward<Args>(args)...};
        }
        lb_value result;
        check(lb_object_give(lua.raw(), name, object, &result));
        return {lua, result};
    }
};

template <class T> struct Convert<T *, std::enable_if_t<std::is_class_v<T>>> {
    using Pointee = Convert<std::remove_const_t<T>>;
    using Raw = lb_object;
    static constexpr bool borrows = true;
    static std::string spelling(const Access &lua) { return Pointee::spelling(lua) + "?"; }
    static T *load(const Access &lua, lb_object object) {
        return lb_object_is_none(object) ? nullptr : std::addressof(Pointee::load(lua, object));
    }
    static Ref input(const Access &lua, const T *value) {
        return value ? Pointee::input(lua, *value) : Ref();
    }
};

template <class T> struct Convert<T, std::enable_if_t<std::is_arithmetic_v<T>>> {
    static_assert(sizeof(T) <= sizeof(int64_t), "Lua's numbers have 64 bits");
    using Raw = T;
    static constexpr bool borrows = false;
    static std::string spelling(const Access &) {
        if (std::is_same_v<T, bool>) return "bool";
        const char letter = std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u';
        return letter + std::to_string(sizeof(T) * CHAR_BIT);
    }
    static T load(const Access &, T value) { return value; }
    static Ref input(const Access &lua, T value) {
        if constexpr (std::is_same_v<T, bool>) {
            return {{}, lb_boolean(value)};
        } else if constexpr (std::is_floating_point_v<T>) {
            return {{}, lb_number(value)};
        } else if constexpr (std::is_unsigned_v<T> && sizeof(T) == sizeof(int64_t)) {
            return own(lua, lb_typed("u64", &value));
        } else {
            return {{}, lb_integer(value)};
        }
    }
};

template <class T> struct ConvertString {
    using Raw = lb_string;
    static constexpr bool borrows = !std::is_same_v<T, std::string>;
    static std::string spelling(const Access &) { return "bytes"; }
    static T load(const Access &, const lb_string &string) { return T(view(lb_view(string))); }
    static Ref input(const Access &, std::string_view text) {
        return {{}, lb_str_value(str(text))};
    }
};
template <> struct Convert<std::string> : ConvertString<std::string> {};
template <> struct Convert<std::string_view> : ConvertString<std::string_view> {};
template <> struct Convert<const char *> : ConvertString<const char *> {
    static const char *load(const Access &, const lb_string &string) {
        return lb_view(string).data;
    }
    static Ref input(const Access &, const char *text) {
        return {{}, text ? lb_text(text) : lb_nil()};
    }
};
template <> struct Convert<char *> : Convert<const char *> {};

struct ConvertAny {
    using Raw = lb_value;
    static constexpr bool borrows = false;
    static std::string spelling(const Access &) { return "any"; }
};

template <> struct Convert<Ref> : ConvertAny {
    static Ref load(const Access &lua, lb_value value) {
        check(lb_retain(value.ref, &value.ref));
        return {lua, value};
    }
    static Ref input(const Access &, Ref value) { return value; }
};

template <> struct Convert<std::nullptr_t> : ConvertAny {
    static Ref input(const Access &, std::nullptr_t) { return {}; }
};
template <> struct Convert<std::nullopt_t> : ConvertAny {
    static Ref input(const Access &, std::nullopt_t) { return {}; }
};

template <class T> struct Convert<std::optional<T>> : ConvertAny {
    static constexpr bool borrows = detail::borrows<T>;
    static std::optional<T> load(const Access &lua, const lb_value &value) {
        if (value.kind == LB_NIL) return std::nullopt;
        return convert<T>(lua, value);
    }
    template <class Optional> static Ref input(const Access &lua, Optional &&value) {
        return value ? detail::input(lua, *std::forward<Optional>(value)) : Ref();
    }
};

template <class T> struct Convert<std::vector<T>> {
    using Element = Convert<T>;
    using Raw = lb_array;
    static constexpr bool borrows = detail::borrows<T>;
    static std::string spelling(const Access &lua) {
        return "array<" + Element::spelling(lua) + ">";
    }
    static std::vector<T> load(const Access &lua, const lb_array &array) {
        const auto *elements = static_cast<const typename Element::Raw *>(array.data);
        std::vector<T> result;
        result.reserve(array.len);
        for (size_t i = 0; i < array.len; i++) result.push_back(Element::load(lua, elements[i]));
        return result;
    }
    template <class Vector> static Ref input(const Access &lua, Vector &&values) {
        constexpr bool moves = std::is_same_v<Vector, std::vector<T>>;
        lb_value raw;
        check(lb_table_new(lua.raw(), &raw));
        Ref table(lua, raw);
        int64_t index = 0;
        for (auto &&value : values) {
            table.set(++index, static_cast<std::conditional_t<moves, T &&, const T &>>(value));
        }
        return table;
    }
};

// A result type as a list of values: none, one, or a tuple's.
template <class R> struct Results {
    using Tuple = std::tuple<R>;
};
template <> struct Results<void> {
    using Tuple = std::tuple<>;
};
template <class... T> struct Results<std::tuple<T...>> {
    using Tuple = std::tuple<T...>;
};

template <class T> T take(const Access &lua, Ref &value) {
    static_assert(!borrows<T>, "this could dangle: ask for a copy, or for an lb::Ref");
    if constexpr (std::is_same_v<T, Ref>) return std::move(value);
    else return convert<T>(lua, value.raw());
}

template <class R, size_t... I>
R take_all(const Access &lua, const lb_value *results, std::index_sequence<I...>) {
    using Tuple = typename Results<R>::Tuple;
    // Every handle has an owner before a conversion can throw.
    Ref values[] = {Ref(lua, results[I])...};
    if constexpr (std::is_same_v<R, Tuple>) {
        return R{take<std::tuple_element_t<I, Tuple>>(lua, values[I])...};
    } else {
        return take<R>(lua, values[0]);
    }
}

template <class R, class Run, class... Args> R call(const Access &lua, Run run, Args &&...args) {
    constexpr size_t count = std::tuple_size_v<typename Results<R>::Tuple>;
    const std::array<Ref, sizeof...(Args)> held{input(lua, std::forward<Args>(args))...};
    // One spare each, since no array is empty.
    lb_value inputs[sizeof...(Args) + 1]{}, results[count + 1]{};
    lb_value *next = inputs;
    for (const Ref &value : held) *next++ = value.raw();
    check(run(inputs, held.size(), results, count));
    if constexpr (count > 0) return take_all<R>(lua, results, std::make_index_sequence<count>());
}

} // namespace detail

template <class T> T Ref::as() const { return detail::convert<T>(lua_, value_); }

} // namespace lb

#endif // LUA_BRIDGE_CONVERT_HPP
