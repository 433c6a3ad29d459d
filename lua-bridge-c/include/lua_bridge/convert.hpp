// Part of lua_bridge.hpp: conversions of single values. The library does every check. A Convert
// has:
//
//     shown(lua)                 what editors and messages call it, spelled as in `any<>`
//     read(reader, value, out)   makes the C++ value in the std::optional `out`
//     write(writer, value)       notes the Lua value
//     form, borrows              how it crosses; whether what `read` gives can dangle

#ifndef LUA_BRIDGE_CONVERT_HPP
#define LUA_BRIDGE_CONVERT_HPP

#include <climits>

#include "env.hpp"

LB_BEGIN_

// Specialize this for a type that crosses as another, which is `As`:
//
//     template <> struct lb::Conversion<Color> {
//         using As = std::string;
//         static lb::Result<Color> from_lua(As name);   // or a Color, or throws
//         static As to_lua(const Color &color);
//     };
template <class T, class = void> struct Conversion {};

namespace detail {

enum class Form {
    // It does not convert.
    none,
    // A number, a bool or an enum, which the library reads and writes in place.
    scalar,
    string,
    // A Ref or a Weak.
    handle,
    // An lb::Class or an lb::Struct, and a pointer to one.
    object,
    pointer,
    // It crosses as another value.
    converted,
    // The same, unless it has a builder: a std::map can be an lb::Class.
    converted_or_object,
};

template <Form F, bool Borrows = false> struct Crossing {
    static constexpr Form form = F;
    static constexpr bool borrows = Borrows;
};

template <class T, class = void> constexpr bool has_conversion = false;
template <class T> constexpr bool has_conversion<T, std::void_t<typename Conversion<T>::As>> = true;

// The conversions that this header brings, and the choice between those and the user's.
template <class T, class = void> struct BuiltIn;
template <class T> struct ByUser;
template <class T> using Convert = std::conditional_t<has_conversion<T>, ByUser<T>, BuiltIn<T>>;

template <class T> constexpr Form form_of = Convert<std::decay_t<T>>::form;
template <class T>
constexpr bool borrows = std::is_reference_v<T> || Convert<std::decay_t<T>>::borrows;

template <class T> constexpr void require_conversion() {
    static_assert(form_of<T> != Form::none,
                  "lua_bridge.hpp cannot convert this type: specialize lb::Conversion for it");
}

struct Reader {
    const Access &lua;
    // Keeps the strings that views point into, if views are allowed.
    std::vector<Handle> *anchors = nullptr;
};

// What a message calls a value.
LB_COLD_ inline const char *kind_name(const lb_value &value) {
    const char *const names[] = {"nil",    "boolean", "number",   "number",
                                 "string", "table",   "function", "thread"};
    return value.kind < LB_USERDATA ? names[value.kind] : "userdata";
}

LB_COLD_ inline bool mismatch(std::string_view wanted, const lb_value &value) {
    return fail(LB_ERROR_CONVERSION, {"expected ", wanted, ", got ", kind_name(value)});
}

// A spelling. It is empty, with an error, if a part is.
LB_COLD_ inline std::string spell(Words parts) {
    for (std::string_view part : parts) {
        if (part.empty()) return {};
    }
    return join(parts);
}

LB_COLD_ inline std::string name_of(const Access &lua, const TypeId &id) {
    const Type *type = named_type(lua, id);
    return type ? type->name : std::string();
}

LB_COLD_ inline std::string or_nil(const std::string &shown) {
    return !shown.empty() && shown.back() == '?' ? shown : spell({shown, "?"});
}

// The spelling of a parameter that points to a class or struct.
LB_COLD_ inline std::string reference_to(const std::string &name, bool is_const, bool is_optional) {
    return spell({is_const ? "const_ref<" : "ref<", name, is_optional ? ">?" : ">"});
}

// Finds the object that a value stands for.
inline bool read_reference(const Access &lua, const TypeId &id, const lb_value &value,
                           bool is_const, bool is_optional, lb_reference &found) {
    const Type *type = defined_type(lua, id);
    if (type && type->category == LB_STRUCT) {
        return fail(LB_ERROR_USAGE, {type->name, " is an lb::Struct, so ask for a copy of it"});
    }
    found = {};
    return type && ok(lb_convert(lua.raw(), value,
                                 reference_to(type->name, is_const, is_optional).c_str(), &found));
}

// Puts a table's key before the message of the last failure.
LB_COLD_ inline bool blame_key(const lb_value &key) {
    if (key.kind == LB_STRING) return blame({"[\"", view(key.as.string).substr(0, 40), "\"]"});
    if (key.kind != LB_INTEGER || key.as.integer < 0) return blame({"[a ", kind_name(key), "]"});
    return blame({"[", decimal(static_cast<size_t>(key.as.integer)), "]"});
}

// An object, or a copy of a struct, to read.
class Source {
public:
    Source(const Access &lua, const TypeId &id, const lb_value &value) {
        const Type *type = defined_type(lua, id);
        if (type)
            lb_convert(lua.raw(), value, reference_to(type->name, true, false).c_str(), &found_);
    }
    Source(const Source &) = delete;
    ~Source() { lb_reference_free(&found_); }

