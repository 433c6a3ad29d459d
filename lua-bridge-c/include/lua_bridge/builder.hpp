// Part of lua_bridge.hpp: gathers the members of one type, and defines it.
//
// Nothing here depends on that type, so a program compiles it once.

#ifndef LUA_BRIDGE_BUILDER_HPP
#define LUA_BRIDGE_BUILDER_HPP

#include "function.hpp"

LB_BEGIN_
namespace detail {

// The accessors of a field that is an object, or a pointer to one. `self` comes first in the
// buffer.
struct ObjectField final : Callback {
    ObjectField(const Access &env, const TypeId &of, const TypeId &field, size_t at, bool pointer,
                bool constant)
        : Callback(env), offset(at), is_pointer(pointer), is_const(constant) {
        parameters[0] = parameter<lb_reference>(Role::reference, nullptr, &of);
        parameters[1] = parameter<lb_reference>(Role::pointer, nullptr, &field, constant);
        part_flags = pointer ? 0 : LB_MEMBER;
    }

    static lb_status get(lb_env *, void *self, void *params, void *data) noexcept {
        const ObjectField &it = *static_cast<ObjectField *>(static_cast<Data *>(data));
        char *buffer = static_cast<char *>(params);
        void *address = static_cast<char *>(self) + it.offset;
        if (it.is_pointer) std::memcpy(&address, address, sizeof address);
        LB_TRY_ {
            Output output(it, buffer);
            const bool is_read_only =
                it.is_const || (!it.is_pointer && at<lb_reference>(buffer).is_read_only);
            output.reference(*it.parameters[1].id, address, is_read_only, true);
            return it.finish(buffer, output);
        } LB_CATCH_(return caught())
    }

    static lb_status set(lb_env *env, void *self, void *params, void *data) noexcept {
        const ObjectField &it = *static_cast<ObjectField *>(static_cast<Data *>(data));
        const lb_reference &owner = at<lb_reference>(params),
                           &value =
                               at<lb_reference>(static_cast<char *>(params) + it.slots[1].offset);
        void *field = static_cast<char *>(self) + it.offset;
        if (!keep_field(env, owner.object, value.object, field, value.address))
            return status_of(false);
        return std::memcpy(field, &value.address, sizeof value.address), LB_OK;
    }

    Parameter parameters[2];
    size_t offset;
    bool is_pointer, is_const;
};

// What a builder needs to know of a data member.
struct Field {
    size_t offset;
    bool is_const;
    // The class that it is or points to, if it may be one.
    const TypeId *id;
    bool is_pointer, is_pointer_to_const;
    // The spelling of any other, and whether that has objects inside.
    Spell stored;
    bool (*holds_objects)(const Access &lua), (*gives_tables)(const Access &lua);
    Spell shown;
};

class Builder {
public:
    // `id` is null for a library.
    LB_COLD_ Builder(const Access &env, const TypeId *id, std::string name, uint32_t category)
        : lua(env), name_(std::move(name)) {
        type.size = sizeof type, type.category = category;
        if (!id) return;
        Type *found = type_of(lua, *id);
        if (found->is_defined) {
            check(fail(LB_ERROR_DEFINITION,
                       {name_, ": its C++ class is '", found->name, "' already"}));
        } else {
            record = found, record->name = name_, record->category = category;
        }
    }

    Builder(Builder &&other) = default;
    Builder &operator=(Builder &&other) = default;

    LB_COLD_ ~Builder() {
        if (callbacks_.size() + properties_.size() + constants_.size() && !is_over_ &&
            !std::uncaught_exceptions()) {
            lb_warn(lua.raw(),
                    str(join({name_, " has members, but its builder has had no define()"})));
        }
    }

    // Whether members can be added. Only without exceptions does a builder outlive a failure.
    bool is_open() const { return !error_; }

    // Throws a failure, or keeps the first for `define`.
    LB_COLD_ void check(bool is_ok) {
        if (is_ok || error_) return;
        is_over_ = true;
#if LB_EXCEPTIONS_
        raise();
#else
        error_ = std::make_unique<Error>(Error::last());
#endif
    }

