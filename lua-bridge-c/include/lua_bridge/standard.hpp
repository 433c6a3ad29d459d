// Part of lua_bridge.hpp: the standard library's containers, smart pointers and the like.

#ifndef LUA_BRIDGE_STANDARD_HPP
#define LUA_BRIDGE_STANDARD_HPP

#include <array>
#include <map>
#include <set>
#include <unordered_set>

#include "call.hpp"

LB_BEGIN_
namespace detail {

// The library's name for a type that it keeps in C++'s own memory: see stored.hpp.
template <class T> std::string stored(const Access &lua);

// A standard container claims that it can be copied, whatever its elements are.
template <class T> constexpr bool can_copy = std::is_copy_constructible_v<T>;
template <class T> constexpr bool can_copy<std::vector<T>> = can_copy<T>;
template <class T> constexpr bool can_copy<std::optional<T>> = can_copy<T>;
template <class K, class T, class... More>
constexpr bool can_copy<std::map<K, T, More...>> = can_copy<T>;
template <class K, class T, class... More>
constexpr bool can_copy<std::unordered_map<K, T, More...>> = can_copy<T>;

// Whether a type can be a part of a map, a pair and so on. If not, that is left to be an lb::Class.
template <class... T>
constexpr bool are_parts =
    ((form_of<T> != Form::none && !std::is_reference_v<T> && can_copy<T>) && ...);

// The same, for a container that the library fills, where nothing keeps a view's string.
template <class... T>
constexpr bool are_elements =
    are_parts<T...> && ((!borrows<T> || form_of<T> == Form::pointer) && ...);

// A part of `Whole`, to be moved if that is an rvalue.
template <class Whole, class Part> decltype(auto) like(Part &part) {
    if constexpr (std::is_lvalue_reference_v<Whole>) return (part);
    else return std::move(part);
}

template <class T> struct BuiltIn<std::optional<T>> : Crossing<Form::converted, borrows<T>> {
    static std::string shown(const Access &lua) { return or_nil(detail::shown<T>(lua)); }

    static bool read(Reader &reader, const lb_value &value, std::optional<std::optional<T>> &out) {
        return out.emplace(), value.kind == LB_NIL || detail::read(reader, value, *out);
    }

    template <class Value> static void write(Writer &writer, Value &&value) {
        if (value) detail::write(writer, detail::like<Value>(*value));
        else writer.plain(lb_nil());
    }
};

// The elements of a table or a view, as C values of one type.
class Elements {
public:
    Elements(const Access &lua, const lb_value &value, const char *element)
        : is_ok(ok(lb_convert(lua.raw(), value, join({"array<", element, ">"}).c_str(), &array_))) {
    }
    Elements(const Elements &) = delete;
    ~Elements() { lb_array_free(&array_); }

    template <class T = lb_value> const T *begin() const {
        return static_cast<const T *>(array_.data);
    }
    size_t size() const { return array_.len; }

