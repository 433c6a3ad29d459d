// Part of lua_bridge.hpp: describes one function to the library, and checks its options.
//
// Nothing here depends on the function's types, so a program compiles it once.

#ifndef LUA_BRIDGE_CALLBACK_HPP
#define LUA_BRIDGE_CALLBACK_HPP

#include "steps.hpp"

LB_BEGIN_
namespace detail {

// The `data` of a function. Its buffer has the parameters, the results and then `Scratch`.
class Callback : public Steps {
public:
    using Steps::Steps;

    // Makes the descriptor, which points into this and into `options`. With no thunk it is a
    // delegate. `own` is the type that is being defined, if any.
    LB_COLD_ bool describe(const char *label, uint32_t flags, lb_thunk thunk,
                           const Signature &types, Options &options, const Type *own,
                           lb_function &function) {
        name = label ? label : "", thunk_ = thunk, flags_ = flags, types_ = types;
        for (size_t index = 0; index < types.arity; index++) {
            if (types.parameters[index].role > Role::wait) arguments_.push_back(index);
        }
        // Without a `self`, nothing has the number 0.
        if (!(flags & LB_METHOD)) arguments_.insert(arguments_.begin(), types.arity);
        slots.resize(types.arity + types.result_count + 1);
        lifetime_ = flags & LB_METHOD ? Lifetime::part : Lifetime::unknown;
        if (!add_parameters(options) || !add_results(own) || !apply(options))
            return name.empty() ? false : blame({name});
        if (is_struct_operator(own)) flags_ |= LB_PURE;
        scratch_ = place(sizeof(Scratch), alignof(Scratch));
        is_prepared_ |= (flags_ & (LB_OVERRIDABLE | LB_LATENT)) != 0;
        if (!is_prepared_) size_ = scratch_;
        function = {sizeof function,
                    label ? name.c_str() : nullptr,
                    flags_,
                    thunk && is_prepared_ ? prepare_and_run : thunk,
                    params_.data(),
                    params_.size(),
                    size_,
                    options.doc ? store(options.doc) : nullptr,
                    static_cast<Data *>(this),
                    finalize};
        return true;
    }

    // Says how Lua::dispatch is to call this.
    LB_COLD_ bool prepare_event(Event &made) const {
        std::vector<lb_param> params;
        made.name = name, made.outs = changed_, made.flags = flags_ & ~uint32_t{LB_METHOD};
        for (lb_param param : params_) {
            if (param.mode == LB_SELF) continue;
            if (param.mode == LB_RETURN || param.mode == LB_BLANK)
                made.has_result = true, param.mode = LB_RETURN;
            if (param.mode != LB_RETURN) {
                made.only_outs |= uint64_t{param.mode == LB_OUT} << made.arity;
                made.outs |= uint64_t{param.mode != LB_IN} << made.arity++;
            }
            param.type = "any", param.default_value = nullptr;
            param.offset = (param.mode == LB_RETURN ? 0 : made.arity) * sizeof(lb_value);
            params.push_back(param);
        }
        const lb_function function = {sizeof function,
                                      name.c_str(),
                                      made.flags,
                                      nullptr,
                                      params.data(),
                                      params.size(),
                                      (made.arity + 1) * sizeof(lb_value),
                                      nullptr,
                                      nullptr,
                                      nullptr};
        return ok(lb_event_new(lua.raw(), &function, &made.handle));
    }

private:
    const char *store(std::string text) { return strings_.emplace_back(std::move(text)).c_str(); }

    // The library is quickest where each value starts a word.
    uint32_t place(uint32_t size, uint32_t align) {
        if (align < 8) align = 8;
        const uint32_t offset = (size_ + align - 1) / align * align;
        size_ = offset + size;
        return offset;
    }

    bool add(size_t index, const char *label, std::string type, uint32_t size, uint32_t align,
             uint32_t mode) {
        if (type.empty()) return false;
        slots[index].offset = place(size, align);
        params_.push_back(
            {sizeof(lb_param), label, store(std::move(type)), slots[index].offset, mode, nullptr});
        return true;
    }