    // Null, with an error, if the value is neither.
    const void *get() const { return found_.address; }

private:
    lb_reference found_{};
};

template <class T> struct AsObject : Crossing<Form::object> {
    static std::string shown(const Access &lua) { return name_of(lua, type_id<T>); }

    static bool read(Reader &reader, const lb_value &value, std::optional<T> &out) {
        static_assert(std::is_copy_constructible_v<T>,
                      "this class cannot be copied out of Lua: ask for a reference or a pointer");
        const Source source(reader.lua, type_id<T>, value);
        return source.get() && (out.emplace(*static_cast<const T *>(source.get())), true);
    }

    template <class Value> static void write(Writer &writer, Value &&value) {
        if constexpr (std::is_lvalue_reference_v<Value>) {
            constexpr bool is_const = std::is_const_v<std::remove_reference_t<Value>>;
            writer.reference(type_id<T>, std::addressof(value), is_const, false);
        } else {
            writer.value(type_id<T>, new T(std::forward<Value>(value)), destroy<T>);
        }
    }
};

// Any class that has no other conversion.
template <class T, class>
struct BuiltIn : std::conditional_t<std::is_class_v<T>, AsObject<T>, Crossing<Form::none>> {};

template <class T> std::string shown(const Access &lua) {
    using Plain = std::decay_t<T>;
    require_conversion<T>();
    if constexpr (form_of<T> == Form::converted_or_object) {
        if (has_builder(lua, type_id<Plain>)) return name_of(lua, type_id<Plain>);
    }
    if constexpr (form_of<T> != Form::none) return Convert<Plain>::shown(lua);
    else return {};
}

template <class T> bool read(Reader &reader, const lb_value &value, std::optional<T> &out) {
    require_conversion<T>();
    if constexpr (form_of<T> == Form::converted_or_object) {
        if (has_builder(reader.lua, type_id<T>)) return AsObject<T>::read(reader, value, out);
    }
    if constexpr (form_of<T> != Form::none) return Convert<T>::read(reader, value, out);
    else return false;
}

template <class T> void write(Writer &writer, T &&value) {
    using Plain = std::decay_t<T>;
    require_conversion<T>();
    if constexpr (form_of<T> == Form::converted_or_object) {
        if (has_builder(writer.lua, type_id<Plain>))
            return AsObject<Plain>::write(writer, std::forward<T>(value));
    }
    if constexpr (form_of<T> != Form::none) Convert<Plain>::write(writer, std::forward<T>(value));
}

template <class T>
constexpr bool is_object = form_of<T> == Form::object || form_of<T> == Form::converted_or_object;

template <class T>
struct BuiltIn<T *, std::enable_if_t<std::is_class_v<T> && is_object<T>>>
    : Crossing<Form::pointer, true> {
    using Class = std::remove_const_t<T>;

    static std::string shown(const Access &lua) { return or_nil(name_of(lua, type_id<Class>)); }

    static bool read(Reader &reader, const lb_value &value, std::optional<T *> &out) {
        lb_reference found;
        return read_reference(reader.lua, type_id<Class>, value, std::is_const_v<T>, true, found) &&
               (out = static_cast<T *>(found.address), true);
    }

    static void write(Writer &writer, T *value) {
        writer.reference(type_id<Class>, value, std::is_const_v<T>, true);
    }
};

template <class T> constexpr const char *number_name() {
    constexpr const char *names[2][4] = {{"u8", "u16", "u32", "u64"}, {"i8", "i16", "i32", "i64"}};
    if (std::is_same_v<T, bool>) return "bool";
    if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? "f32" : "f64";
    return names[std::is_signed_v<T>][sizeof(T) == 8 ? 3 : sizeof(T) / 2];
}

// An unsigned number may be too large for Lua, which the library checks.
inline void write_large(Writer &writer, uint64_t value) {
    if (value <= INT64_MAX) return writer.integer(static_cast<int64_t>(value));
    writer.custom(new uint64_t(value), destroy<uint64_t>,
                  [](const Access &lua, void *number, lb_value &result) {
                      return ok(lb_value_copy(lua.raw(), lb_typed("u64", number), &result));
                  });
}

template <class T>
struct BuiltIn<T, std::enable_if_t<std::is_arithmetic_v<T> && sizeof(T) <= 8>>
    : Crossing<Form::scalar> {
    static std::string shown(const Access &) { return number_name<T>(); }

    static bool read(Reader &reader, const lb_value &value, std::optional<T> &out) {
        return ok(lb_convert(reader.lua.raw(), value, number_name<T>(), &out.emplace()));
    }

    static void write(Writer &writer, T value) {
        if constexpr (std::is_same_v<T, bool>) writer.plain(lb_boolean(value));
        else if constexpr (std::is_floating_point_v<T>) writer.plain(lb_number(value));
        else if constexpr (std::is_unsigned_v<T> && sizeof(T) == 8) write_large(writer, value);
        else writer.integer(value);
    }
};

template <class T> struct BuiltIn<T, std::enable_if_t<std::is_enum_v<T>>> : Crossing<Form::scalar> {
    static std::string shown(const Access &lua) { return name_of(lua, type_id<T>); }

    static bool read(Reader &reader, const lb_value &value, std::optional<T> &out) {
        const Type *type = defined_type(reader.lua, type_id<T>);
        return type && ok(lb_convert(reader.lua.raw(), value, type->name.c_str(), &out.emplace()));
    }

    static void write(Writer &writer, T value) { writer.integer(static_cast<int64_t>(value)); }
};

// Refuses what is no string, or with `text` no UTF-8, and keeps one that a view will point into.
inline bool check_string(Reader &reader, const lb_value &value, const char *spelling,
                         bool is_view) {
    if (value.kind != LB_STRING || spelling[0] == 't') {
        lb_string checked{};
        if (lb_convert(reader.lua.raw(), value, spelling, &checked)) return false;
        lb_string_free(&checked);
    }
    return !is_view || ok(lb_retain(value.ref, &reader.anchors->emplace_back().raw));
}

template <class T> struct AsString : Crossing<Form::string, !std::is_base_of_v<std::string, T>> {
    static constexpr const char *spelling = std::is_same_v<T, Text> ? "text" : "bytes";

    static std::string shown(const Access &) { return spelling; }

    // A string of the library's ends with a NUL.
    static T from(lb_str bytes) {
        if constexpr (std::is_pointer_v<T>) return bytes.data;
        else return T(bytes.data, bytes.len);
    }

    static bool read(Reader &reader, const lb_value &value, std::optional<T> &out) {
        return check_string(reader, value, spelling, AsString::borrows) &&
               (out = from(value.as.string), true);
    }

    static void write(Writer &writer, const T &text) {
        if constexpr (std::is_pointer_v<T>) {
            if (!text) return writer.plain(lb_nil());
        }
        writer.text(text);
    }
};
template <> struct BuiltIn<std::string> : AsString<std::string> {};
template <> struct BuiltIn<Text> : AsString<Text> {};
template <> struct BuiltIn<std::string_view> : AsString<std::string_view> {};
template <> struct BuiltIn<const char *> : AsString<const char *> {};
template <> struct BuiltIn<char *> : AsString<const char *> {};

template <> struct BuiltIn<Ref> : Crossing<Form::handle> {
    static std::string shown(const Access &) { return "any"; }

    static Ref from(const Access &lua, lb_value value) {
        lb_retain(value.ref, &value.ref);
        return {lua, value};
    }

    static bool read(Reader &reader, const lb_value &value, std::optional<Ref> &out) {
        return out.emplace(from(reader.lua, value)), true;
    }

    static void write(Writer &writer, const Ref &value) { writer.plain(value.raw()); }
};

template <class T> struct BuiltIn<Weak<T>> : Crossing<Form::handle> {
    static constexpr const TypeId *id = &type_id<T>;

    static std::string shown(const Access &lua) { return or_nil(name_of(lua, type_id<T>)); }
    static std::string spelling(const Access &lua) {
        return spell({"object<", name_of(lua, type_id<T>), ">?"});
    }

    static bool read(Reader &reader, const lb_value &value, std::optional<Weak<T>> &out) {
        const std::string type = spelling(reader.lua);
        return !type.empty() &&
               ok(lb_convert(reader.lua.raw(), value, type.c_str(), &out.emplace().raw));
    }

    static void write(Writer &writer, Weak<T> handle) {
        bool is_alive = false;
        lb_object_state(writer.lua.raw(), handle.raw, &is_alive, nullptr);
        writer.plain(is_alive ? lb_object_value(handle.raw) : lb_nil());
    }
};

template <class T> struct AsNil : Crossing<Form::converted> {
    static std::string shown(const Access &) { return "any"; }

    static bool read(Reader &, const lb_value &value, std::optional<T> &out) {
        return value.kind == LB_NIL ? (out.emplace(), true) : mismatch("nil", value);
    }

    static void write(Writer &writer, T) { writer.plain(lb_nil()); }
};
template <> struct BuiltIn<std::nullptr_t> : AsNil<std::nullptr_t> {};
template <> struct BuiltIn<std::nullopt_t> : AsNil<std::nullopt_t> {};
template <> struct BuiltIn<std::monostate> : AsNil<std::monostate> {};

// Counts one level of the user's conversions, which may contain themselves.
class Nesting {
public:
    explicit Nesting(const Access &lua) : registry_(registry_of(lua)) {
        if (registry_) registry_->depth++;
    }
    Nesting(const Nesting &) = delete;
    ~Nesting() {
        if (registry_) registry_->depth--;
    }

