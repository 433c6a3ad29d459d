// Part of lua_bridge.hpp: functions and classes.
//
// The library converts the arguments before a thunk starts, and raises after it has returned, so
// no longjmp crosses a C++ frame. Every thunk runs under lb::guard, so no exception leaves one.

#ifndef LUA_BRIDGE_BIND_HPP
#define LUA_BRIDGE_BIND_HPP

#include <functional>
#include <list>

#include "convert.hpp"

namespace lb {
namespace detail {

// One place in a parameter buffer, with room for any Raw.
union Slot {
    lb_value value;
    lb_string string;
    lb_array array;
};

template <class T> constexpr bool is_env = std::is_same_v<std::decay_t<T>, Lua>;

template <class T> decltype(auto) argument(Lua &lua, Slot &slot) {
    using C = ConvertOf<std::conditional_t<is_env<T>, Ref, T>>;
    if constexpr (is_env<T>) return (lua);
    else return C::load(lua, *reinterpret_cast<typename C::Raw *>(&slot));
}

template <class T> constexpr bool is_vector = false;
template <class T> constexpr bool is_vector<std::vector<T>> = true;
template <class T> constexpr bool is_optional = false;
template <class T> constexpr bool is_optional<std::optional<T>> = true;

// A copy that converts as `value` does. Objects stand for their addresses.
template <class T> auto snapshot(const T &value) {
    if constexpr (is_vector<T>) {
        using Element = typename T::value_type;
        std::vector<decltype(snapshot(std::declval<Element>()))> copy;
        for (const Element &element : value) copy.push_back(snapshot(element));
        return copy;
    } else if constexpr (is_optional<T>) {
        return value ? std::optional(snapshot(*value)) : std::nullopt;
    } else if constexpr (std::is_same_v<typename Convert<T>::Raw, lb_object>) {
        if constexpr (std::is_pointer_v<T>) return value;
        else return std::addressof(value);
    } else if constexpr (std::is_convertible_v<T, const char *> && std::is_pointer_v<T>) {
        return value ? std::optional<std::string>(value) : std::nullopt;
    } else if constexpr (std::is_same_v<T, std::string_view>) {
        return std::string(value);
    } else {
        return value;
    }
}

// Converting a result can run a finalizer, and so a script that frees what the result borrows.
template <class Declared, class Value> decltype(auto) detached(Value &&value) {
    if constexpr (std::is_lvalue_reference_v<Declared> || ConvertOf<Declared>::borrows) {
        return snapshot(value);
    } else {
        return std::forward<Value>(value);
    }
}

// How a value goes back to Lua. Most go as `any`, whose handle keeps new objects alive.
template <class T, class Plain = std::decay_t<T>> struct Output {
    static constexpr bool is_direct =
        std::is_arithmetic_v<Plain> || std::is_same_v<Plain, std::string>;

    static std::string spelling(const Access &lua) {
        if constexpr (is_direct) {
            return Convert<Plain>::spelling(lua);
        } else if constexpr (std::is_same_v<typename Convert<Plain>::Raw, lb_object>) {
            return "any<" + lua.class_entry<std::remove_pointer_t<Plain>>().name + ">";
        } else {
            return "any";
        }
    }

    template <class Value> static void store(const Access &lua, void *slot, Value &&value) {
        if constexpr (std::is_arithmetic_v<Plain>) {
            *static_cast<Plain *>(slot) = value;
        } else if constexpr (is_direct) {
            check(lb_string_set(static_cast<lb_string *>(slot), str(value)));
        } else {
            const Ref borrowed = input(lua, std::forward<Value>(value));
            check(lb_value_copy(lua.raw(), borrowed.raw(), static_cast<lb_value *>(slot)));
        }
    }

    // Reads what a script assigns to a property of this spelling.
    static Plain load(const Access &lua, void *slot) {
        using C = Convert<Plain>;
        if constexpr (is_direct) return C::load(lua, *static_cast<typename C::Raw *>(slot));
        else return convert<Plain>(lua, *static_cast<lb_value *>(slot));
    }
};

// A descriptor's `data`, with the strings that the descriptor points to.
struct Callback {
    explicit Callback(const Lua &env) : lua(env) {}
    virtual ~Callback() = default;