    template <class T> bool add(size_t index, const char *label, std::string type, uint32_t mode) {
        return add(index, label, std::move(type), sizeof(T), alignof(T), mode);
    }

    static bool says(const Options &options, Option::Kind kind, size_t number) {
        for (const Option &option : options.all) {
            if (option.kind == kind && option.argument == number) return true;
        }
        return false;
    }

    LB_COLD_ bool add_parameters(Options &options) {
        const size_t count = arguments_.size() - 1;
        if (options.name_count > count || options.default_count > count) {
            return fail(LB_ERROR_DEFINITION, {"there are more names or defaults than arguments"});
        }
        for (size_t number = flags_ & LB_METHOD ? 0 : 1; number <= count; number++) {
            const char *label =
                !number ? "self"
                : flags_ & LB_SETTER && !options.name_count
                    ? "value"
                    : store(number <= options.name_count ? options.names[number - 1]
                                                         : join({"arg", decimal(number)}));
            const bool takes_nil =
                !options.has(Option::not_null) && !says(options, Option::destroys, number);
            const lb_value *preset = nullptr;
            if (number + options.default_count > count) {
                lb_value value;
                if (!options.defaults.next_output(value)) return false;
                preset = &defaults_.emplace_back(lua, value).raw();
            }
            const Parameter &it = types_.parameters[arguments_[number]];
            if (preset && preset->kind == LB_NIL && it.can_be_null && !has_builder(lua, *it.id)) {
                slots[arguments_[number]].is_in_place = true;
                if (!add<Converted>(arguments_[number], label,
                                    converted_type(lua, it, Nil::is_empty), LB_IN))
                    return false;
                continue;
            }
            if (!add_parameter(number, label, takes_nil, says(options, Option::out, number)))
                return false;
            if (preset && !check_default(it, *preset)) return blame({"the default of ", label});
            params_.back().default_value = preset;
        }
        for (size_t index = 0; index < types_.arity; index++) {
            if (types_.parameters[index].role != Role::wait) continue;
            if (wait_ || types_.result_count ||
                (flags_ & (LB_OVERRIDABLE | LB_GETTER | LB_SETTER))) {
                return fail(LB_ERROR_DEFINITION, {"only a plain function that returns nothing can "
                                                  "have an lb::Wait, and only one"});
            }
            flags_ |= LB_LATENT, wait_ = &slots[index];
            wait_->offset = place(sizeof(lb_handle), alignof(lb_handle));
            if (const Spell shown = types_.parameters[index].spelling) {
                const std::string type = spell({"any<", shown(lua), ">"});
                if (type.empty()) return false;
                params_.push_back({sizeof(lb_param), "result", store(type),
                                   place(sizeof(lb_value), alignof(lb_value)), LB_RETURN, nullptr});
            }
        }
        return true;
    }

    // Refuses a default that the last parameter would, or that its calls would share and change.
    LB_COLD_ bool check_default(const Parameter &it, const lb_value &value) const {
        const char *type = params_.back().type;
        if (params_.back().mode == LB_OUT)
            return fail(LB_ERROR_DEFINITION, {"an out parameter has none"});
        if (value.kind != LB_NIL && std::string_view(type).substr(0, 4) == "ref<")
            return fail(
                LB_ERROR_DEFINITION,
                {"one call could change it for the next; take a copy or a const reference"});
        std::vector<Handle> anchors;
        Reader reader{lua, &anchors};
        if (uint64_t number; it.role == Role::value && it.size <= sizeof number)
            return ok(lb_convert(lua.raw(), value, type, &number));
        if (it.role == Role::value)
            return type[0] == 'a' || check_string(reader, value, type, false);
        if (value.kind == LB_NIL || params_.back().mode != LB_IN) return true;
        if (it.role == Role::converted && !has_builder(lua, *it.id)) {
            const std::unique_ptr<void, Free> made(it.read(reader, value, false), it.free);
            return made != nullptr;
        }
        return Source(lua, *it.id, value).get();
    }