    // It takes over the callback.
    LB_COLD_ void add_function(const char *name, uint32_t flags, Binding binding,
                               Options &options) {
        std::unique_ptr<Callback> callback(binding.callback);
        lb_function function;
        if (!is_open()) return;
        if (!callback->describe(name, flags, binding.thunk, *binding.signature, options, record,
                                function))
            return check(blame({name_}));
        const bool can_share = !(flags & (LB_GETTER | LB_SETTER | LB_MULTICAST | LB_DELEGATE));
        for (lb_function &other : functions_) {
            if (!can_share || !name || !other.name || std::strcmp(other.name, name)) continue;
            if (!(other.flags & (LB_GETTER | LB_SETTER | LB_MULTICAST | LB_DELEGATE)))
                other.flags |= LB_OVERLOAD, function.flags |= LB_OVERLOAD;
        }
        functions_.push_back(function);
        callbacks_.push_back(std::move(callback));
    }

    void add_function(const char *name, uint32_t flags, Binding binding) {
        Options none(lua);
        add_function(name, flags, binding, none);
    }

    LB_COLD_ void add_field(const char *name, const Field &field, const Options &options) {
        if (!is_open() || !check_field_options(name, options)) return;
        bool is_read_only = field.is_const || options.has(Option::read_only);
        const bool is_named = field.id && (!field.stored || has_builder(lua, *field.id));
        Type *named = is_named ? named_type(lua, *field.id) : nullptr;
        if (named && (field.is_pointer || named->category == LB_CLASS))
            return add_object_field(name, field, *named, is_read_only, options.doc);
        const std::string spelling = named ? named->name : is_named ? "" : field.stored(lua);
        if (spelling.empty()) return check(blame({name_, ": ", name ? name : ""}));
        // A method may have given scripts a pointer to an element.
        is_read_only |= !named && field.holds_objects && field.holds_objects(lua);
        if (!named && field.gives_tables(lua)) warn_of_copy(name);
        add_property(name, spelling, field.offset, is_read_only ? LB_READ_ONLY : 0, options.doc);
    }

    LB_COLD_ bool check_field_options(const char *name, const Options &options) {
        const bool is_plain = options.all.size() == options.has(Option::read_only) &&
                              !options.name_count && !options.default_count;
        check(is_plain ||
              fail(LB_ERROR_DEFINITION, {name_, ": ", name ? name : "",
                                         ": a field takes only lb::read_only and lb::doc"}));
        return is_plain;
    }

    LB_COLD_ void add_property(const char *name, const std::string &spelling, size_t offset,
                               uint32_t flags, const char *doc) {
        properties_.push_back({sizeof(lb_property), keep(name), keep(spelling.c_str()), offset,
                               flags, nullptr, nullptr, keep(doc), nullptr, nullptr});
    }

    // `value` borrows nothing but a string.
    LB_COLD_ void add_constant(const char *name, lb_value value) {
        if (value.kind == LB_STRING)
            value = lb_str_value(str(strings_.emplace_back(view(value.as.string))));
        constants_.push_back({sizeof(lb_constant), keep(name), value, nullptr});
    }

    // `place` has the base's offset, or how to find it.
    LB_COLD_ void add_base(const TypeId &id, lb_base place, Cast up, Relative down) {
        if (!is_open()) return;
        Type *base = defined_type(lua, id);
        if (!base) return check(blame({name_}));
        bases_.push_back({base, up, nullptr, nullptr});
        down.type = record;
        casts_down_.push_back(down);
        raw_bases_.push_back({sizeof(lb_base), base->name.c_str(), place.offset, place.find});
    }

    LB_COLD_ void warn_of_copy(const char *name) const {
        lb_warn(lua.raw(),
                str(join({name_, ".", name ? name : "",
                          " gives scripts a copy, so their changes to its parts are lost; bind it "
                          "with field() if that has a view of it, or else through functions"})));
    }

    const char *keep(const char *text) {
        return text ? strings_.emplace_back(text).c_str() : nullptr;
    }

