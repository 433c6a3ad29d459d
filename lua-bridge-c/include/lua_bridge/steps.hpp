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
        Output(const Steps &of, char *buffer)
            : Writer(of.lua, of.lifetime_), steps(of), arguments(buffer) {
            if (lifetime == Lifetime::part) parent = of.reference(buffer, of.parent_).object;
            are_structs_read_only = (of.flags_ & LB_GETTER) != 0;
            free_given = of.free_given_, part_flags = of.part_flags,
            is_pointed_into = of.is_pointed_into_;
            if (of.is_new_object_)
                keep_arguments = [](Writer &writer, lb_object made) {
                    const Output &it = static_cast<Output &>(writer);
                    return it.steps.keep_for_new(it.arguments, made);
                };
        }

        const Steps &steps;
        char *arguments;
    };

    // Makes the results that `output` has noted.
    lb_status finish(char *buffer, Writer &output) const {
        // A result may be at the address of what the call has freed.
        if (is_prepared_) at<Scratch>(buffer + scratch_).end_retirements();
        for (size_t index = types_.arity; index < types_.arity + types_.result_count; index++) {
            if (!output.next_output(at<lb_value>(buffer + slots[index].offset)))
                return status_of(false);
        }
        return LB_OK;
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

    bool is_for_new(const Option &step) const { return is_new_object_ && step.keeper == 0; }

    bool keep(char *buffer, const Option &step, lb_object keeper, bool replaces) const {
        // Each option has a name of its own, since overloads share theirs.
        char name_of_step[32];
        std::snprintf(name_of_step, sizeof name_of_step, "%p", static_cast<const void *>(&step));
        const char *key = step.kind == Option::keeps_last ? name_of_step : nullptr;
        return is_owner(step.argument) ||
               ok(lb_object_keep(lua.raw(), keeper, reference(buffer, step.argument).object, key,
                                 key && replaces, nullptr, nullptr));
    }

    bool keep_for_new(char *buffer, lb_object made) const {
        for (const Option &step : steps_) {
            if (step.kind <= Option::keeps_last && is_for_new(step) &&
                !keep(buffer, step, made, false))
                return false;
        }
        return true;
    }

    // Until it has succeeded, a setter may have its old object or its new one.
    bool before(char *buffer, const Option &step, lb_handle *&retirements) const {
        const lb_object object = reference(buffer, step.argument).object;
        if (lb_object_is_none(object)) return true;
        if (step.kind <= Option::keeps_last) {
            return keep(buffer, step,
                        is_for_new(step) ? lb_object() : reference(buffer, step.keeper).object,
                        false);
        }
        if (step.kind == Option::adopts)
            return ok(
                lb_object_move(lua.raw(), object, reference(buffer, step.keeper).object, true));
        const uint32_t what = step.kind == Option::destroys         ? LB_FREES_OBJECT
                              : step.kind == Option::destroys_parts ? LB_FREES_PARTS
                                                                    : LB_MOVES_PARTS;
        return ok(lb_object_retire(lua.raw(), object, what, retirements++));
    }

    // Each can fail only if a script has had one of the objects destroyed meanwhile. If the
    // function `was_reentered`, nothing says which call has stored its argument last.
    void after(char *buffer, const Option &step, bool was_reentered) const {
        const lb_object object = reference(buffer, step.argument).object;
        if (step.kind == Option::keeps_last && !is_for_new(step)) {
            keep(buffer, step, reference(buffer, step.keeper).object, !was_reentered);
        } else if (step.kind == Option::adopts && !lb_object_is_none(object)) {
            lb_object_move(lua.raw(), object, reference(buffer, step.keeper).object, false);
        }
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
            const bool has_keeper = step.kind <= Option::keeps_last && !is_for_new(step);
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
        const size_t serial = ++it.calls_;
        size_t taken = 1;
        bool is_ok = false;
        const lb_status thrown = guard([&] {
            is_ok = !wait || ok(lb_suspend(env, params, wait));
            lb_handle *retirements = scratch.retirements;
            // What ends goes first, so that no new tie stands in its way.
            for (bool ends : {true, false}) {
                for (const Option &step : it.steps_) {
                    if (is_ok && (step.kind >= Option::destroys) == ends)
                        is_ok = it.before(buffer, step, retirements);
                }
            }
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
        for (const Option &step : it.steps_) {
            if (ok(status)) it.after(buffer, step, it.calls_ != serial);
        }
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
    mutable size_t calls_ = 0;
    Free free_given_ = nullptr;
    bool is_prepared_ = false, is_new_object_ = false, is_pointed_into_ = false;
};

} // namespace detail
LB_END_

#endif // LUA_BRIDGE_STEPS_HPP