    LB_COLD_ bool add_parameter(size_t number, const char *label, bool takes_nil, bool is_out) {
        const size_t index = arguments_[number];
        const Parameter &it = types_.parameters[index];
        const bool is_named =
            it.role >= Role::converted ? has_builder(lua, *it.id) : it.role != Role::value;
        const Type *type = is_named ? named_type(lua, *it.id) : nullptr;
        if (is_named && !type) return false;
        const bool is_struct = type && type->category == LB_STRUCT;
        const bool is_in_out = it.role == Role::in_out && (!type || type->category == LB_ENUM);
        if (is_in_out || (is_out && is_struct && !it.is_const && number)) {
            slots[index].is_in_place = true;
            return add(index, label, is_struct ? type->name : it.spelling(lua),
                       is_struct ? type->size : it.size, is_struct ? type->align : it.align,
                       is_out ? LB_OUT : LB_IN_OUT);
        }
        if (is_out)
            return fail(LB_ERROR_DEFINITION, {"lb::out needs a reference or a pointer to what is "
                                              "neither const nor an lb::Class"});
        if (it.role == Role::value)
            return add(index, label, it.spelling(lua), it.size, it.align, LB_IN);
        if (!type && !thunk_)
            return add<lb_value>(index, label, spell({"any<", it.spelling(lua), ">"}), LB_IN);
        if (!type)
            return add<Converted>(
                index, label,
                converted_type(lua, it, takes_nil || !it.is_pointer ? Nil::converts : Nil::fails),
                LB_IN);
        if (is_struct && (it.role == Role::weak || it.role == Role::owner)) {
            return fail(
                LB_ERROR_DEFINITION,
                {type->name, " is copied, as an lb::Struct, so nothing can own or name one"});
        }
        if (is_struct && !it.is_const && number) changed_ |= uint64_t{1} << (number - 1);
        const bool may_be_nil =
            takes_nil && it.role != Role::reference && it.role < Role::converted;
        if (is_struct && !thunk_)
            return add(index, label, type->name, type->size, type->align, LB_IN);
        if (it.role == Role::weak || !thunk_) {
            return add<lb_object>(index, label,
                                  spell({"object<", type->name, may_be_nil ? ">?" : ">"}), LB_IN);
        }
        is_prepared_ |= it.role == Role::owner;
        return add<lb_reference>(index, label, reference_to(type->name, it.is_const, may_be_nil),
                                 number ? LB_IN : LB_SELF);
    }

    LB_COLD_ bool add_results(const Type *own) {
        for (size_t number = 0; number < types_.result_count; number++) {
            const Parameter &it = types_.results[number];
            const size_t index = types_.arity + number;
            const char *label = store(join({"result", decimal(number + 1)}));
            const uint32_t mode = number ? LB_OUT : LB_RETURN;
            std::string type = it.spelling(lua);
            if (it.role == Role::reference && !(flags_ & LB_GETTER)) {
                const Type *record = type_of(lua, *it.id);
                is_blank = record->category == LB_STRUCT && (record->is_defined || record == own);
            }
            if (it.role == Role::value || is_blank
                    ? !add(index, label, std::move(type), it.size, it.align,
                           is_blank ? LB_BLANK : mode)
                    : !add<lb_value>(index, label, spell({"any<", type, ">"}), mode)) {
                return false;
            }
        }
        return true;
    }

    // Whether it is arithmetic that makes a struct of numbers and structs, which needs no env.
    LB_COLD_ bool is_struct_operator(const Type *own) const {
        for (size_t index = 0; index < types_.arity; index++) {
            const Parameter &it = types_.parameters[index];
            const bool is_number = it.role == Role::value && it.size <= sizeof(double);
            if (it.role == Role::reference ? type_of(lua, *it.id)->category != LB_STRUCT
                                           : !is_number)
                return false;
        }
        const std::string_view operators = " __add __sub __mul __div __unm ";
        return is_blank && own && operators.find(join({" ", name, " "})) != operators.npos;
    }

    // Refuses an argument that is no object of an lb::Class.
    LB_COLD_ bool check_object(size_t number) const {
        if (number < arguments_.size() && arguments_[number] < types_.arity) {
            const Parameter &it = types_.parameters[arguments_[number]];
            const bool is_pointer =
                it.role >= Role::reference && !slots[arguments_[number]].is_in_place;
            if (is_pointer && type_of(lua, *it.id)->category == LB_CLASS) return true;
        }
        return fail(LB_ERROR_DEFINITION, {"an option names argument #", decimal(number),
                                          ", which is no pointer or reference to an lb::Class"});
    }