    LB_COLD_ Outcome<> define() {
        is_over_ = true;
#if !LB_EXCEPTIONS_
        if (error_) return *error_;
#endif
        if (callbacks_.size() < functions_.size()) {
            return outcome(fail(LB_ERROR_DEFINITION, {name_, " is defined already"}));
        }
        type.name = name_.c_str();
        type.properties = properties_.data(), type.property_count = properties_.size();
        type.functions = functions_.data(), type.function_count = functions_.size();
        type.constants = constants_.data(), type.constant_count = constants_.size();
        type.bases = raw_bases_.data(), type.base_count = raw_bases_.size();
        if (type.storage) type.storage = &storage;
        // The library frees a delegate's callback at once, so the events come first.
        std::list<Event> events;
        for (size_t index = 0; index < callbacks_.size(); index++) {
            if (!(functions_[index].flags & (LB_OVERRIDABLE | LB_MULTICAST | LB_DELEGATE)))
                continue;
            callbacks_[index]->event = &events.emplace_back();
            if (!callbacks_[index]->prepare_event(events.back())) return outcome(blame({name_}));
        }
        if (lb_define(lua.raw(), &type)) return outcome(false);
        for (std::unique_ptr<Callback> &callback : callbacks_)
            static_cast<void>(callback.release());
        callbacks_.clear();
        if (record) record->events.splice(record->events.end(), events);
        if (record) record->is_defined = true, record->bases = bases_;
        for (size_t index = 0; index < bases_.size(); index++) {
            if (casts_down_[index].cast) bases_[index].type->derived.push_back(casts_down_[index]);
        }
        return outcome(true);
    }

    Access lua;
    lb_type type{};
    lb_storage storage{};
    Type *record = nullptr;

private:
    // Notes the pointer fields of an object that lies in this class, but for those of its bases.
    LB_COLD_ void add_pointers(const Type &inner, size_t offset) {
        for (const PointerField &it : inner.pointers)
            record->pointers.push_back({offset + it.offset, it.target});
    }

    LB_COLD_ void add_object_field(const char *name, const Field &field, Type &named,
                                   bool is_read_only, const char *doc) {
        if (type.category == LB_STRUCT) {
            return check(fail(LB_ERROR_DEFINITION, {name_, ": ", name ? name : "",
                                                    ": an lb::Struct is copied, so it holds no "
                                                    "objects or pointers; make it an lb::Class"}));
        }
        if (field.is_pointer && named.category == LB_CLASS)
            record->pointers.push_back({field.offset, &named});
        if (!field.is_pointer) add_pointers(named, field.offset);
        const bool is_const = field.is_pointer ? field.is_pointer_to_const : is_read_only;
        Options options(lua);
        options.doc = doc;
        auto *getter =
            new ObjectField(lua, *record->id, *field.id, field.offset, field.is_pointer, is_const);
        const Parameter result = parameter<lb_value>(Role::converted, field.shown);
        const Signature reads{getter->parameters, 1, &result, 1};
        add_function(name, LB_METHOD | LB_GETTER, {getter, ObjectField::get, &reads}, options);
        if (!field.is_pointer || is_read_only || named.category != LB_CLASS) return;
        auto *setter = new ObjectField(lua, *record->id, *field.id, field.offset, true, is_const);
        setter->parameters[0].is_const = false;
        const Signature writes{setter->parameters, 2, nullptr, 0};
        add_function(name, LB_METHOD | LB_SETTER, {setter, ObjectField::set, &writes});
    }

    std::string name_;
    std::vector<lb_property> properties_;
    std::vector<lb_function> functions_;
    // One for each function.
    std::vector<std::unique_ptr<Callback>> callbacks_;
    std::vector<lb_constant> constants_;
    std::vector<lb_base> raw_bases_;
    std::vector<Relative> bases_, casts_down_;
    std::list<std::string> strings_;
    std::unique_ptr<Error> error_;
    bool is_over_ = false;
};

} // namespace detail
LB_END_

#endif // LUA_BRIDGE_BUILDER_HPP
