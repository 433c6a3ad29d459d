// Part of lua_bridge.hpp: the builders of classes, structs, libraries and enums.
//
// Members can use a type once its builder is made, so make both builders first if two types use
// each other. A name with dots nests: "Physics.Body" is `Host.Physics.Body`.

#ifndef LUA_BRIDGE_BIND_HPP
#define LUA_BRIDGE_BIND_HPP

#include "members.hpp"

LB_BEGIN_

// Builds `Host.Name` for a class whose values are objects, with identity and a lifetime, up to
// define().
template <class T> class Class : public detail::Members<Class<T>, T> {
    using Members = detail::Members<Class, T>;
    using Members::builder_;

public:
    Class(const Lua &lua, std::string name) : Members(lua, std::move(name), LB_CLASS) {
        builder_.type.value_size = sizeof(T), builder_.type.value_align = alignof(T);
        if constexpr (detail::can_delete<T> && !std::is_abstract_v<T>) {
            builder_.type.free_object = [](void *object, void *) noexcept {
                detail::destroy<T>(object);
            };
        }
    }

    // Derives it from a class that is defined. A Base * then reaches scripts as a T if it is one,
    // which takes RTTI and a virtual function. Otherwise `is_one` (optional) must tell.
    template <class Base> Class &base(bool (*is_one)(const Base &) = nullptr) {
        static_assert(std::is_base_of_v<Base, T> && std::is_convertible_v<T *, Base *>,
                      "it is no public base of this class, or is one twice");
        constexpr bool is_virtual = detail::is_virtual_base<Base, T>;
        detail::Relative down{};
        if constexpr (!is_virtual) {
            if (is_one)
                down.cast = [](void *object) -> void * {
                    return static_cast<T *>(static_cast<Base *>(object));
                };
        }
#if LB_RTTI_
        if constexpr (std::is_polymorphic_v<Base>) {
            if (!down.cast)
                down.cast = [](void *object) -> void * {
                    return dynamic_cast<T *>(static_cast<Base *>(object));
                };
        }
#endif
        if (is_one) {
            builder_.check(down.cast || detail::fail(LB_ERROR_DEFINITION,
                                                     {"only RTTI leads from a virtual base to ",
                                                      detail::cpp_name(detail::type_id<T>)}));
            down.test = reinterpret_cast<void (*)()>(is_one);
            down.is_derived = [](void *object, void (*test)()) {
                return reinterpret_cast<bool (*)(const Base &)>(test)(*static_cast<Base *>(object));
            };
        }
        lb_base place{};
        if constexpr (is_virtual)
            place.find = [](void *object, void *) -> void * {
                return static_cast<Base *>(static_cast<T *>(object));
            };
        else place.offset = detail::offset_in<T>([](T *object) -> Base * { return object; });
        builder_.add_base(
            detail::type_id<Base>, place,
            [](void *object) -> void * { return static_cast<Base *>(static_cast<T *>(object)); },
            down);
        return *this;
    }

    // Lets scripts call `Host.Name(args)`, for an object that Lua owns. Several are overloads.
    template <class... Args, class... More> Class &constructor(More &&...options) {
        static_assert(detail::can_delete<T>,
                      "Lua could not delete the object: use factory() with a smart pointer");
        return this->factory(
            [](Args... args) {
                if constexpr (std::is_constructible_v<T, Args...>)
                    return detail::Made<T>{new T(std::forward<Args>(args)...)};
                else return detail::Made<T>{new T{std::forward<Args>(args)...}};
            },
            options...);
    }

    // A method that modules can override. The host's own calls reach them through Lua::dispatch.
    template <class F, class... More>
    Class &overridable(const char *name, F body, More &&...options) {
        return this->add(
            name, LB_METHOD | LB_OVERRIDABLE,
            detail::bind(builder_.lua, std::move(body), detail::types_of_method<T, F>()),
            options...);
    }

    // An event with any number of listeners, which Lua::dispatch broadcasts.
    template <class... Args, class... More> Class &multicast(const char *name, More &&...options) {
        return event(name, LB_MULTICAST, detail::Types<void, Args...>(), options...);
    }

    // A callback with at most one listener, such as `bool(int)`, which Lua::dispatch executes.
    template <class F, class... More> Class &delegate(const char *name, More &&...options) {
        return event(name, LB_DELEGATE, detail::checked_types<F *>(), options...);
    }

    // A property that holds any Lua value. Unlike an lb::Ref it is no root, so cycles are
    // collected.
    Class &slot(const char *name) {
        return builder_.add_property(name, "any", 0, LB_SLOT, nullptr), *this;
    }

    // The module that new objects of this class, and of those derived from it, bind to.
    Class &module(const char *name) { return builder_.type.module = builder_.keep(name), *this; }

private:
    template <class R, class... Args, class... More>
    Class &event(const char *name, uint32_t flags, detail::Types<R, Args...>, More &...options) {
        static constexpr detail::Parameter parameters[] = {detail::Param<Args>::described()..., {}};
        static constexpr detail::Signature signature{
            parameters, sizeof...(Args), detail::Returns<R>::all, detail::Returns<R>::count};
        return this->add(name, flags, {new detail::Callback(builder_.lua), nullptr, &signature},
                         options...);
    }
};

