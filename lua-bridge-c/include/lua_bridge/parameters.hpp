// Part of lua_bridge.hpp: how each type of parameter lies in a function's buffer.
//
// The library converts all arguments before a thunk starts, so loading one runs no script.

#ifndef LUA_BRIDGE_PARAMETERS_HPP
#define LUA_BRIDGE_PARAMETERS_HPP

#include "stored.hpp"

LB_BEGIN_
namespace detail {

// What a parameter is in the buffer.
enum class Role {
    // Nothing: it is the lb::Lua.
    env,
    // The handle of an lb::Wait.
    wait,
    // A number, an enum, an lb_string or an lb_value.
    value,
    // An lb_object.
    weak,
    // An lb_reference, which for a pointer may be null. The function takes over what it is `owner`
    // of.
    reference,
    pointer,
    owner,
    // A Converted.
    converted,
    // The C++ value itself, which goes back to the script.
    in_out,
};

using Spell = std::string (*)(const Access &lua);

// What the definition of a function needs to know of one parameter or result.
struct Parameter {
    Role role;
    uint32_t size, align;
    // Its spelling, or for a converted one what editors show.
    Spell spelling;
    // The class that it is, or may be.
    const TypeId *id;
    bool is_const;
    // A converted one: makes the value. That, or an owner's object, is freed by `free`.
    void *(*read)(Reader &reader, const lb_value &value, bool nil_is_empty);
    Free free;
    // A converted one: whether it is a smart pointer. An owner: whether its class's destructor is
    // virtual.
    bool is_pointer, can_delete_derived;
    // A `const char *` or a std::function: with a default of nullptr, it is converted, and takes
    // nil.
    bool can_be_null;
};

template <class T>
constexpr Parameter parameter(Role role, Spell spelling, const TypeId *id = nullptr,
                              bool is_const = true) {
    return {role,    sizeof(T), alignof(T), spelling, id,   is_const,
            nullptr, nullptr,   false,      false,    false};
}

// A converted argument. It starts with the address of the value, as an lb_reference does.
struct Converted {
    struct Box {
        Box() = default;
        Box(const Box &) = delete;
        ~Box() {
            if (value) free(value);
        }

        void *value = nullptr;
        Free free = nullptr;
        // What an override gets.
        Ref original;
        std::vector<Handle> anchors;
        size_t copies = 1;
    };

