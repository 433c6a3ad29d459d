// Part of lua_bridge.hpp: the members that several builders share: functions, methods and fields.

#ifndef LUA_BRIDGE_MEMBERS_HPP
#define LUA_BRIDGE_MEMBERS_HPP

#include "builder.hpp"

LB_BEGIN_
namespace detail {

// The types of a method of T. It is a member function, or takes a reference or pointer to T first.
template <class T, class F, class R, class... Args> auto method_types(Types<R, Args...>) {
    constexpr bool is_const = std::is_invocable_v<F, const T &, Args...>;
    return Types<R, Self<std::conditional_t<is_const, const T, T>>, Args...>();
}

template <class T, class R, class First, class... Args>
auto first_as_self(Types<R, First, Args...>) {
    using Taken = std::remove_reference_t<std::remove_pointer_t<First>>;
    constexpr bool is_copy = std::is_same_v<Taken, First> && !std::is_same_v<Taken, Lua>;
    using Class = std::conditional_t<
        std::is_const_v<Taken> || (is_copy && std::is_convertible_v<const T &, First>), const T, T>;
    using Passed = std::conditional_t<std::is_pointer_v<First>, Class *, Class &>;
    static_assert(std::is_convertible_v<Passed, First>,
                  "a method's first parameter is a reference to its class");
    return Types<R, Self<std::remove_reference_t<Passed>>, Args...>();
}

template <class T, class F> auto types_of_method() {
    if constexpr (std::is_member_function_pointer_v<F>)
        return method_types<T, F>(checked_types<F>());
    else return first_as_self<T>(checked_types<F>());
}

template <class R, class T, class... Args> T *self_of(Types<R, Self<T>, Args...>);

// The type with which a getter is called: const, if it is known to take that.
template <class T, class Get> auto getter_self() {
    if constexpr (std::is_member_object_pointer_v<Get>) return static_cast<const T *>(nullptr);
    else if constexpr (has_types<Get>) return decltype(self_of(types_of_method<T, Get>()))();
    else return static_cast<T *>(nullptr);
}

// How far `part(object)` lies into a T. That reads nothing, so no T is made.
template <class T, class Part> size_t offset_in(Part part) {
    T *room = std::allocator<T>().allocate(1);
    const size_t offset =
        reinterpret_cast<uintptr_t>(part(room)) - reinterpret_cast<uintptr_t>(room);
    std::allocator<T>().deallocate(room, 1);
    return offset;
}

template <class T, class... Args> T construct(Args &&...args) {
    if constexpr (std::is_constructible_v<T, Args...>) return T(std::forward<Args>(args)...);
    else return T{std::forward<Args>(args)...};
}

template <class T> constexpr bool is_unique = false;
template <class T, class Deleter>
constexpr bool is_unique<std::unique_ptr<T, Deleter>> =
    form_of<std::unique_ptr<T, Deleter>> != Form::object;

template <class T, class = void> constexpr bool has_equality = false;
template <class T>
constexpr bool
    has_equality<T, std::void_t<decltype(std::declval<const T &>() == std::declval<const T &>())>> =
        true;

template <class All, class = void> constexpr bool has_const_subscript = false;
template <class All>
constexpr bool has_const_subscript<All, std::void_t<decltype(std::declval<const All &>()[0])>> =
    true;

template <class T, class = void> constexpr bool has_size = false;
template <class T>
constexpr bool has_size<T, std::void_t<decltype(std::declval<const T &>().size())>> = true;

template <class Base, class T, class = void> constexpr bool is_virtual_base = true;
template <class Base, class T>
constexpr bool
    is_virtual_base<Base, T, std::void_t<decltype(static_cast<T *>(std::declval<Base *>()))>> =
        false;

// A method may have given scripts a raw pointer to the old object, which Lua then comes to share.
template <class T>
Result<> assign_shared(const Lua &lua, std::shared_ptr<T> &field, std::shared_ptr<T> value) {
    if (field && !has_builder(lua, type_id<std::shared_ptr<T>>) &&
        !lb_object_is_none(lua.weak<std::remove_const_t<T>>(*field).raw)) {
        if (auto shared = attempt([&] { return lua.value(field); }); !shared) return shared.error();
    }
    return field = std::move(value), Result<>();
}

// What every builder has. `Derived` is the builder itself.
template <class Derived> class Statics {
public:
    // A function without `self`, or an operator such as `__add`. Several of one name are overloads.
    template <class F, class... More>
    Derived &function(const char *name, F body, More &&...options) {
        return add(name, 0, detail::bind(builder_.lua, std::move(body), checked_types<F>()),
                   options...);
    }

    // A value that never changes.
    template <class T> Derived &constant(const char *name, T value) {
        if constexpr (std::is_same_v<T, bool>) builder_.add_constant(name, lb_boolean(value));
        else if constexpr (std::is_floating_point_v<T>)
            builder_.add_constant(name, lb_number(value));
        else if constexpr (std::is_integral_v<T> && (std::is_signed_v<T> || sizeof(T) < 8))
            builder_.add_constant(name, lb_integer(value));
        else
            add(name, LB_GETTER, detail::bind(builder_.lua, [value] { return value; }, Types<T>()));
        return self();
    }

    // A static or global variable, as in `Host.Actor.Count`. Scripts read a struct as a read-only
    // copy.
    template <class T, class... More>
    Derived &variable(const char *name, T *address, More &&...more) {
        Options options(builder_.lua);
        (options.add(more), ...);
        if (!builder_.check_field_options(name, options)) return self();
        const bool is_read_only = options.has(Option::read_only);
        options.all.clear();
        if constexpr (form_of<T> == Form::object) options.add(lasting);
        warn_of_table<T>(name);
        if (is_read_only) builder_.add_function(name, LB_GETTER, getter<const T>(address), options);
        else builder_.add_function(name, LB_GETTER, getter<T>(address), options);
        if constexpr (!std::is_const_v<T> && !borrows<T> && !is_unique<T> &&
                      (form_of<T> != Form::object || std::is_trivially_copy_assignable_v<T>)) {
            if (!is_read_only)
                add(name, LB_SETTER,
                    detail::bind(
                        builder_.lua, [address](T value) { *address = std::move(value); },
                        Types<void, T>()));
        }
        return self();
    }

    // The text that editors show.
    Derived &doc(const char *text) { return builder_.type.doc = builder_.keep(text), self(); }

    // Registers the type.
    Outcome<> define() { return builder_.define(); }

protected:
    Statics(const Lua &lua, const TypeId *id, std::string name, uint32_t category)
        : builder_(lua, id, std::move(name), category) {}

    Derived &self() { return static_cast<Derived &>(*this); }

    template <class... More>
    Derived &add(const char *name, uint32_t flags, Binding binding, More &...more) {
        if constexpr (sizeof...(More) == 0) {
            builder_.add_function(name, flags, binding);
        } else {
            std::unique_ptr<Callback> owned(binding.callback);
            Options options(builder_.lua);
            (options.add(more), ...);
            builder_.add_function(name, flags, {owned.release(), binding.thunk, binding.signature},
                                  options);
        }
        return self();
    }

    template <class T> void warn_of_table(const char *name) {
        if constexpr (form_of<T> == Form::converted || form_of<T> == Form::converted_or_object) {
            if (is_table(shown<T>(builder_.lua))) builder_.warn_of_copy(name);
        }
    }

    Builder builder_;

private:
    template <class T> Binding getter(T *address) {
        return detail::bind(builder_.lua, [address]() -> T & { return *address; }, Types<T &>());
    }
};

// What classes and structs both have.
template <class Derived, class T> class Members : public Statics<Derived> {
public:
    // A method: a member function, or a function that takes a T & first. Several of one name are
    // overloads. The name of a metamethod, such as `__add` or `__index`, makes an operator.
    template <class F, class... More> Derived &method(const char *name, F body, More &&...options) {
        return this->add(name, LB_METHOD,
                         detail::bind(builder_.lua, std::move(body), types_of_method<T, F>()),
                         options...);
    }

    // Lets scripts call `Host.Name(args)`, through a function that returns the new value or object.
    template <class F, class... More> Derived &factory(F make, More &&...options) {
        return this->add("new", LB_CONSTRUCTOR,
                         detail::bind(builder_.lua, std::move(make), checked_types<F>()),
                         options...);
    }

    // A data member, in place: what scripts change in a struct, a container or an object here, they
    // change in this. A pointer keeps alive what a script assigns to it.
    template <class M, class Owner, class... More>
    Derived &field(const char *name, M Owner::*member, More &&...more) {
        static_assert(
            std::is_convertible_v<M Owner::*, M T::*> && !std::is_function_v<M>,
            "this is no data member of the class; bind that of a virtual base in the base");
        using Plain = std::remove_cv_t<M>;
        using Element = std::remove_all_extents_t<Plain>;
        Options options(builder_.lua);
        (options.add(more), ...);
        if constexpr (is_unique<Plain> || (borrows<Element> && form_of<Element> != Form::pointer)) {
            // A script could not say how long what it assigns is to live.
            this->template warn_of_table<Plain>(name);
            if (!builder_.check_field_options(name, options)) return this->self();
            options.all.clear();
            const auto get = [member](const T &object) -> const M & { return object.*member; };
            builder_.add_function(
                name, LB_METHOD | LB_GETTER,
                detail::bind(builder_.lua, decltype(get)(get), Types<const M &, Self<const T>>()),
                options);
        } else if constexpr (is_shared<Plain>) {
            if (!builder_.check_field_options(name, options)) return this->self();
            const bool is_read_only = options.has(Option::read_only);
            options.all.clear();
            const auto get = [member](const T &object) { return object.*member; };
            builder_.add_function(
                name, LB_METHOD | LB_GETTER,
                detail::bind(builder_.lua, decltype(get)(get), Types<Plain, Self<const T>>()),
                options);
            if constexpr (!std::is_const_v<M>) {
                const auto set = [member](T &object, Lua &lua, Plain value) {
                    return detail::assign_shared(lua, object.*member, std::move(value));
                };
                if (!is_read_only)
                    this->add(name, LB_METHOD | LB_SETTER,
                              detail::bind(builder_.lua, decltype(set)(set),
                                           Types<Result<>, Self<T>, Lua &, Plain>()));
            }
        } else {
            static_assert(!std::is_array_v<M> || !borrows<Element>,
                          "bind an array of pointers through a method");
            Field it = describe_field<Plain, M>(member);
            it.is_const = std::is_const_v<M>;
            if constexpr (!std::is_array_v<M> && form_of<M> == Form::pointer) {
                it.id = &type_id<std::remove_const_t<std::remove_pointer_t<Plain>>>;
                it.is_pointer = true,
                it.is_pointer_to_const = std::is_const_v<std::remove_pointer_t<Plain>>;
            } else if constexpr (std::is_array_v<M> || form_of<M> != Form::object) {
                it.stored = stored<Plain>, it.holds_objects = holds_objects<Plain>,
                it.gives_tables = gives_tables<Plain>;
            }
            builder_.add_field(name, it, options);
        }
        return this->self();
    }

    // A data member, or a read-only property from a getter. Unlike with field(), scripts read and
    // assign copies of containers and objects, and cannot assign a pointer.
    template <class Get> Derived &property(const char *name, Get get) {
        if constexpr (std::is_member_object_pointer_v<Get>) return member_property(name, get);
        else return property(name, std::move(get), nullptr);
    }

    // A property from a getter and a setter: member functions, or functions that take a T & first.
    template <class Get, class Set, class... More>
    Derived &property(const char *name, Get get, Set set, More &&...options) {
        using Reading = std::remove_pointer_t<decltype(getter_self<T, Get>())>;
        using Place = std::invoke_result_t<Get &, Reading &>;
        using Value = std::decay_t<Place>;
        static_assert(std::is_constructible_v<Value, Place>,
                      "a property gives a copy: bind this with field() or method()");
        this->template warn_of_table<Unwrapped<Value>>(name);
        if constexpr (is_object<Unwrapped<Value>> && !is_shared<Value> && !is_unique<Value>) {
            if (type_of(builder_.lua, type_id<Unwrapped<Value>>)->category == LB_CLASS)
                builder_.warn_of_copy(name);
        }
        auto read = [from = std::move(get)](Reading &object) mutable -> Value {
            return std::invoke(from, object);
        };
        this->add(name, LB_METHOD | LB_GETTER,
                  detail::bind(builder_.lua, std::move(read), Types<Value, Self<Reading>>()));
        if constexpr (!std::is_null_pointer_v<Set>) {
            using Taken = Unwrapped<Value>;
            using Answer = decltype(std::invoke(set, std::declval<T &>(), std::declval<Taken>()));
            using R = std::conditional_t<std::is_same_v<Answer, Result<>>, Answer, void>;
            auto write = [to = std::move(set)](T &object, Taken value) mutable {
                return static_cast<R>(std::invoke(to, object, std::move(value)));
            };
            this->add(name, LB_METHOD | LB_SETTER,
                      detail::bind(builder_.lua, std::move(write), Types<R, Self<T>, Taken>()),
                      options...);
        } else {
            static_assert(sizeof...(More) == 0, "the options of a property are for its setter");
        }
        return this->self();
    }

    // For a T that has size() and operator[]: `a[i]`, `#a` and `ipairs`, counted from 1 and
    // checked.
    Derived &subscript() {
        using Place = decltype(std::declval<T &>()[0]);
        using Value = std::decay_t<Place>;
        static_assert(has_size<T>,
                      "this has no size(): bind `__index`, `__newindex` and `__len` as methods");
        this->template warn_of_table<Value>("__index");
        const auto has = [](const T &all, int64_t number) {
            return number >= 1 &&
                   static_cast<uint64_t>(number) <= static_cast<uint64_t>(all.size());
        };
        using Index = decltype(std::declval<const T &>().size());
        method("__len", [](const T &all) { return all.size(); });
        subscript_reads<T>(has);
        if constexpr (has_const_subscript<T>) subscript_reads<const T>(has);
        if constexpr (std::is_assignable_v<Place, Value> && std::is_reference_v<Place> &&
                      !borrows<Value> && !is_unique<Value> &&
                      (form_of<Value> != Form::object ||
                       std::is_trivially_copy_assignable_v<Value>)) {
            method("__newindex", [has](T &all, int64_t number, Value value) {
                if (!has(all, number))
                    return Result<>(Error(LB_ERROR_CONVERSION, "the index is out of range"));
                return all[static_cast<Index>(number - 1)] = std::move(value), Result<>();
            });
        }
        return this->self();
    }

protected:
    using Statics<Derived>::builder_;

    Members(const Lua &lua, std::string name, uint32_t category)
        : Statics<Derived>(lua, &type_id<T>, std::move(name), category) {}

private:
    template <class All, class Has> void subscript_reads(Has has) {
        using Place = decltype(std::declval<All &>()[0]);
        using Index = decltype(std::declval<const T &>().size());
        method("__index", [has](All &all, int64_t number) {
            if constexpr (std::is_reference_v<Place> && is_unique<std::decay_t<Place>>) {
                return has(all, number) ? all[static_cast<Index>(number - 1)].get() : nullptr;
            } else if constexpr (std::is_reference_v<Place> && form_of<Place> == Form::object) {
                return has(all, number) ? std::addressof(all[static_cast<Index>(number - 1)])
                                        : nullptr;
            } else {
                return has(all, number)
                           ? std::optional<std::decay_t<Place>>(all[static_cast<Index>(number - 1)])
                           : std::nullopt;
            }
        });
    }

    template <class Plain, class M> static Field describe_field(M T::*member) {
        Field it{};
        it.offset = offset_in<T>([member](T *object) { return std::addressof(object->*member); });
        if constexpr (!std::is_array_v<Plain> &&
                      (is_object<Plain> || form_of<Plain> == Form::pointer))
            it.id = &type_id<Plain>, it.shown = shown<Plain>;
        return it;
    }

    template <class M, class Owner> Derived &member_property(const char *name, M Owner::*member) {
        using Value = std::decay_t<M>;
        constexpr bool has_offset =
            std::is_convertible_v<M Owner::*, M T::*> && !std::is_array_v<M>;
        if constexpr (has_offset && (form_of<M> == Form::scalar ||
                                     (form_of<M> == Form::string && !borrows<Value>))) {
            return field(name, member);
        } else {
            if constexpr (has_offset && form_of<M> == Form::object) {
                if (type_of(builder_.lua, type_id<Value>)->category == LB_STRUCT)
                    return field(name, member);
            }
            if constexpr (std::is_assignable_v<M &, Value> && !borrows<Value>) {
                return property(name, member, [member](T &object, Value value) {
                    object.*member = std::move(value);
                });
            } else {
                return property(name, member, nullptr);
            }
        }
    }
};

} // namespace detail
LB_END_

#endif // LUA_BRIDGE_MEMBERS_HPP
