// Part of lua_bridge.hpp: what an env knows of each C++ type.

#ifndef LUA_BRIDGE_REGISTRY_HPP
#define LUA_BRIDGE_REGISTRY_HPP

#include <list>
#include <memory>
#include <typeindex>
#include <unordered_map>
#include <vector>

#include "error.hpp"

#if defined(__cpp_rtti) || defined(_CPPRTTI)
#define LB_RTTI_ 1
#else
#define LB_RTTI_ 0
#endif

LB_BEGIN_
namespace detail {

// Stands for one C++ type. Each shared library may have its own, and then `info` joins them.
struct TypeId {
    // Gives a text that has the type's name in it.
    const char *(*signature)();
    const std::type_info *info;
};

template <class T> const char *signature_with() {
#ifdef _MSC_VER
    return __FUNCSIG__;
#else
    return __PRETTY_FUNCTION__;
#endif
}

#if LB_RTTI_
template <class T> inline TypeId type_id{signature_with<T>, &typeid(T)};
#else
template <class T> inline TypeId type_id{signature_with<T>, nullptr};
#endif

// The type as the compiler spells it.
LB_COLD_ inline std::string_view cpp_name(const TypeId &id) {
    const std::string_view text = id.signature(), sample = signature_with<double>();
    const size_t before = sample.rfind("double"), after = sample.size() - before - 6;
    return text.substr(before, text.size() - before - after);
}

using Cast = void *(*)(void *);
using Free = void (*)(void *);

template <class T, class = void> constexpr bool can_delete = false;

// Lua frees only what was made as exactly a T, or as a smart pointer would.
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdelete-non-virtual-dtor"
#endif
template <class T>
constexpr bool can_delete<T, std::void_t<decltype(delete std::declval<T *>())>> = true;

template <class T> void destroy(void *object) noexcept {
    LB_TRY_ {
        delete static_cast<T *>(object);
    } LB_CATCH_()
}
#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif

// Something that the library owns through a descriptor's `data`.
struct Data {
    virtual ~Data() = default;
    static void finalize(void *data) noexcept { delete static_cast<Data *>(data); }
};

// An overridable function or a delegate, prepared for lb_dispatch.
struct Event {
    std::string name;
    uint32_t flags = 0;
    lb_handle handle = 0;
    size_t arity = 0;
    // A bit for each parameter that comes back, and for each of those that does not go in.
    uint64_t outs = 0, only_outs = 0;
    bool has_result = false;
};

struct Type;

// One class's link to a base, or to a derived class. A cast down gives null if it does not apply.
struct Relative {
    Type *type;
    Cast cast;
    // Says whether a cast down applies, for a class that has no RTTI.
    bool (*is_derived)(void *object, void (*test)());
    void (*test)();
};

// A pointer field, whose object a copy must keep too.
struct PointerField {
    size_t offset;
    Type *target;
};

struct Type {
    const TypeId *id = nullptr;
    // The name and the LB_ category that its builder gave it, if it has had one.
    std::string name;
    uint32_t category = 0;
    bool is_defined = false;
    std::vector<Relative> bases, derived;
    std::list<Event> events;
    // Its own, and those of its fields.
    std::vector<PointerField> pointers;
    // A struct's layout, and what makes and frees a copy of it.
    uint32_t size = 0, align = 0;
    void *(*copy)(const void *) = nullptr;
    Free free = nullptr;
    // The library's names for a type that converts: as a field, and as a parameter for each Nil.
    std::string stored, parameters[3];
};

struct Registry {
    std::list<Type> types;
    std::unordered_map<const TypeId *, Type *> by_id;
    // How many types of its own this header has defined.
    size_t serial = 0;
    // How many of the user's conversions are running, each inside the last.
    int depth = 0;
    // A script has asked for this object's own body of this function, so its next dispatch is none.
    const Event *bypassed = nullptr;
    const void *bypassed_object = nullptr;
};

// An env, and what it knows of C++ types.
class Access {
public:
    // The env, for the functions of lua_bridge.h.
    lb_env *raw() const noexcept { return env_; }

    // The name of a class that is defined.
    template <class T> Outcome<const char *> class_name() const;

protected:
    friend Registry *registry_of(const Access &lua) { return lua.registry_.get(); }

    lb_env *env_ = nullptr;
    std::shared_ptr<Registry> registry_;
};

Registry *registry_of(const Access &lua);

LB_COLD_ inline Type &add_type(Registry &registry, const TypeId &id) {
    for (Type &type : registry.types) {
        if (id.info && type.id->info && *id.info == *type.id->info) return type;
    }
    registry.types.emplace_back().id = &id;
    return registry.types.back();
}

// The record of a type, which starts empty. Null, with an error, if there is no env.
inline Type *type_of(const Access &lua, const TypeId &id) {
    Registry *registry = registry_of(lua);
    if (!registry) return fail(LB_ERROR_USAGE, {"this lb::Ref is of no env"}), nullptr;
    Type *&type = registry->by_id[&id];
    return type ? type : type = &add_type(*registry, id);
}

// The record of a type whose builder has begun. Otherwise null, with an error.
LB_COLD_ inline Type *named_type(const Access &lua, const TypeId &id) {
    Type *type = type_of(lua, id);
    if (!type || type->category) return type;
    fail(LB_ERROR_UNKNOWN, {"no lb::Class, lb::Struct or lb::Enum is for ", cpp_name(id)});
    return nullptr;
}

// Like named_type, once it is defined. Only then is its name sure not to be another type's.
inline Type *defined_type(const Access &lua, const TypeId &id) {
    Type *type = type_of(lua, id);
    if (!type || type->is_defined) return type;
    if (named_type(lua, id)) fail(LB_ERROR_UNKNOWN, {"the type '", type->name, "' is not defined"});
    return nullptr;
}

template <class T> Outcome<const char *> Access::class_name() const {
    const Type *type = defined_type(*this, type_id<T>);
    if (!type) return failure<const char *>();
    return type->name.c_str();
}

// Whether a type has a builder. One that would convert, such as a std::map, is then a class
// instead.
inline bool has_builder(const Access &lua, const TypeId &id) {
    return registry_of(lua) && type_of(lua, id)->category;
}

// Moves on to the most derived class that is known to be the object's, and to its address.
inline void find_dynamic_type(Type *&type, void *&address) {
    for (size_t next = 0; next < type->derived.size();) {
        const Relative &derived = type->derived[next++];
        if (derived.is_derived && !derived.is_derived(address, derived.test)) continue;
        if (void *whole = derived.cast(address)) type = derived.type, address = whole, next = 0;
    }
}

} // namespace detail
LB_END_

#endif // LUA_BRIDGE_REGISTRY_HPP