    void *address;
    Box *box;
};

template <class T> constexpr bool can_be_null = std::is_same_v<T, const char *> || is_function<T>;

template <class T>
void *read_new(Reader &reader, const lb_value &value, [[maybe_unused]] bool nil_is_empty) {
    if constexpr (can_be_null<T>) {
        if (nil_is_empty && value.kind == LB_NIL) return new T();
    }
    std::optional<T> made;
    return detail::read(reader, value, made) ? new T(std::move(*made)) : nullptr;
}

// What a converted parameter makes of nil: what its conversion does, an error, or an empty value.
enum class Nil { converts, fails, is_empty };

// Defines the type of a converted parameter, on first use.
LB_COLD_ inline std::string converted_type(const Access &lua, const Parameter &of, Nil nil) {
    struct Origin : EnvData {
        Origin(const Access &env, const Parameter &from, Nil rule)
            : EnvData(env), parameter(from), nil(rule) {}
        Parameter parameter;
        Nil nil;
    };
    Type *record = type_of(lua, *of.id);
    std::string &name = record->parameters[static_cast<size_t>(nil)];
    if (!name.empty()) return name;
    std::string element = of.spelling(lua);
    if (element.empty()) return {};
    if (nil == Nil::fails && element.back() == '?') element.pop_back();
    if (nil == Nil::is_empty) element = or_nil(element);
    lb_storage storage{};
    storage.size = sizeof storage;
    storage.copy = [](void *target, const void *source, void *) {
        (at<Converted>(target) = at<Converted>(source)).box->copies++;
    };
    storage.destroy = [](void *value, void *) {
        if (--at<Converted>(value).box->copies == 0) delete at<Converted>(value).box;
    };
    lb_conversion conversion{};
    conversion.size = sizeof conversion;
    conversion.from_lua = [](lb_env *, lb_value value, void *target, void *data) noexcept {
        const Origin &origin = *static_cast<Origin *>(static_cast<Data *>(data));
        LB_TRY_ {
            if (value.kind == LB_NIL && origin.nil == Nil::fails)
                return status_of(mismatch("a value", value));
            auto box = std::make_unique<Converted::Box>();
            Reader reader{origin.lua, &box->anchors};
            box->free = origin.parameter.free;
            if (!(box->value = origin.parameter.read(reader, value, origin.nil == Nil::is_empty)))
                return status_of(false);
            box->original = BuiltIn<Ref>::from(origin.lua, value);
            at<Converted>(target).address = box->value;
            return at<Converted>(target).box = box.release(), LB_OK;
        } LB_CATCH_(return caught())
    };
    conversion.to_lua = [](lb_env *env, void *value, lb_value *result, void *) {
        return lb_value_copy(env, at<Converted>(value).box->original.raw(), result);
    };
    lb_type type{};
    type.size = sizeof type, type.category = LB_CONVERTED, type.flags = LB_NO_DEFAULT;
    type.value_size = sizeof(Converted), type.element = element.c_str();
    type.storage = &storage, type.conversion = &conversion;
    define_unnamed(lua, type, new Origin(lua, of, nil), name);
    return name;
}

// Where one parameter is in the buffer.
struct Slot {
    uint32_t offset;
    // For one that may be either: whether it is the value, or starts with its address. For a
    // `const char *`: whether it is a Converted.
    bool is_in_place;
};

template <class T> T &pointee(char *buffer, Slot slot) {
    return *static_cast<T *>(at<void *>(buffer + slot.offset));
}

// Declared as T, which is `Plain` without const and references. It has `described` and `load`.
template <class T, class Plain = std::decay_t<T>, class = void> struct Param {
    static constexpr Form form = form_of<Plain>;
    static constexpr bool is_mutable = std::is_same_v<T, Plain &>;

    static constexpr Parameter described() {
        require_conversion<Plain>();
        if constexpr (form == Form::pointer) {
            using Class = std::remove_pointer_t<Plain>;
            static_assert(!is_mutable,
                          "a script cannot take a pointer through a reference: return it");
            return parameter<lb_reference>(Role::pointer, nullptr,
                                           &type_id<std::remove_const_t<Class>>,
                                           std::is_const_v<Class>);
        } else if constexpr (form == Form::object) {
            return parameter<lb_reference>(Role::reference, nullptr, &type_id<Plain>, !is_mutable);
        } else if constexpr (is_mutable && borrows<Plain> && form == Form::converted_or_object) {
            // It could be no out parameter, so it is an lb::Class.
            return parameter<lb_reference>(Role::reference, nullptr, &type_id<Plain>, false);
        } else if constexpr (is_mutable) {
            static_assert(!borrows<Plain>, "an out parameter owns its contents");
            return parameter<Plain>(Role::in_out, stored<Plain>, &type_id<Plain>, false);
        } else if constexpr (form == Form::string) {
            Parameter it = parameter<lb_string>(Role::value, shown<Plain>);
            if constexpr (can_be_null<Plain>)
                it.id = &type_id<Plain>, it.read = read_new<Plain>, it.free = destroy<Plain>,
                it.can_be_null = true;
            return it;
        } else if constexpr (is_weak<Plain>) {
            return parameter<lb_object>(Role::weak, nullptr, Convert<Plain>::id);
        } else if constexpr (form == Form::handle) {
            return parameter<lb_value>(Role::value, shown<Plain>);
        } else if constexpr (form == Form::scalar || form == Form::none) {
            return parameter<Plain>(Role::value, shown<Plain>);
        } else {
            Parameter it = parameter<Converted>(Role::converted, shown<Plain>, &type_id<Plain>);
            it.read = read_new<Plain>, it.free = destroy<Plain>, it.is_pointer = is_shared<Plain>,
            it.can_be_null = can_be_null<Plain>;
            return it;
        }
    }

    static decltype(auto) load([[maybe_unused]] Lua &lua, char *buffer, Slot slot) {
        [[maybe_unused]] char *place = buffer + slot.offset;
        if constexpr (form == Form::pointer) {
            return static_cast<Plain>(slot.is_in_place ? place : at<void *>(place));
        } else if constexpr (is_mutable) {
            return slot.is_in_place ? at<Plain>(place) : pointee<Plain>(buffer, slot);
        } else if constexpr (form == Form::string) {
            if constexpr (can_be_null<Plain>) {
                if (slot.is_in_place) return Plain(pointee<Plain>(buffer, slot));
            }
            return Convert<Plain>::from(lb_view(at<lb_string>(place)));
        } else if constexpr (std::is_same_v<Plain, Ref>) {
            return BuiltIn<Ref>::from(lua, at<lb_value>(place));
        } else if constexpr (form == Form::scalar || form == Form::handle || form == Form::none) {
            return Plain(at<Plain>(place));
        } else if constexpr (std::is_lvalue_reference_v<T>) {
            return pointee<const Plain>(buffer, slot);
        } else if constexpr (form == Form::converted) {
            return std::move(pointee<Plain>(buffer, slot));
        } else {
            static_assert(std::is_constructible_v<Plain, Plain &>,
                          "this class cannot be copied out of Lua: take a reference or a pointer");
            return Plain(pointee<Plain>(buffer, slot));
        }
    }
};

// A method's `self`.
template <class T> struct Self {};
template <class T> struct Param<Self<T>> {
    static constexpr Parameter described() {
        return parameter<lb_reference>(Role::reference, nullptr, &type_id<std::remove_const_t<T>>,
                                       std::is_const_v<T>);
    }
    static T &load(Lua &, char *buffer, Slot) { return pointee<T>(buffer, {0, false}); }
};
template <class T> struct Param<Self<T *>> : Param<Self<T>> {
    static T *load(Lua &, char *buffer, Slot) {
        return std::addressof(pointee<T>(buffer, {0, false}));
    }
};

// A pointer through which a function gives back what is no object.
template <class T, class Value>
struct Param<T, Value *,
             std::enable_if_t<!std::is_const_v<Value> && !std::is_same_v<Value, char> &&
                              !std::is_pointer_v<Value> &&
                              (std::is_scalar_v<Value> || std::is_class_v<Value>) &&
                              form_of<Value *> == Form::none>> : Param<Value &> {
    static Value *load(Lua &lua, char *buffer, Slot slot) {
        return std::addressof(Param<Value &>::load(lua, buffer, slot));
    }
};

template <class T> struct Param<T, Lua> {
    static constexpr Parameter described() { return parameter<char>(Role::env, nullptr); }
    static Lua &load(Lua &lua, char *, Slot) { return lua; }
};

template <class T, class... R> struct Param<T, Wait<R...>> {
    static constexpr Parameter described() {
        return parameter<lb_handle>(
            Role::wait,
            sizeof...(R) == 1 ? shown<std::tuple_element_t<0, std::tuple<R..., Ref>>> : nullptr);
    }
    static Wait<R...> load(Lua &lua, char *buffer, Slot slot) {
        return {lua, std::exchange(at<lb_handle>(buffer + slot.offset), 0)};
    }
};

template <class T, class Class, class Deleter> struct Param<T, std::unique_ptr<Class, Deleter>> {
    using Pointer = std::unique_ptr<Class, Deleter>;
    using Plain = std::remove_const_t<Class>;
    // A reference to one is good only if the pointer's own type is an lb::Class.
    static constexpr bool is_taken = !std::is_lvalue_reference_v<T>;

    static constexpr Parameter described() {
        if constexpr (is_taken) {
            static_assert(
                std::is_same_v<Deleter, std::default_delete<Class>> && std::is_class_v<Class>,
                "Lua can give an object only to a std::unique_ptr that has the default deleter");
            Parameter it = parameter<lb_reference>(Role::owner, nullptr, &type_id<Plain>,
                                                   std::is_const_v<Class>);
            it.free = destroy<Plain>, it.can_delete_derived = std::has_virtual_destructor_v<Class>;
            return it;
        } else {
            return parameter<lb_reference>(Role::reference, nullptr, &type_id<Pointer>,
                                           !std::is_same_v<T, Pointer &>);
        }
    }

    static decltype(auto) load(Lua &, char *buffer, Slot slot) {
        if constexpr (is_taken)
            return Pointer(
                static_cast<Class *>(std::exchange(at<void *>(buffer + slot.offset), nullptr)));
        else return pointee<Pointer>(buffer, slot);
    }
};

} // namespace detail
LB_END_

#endif // LUA_BRIDGE_PARAMETERS_HPP
