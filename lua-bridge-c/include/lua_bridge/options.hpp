// Part of lua_bridge.hpp: what a binding can say of a function, after the function itself:
//
//     .method("DestroyBody", &World::DestroyBody, lb::args("body"), lb::destroys<1>)
//
// Arguments are numbered as scripts number them, from 1. The number 0 is `self`.

#ifndef LUA_BRIDGE_OPTIONS_HPP
#define LUA_BRIDGE_OPTIONS_HPP

#include "convert.hpp"

LB_BEGIN_

namespace detail {

struct Option {
    enum Kind {
        out,
        not_null,
        tied_to,
        sibling_of,
        lasting,
        given,
        keeps,
        keeps_last,
        adopts,
        destroys,
        destroys_parts,
        moves_parts,
        overload,
        latent,
        read_only,
    };

    Kind kind;
    size_t argument = 0, keeper = 0;
};

template <size_t Count> struct Names {
    const char *names[Count];
};

template <class... T> struct Defaults {
    std::tuple<T...> values;
};

struct Doc {
    const char *text;
};

// All that the options of one member say.
struct Options {
    explicit Options(const Access &lua) : defaults(lua) {}

    void add(Option option) { all.push_back(option); }
    void add(Doc text) { doc = text.text; }
    template <size_t Count> void add(const Names<Count> &given) {
        names = given.names, name_count = Count;
    }
    template <class... T> void add(const Defaults<T...> &given) {
        std::apply([&](const T &...values) { (detail::write(defaults, T(values)), ...); },
                   given.values);
        default_count += sizeof...(T);
    }

    bool has(Option::Kind kind) const {
        for (const Option &option : all) {
            if (option.kind == kind) return true;
        }
        return false;
    }

    std::vector<Option> all;
    const char *doc = nullptr, *const *names = nullptr;
    size_t name_count = 0, default_count = 0;
    Writer defaults;
};

} // namespace detail

// Names the arguments, for messages and editors.
template <class... T> detail::Names<sizeof...(T)> args(const T &...names) { return {{names...}}; }

// The values that nil, or leaving them off, selects for the last arguments.
template <class... T> detail::Defaults<T...> defaults(T... values) {
    return {{std::move(values)...}};
}

// The text that editors show.
inline detail::Doc doc(const char *text) { return {text}; }

// The argument only comes back, after the result. Without this, an `int &` goes both ways.
template <size_t Argument> inline constexpr detail::Option out{detail::Option::out, Argument};

// No argument that is a pointer takes nil.
inline constexpr detail::Option not_null{detail::Option::not_null};

// A pointer or reference in the result lives as long as this argument. For a method it is `self`.
// An object that Lua comes to own, such as an iterator, keeps the argument alive instead.
template <size_t Argument>
inline constexpr detail::Option tied_to{detail::Option::tied_to, Argument};

// The same for a result that belongs to what this argument belongs to, as the next node of a list
// does.
template <size_t Argument = 0>
inline constexpr detail::Option sibling_of{detail::Option::sibling_of, Argument};

// A pointer or reference in the result lives until Lua::release, or until the env closes.
inline constexpr detail::Option lasting{detail::Option::lasting};

// The result is a pointer from `new`, which Lua is to delete.
inline constexpr detail::Option given{detail::Option::given};

// `self`, the new object or another argument stores a pointer to this argument, and so keeps it
// alive. A std::unique_ptr argument stays usable, as a part of the keeper.
template <size_t Argument, size_t Keeper = 0>
inline constexpr detail::Option keeps{detail::Option::keeps, Argument, Keeper};

// The same for a setter: it lets go of what the last call gave it.
template <size_t Argument, size_t Keeper = 0>
inline constexpr detail::Option keeps_last{detail::Option::keeps_last, Argument, Keeper};

// The call moves this argument under `self` or another argument, to which it is then tied.
template <size_t Argument, size_t Parent = 0>
inline constexpr detail::Option adopts{detail::Option::adopts, Argument, Parent};

// The call frees this argument. Scripts then find it, and what is tied to it, "released".
template <size_t Argument>
inline constexpr detail::Option destroys{detail::Option::destroys, Argument};

// The call may move or free some of what is tied to this argument, as std::vector::push_back does.
template <size_t Argument = 0>
inline constexpr detail::Option moves_parts{detail::Option::moves_parts, Argument};

// The call frees all that is tied to this argument, other than its fields.
template <size_t Argument = 0>
inline constexpr detail::Option destroys_parts{detail::Option::destroys_parts, Argument};

// For Lua::define: the function shares its name with others that say so. Members always may.
inline constexpr detail::Option overload{detail::Option::overload};

// For an overridable function: its override runs as a task, so it may wait.
inline constexpr detail::Option latent{detail::Option::latent};

// For a field or a variable: scripts cannot assign it, or anything inside it.
inline constexpr detail::Option read_only{detail::Option::read_only};

// Picks one of the overloads of a function or a method: `lb::pick<void(float)>(&Shape::Scale)`.
template <class F> constexpr F *pick(F *function) { return function; }
template <class F, class Class> constexpr auto pick(F Class::*method) { return method; }

LB_END_

#endif // LUA_BRIDGE_OPTIONS_HPP
