// Part of lua_bridge.hpp: values on their way to Lua.
//
// Making a Lua value can run a finalizer, and so a script that frees what the C++ value borrows.
// So a Writer first notes all of its values, which runs no Lua, and only then makes them.

#ifndef LUA_BRIDGE_WRITER_HPP
#define LUA_BRIDGE_WRITER_HPP

#include <cstring>

#include "registry.hpp"

LB_BEGIN_
namespace detail {

// How long the object of a pointer or an lvalue is good, if scripts do not know it yet.
enum class Lifetime { unknown, lent, part, lasting, given };

// Has an object keep the object of one of its pointer fields, which is `pointer` or soon will be.
inline bool keep_field(lb_env *env, lb_object keeper, lb_object kept, void *field,
                       const void *pointer) {
    // Two bases may each have a field of one name, but not at one address.
    char key[32];
    std::snprintf(key, sizeof key, "%p", field);
    return ok(lb_object_keep(env, keeper, kept, key, true, static_cast<void **>(field), pointer));
}

// Has a new object, which may be a copy, keep the known objects that its fields point to.
inline bool keep_fields(lb_env *env, lb_object keeper, const Type &type, void *address) {
    for (const PointerField &it : type.pointers) {
        void *field = static_cast<char *>(address) + it.offset, *pointer;
        lb_object kept{};
        std::memcpy(&pointer, field, sizeof pointer);
        if (pointer && it.target->is_defined &&
            lb_object_find(env, it.target->name.c_str(), pointer, 0, &kept))
            return false;
        if (!lb_object_is_none(kept) && !keep_field(env, keeper, kept, field, pointer))
            return false;
    }
    for (const Relative &base : type.bases) {
        if (!keep_fields(env, keeper, *base.type, base.cast(address))) return false;
    }
    return true;
}

// Makes a Lua value of something that the writer owns.
using Make = bool (*)(const Access &lua, void *owned, lb_value &result);

class Writer {
public:
    explicit Writer(const Access &env, Lifetime stated = Lifetime::unknown)
        : lua(env), lifetime(stated) {}
    Writer(const Writer &) = delete;
    Writer &operator=(const Writer &) = delete;

    // Ends the loans, and frees what has not become Lua's.
    ~Writer() {
        for (Item &item : items_) {
            if (item.is_lent) lb_object_return(lua.raw(), item.object, LB_LENT);
            if (item.owned) item.free(item.owned);
            if (item.value.ref) lb_release(item.value.ref);
        }
    }

    // Notes an input of the C API that borrows nothing but its handle.
    void plain(lb_value value) {
        Item &item = add(Kind::plain);
        const lb_handle borrowed = std::exchange(value.ref, 0);
        item.value = value;
        if (borrowed && lb_retain(borrowed, &item.value.ref)) has_failed_ = true;
    }

    void integer(int64_t value) { plain(lb_integer(value)); }

    void text(std::string_view bytes) {
        Item &item = add(Kind::plain, destroy<std::string>);
        auto *copy = new std::string(bytes);
        item.owned = copy;
        item.value = lb_str_value(str(*copy));
    }

    // Notes a table. Its keys and values come next, in turn.
    void table(size_t entries) { add(Kind::table).entries = entries; }

    // Takes over something from which `maker` makes the value.
    void custom(void *owned, Free free, Make maker) {
        Item &item = add(Kind::custom, free);
        item.owned = owned;
        item.make = maker;
    }

    // Takes over a new struct, or a new object of exactly that class.
    void value(const TypeId &id, void *owned, Free free) {
        Item &item = add(Kind::value, free);
        item.owned = item.address = owned;
        item.type = find(id);
        item.is_const = item.type && item.type->category == LB_STRUCT ? are_structs_read_only
                                                                      : are_objects_read_only;
    }