    const char *keep(std::string text) { return strings.emplace_back(std::move(text)).c_str(); }
    static void finalize(void *data) noexcept { delete static_cast<Callback *>(data); }

    Lua lua;
    std::list<std::string> strings;
};

// The parameters of a function, a member function or a lambda.
template <class R, class... Args> struct Signature {};
template <class R, class... Args> Signature<R, Args...> signature(R (*)(Args...));
template <class R, class C, class... Args> Signature<R, Args...> signature(R (C::*)(Args...));
template <class R, class C, class... Args> Signature<R, Args...> signature(R (C::*)(Args...) const);
template <class F> auto signature(const F &) -> decltype(signature(&F::operator()));

template <class R, class Self, class... Args>
Signature<R, Args...> without_self(Signature<R, Self, Args...>);

// A function, or with a `Self` a method. Its buffer has the arguments and then the results.
template <class Self, class F, class Shape> struct Function;
template <class Self, class F, class R, class... Args>
struct Function<Self, F, Signature<R, Args...>> final : Callback {
    using Tuple = typename Results<R>::Tuple;
    static constexpr size_t arity = sizeof...(Args), result_count = std::tuple_size_v<Tuple>;
    static constexpr std::make_index_sequence<arity> each_argument{};
    static constexpr std::make_index_sequence<result_count> each_result{};

    Function(const Lua &env, F f) : Callback(env), function(std::move(f)) {}

    lb_function describe(const char *name, uint32_t flags) {
        add_params(each_argument, each_result);
        constexpr size_t size = (arity + result_count) * sizeof(Slot);
        return {sizeof(lb_function), name ? keep(name) : nullptr, flags, thunk, params.data(),
                params.size(), size, nullptr, static_cast<Callback *>(this), finalize};
    }

    std::vector<lb_param> params;

private:
    template <size_t I> using Result = std::tuple_element_t<I, Tuple>;

    void add(std::string name, std::string type, size_t slot, uint32_t mode) {
        params.push_back({sizeof(lb_param), keep(std::move(name)), keep(std::move(type)),
                          slot * sizeof(Slot), mode, nullptr});
    }

    template <class T> void add_argument([[maybe_unused]] size_t slot) {
        if constexpr (!is_env<T>) {
            const std::string name = "arg" + std::to_string(params.size() + 1);
            add(name, ConvertOf<T>::spelling(lua), slot, LB_IN);
        }
    }

    template <size_t... A, size_t... I>
    void add_params(std::index_sequence<A...>, std::index_sequence<I...>) {
        (add_argument<Args>(A), ...);
        (add("result" + std::to_string(I + 1),
             Output<Result<I>>::spelling(lua), arity + I, I ? LB_OUT : LB_RETURN),
         ...);
    }

    template <class Value, size_t... I>
    void store([[maybe_unused]] Slot *slots, Value &&value, std::index_sequence<I...>) {
        if constexpr (std::is_same_v<R, Tuple>) {
            std::tuple<decltype(detached<Result<I>>(std::get<I>(std::forward<Value>(value))))...>
                all{detached<Result<I>>(std::get<I>(std::forward<Value>(value)))...};
            (Output<Result<I>>::store(lua, slots + I, std::get<I>(std::move(all))), ...);
        } else {
            Output<R>::store(lua, slots, detached<R>(std::forward<Value>(value)));
        }
    }

    // The results are stored while the arguments live, since they may borrow from those.
    template <class... Values> void invoke([[maybe_unused]] Slot *slots, Values &&...values) {
        if constexpr (std::is_void_v<R>) {
            std::invoke(function, std::forward<Values>(values)...);
        } else {
            store(slots + arity, std::invoke(function, std::forward<Values>(values)...),
                  each_result);
        }
    }