    // Returns what is wrong with it, or null.
    LB_COLD_ const char *state_lifetime(Option::Kind kind) {
        const Parameter *result = types_.result_count ? types_.results : nullptr;
        // Only a result that is returned by value has an id.
        const Type *value = result && result->id ? type_of(lua, *result->id) : nullptr;
        if (!result || (types_.result_count == 1 &&
                        (result->role == Role::value || result->spelling(lua) == "function" ||
                         (value && value->category == LB_STRUCT)))) {
            return "an option says how long the result lives, but that holds no object";
        }
        if (value && kind != Option::tied_to) return "Lua owns a result that is returned by value";
        if (kind == Option::given && !(free_given_ = result->free))
            return "lb::given needs a pointer that can be deleted";
        lifetime_ = kind == Option::given     ? Lifetime::given
                    : kind == Option::lasting ? Lifetime::lasting
                                              : Lifetime::part;
        part_flags = kind == Option::sibling_of ? LB_SIBLING : 0,
        is_pointed_into_ = kind == Option::tied_to;
        return nullptr;
    }

    LB_COLD_ bool apply(const Options &options) {
        size_t retirements = 0, lifetimes = 0;
        for (const Option &option : options.all) {
            const char *mistake = nullptr;
            if (!thunk_ && option.kind != Option::out && option.kind != Option::not_null) {
                return fail(LB_ERROR_DEFINITION,
                            {"a delegate takes only lb::args, lb::doc, lb::out and lb::not_null"});
            }
            switch (option.kind) {
            case Option::out:
                if (option.argument - 1 >= arguments_.size() - 1)
                    mistake = "lb::out names no argument";
                break;
            case Option::not_null: break;
            case Option::overload: flags_ |= LB_OVERLOAD; break;
            case Option::read_only: mistake = "lb::read_only is for a field or a variable"; break;
            case Option::latent:
                if (!(flags_ & LB_OVERRIDABLE))
                    mistake =
                        "lb::latent is for an overridable function; any other takes an lb::Wait";
                flags_ |= LB_LATENT;
                break;
            case Option::tied_to:
            case Option::sibling_of:
            case Option::lasting:
            case Option::given:
                if (option.kind < Option::lasting && !check_object(parent_ = option.argument))
                    return false;
                mistake = lifetimes++ ? "two options say how long the result lives"
                                      : state_lifetime(option.kind);
                break;
            case Option::adopts:
                if (!check_object(option.argument) || !check_object(option.keeper)) return false;
                steps_.push_back(option);
                break;
            case Option::keeps:
            case Option::keeps_last: {
                const bool is_new = option.keeper == 0 && (flags_ & LB_CONSTRUCTOR) && !is_blank;
                if (!check_object(option.argument) || (!is_new && !check_object(option.keeper)))
                    return false;
                is_new_object_ |= is_new;
                steps_.push_back(option);
                if (is_owner(option.argument) && is_new)
                    mistake = "a constructor's std::unique_ptr is released, and cannot be kept";
                // The setter frees the object that it had.
                if (is_owner(option.argument) && option.kind == Option::keeps_last)
                    steps_.push_back({Option::moves_parts, option.keeper}), retirements++;
                break;
            }
            case Option::destroys:
            case Option::destroys_parts:
            case Option::moves_parts:
                if (!check_object(option.argument)) return false;
                steps_.push_back(option), retirements++;
            }
            if (retirements > most_retirements) mistake = "a function destroys at most 4 arguments";
            if (mistake) return fail(LB_ERROR_DEFINITION, {mistake});
        }
        is_prepared_ |= !steps_.empty();
        return true;
    }

    std::vector<lb_param> params_;
    std::list<std::string> strings_;
    std::list<Ref> defaults_;
    // A bit for each argument that is a struct to change.
    uint64_t changed_ = 0;
};

} // namespace detail
LB_END_

#endif // LUA_BRIDGE_CALLBACK_HPP