    // Notes a pointer or an lvalue. Of a struct it takes a copy, which for a pointer is read-only.
    void reference(const TypeId &id, const void *address, bool is_const, bool is_pointer) {
        if (!address) return plain(lb_nil());
        void *given = lifetime == Lifetime::given ? const_cast<void *>(address) : nullptr;
        Type *type = find(id);
        if (type && type->category == LB_STRUCT) {
            given ? value(id, given, free_given) : value(id, type->copy(address), type->free);
            items_.back().is_const |= is_pointer && !given;
        } else if (given) {
            owner(id, address, is_const, given, free_given, nullptr);
        } else {
            add_object(type, address, is_const);
        }
    }

    // Takes over the smart pointer through which Lua is to own an object.
    void owner(const TypeId &id, const void *address, bool is_const, void *owned, Free free,
               lb_sharing is_shared) {
        Item &item = add_object(find(id), address, is_const);
        item.owned = owned, item.free = free, item.is_shared = is_shared;
        if (item.type && item.type->category == LB_STRUCT) {
            has_failed_ =
                !fail(LB_ERROR_USAGE, {item.type->name, " is copied, as an lb::Struct; "
                                                        "only an lb::Class is in a smart pointer"});
        }
    }

    // Notes that a conversion has failed, with the cause in lb_last_error.
    void give_up() { has_failed_ = true; }

    // Makes the next value. The writer keeps it, and so `result` needs no release.
    bool next(lb_value &result) {
        if (has_failed_) return false;
        Item &item = items_[next_++];
        if (!make(item)) return false;
        if (item.is_const) {
            const lb_handle whole = item.value.ref;
            if (lb_read_only(lua.raw(), item.value, &item.value)) return false;
            lb_release(whole);
        }
        result = item.value;
        return true;
    }

    // Like next, but `result` is an output, with a handle of its own.
    bool next_output(lb_value &result) {
        lb_value made;
        return next(made) && ok(lb_value_copy(lua.raw(), made, &result));
    }

    // A copy, since a script may destroy the object that has the original.
    const Access lua;
    const Lifetime lifetime;
    // For Lifetime::part: LB_MEMBER, LB_SIBLING or 0, and whether a result that Lua owns points
    // into the parent.
    lb_object parent{};
    uint32_t part_flags = 0;
    bool is_pointed_into = false;
    // Has the result of a constructor keep its arguments.
    bool (*keep_arguments)(Writer &writer, lb_object made) = nullptr;
    // For Lifetime::given.
    Free free_given = nullptr;
    // For what a script reads out of a property, where a change to a copy would be lost.
    bool are_structs_read_only = false, are_objects_read_only = false;

private:
    enum class Kind { plain, table, custom, value, object };

    struct Item {
        Kind kind;
        lb_value value;
        void *owned;
        Free free;
        Make make;
        size_t entries;
        Type *type;
        void *address;
        lb_sharing is_shared;
        lb_object object;
        bool is_const, is_lent;
    };

    Item &add(Kind kind, Free free = nullptr) {
        Item &item = items_.emplace_back();
        item.kind = kind, item.free = free;
        return item;
    }

    Item &add_object(Type *type, const void *address, bool is_const) {
        Item &item = add(Kind::object);
        item.type = type, item.address = const_cast<void *>(address), item.is_const = is_const;
        if (type) find_dynamic_type(item.type, item.address);
        return item;
    }

    Type *find(const TypeId &id) {
        Type *type = has_failed_ ? nullptr : defined_type(lua, id);
        has_failed_ = !type;
        return type;
    }

    bool make(Item &item) {
        switch (item.kind) {
        case Kind::plain: return true;
        case Kind::custom: return item.make(lua, item.owned, item.value);
        case Kind::table: return make_table(item);
        case Kind::value: return make_value(item);
        default: return make_object(item);
        }
    }

    bool make_table(Item &table) {
        if (lb_table_new(lua.raw(), &table.value)) return false;
        for (size_t entry = 0; entry < table.entries; entry++) {
            lb_value key, part;
            if (!next(key) || !next(part) || lb_set(lua.raw(), table.value, key, part))
                return false;
        }
        return true;
    }