    template <class T> bool read(Reader &reader, size_t index, std::optional<T> &out) const {
        return detail::read(reader, index < size() ? begin()[index] : lb_nil(), out) ||
               blame_key(lb_integer(static_cast<int64_t>(index) + 1));
    }

private:
    lb_array array_{};

public:
    const bool is_ok;
};

template <class Value> void write_elements(Writer &writer, Value &&values) {
    using Element = typename std::decay_t<Value>::value_type;
    writer.table(values.size());
    int64_t index = 0;
    for (auto &&value : values) {
        writer.integer(++index);
        // A std::vector<bool> has no references.
        if constexpr (std::is_same_v<Element, bool>)
            detail::write(writer, static_cast<bool>(value));
        else detail::write(writer, detail::like<Value>(value));
    }
}

template <class T> struct BuiltIn<std::vector<T>> : Crossing<Form::converted, borrows<T>> {
    static std::string shown(const Access &lua) {
        return spell({"array<", detail::shown<T>(lua), ">"});
    }

    static bool read(Reader &reader, const lb_value &value, std::optional<std::vector<T>> &out) {
        if constexpr (std::is_arithmetic_v<T> && form_of<T> == Form::scalar) {
            const Elements all(reader.lua, value, number_name<T>());
            return all.is_ok && (out.emplace(all.begin<T>(), all.begin<T>() + all.size()), true);
        } else {
            const Elements all(reader.lua, value, "any");
            out.emplace();
            for (size_t index = 0; index < all.size(); index++) {
                std::optional<T> element;
                if (!all.read(reader, index, element)) return false;
                out->push_back(std::move(*element));
            }
            return all.is_ok;
        }
    }

    template <class Value> static void write(Writer &writer, Value &&values) {
        detail::write_elements(writer, std::forward<Value>(values));
    }
};

// A container that the library fills by itself.
template <class T, class... Parts>
struct Filled : Crossing<Form::converted_or_object, (borrows<Parts> || ...)> {
    static bool read(Reader &reader, const lb_value &value, std::optional<T> &out) {
        const std::string type = stored<T>(reader.lua);
        return !type.empty() &&
               ok(lb_convert(reader.lua.raw(), value, type.c_str(), &out.emplace()));
    }
};

template <class T, size_t N>
struct BuiltIn<std::array<T, N>,
               std::enable_if_t<are_elements<T> && std::is_default_constructible_v<T> && N != 0>>
    : Filled<std::array<T, N>, T> {
    static std::string shown(const Access &lua) {
        return spell({"array<", detail::shown<T>(lua), ">"});
    }

    template <class Value> static void write(Writer &writer, Value &&values) {
        detail::write_elements(writer, std::forward<Value>(values));
    }
};

template <class Map, class Key, class T> struct AsMap : Filled<Map, Key, T> {
    static std::string shown(const Access &lua) {
        const std::string key = detail::shown<Key>(lua);
        return key.empty() ? key : spell({"map<", key, ",", detail::shown<T>(lua), ">"});
    }

    template <class Value> static void write(Writer &writer, Value &&entries) {
        writer.table(entries.size());
        for (auto &entry : entries) {
            detail::write(writer, detail::like<Value>(entry.first));
            detail::write(writer, detail::like<Value>(entry.second));
        }
    }
};

template <class Set, class Key> struct AsSet : Filled<Set, Key> {
    static std::string shown(const Access &lua) {
        return spell({"set<", detail::shown<Key>(lua), ">"});
    }

    template <class Value> static void write(Writer &writer, Value &&keys) {
        writer.table(keys.size());
        for (auto &key : keys)
            detail::write(writer, detail::like<Value>(key)), writer.plain(lb_boolean(true));
    }
};

template <class K, class T, class... More>
struct BuiltIn<std::map<K, T, More...>, std::enable_if_t<are_elements<K, T>>>
    : AsMap<std::map<K, T, More...>, K, T> {};
template <class K, class T, class... More>
struct BuiltIn<std::unordered_map<K, T, More...>, std::enable_if_t<are_elements<K, T>>>
    : AsMap<std::unordered_map<K, T, More...>, K, T> {};
template <class K, class... More>
struct BuiltIn<std::set<K, More...>, std::enable_if_t<are_elements<K>>>
    : AsSet<std::set<K, More...>, K> {};
template <class K, class... More>
struct BuiltIn<std::unordered_set<K, More...>, std::enable_if_t<are_elements<K>>>
    : AsSet<std::unordered_set<K, More...>, K> {};

// A pair is the table `{first, second}`.
template <class A, class B>
struct BuiltIn<std::pair<A, B>, std::enable_if_t<are_parts<A, B>>>
    : Crossing<Form::converted_or_object, borrows<A> || borrows<B>> {
    static std::string shown(const Access &lua) {
        return detail::shown<A>(lua).empty() || detail::shown<B>(lua).empty() ? "" : "table";
    }

    static bool read(Reader &reader, const lb_value &value, std::optional<std::pair<A, B>> &out) {
        const Elements all(reader.lua, value, "any");
        if (all.size() > 2)
            return fail(LB_ERROR_CONVERSION, {"expected 2 elements, got ", decimal(all.size())});
        std::optional<std::remove_const_t<A>> first;
        std::optional<std::remove_const_t<B>> second;
        return all.is_ok && all.read(reader, 0, first) && all.read(reader, 1, second) &&
               (out.emplace(std::move(*first), std::move(*second)), true);
    }

    template <class Value> static void write(Writer &writer, Value &&pair) {
        writer.table(2);
        writer.integer(1), detail::write(writer, detail::like<Value>(pair.first));
        writer.integer(2), detail::write(writer, detail::like<Value>(pair.second));
    }
};

// A variant takes the first alternative that a value converts to. Where there is a choice, integers
// stay integers, floats stay floats, and nil is no bool.
template <class... T>
struct BuiltIn<std::variant<T...>, std::enable_if_t<are_parts<T...>>>
    : Crossing<Form::converted_or_object, (borrows<T> || ...)> {
    using Variant = std::variant<T...>;

    static std::string shown(const Access &lua) {
        return (detail::shown<T>(lua).empty() || ...) ? "" : "any";
    }

    // Returns whether the search is over, since the value has converted or there is a worse
    // failure.
    template <size_t I>
    static bool try_read(Reader &reader, const lb_value &value, std::optional<Variant> &out,
                         bool exactly) {
        using Part = std::remove_const_t<std::variant_alternative_t<I, Variant>>;
        const bool is_exact = std::is_same_v<Part, bool> ? value.kind == LB_BOOLEAN
                              : std::is_floating_point_v<Part>
                                  ? value.kind == LB_NUMBER
                                  : !std::is_integral_v<Part> || value.kind == LB_INTEGER;
        std::optional<Part> part;
        if (is_exact != exactly) return false;
        if (!detail::read(reader, value, part)) return !is_refusal();
        return out.emplace(std::in_place_index<I>, std::move(*part)), true;
    }

    template <size_t... I>
    static bool read_any(Reader &reader, const lb_value &value, std::optional<Variant> &out,
                         std::index_sequence<I...>) {
        for (bool exactly : {true, false}) {
            if ((try_read<I>(reader, value, out, exactly) || ...)) return out.has_value();
        }
        std::string all;
        ((all += I ? " or " : "",
          all += std::is_same_v<T, std::monostate> ? "nil" : detail::shown<T>(reader.lua)),
         ...);
        return mismatch(all, value);
    }

    static bool read(Reader &reader, const lb_value &value, std::optional<Variant> &out) {
        return read_any(reader, value, out, std::index_sequence_for<T...>());
    }

    template <class Value> static void write(Writer &writer, Value &&value) {
        if (value.valueless_by_exception()) return writer.plain(lb_nil());
        std::visit([&](auto &part) { detail::write(writer, detail::like<Value>(part)); }, value);
    }
};

inline void write_shared(Writer &writer, const TypeId &id, bool is_const,
                         std::shared_ptr<const void> pointer) {
    using Owner = std::shared_ptr<const void>;
    const void *address = pointer.get();
    if (!address) return writer.plain(lb_nil());
    writer.owner(id, address, is_const, new Owner(std::move(pointer)), destroy<Owner>,
                 [](void *owner) { return static_cast<Owner *>(owner)->use_count() > 1; });
}

template <class T>
struct BuiltIn<std::shared_ptr<T>,
               std::enable_if_t<sizeof(T) != 0 && form_of<T *> == Form::pointer>>
    : Crossing<Form::converted_or_object> {
    using Class = std::remove_const_t<T>;

    static std::string shown(const Access &lua) { return detail::shown<T *>(lua); }

    static bool read(Reader &reader, const lb_value &value,
                     std::optional<std::shared_ptr<T>> &out) {
        lb_reference found;
        void *owner;
        if (!read_reference(reader.lua, type_id<Class>, value, std::is_const_v<T>, true, found))
            return false;
        if (!found.address) return out.emplace(), true;
        if (lb_object_owner(reader.lua.raw(), found.object, &owner)) return false;
        return out.emplace(*static_cast<std::shared_ptr<const void> *>(owner),
                           static_cast<T *>(found.address)),
               true;
    }

    static void write(Writer &writer, const std::shared_ptr<T> &pointer) {
        write_shared(writer, type_id<Class>, std::is_const_v<T>, pointer);
    }
};

// Only a parameter can take one out of Lua: see parameters.hpp.
template <class T, class Deleter>
struct BuiltIn<std::unique_ptr<T, Deleter>,
               std::enable_if_t<sizeof(T) != 0 && std::is_class_v<T> && is_object<T>>>
    : Crossing<Form::converted_or_object> {
    static std::string shown(const Access &lua) { return detail::shown<T *>(lua); }

    template <class Value> static void write(Writer &writer, Value &&pointer) {
        using Class = std::remove_const_t<T>;
        if constexpr (std::is_lvalue_reference_v<Value>) {
            detail::write(writer, pointer.get());
        } else if constexpr (!std::is_same_v<Deleter, std::default_delete<T>>) {
            write_shared(writer, type_id<Class>, std::is_const_v<T>,
                         std::shared_ptr<T>(std::move(pointer)));
        } else if (Class *object = const_cast<Class *>(pointer.release())) {
            writer.owner(type_id<Class>, object, std::is_const_v<T>, object, destroy<Class>,
                         nullptr);
        } else {
            writer.plain(lb_nil());
        }
    }
};

// Makes a Lua function of a C++ one: see function.hpp.
template <class F> bool make_function(const Access &lua, void *function, lb_value &result);

// A Lua function as a C++ one. Without exceptions, one that returns no Result gives its failure to
// the error handler, and returns a default value.
template <class R, class... Args> struct LuaFunction {
    lb_env *env;
    Ref function;

    // A struct that a function is meant to change arrives read-only, since it is a copy.
    template <class T> static decltype(auto) pass(T &&value) {
        if constexpr (std::is_same_v<T, std::decay_t<T> &> && form_of<T> == Form::object)
            return std::addressof(value);
        else return std::forward<T>(value);
    }

    R operator()(Args... args) const {
        // The script may assign to the std::function that holds this.
        const LuaFunction self = *this;
        if constexpr (!std::is_same_v<Unwrapped<R>, R>) {
            return self.function.template try_call<Unwrapped<R>>(pass(std::forward<Args>(args))...);
        } else if constexpr (std::is_same_v<Outcome<R>, R>) {
            return self.function.template call<R>(pass(std::forward<Args>(args))...);
        } else {
            auto result = self.function.template try_call<R>(pass(std::forward<Args>(args))...);
            if (!result) return lb_report(self.env, result.error().fail()), R();
            if constexpr (!std::is_void_v<R>) return std::move(result.value());
        }
    }
};

template <class R> constexpr bool can_return = are_parts<R> && !borrows<R>;
template <> inline constexpr bool can_return<void> = true;
template <class R> constexpr bool can_return<Result<R>> = can_return<R>;

// A script could not change a number that it is passed.
template <class T>
constexpr bool can_pass = form_of<T> != Form::none &&
                          (!std::is_same_v<T, std::decay_t<T> &> || form_of<T> == Form::object);

template <class R, class... Args>
struct BuiltIn<std::function<R(Args...)>,
               std::enable_if_t<can_return<R> && (can_pass<Args> && ...)>>
    : Crossing<Form::converted_or_object> {
    using Function = std::function<R(Args...)>;

    static std::string shown(const Access &) { return "function"; }

    static bool read(Reader &reader, const lb_value &value, std::optional<Function> &out) {
        if (value.kind != LB_FUNCTION) return mismatch("function", value);
        return out.emplace(LuaFunction<R, Args...>{reader.lua.raw(),
                                                   BuiltIn<Ref>::from(reader.lua, value)}),
               true;
    }

    static void write(Writer &writer, const Function &function) {
        if (!function) return writer.plain(lb_nil());
#if LB_RTTI_
        const auto *own = function.template target<LuaFunction<R, Args...>>();
        if (own && own->env == writer.lua.raw()) return writer.plain(own->function.raw());
#endif
        writer.custom(new Function(function), destroy<Function>, make_function<Function>);
    }
};

} // namespace detail
LB_END_

#endif // LUA_BRIDGE_STANDARD_HPP