// Builds `Host.Name` for a type whose values are copied, and live in their userdata, up to
// define().
template <class T> class Struct : public detail::Members<Struct<T>, T> {
    static_assert(std::is_copy_constructible_v<T> && detail::form_of<T> == detail::Form::object,
                  "an lb::Struct can be copied, and has no other conversion");
    using Members = detail::Members<Struct, T>;
    using Members::builder_;

public:
    Struct(const Lua &lua, std::string name) : Members(lua, std::move(name), LB_STRUCT) {
        detail::describe_values<T>(builder_.type, builder_.storage);
        if constexpr (detail::has_equality<T>) {
            builder_.storage.equal = [](const void *a, const void *b, void *) noexcept {
                LB_TRY_ {
                    return static_cast<bool>(detail::at<const T>(a) == detail::at<const T>(b));
                } LB_CATCH_(return false)
            };
        }
        if (detail::Type *record = builder_.record) {
            record->copy = [](const void *value) -> void * {
                return new T(detail::at<const T>(value));
            };
            record->free = detail::destroy<T>, record->size = sizeof(T), record->align = alignof(T);
        }
    }

    // Lets scripts call `Host.Name(args)`. Several are overloads.
    template <class... Args, class... More> Struct &constructor(More &&...options) {
        if constexpr (sizeof...(Args) == 0) {
            static_assert(std::is_default_constructible_v<T>, "it has no default constructor");
            // The library makes the value, in zeroed memory: T() may leave its members unset.
            static constexpr detail::Parameter result =
                detail::parameter<T>(detail::Role::value, detail::shown<T>);
            static constexpr detail::Signature signature{nullptr, 0, &result, 1};
            const lb_thunk nothing = [](lb_env *, void *, void *, void *) { return LB_OK; };
            return this->add("new", LB_CONSTRUCTOR,
                             {new detail::Callback(builder_.lua), nothing, &signature}, options...);
        } else {
            return this->factory(
                [](Args... args) { return detail::construct<T>(std::forward<Args>(args)...); },
                options...);
        }
    }
};

// Builds `Host.Name` for functions, constants and variables, up to define().
class Library : public detail::Statics<Library> {
public:
    Library(const Lua &lua, std::string name)
        : Statics(lua, nullptr, std::move(name), LB_LIBRARY) {}
};

// Builds `Host.Name` for an enum, up to define(). Scripts pass an entry's value or its name.
template <class T> class Enum {
    static_assert(std::is_enum_v<T>, "this is no enum");

public:
    Enum(const Lua &lua, std::string name)
        : builder_(lua, &detail::type_id<T>, std::move(name), LB_ENUM) {
        builder_.type.value_size = sizeof(T);
    }

    Enum &entry(const char *name, T value) {
        return builder_.add_constant(name, lb_integer(static_cast<int64_t>(value))), *this;
    }

    // Also takes 0, and entries that are joined by `|`.
    Enum &flags() { return builder_.type.flags = LB_BIT_FLAGS, *this; }

    // The text that editors show.
    Enum &doc(const char *text) { return builder_.type.doc = builder_.keep(text), *this; }

    // Registers the enum.
    Outcome<> define() { return builder_.define(); }

private:
    detail::Builder builder_;
};

LB_END_

#endif // LUA_BRIDGE_BIND_HPP