    bool make_value(Item &item) {
        const char *name = item.type->name.c_str();
        if (item.type->category == LB_STRUCT) {
            return ok(lb_value_copy(lua.raw(), lb_typed(name, item.address), &item.value));
        }
        if (needs_ties(*item.type)) return make_object(item);
        // A call that is refused would not take the object over, so ask first.
        lua_State *state;
        return ok(lb_state(lua.raw(), &state)) &&
               ok(lb_object_give(lua.raw(), name, std::exchange(item.owned, nullptr), &item.value));
    }

    static bool has_pointers(const Type &type) {
        for (const Relative &base : type.bases) {
            if (has_pointers(*base.type)) return true;
        }
        return !type.pointers.empty();
    }

    bool needs_ties(const Type &type) const {
        return keep_arguments || is_pointed_into || has_pointers(type);
    }

    // Has an object keep what it points to, and only then binds it if it `is_unbound`.
    bool tie(Item &item, bool is_unbound) {
        const lb_object made = item.object;
        bool is_ok = keep_fields(lua.raw(), made, *item.type, item.address) &&
                     (!keep_arguments || keep_arguments(*this, made));
        if (is_ok && is_pointed_into && !lb_object_is_none(parent)) {
            // Shown again with a parent, it ends when that moves its parts.
            lb_spawn spawn = spawn_of(item);
            lb_value same{};
            spawn.parent = parent;
            is_ok = ok(lb_object_keep(lua.raw(), made, parent, nullptr, false, nullptr, nullptr)) &&
                    ok(lb_object_show(lua.raw(), &spawn, &same, nullptr));
            lb_release(same.ref);
        }
        if (!is_unbound) return is_ok;
        // After a failure its destructor must run while what it points to lives.
        if (!is_ok || lb_bind_new(lua.raw(), made, nullptr, lb_nil()))
            return lb_object_destroy(lua.raw(), made), false;
        // Scripts know a bound object by its instance.
        const lb_handle unbound = item.value.ref;
        return ok(lb_value_copy(lua.raw(), lb_object_value(made), &item.value)) &&
               ok(lb_release(unbound));
    }

    static lb_spawn spawn_of(const Item &item) {
        lb_spawn spawn{};
        spawn.size = sizeof spawn;
        spawn.class_name = item.type->name.c_str();
        spawn.address = item.address;
        return spawn;
    }

    bool make_object(Item &item) {
        lb_spawn spawn = spawn_of(item);
        const bool is_tied = keep_arguments || (item.owned && needs_ties(*item.type));
        if (item.owned) {
            lb_object known{};
            if (is_tied) lb_object_find(lua.raw(), spawn.class_name, item.address, 0, &known);
            spawn.flags = is_tied && lb_object_is_none(known) ? LB_UNBOUND : 0;
            spawn.owner = std::exchange(item.owned, nullptr);
            spawn.free_owner = item.free;
            spawn.is_shared = item.is_shared;
        } else if (lifetime == Lifetime::lent) {
            spawn.flags = LB_LENT;
        } else if (lifetime == Lifetime::part && !lb_object_is_none(parent)) {
            spawn.parent = parent, spawn.flags = part_flags;
        } else if (lifetime != Lifetime::lasting) {
            spawn.flags = LB_KNOWN;
        }
        const lb_status status = lb_object_show(lua.raw(), &spawn, &item.value, &item.object);
        item.is_lent = ok(status) && spawn.flags == LB_LENT;
        if (ok(status) && is_tied) return tie(item, spawn.flags == LB_UNBOUND);
        if (status != LB_ERROR_UNKNOWN || spawn.flags != LB_KNOWN) return ok(status);
        return fail(status,
                    {"this ", item.type->name,
                     " is not exposed, and nothing says how long it "
                     "lives: use lb::Exposed, or move it; or give the function lb::tied_to, "
                     "lb::lasting or lb::given"});
    }

    std::vector<Item> items_;
    size_t next_ = 0;
    bool has_failed_ = false;
};

// Notes any value that converts: see convert.hpp.
template <class T> void write(Writer &writer, T &&value);

} // namespace detail
LB_END_

#endif // LUA_BRIDGE_WRITER_HPP