    template <size_t... A>
    void run([[maybe_unused]] void *self, Slot *slots, std::index_sequence<A...>) {
        if constexpr (std::is_void_v<Self>) invoke(slots, argument<Args>(lua, slots[A])...);
        else invoke(slots, *static_cast<Self *>(self), argument<Args>(lua, slots[A])...);
    }

    static lb_status thunk(lb_env *, void *self, void *buffer, void *data) noexcept {
        auto *callback = static_cast<Function *>(static_cast<Callback *>(data));
        return guard([&] { callback->run(self, static_cast<Slot *>(buffer), each_argument); });
    }

    F function;
};

template <class F> auto bind(const Lua &lua, F body) {
    using Bound = Function<void, F, decltype(signature(body))>;
    return std::make_unique<Bound>(lua, std::move(body));
}

// A property; `Set` is std::nullptr_t if it is read-only.
template <class Self, class Get, class Set> struct Property final : Callback {
    using Value = std::decay_t<std::invoke_result_t<Get &, Self &>>;

    Property(const Lua &env, Get getter, Set setter)
        : Callback(env), get(std::move(getter)), set(std::move(setter)) {}

    lb_property describe(const char *name) {
        lb_thunk setter = nullptr;
        if constexpr (!std::is_null_pointer_v<Set>) setter = write;
        const char *type = keep(Output<Value>::spelling(lua));
        return {sizeof(lb_property), name ? keep(name) : nullptr, type, 0, 0, read, setter,
                nullptr, static_cast<Callback *>(this), finalize};
    }

private:
    static Property &of(void *data) {
        return *static_cast<Property *>(static_cast<Callback *>(data));
    }

    static lb_status read(lb_env *, void *self, void *slot, void *data) noexcept {
        return guard([&] {
            Value copy = std::invoke(of(data).get, *static_cast<Self *>(self));
            Output<Value>::store(of(data).lua, slot, detached<Value>(std::move(copy)));
        });
    }

    static lb_status write(lb_env *, void *self, void *slot, void *data) noexcept {
        return guard([&] {
            std::invoke(of(data).set, *static_cast<Self *>(self),
                        Output<Value>::load(of(data).lua, slot));
        });
    }

    Get get;
    Set set;
};

// Lua owns only what was made as exactly a T, so that needs no virtual destructor.
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdelete-non-virtual-dtor"
#endif
template <class T> void free_object(void *object, void *) noexcept {
    guard([&] { delete static_cast<T *>(object); });
}
#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif

} // namespace detail

template <class F> Ref Lua::function(F body, const char *name) const {
    auto bound = detail::bind(*this, std::move(body));
    const lb_function descriptor = bound->describe(name, 0);
    lb_value result;
    check(lb_function_new(env_, &descriptor, &result));
    static_cast<void>(bound.release());
    return {*this, result};
}

template <class F> void Lua::define(const char *name, F body) const {
    auto bound = detail::bind(*this, std::move(body));
    const lb_function descriptor = bound->describe(name, 0);
    check(lb_define_function(env_, &descriptor));
    static_cast<void>(bound.release());
}

// Builds `Host.Name` for the class T, up to define(). Members can use a class once its builder
// is made, so make both builders first if two classes use each other.
template <class T> class Class {
public:
    Class(const Lua &lua, std::string name) : lua_(lua) {
        detail::ClassName &entry = (*lua_.classes_)[typeid(T)];
        if (entry.is_defined) {
            throw Error(LB_ERROR_DEFINITION,
                        name + ": its C++ class is '" + entry.name + "' already");
        }
        entry.name = std::move(name);
    }

    // Derives it from a class that is defined.
    template <class Base> Class &base() {
        static_assert(std::is_base_of_v<Base, T>, "it is no base of this class");
        using NotVirtual [[maybe_unused]] = decltype(static_cast<T *>(std::declval<Base *>()));
        type_.base = lua_.class_name<Base>();
        T *room = std::allocator<T>().allocate(1);
        Base *part = room;
        type_.base_offset = reinterpret_cast<uintptr_t>(part) - reinterpret_cast<uintptr_t>(room);
        std::allocator<T>().deallocate(room, 1);
        return *this;
    }

    // Lets scripts call `Host.Name(args)`, for an object that Lua owns.
    template <class... Args> Class &constructor() {
        auto bound = detail::bind(lua_, [](Lua &lua, Args... args) {
            return detail::Convert<T>::make(lua, std::forward<Args>(args)...);
        });
        const lb_function descriptor = bound->describe("new", LB_CONSTRUCTOR);
        bound->params.back().type = bound->keep(detail::Output<T>::spelling(lua_));
        return add(functions_, descriptor, std::move(bound));
    }

    // A data member, or a read-only property from a getter. Scripts read and assign copies. A
    // member is read-only if it is const, or could dangle, as a pointer or a view could.
    template <class Get> Class &property(const char *name, Get get) {
        using Place = std::invoke_result_t<Get &, T &>;
        using Value = std::decay_t<Place>;
        if constexpr (std::is_member_object_pointer_v<Get> && std::is_assignable_v<Place, Value> &&
                      !detail::borrows<Value>) {
            const auto set = [get](T &self, Value value) { self.*get = std::move(value); };
            return property(name, get, set);
        } else {
            return property(name, std::move(get), nullptr);
        }
    }

    // A property from a getter and a setter: member functions, or functions that take a T & first.
    template <class Get, class Set> Class &property(const char *name, Get get, Set set) {
        using Bound = detail::Property<T, Get, Set>;
        auto bound = std::make_unique<Bound>(lua_, std::move(get), std::move(set));
        const lb_property descriptor = bound->describe(name);
        return add(properties_, descriptor, std::move(bound));
    }

    // A method: a member function, or a function that takes a T & first.
    template <class F> Class &method(const char *name, F body) {
        using Shape = decltype(detail::signature(body));
        if constexpr (std::is_member_function_pointer_v<F>) {
            return add_method<Shape>(name, body);
        } else {
            return add_method<decltype(detail::without_self(Shape()))>(name, std::move(body));
        }
    }

    // A function without `self`, or an operator such as `__add`.
    template <class F> Class &function(const char *name, F body) {
        auto bound = detail::bind(lua_, std::move(body));
        const lb_function descriptor = bound->describe(name, 0);
        return add(functions_, descriptor, std::move(bound));
    }

    // Registers the class.
    void define() {
        detail::ClassName &entry = lua_.classes_->at(typeid(T));
        type_.size = sizeof type_;
        type_.name = entry.name.c_str();
        type_.category = LB_CLASS;
        type_.value_size = sizeof(T);
        type_.value_align = alignof(T);
        type_.properties = properties_.data();
        type_.property_count = properties_.size();
        type_.functions = functions_.data();
        type_.function_count = functions_.size();
        if constexpr (std::is_destructible_v<T> && !std::is_abstract_v<T>) {
            type_.free_object = detail::free_object<T>;
        }
        check(lb_define(lua_.raw(), &type_));
        entry.is_defined = true;
        for (auto &callback : callbacks_) static_cast<void>(callback.release());
    }

private:
    template <class Shape, class F> Class &add_method(const char *name, F body) {
        auto bound = std::make_unique<detail::Function<T, F, Shape>>(lua_, std::move(body));
        const lb_function descriptor = bound->describe(name, LB_METHOD);
        return add(functions_, descriptor, std::move(bound));
    }

    template <class Descriptor>
    Class &add(std::vector<Descriptor> &list, const Descriptor &descriptor,
               std::unique_ptr<detail::Callback> callback) {
        callbacks_.push_back(std::move(callback));
        list.push_back(descriptor);
        return *this;
    }

    Lua lua_;
    lb_type type_{};
    std::vector<lb_property> properties_;
    std::vector<lb_function> functions_;
    std::vector<std::unique_ptr<detail::Callback>> callbacks_;
};

} // namespace lb

#endif // LUA_BRIDGE_BIND_HPP
