// Part of lua_bridge.hpp: what happens before and after a function's body, as its options say.
//
// Nothing here depends on the function's types, so a program compiles it once.

#ifndef LUA_BRIDGE_STEPS_HPP
#define LUA_BRIDGE_STEPS_HPP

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

// What a call needs to know of its function. Callback fills it in.
class Steps : public Data {
public:
    explicit Steps(const Access &env) : lua(Borrowed(env)) {}

    // The writer of the results of the call that has this buffer.
    struct Output : Writer {
        Output(const Steps &of, char *buffer) : Writer(of.lua, of.lifetime_) {
            if (lifetime == Lifetime::part) parent = of.reference(buffer, of.parent_).object;
            are_structs_read_only = (of.flags_ & LB_GETTER) != 0;
            free_given = of.free_given_, part_flags = of.part_flags,
            is_pointed_into = of.is_pointed_into_;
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
        if (!is_new_object_) return LB_OK;
        const lb_object made = at<lb_value>(buffer + slots[types_.arity].offset).as.object;
        if (lb_object_is_none(made) || keep_all(buffer, made)) return LB_OK;
        // Its destructor must run while the arguments live.
        return lb_object_destroy(lua.raw(), made), status_of(false);
    }

    Lua lua;
    std::string name;
    std::vector<Slot> slots;
    // For an overridable function, once its class is defined.
    const Event *event = nullptr;
    // Whether the result is a struct that the thunk writes in place.
    bool is_blank = false;
    // For a result that is a part: LB_MEMBER, LB_SIBLING or 0.
    uint32_t part_flags = 0;

protected:
    static constexpr size_t most_retirements = 4;

    struct Scratch {
        void end_retirements() {
            for (lb_handle &handle : retirements) lb_release(std::exchange(handle, 0));
        }

        lb_handle retirements[most_retirements];
    };

    lb_reference &reference(char *buffer, size_t number) const {
        return at<lb_reference>(buffer + slots[arguments_[number]].offset);
    }
    bool is_owner(size_t number) const {
        return number && types_.parameters[arguments_[number]].role == Role::owner;
    }

    // The name under which a setter keeps its last argument, or one that it is `trying` to store.
    std::string key_of(const Option &step, const void *trying = nullptr) const {
        char key[64];
        std::snprintf(key, sizeof key, "%p %p", static_cast<const void *>(&step), trying);
        return key;
    }

    // Keeps the arguments of the new object. With all zeros, it keeps those of the other arguments,
    // and checks that the new object could keep its own.
    bool keep_all(char *buffer, lb_object made) const {
        for (const Option &step : steps_) {
            const bool is_for_new = is_new_object_ && step.keeper == 0;
            if (step.kind > Option::keeps_last || is_owner(step.argument)) continue;
            const lb_object keeper = is_for_new ? made : reference(buffer, step.keeper).object;
            if (!is_for_new && (!lb_object_is_none(made) || lb_object_is_none(keeper))) continue;
            const lb_reference &kept = reference(buffer, step.argument);
            const bool is_trying = step.kind == Option::keeps_last && !is_for_new;
            if (is_trying && !kept.address) continue;
            if (lb_object_keep(lua.raw(), keeper, kept.object,
                               is_trying ? key_of(step, kept.address).c_str() : nullptr, nullptr,
                               nullptr))
                return false;
        }
        return true;
    }

    // Once a setter has succeeded, it lets go of what it had. One that fails may have either.
    void keep_only_last(char *buffer) const {
        for (const Option &step : steps_) {
            if (step.kind != Option::keeps_last || is_owner(step.argument) ||
                (is_new_object_ && step.keeper == 0))
                continue;
            const lb_object keeper = reference(buffer, step.keeper).object;
            const lb_reference &kept = reference(buffer, step.argument);
            if (ok(lb_object_keep(lua.raw(), keeper, kept.object, key_of(step).c_str(), nullptr,
                                  nullptr)) &&
                kept.address) {
                lb_object_keep(lua.raw(), keeper, {}, key_of(step, kept.address).c_str(), nullptr,
                               nullptr);
            }
        }
    }

    bool adopt_all(char *buffer) const {
        for (const Option &step : steps_) {
            const lb_object object = reference(buffer, step.argument).object;
            if (step.kind != Option::adopts || lb_object_is_none(object)) continue;
            if (lb_object_move(lua.raw(), object, reference(buffer, step.keeper).object))
                return false;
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
        const Steps &it = *static_cast<Steps *>(static_cast<Data *>(data));
        char *buffer = static_cast<char *>(params);
        Scratch &scratch = at<Scratch>(buffer + it.scratch_) = {};
        lb_handle *wait = it.wait_ ? &(at<lb_handle>(buffer + it.wait_->offset) = 0) : nullptr;
        size_t taken = 1;
        bool is_ok = false;
        const lb_status thrown = guard([&] {
            is_ok = (!wait || ok(lb_suspend(env, params, wait))) &&
                    it.retire_all(buffer, scratch.retirements) && it.keep_all(buffer, {}) &&
                    it.adopt_all(buffer);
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
        if (ok(status)) guard([&] { it.keep_only_last(buffer); });
        for (lb_handle retirement : scratch.retirements) {
            if (retirement && !ok(status)) lb_retirement_fail(env, retirement);
        }
        scratch.end_retirements();
        return status;
    }

    lb_thunk thunk_ = nullptr;
    Signature types_{};
    uint32_t flags_ = 0, size_ = 0, scratch_ = 0;
    // The index among the parameters of each argument, by its number.
    std::vector<size_t> arguments_;
    std::vector<Option> steps_;
    Slot *wait_ = nullptr;
    Lifetime lifetime_ = Lifetime::unknown;
    size_t parent_ = 0;
    Free free_given_ = nullptr;
    bool is_prepared_ = false, is_new_object_ = false, is_pointed_into_ = false;
};

} // namespace detail
LB_END_

#endif // LUA_BRIDGE_STEPS_HPP
