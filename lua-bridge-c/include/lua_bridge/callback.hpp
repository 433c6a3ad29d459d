// Part of lua_bridge.hpp: describes one function to the library, and puts its options in force.
//
// Nothing here depends on the function's types, so a program compiles it once.

#ifndef LUA_BRIDGE_CALLBACK_HPP
#define LUA_BRIDGE_CALLBACK_HPP

#include "options.hpp"
#include "parameters.hpp"

LB_BEGIN_
namespace detail {

// A function's types.
struct Signature {
    const Parameter *parameters;
    size_t arity;
    // A result is a Role::value if the thunk writes it in place. A Role::reference may be written
    // in place if it is a struct. Any other goes through a Writer.
    const Parameter *results;
    size_t result_count;
};

struct Borrowed : Lua {
    explicit Borrowed(const Access &lua) { static_cast<Access &>(*this) = lua; }
};

// The `data` of a function. Its buffer has the parameters, the results and then `Scratch`.
class Callback : public Data {
public:
    explicit Callback(const Access &env) : lua(Borrowed(env)) {}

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
                    options.doc ? keep(options.doc) : nullptr,
                    static_cast<Data *>(this),
                    finalize};
        return true;
    }

    // Says how Lua::dispatch is to call this.
    LB_COLD_ bool prepare_event(Event &made) const {
        std::vector<lb_param> params;
        made.name = name, made.flags = flags_ & ~uint32_t{LB_METHOD};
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

    // The writer of the results of the call that has this buffer.
    struct Output : Writer {
        Output(const Callback &of, char *buffer) : Writer(of.lua, of.lifetime_) {
            if (lifetime == Lifetime::part) parent = of.reference(buffer, of.parent_).object;
            are_structs_read_only = (of.flags_ & LB_GETTER) != 0;
            free_given = of.free_given_;
        }
    };

    // Makes the results that `output` has noted.
    lb_status finish(char *buffer, Writer &output) const {
        // A result may be at the address of what the call has freed.
        if (is_prepared_) at<Scratch>(buffer + scratch_).end_retirements();
        for (size_t index = types_.arity; index < types_.arity + types_.result_count; index++) {
            if (!output.next_output(at<lb_value>(buffer + slots[index].offset)))
                return status_of(false);
        }
        return status_of(
            !is_new_object_ ||
            keep_all(buffer, at<lb_value>(buffer + slots[types_.arity].offset).as.object));
    }

    Lua lua;
    std::string name;
    std::vector<Slot> slots;
    // For an overridable function, once its class is defined.
    const Event *event = nullptr;
    // Whether the result is a struct that the thunk writes in place.
    bool is_blank = false;

private:
    static constexpr size_t most_retirements = 4;

    struct Scratch {
        void end_retirements() {
            for (lb_handle &handle : retirements) lb_release(std::exchange(handle, 0));
        }

        lb_handle retirements[most_retirements];
    };

    const char *keep(std::string text) { return strings_.emplace_back(std::move(text)).c_str(); }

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
            {sizeof(lb_param), label, keep(std::move(type)), slots[index].offset, mode, nullptr});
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
                        : keep(number <= options.name_count ? options.names[number - 1]
                                                            : join({"arg", decimal(number)}));
            const bool takes_nil =
                !options.has(Option::not_null) && !says(options, Option::destroys, number);
            if (!add_parameter(number, label, takes_nil, says(options, Option::out, number)))
                return false;
            if (number + options.default_count <= count) continue;
            lb_value value;
            if (!options.defaults.next_output(value)) return false;
            params_.back().default_value = &defaults_.emplace_back(lua, value).raw();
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
                params_.push_back({sizeof(lb_param), "result", keep(type),
                                   place(sizeof(lb_value), alignof(lb_value)), LB_RETURN, nullptr});
            }
        }
        return true;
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
            return add<Converted>(index, label,
                                  converted_type(lua, it, takes_nil || !it.is_pointer), LB_IN);
        if (is_struct && (it.role == Role::weak || it.role == Role::owner)) {
            return fail(
                LB_ERROR_DEFINITION,
                {type->name, " is copied, as an lb::Struct, so nothing can own or name one"});
        }
        const bool is_optional =
            takes_nil && it.role != Role::reference && it.role < Role::converted;
        if (is_struct && !thunk_)
            return add(index, label, type->name, type->size, type->align, LB_IN);
        if (it.role == Role::weak || !thunk_) {
            return add<lb_object>(index, label,
                                  spell({"object<", type->name, is_optional ? ">?" : ">"}), LB_IN);
        }
        is_prepared_ |= it.role == Role::owner;
        return add<lb_reference>(index, label, reference_to(type->name, it.is_const, is_optional),
                                 number ? LB_IN : LB_SELF);
    }

    LB_COLD_ bool add_results(const Type *own) {
        for (size_t number = 0; number < types_.result_count; number++) {
            const Parameter &it = types_.results[number];
            const size_t index = types_.arity + number;
            const char *label = keep(join({"result", decimal(number + 1)}));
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

    LB_COLD_ bool apply(const Options &options) {
        size_t retirements = 0;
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
            case Option::lasting:
            case Option::given:
                if (option.kind == Option::tied_to && !check_object(parent_ = option.argument))
                    return false;
                if (!types_.result_count || types_.results[0].role == Role::value)
                    mistake = "an option says how long the result lives, but that holds no object";
                else if (option.kind == Option::given && !(free_given_ = types_.results[0].free))
                    mistake = "lb::given needs a pointer that can be deleted";
                lifetime_ = option.kind == Option::tied_to ? Lifetime::part
                            : option.kind == Option::given ? Lifetime::given
                                                           : Lifetime::lasting;
                break;
            case Option::keeps:
            case Option::keeps_last: {
                const bool is_new = option.keeper == 0 && (flags_ & LB_CONSTRUCTOR) && !is_blank;
                if (!check_object(option.argument) || (!is_new && !check_object(option.keeper)))
                    return false;
                is_new_object_ |= is_new;
                steps_.push_back(option);
                break;
            }
            case Option::destroys:
            case Option::destroys_parts:
                if (!check_object(option.argument)) return false;
                if (++retirements > most_retirements)
                    mistake = "a function destroys at most 4 arguments";
                steps_.push_back(option);
            }
            if (mistake) return fail(LB_ERROR_DEFINITION, {mistake});
        }
        is_prepared_ |= !steps_.empty();
        return true;
    }

    lb_reference &reference(char *buffer, size_t number) const {
        return at<lb_reference>(buffer + slots[arguments_[number]].offset);
    }
    bool is_owner(size_t number) const {
        return number && types_.parameters[arguments_[number]].role == Role::owner;
    }

    // Keeps the arguments of the new object, or with all zeros those of the other arguments.
    bool keep_all(char *buffer, lb_object made) const {
        for (const Option &step : steps_) {
            const bool is_for_new = is_new_object_ && step.keeper == 0;
            if (step.kind > Option::keeps_last || is_owner(step.argument) ||
                is_for_new == lb_object_is_none(made))
                continue;
            const lb_object keeper = is_for_new ? made : reference(buffer, step.keeper).object;
            const std::string key = join({name, "#", decimal(step.argument)});
            if (!lb_object_is_none(keeper) &&
                lb_object_keep(lua.raw(), keeper, reference(buffer, step.argument).object,
                               step.kind == Option::keeps_last ? key.c_str() : nullptr, nullptr,
                               nullptr)) {
                return false;
            }
        }
        return true;
    }

    bool retire_all(char *buffer, lb_handle *retirements) const {
        for (const Option &step : steps_) {
            const lb_object object = reference(buffer, step.argument).object;
            if (step.kind < Option::destroys || lb_object_is_none(object)) continue;
            if (lb_object_retire(lua.raw(), object, step.kind == Option::destroys_parts,
                                 retirements++))
                return false;
        }
        return true;
    }

    // Makes C++ the owner of an argument.
    bool take(char *buffer, size_t number) const {
        const Parameter &it = types_.parameters[arguments_[number]];
        const lb_object object = reference(buffer, number).object;
        if (lb_object_is_none(object)) return true;
        lb_string own{};
        if (lb_object_class(lua.raw(), object, &own)) return false;
        const std::string &wanted = type_of(lua, *it.id)->name;
        const bool can_delete = it.can_delete_derived || view(lb_view(own)) == wanted;
        lb_string_free(&own);
        if (!can_delete)
            return fail(LB_ERROR_USAGE,
                        {wanted, " has no virtual destructor, so it cannot own a derived object"});
        lb_object parent{};
        for (const Option &step : steps_) {
            const bool has_keeper =
                step.kind <= Option::keeps_last && !(is_new_object_ && step.keeper == 0);
            if (has_keeper && step.argument == number)
                parent = reference(buffer, step.keeper).object;
        }
        return ok(lb_object_take(lua.raw(), object, parent));
    }

    // The thunk of a function that has more to do than to call.
    static lb_status prepare_and_run(lb_env *env, void *self, void *params, void *data) noexcept {
        const Callback &it = *static_cast<Callback *>(static_cast<Data *>(data));
        char *buffer = static_cast<char *>(params);
        Scratch &scratch = at<Scratch>(buffer + it.scratch_) = {};
        lb_handle *wait = it.wait_ ? &(at<lb_handle>(buffer + it.wait_->offset) = 0) : nullptr;
        size_t taken = 1;
        bool is_ok = false;
        const lb_status thrown = guard([&] {
            is_ok = (!wait || ok(lb_suspend(env, params, wait))) &&
                    it.retire_all(buffer, scratch.retirements) && it.keep_all(buffer, {});
            for (; is_ok && taken < it.arguments_.size(); taken += is_ok)
                is_ok = !it.is_owner(taken) || it.take(buffer, taken);
        });
        Registry &registry = *registry_of(it.lua);
        registry.bypassed = it.event, registry.bypassed_object = self;
        const lb_status status =
            is_ok && !thrown ? it.thunk_(env, self, params, data) : status_of(false);
        registry.bypassed = nullptr;
        // The thunk takes each of these out of the buffer, if it gets that far.
        for (size_t number = 1; number < taken; number++) {
            if (it.is_owner(number))
                it.types_.parameters[it.arguments_[number]].free(
                    it.reference(buffer, number).address);
        }
        if (wait) lb_release(*wait);
        scratch.end_retirements();
        return status;
    }

    lb_thunk thunk_ = nullptr;
    Signature types_{};
    uint32_t flags_ = 0, size_ = 0, scratch_ = 0;
    // The index among the parameters of each argument, by its number.
    std::vector<size_t> arguments_;
    std::vector<lb_param> params_;
    std::vector<Option> steps_;
    std::list<std::string> strings_;
    std::list<Ref> defaults_;
    Slot *wait_ = nullptr;
    Lifetime lifetime_ = Lifetime::unknown;
    size_t parent_ = 0;
    Free free_given_ = nullptr;
    bool is_prepared_ = false, is_new_object_ = false;
};

} // namespace detail
LB_END_

#endif // LUA_BRIDGE_CALLBACK_HPP