    bool is_within(int limit) const { return !registry_ || registry_->depth <= limit; }
    bool check() const {
        return is_within(64) || fail(LB_ERROR_LIMIT, {"a value is nested deeper than 64 levels"});
    }

private:
    Registry *registry_;
};

template <class T> struct ByUser : Crossing<Form::converted> {
    using As = typename Conversion<T>::As;

    static std::string shown(const Access &lua) {
        const Nesting nesting(lua);
        return nesting.is_within(3) ? detail::shown<As>(lua) : "any";
    }

    static bool read(Reader &reader, const lb_value &value, std::optional<T> &out) {
        const Nesting nesting(reader.lua);
        std::vector<Handle> anchors;
        Reader inner{reader.lua, &anchors};
        std::optional<As> via;
        if (!nesting.check() || !detail::read(inner, value, via)) return false;
        LB_TRY_ {
            auto made = Conversion<T>::from_lua(std::move(*via));
            if constexpr (std::is_same_v<decltype(made), T>) out.emplace(std::move(made));
            else if (made) out.emplace(std::move(made.value()));
            else return ok(made.error().fail());
            return true;
        } LB_CATCH_(return ok(caught()))
    }

    static void write(Writer &writer, const T &value) {
        const Nesting nesting(writer.lua);
        if (nesting.check()) detail::write(writer, Conversion<T>::to_lua(value));
        else writer.give_up();
    }
};

} // namespace detail
LB_END_

#endif // LUA_BRIDGE_CONVERT_HPP
