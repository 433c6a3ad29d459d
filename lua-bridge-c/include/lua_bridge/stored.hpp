// Part of lua_bridge.hpp: describes C++ types to the library, so that it can keep them in place: in
// a field, an element or an out parameter. Structs and containers there have views.

#ifndef LUA_BRIDGE_STORED_HPP
#define LUA_BRIDGE_STORED_HPP

#include "standard.hpp"

LB_BEGIN_
namespace detail {

template <class T> T &at(const void *address) {
    return *static_cast<T *>(const_cast<void *>(address));
}

// Runs a callback of an lb_storage, which can return no status.
template <class T, class Body> void in_storage(Body body) noexcept {
    LB_TRY_ {
        body();
    } LB_CATCH_(
        caught();
        lb_storage_fail(status_of(blame({cpp_name(type_id<T>)}))))
}

// Describes the size and the life cycle of a type's values. `storage` must outlive `type`.
template <class T> void describe_values(lb_type &type, lb_storage &storage) {
    type.size = sizeof type, storage.size = sizeof storage, type.storage = &storage;
    type.value_size = sizeof(T), type.value_align = alignof(T);
    if constexpr (std::is_default_constructible_v<T>) {
        storage.construct = [](void *value, void *) noexcept {
            in_storage<T>([&] { ::new (value) T(); });
        };
    } else {
        type.flags = LB_NO_DEFAULT;
    }
    if constexpr (!std::is_trivially_copyable_v<T>) {
        storage.copy = [](void *target, const void *source, void *) noexcept {
            in_storage<T>([&] { ::new (target) T(at<const T>(source)); });
        };
        storage.destroy = [](void *value, void *) noexcept { at<T>(value).T::~T(); };
        storage.assign = [](void *target, void *source, void *) noexcept {
            if constexpr (!std::is_nothrow_move_constructible_v<T> &&
                          std::is_move_assignable_v<T>) {
                in_storage<T>([&] { at<T>(target) = std::move(at<T>(source)); });
            } else {
                at<T>(target).T::~T();
                ::new (target) T(std::move(at<T>(source)));
            }
        };
    }
}

// The `data` of a type whose callbacks convert.
struct EnvData : Data {
    explicit EnvData(const Access &env) : lua(env) {}
    static const Access &of(void *data) {
        return static_cast<EnvData *>(static_cast<Data *>(data))->lua;
    }

    Access lua;
};

// Defines a type that scripts have no name for, and gives it one in `name`. It takes over `data`.
LB_COLD_ inline void define_unnamed(const Access &lua, lb_type &type, Data *data,
                                    std::string &name) {
    const std::string made = join({"C++#", decimal(++registry_of(lua)->serial)});
    type.name = made.c_str(), type.data = data, type.finalize = Data::finalize;
    if (ok(lb_define(lua.raw(), &type))) name = made;
    else delete data;
}

template <class T> void describe_string(lb_type &type, lb_container &access) {
    type.category = std::is_same_v<T, Text> ? LB_TEXT : LB_BYTES;
    access.get_bytes = [](const void *text, void *) { return str(at<T>(text)); };
    access.set_bytes = [](void *text, lb_str bytes, void *) {
        return guard([&] { at<T>(text).assign(bytes.data, bytes.len); });
    };
}

template <class T> void describe_vector(lb_type &type, lb_container &access) {
    type.category = LB_ARRAY;
    access.len = [](const void *all, void *) { return at<T>(all).size(); };
    access.element = [](void *all, size_t index, void *) -> void * {
        return std::addressof(at<T>(all)[index]);
    };
    access.push = [](void *all, const void *element, void *) {
        return guard([&] { at<T>(all).push_back(at<const typename T::value_type>(element)); });
    };
    access.pop = [](void *all, void *) noexcept {
        at<T>(all).pop_back();
        // The library counts what a script has removed as free.
        if (at<T>(all).size() < at<T>(all).capacity() / 4) at<T>(all).shrink_to_fit();
    };
}

template <class T>
constexpr bool is_set = std::is_same_v<typename T::key_type, typename T::value_type>;

template <class T> void describe_map(lb_type &type, lb_container &access) {
    using Key = const typename T::key_type;
    type.category = LB_MAP;
    access.len = [](const void *all, void *) { return at<T>(all).size(); };
    access.find = [](void *all, const void *key, void *) noexcept -> void * {
        const auto found = at<T>(all).find(at<Key>(key));
        if (found == at<T>(all).end()) return nullptr;
        if constexpr (is_set<T>) return all;
        else return std::addressof(found->second);
    };
    access.insert = [](void *all, const void *key, [[maybe_unused]] const void *value, void *) {
        return guard([&] {
            if constexpr (is_set<T>) at<T>(all).insert(at<Key>(key));
            else at<T>(all).emplace(at<Key>(key), at<const typename T::mapped_type>(value));
        });
    };
    access.remove = [](void *all, const void *key, void *) noexcept {
        at<T>(all).erase(at<Key>(key));
    };
    access.each_key = [](const void *all, lb_key_visitor visit, void *context, void *) {
        for (const auto &entry : at<T>(all)) {
            if constexpr (is_set<T>) visit(std::addressof(entry), context);
            else visit(std::addressof(entry.first), context);
        }
    };
}

template <class T> constexpr bool is_function = false;
template <class T>
constexpr bool is_function<std::function<T>> = form_of<std::function<T>> != Form::object;

template <class T> void describe_converted(lb_type &type, lb_conversion &conversion) {
    type.category = LB_CONVERTED, type.conversion = &conversion,
    conversion.size = sizeof conversion;
    conversion.from_lua = [](lb_env *, lb_value value, void *target, void *data) noexcept {
        LB_TRY_ {
            std::optional<T> made;
            // A field may hold no function.
            if constexpr (is_function<T>) {
                if (value.kind == LB_NIL) made.emplace();
            }
            if (!made && !detail::read_result(EnvData::of(data), value, made))
                return status_of(false);
            return ::new (target) T(std::move(*made)), LB_OK;
        } LB_CATCH_(return caught())
    };
    conversion.to_lua = [](lb_env *, void *source, lb_value *result, void *data) noexcept {
        LB_TRY_ {
            Writer writer(EnvData::of(data));
            writer.are_structs_read_only = writer.are_objects_read_only = true;
            detail::write(writer, std::move(at<T>(source)));
            return status_of(writer.next_output(*result));
        } LB_CATCH_(return caught())
    };
}

// How the library sees into a container. `Element` is void for any other type.
template <class T, class = void> struct Container {
    using Element = void;
    static constexpr size_t length = 0;
};
template <class T, size_t N = 0> struct Holding {
    using Element = T;
    static constexpr size_t length = N;
};
template <class T>
struct Container<std::vector<T>, std::enable_if_t<!std::is_same_v<T, bool>>> : Holding<T> {};
template <class T, size_t N> struct Container<T[N]> : Holding<T, N> {};
template <class T, size_t N>
struct Container<std::array<T, N>, std::enable_if_t<form_of<std::array<T, N>> != Form::object>>
    : Holding<T, N> {};
template <class T>
struct Container<
    T, std::enable_if_t<form_of<T> == Form::converted_or_object, std::void_t<typename T::key_type>>>
    : Holding<typename T::value_type> {};

template <class T, class = void> constexpr bool has_keys = false;
template <class T> constexpr bool has_keys<T, std::void_t<typename T::key_type>> = true;

template <class T> constexpr bool is_shared = false;
template <class T>
constexpr bool is_shared<std::shared_ptr<T>> = form_of<std::shared_ptr<T>> != Form::object;

template <class T> constexpr bool is_optional = false;
template <class T> constexpr bool is_optional<std::optional<T>> = true;

template <class T> constexpr bool is_weak = false;
template <class T> constexpr bool is_weak<Weak<T>> = true;

// Defines a string, a container or a converted type, on first use.
template <class T> LB_COLD_ std::string define_stored(const Access &lua) {
    using Element = typename Container<T>::Element;
    Type *record = type_of(lua, type_id<T>);
    if (!record) return {};
    if (record->category == LB_STRUCT) return defined_type(lua, type_id<T>) ? record->name : "";
    if (!record->stored.empty()) return record->stored;
    lb_type type{};
    lb_storage storage{};
    lb_container access{};
    lb_conversion conversion{};
    std::string key, element = "any";
    access.size = sizeof access;
    describe_values<T>(type, storage);
    if constexpr (form_of<T> == Form::string) {
        describe_string<T>(type, access);
    } else if constexpr (std::is_void_v<Element> || has_conversion<T>) {
        describe_converted<T>(type, conversion);
        element = is_function<T> ? "function?" : shown<T>(lua);
    } else if constexpr (has_keys<T>) {
        describe_map<T>(type, access);
        if ((key = stored<typename T::key_type>(lua)).empty()) return {};
        type.key = key.c_str();
        if constexpr (!is_set<T>) element = stored<typename T::mapped_type>(lua);
    } else {
        describe_vector<T>(type, access);
        element = stored<Element>(lua);
    }
    if (element.empty()) return {};
    if (!type.conversion) type.container = &access;
    if (element != "any") type.element = element.c_str();
    define_unnamed(lua, type, new EnvData(lua), record->stored);
    return record->stored;
}

template <class T> std::string stored(const Access &lua) {
    if constexpr (Container<T>::length != 0 && !has_conversion<T>) {
        // In a spelling, as in C, the outer length comes first.
        std::string element = stored<typename Container<T>::Element>(lua);
        if (element.empty()) return {};
        const size_t end = element.rfind('>') + 1, inner = element.find('[', end);
        return element.insert(inner == std::string::npos ? element.size() : inner,
                              join({"[", decimal(Container<T>::length), "]"}));
    } else if constexpr (form_of<T> == Form::scalar || form_of<T> == Form::none) {
        return shown<T>(lua);
    } else if constexpr (is_weak<T>) {
        return Convert<T>::spelling(lua);
    } else {
        return define_stored<T>(lua);
    }
}

// Whether a value owns objects, at any depth. Assigning it would free those.
template <class T> bool holds_objects(const Access &lua) {
    using Element = typename Container<T>::Element;
    if constexpr (has_conversion<T>) {
        return false;
    } else if constexpr (is_shared<T>) {
        return true;
    } else if constexpr (is_optional<T>) {
        return holds_objects<typename T::value_type>(lua);
    } else if constexpr (std::is_void_v<Element>) {
        if constexpr (is_object<T>) return type_of(lua, type_id<T>)->category == LB_CLASS;
        else return false;
    } else if constexpr (has_keys<T>) {
        if constexpr (is_set<T>) return false;
        else return holds_objects<typename T::mapped_type>(lua);
    } else {
        return holds_objects<Element>(lua);
    }
}

// Whether a value of this spelling reaches scripts as a new table.
LB_COLD_ inline bool is_table(std::string_view shown) {
    for (std::string_view start : {"array<", "map<", "set<"}) {
        if (shown.substr(0, start.size()) == start) return true;
    }
    return shown == "table" || shown == "table?";
}

// Whether a field, or its elements at any depth, would reach scripts as a new table, not as a view.
template <class T> bool gives_tables(const Access &lua) {
    using Element = typename Container<T>::Element;
    if constexpr (std::is_void_v<Element> || has_conversion<T>) {
        return is_table(shown<T>(lua));
    } else if constexpr (has_keys<T>) {
        if constexpr (is_set<T>) return false;
        else return gives_tables<typename T::mapped_type>(lua);
    } else {
        return gives_tables<Element>(lua);
    }
}

} // namespace detail
LB_END_

#endif // LUA_BRIDGE_STORED_HPP
