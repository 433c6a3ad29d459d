// Part of lua_bridge.hpp: what the host does with its objects: showing, tracing and dispatching.

#ifndef LUA_BRIDGE_OBJECTS_HPP
#define LUA_BRIDGE_OBJECTS_HPP

#include "function.hpp"

LB_BEGIN_

namespace detail {

// The object at an address, or all zeros.
inline bool find_object(const Access &lua, const TypeId &id, const void *address,
                        lb_object &found) {
    const Type *type = defined_type(lua, id);
    return found = {},
           type && ok(lb_object_find(lua.raw(), type->name.c_str(), address, 0, &found));
}

// Ends an object, whichever of its bases scripts know it as.
inline void forget(const Access &lua, const Type &type, void *address) {
    lb_object_forget(lua.raw(), type.name.c_str(), address);
    if (type.bases.size() == 1 && type.bases[0].type->bases.empty()) return;
    for (const Relative &base : type.bases) forget(lua, *base.type, base.cast(address));
}

// Finds an event in a class or its bases, and moves `address` to the class that has it.
inline const Event *find_event(const Type &type, const char *name, void *&address) {
    for (const Event &event : type.events) {
        if (event.name == name) return &event;
    }
    for (const Relative &base : type.bases) {
        void *part = base.cast(address);
        if (const Event *event = find_event(*base.type, name, part)) return address = part, event;
    }
    return nullptr;
}

// One run of Lua::dispatch.
class Dispatch {
public:
    Dispatch(const Access &lua, const char *name) : writer(lua, Lifetime::lent), name_(name) {}

    // Finds the event, and whether a script would handle it. `outs` has a bit for each std::ref.
    bool start(const TypeId &id, const void *object, size_t arity, uint64_t outs,
               bool wants_result) {
        Registry &registry = *registry_of(writer.lua);
        const Event *bypassed = std::exchange(registry.bypassed, nullptr);
        if (!(type_ = defined_type(writer.lua, id))) return false;
        void *address = const_cast<void *>(object);
        if (!name_ || !(event_ = find_event(*type_, name_, address))) {
            return fail(LB_ERROR_UNKNOWN,
                        {type_->name, " has no overridable function or delegate '",
                         name_ ? name_ : "", "'"});
        }
        if (arity != event_->arity || outs != event_->outs ||
            (wants_result && !event_->has_result)) {
            return fail(
                LB_ERROR_USAGE,
                {type_->name, ".", name_,
                 " has other arguments or another result; pass std::ref for each out parameter"});
        }
        if (bypassed == event_ && registry.bypassed_object == address) return true;
        if (!find_object(writer.lua, id, object, object_)) {
            // A destructor that Lua runs may be the caller, so this is no failure.
            if (lb_last_error().kind == LB_ERROR_USAGE)
                std::fprintf(stderr, "%s.%s is not dispatched: %s\n", type_->name.c_str(), name_,
                             lb_last_error().message.data);
            return true;
        }
        if (lb_object_is_none(object_)) return true;
        size_t listeners = 0;
        if (event_->flags & LB_OVERRIDABLE
                ? lb_is_overridden(writer.lua.raw(), object_, name_, &is_due)
                : lb_count_listeners(writer.lua.raw(), object_, name_, &listeners))
            return false;
        // As an argument, it cannot be destroyed under its caller.
        if ((is_due |= listeners > 0)) writer.reference(id, object, false, false);
        return true;
    }

    // `values` has the result, and then the arguments.
    bool run(lb_value *values) {
        lb_value self;
        if (!writer.next(self)) return false;
        for (size_t number = 1; number <= event_->arity; number++) {
            const bool is_only_out = event_->only_outs >> (number - 1) & 1;
            if (!(is_only_out ? writer.next(self) : writer.next_output(values[number])))
                return false;
        }
        return ok(lb_dispatch(writer.lua.raw(), object_, event_->handle, values, &is_due));
    }

    // Converts an output: the result, or with a `position` that argument.
    template <class T>
    bool read(const lb_value *values, size_t position, std::optional<T> &out) const {
        if (position && values[position].kind == LB_NIL) return true;
        return detail::read_result(writer.lua, values[position], out) || blame_output(position);
    }

    Writer writer;
    // Whether a script is to handle it, and afterwards whether one has.
    bool is_due = false;

private:
    LB_COLD_ bool blame_output(size_t position) const {
        size_t number = event_->has_result;
        for (size_t bit = 0; bit < position; bit++) number += event_->outs >> bit & 1;
        return blame({type_->name, ".", name_, ": result #", decimal(number)});
    }

    const char *name_;
    const Type *type_ = nullptr;
    const Event *event_ = nullptr;
    lb_object object_{};
};

// An argument of Lua::dispatch, and what comes back for it.
template <class T> struct Dispatched {
    static constexpr bool is_out = false;
    template <class Value> static void write(Writer &writer, Value &value) {
        detail::write(writer, value);
    }
    bool read(const Dispatch &, const lb_value *, size_t) { return true; }
    template <class Value> void assign(Value &) {}
};

template <class T> struct Dispatched<std::reference_wrapper<T>> {
    static constexpr bool is_out = true;
    static void write(Writer &writer, T &value) { detail::write(writer, value); }
    bool read(const Dispatch &from, const lb_value *values, size_t position) {
        return require_owned<T>(), from.read(values, position, returned);
    }
    void assign(T &value) {
        if (returned) value = std::move(*returned);
    }

    std::optional<T> returned;
};

template <class R, class... Args, size_t... I>
Outcome<Handled<R>> dispatch(const Access &lua, const TypeId &id, const void *object,
                             const char *name, std::index_sequence<I...>, Args &...args) {
    constexpr uint64_t outs =
        (uint64_t{0} | ... | (uint64_t{Dispatched<std::decay_t<Args>>::is_out} << I));
    Dispatch run(lua, name);
    if (!run.start(id, object, sizeof...(Args), outs, !std::is_void_v<R>))
        return failure<Handled<R>>();
    if (!run.is_due) return Handled<R>();
    (Dispatched<std::decay_t<Args>>::write(run.writer, args), ...);
    Outputs<sizeof...(Args) + 1> buffer;
    if (!run.run(buffer.values)) return failure<Handled<R>>();
    if (!run.is_due) return Handled<R>();
    // Nothing is assigned until all has converted.
    Handled<R> result{};
    [[maybe_unused]] std::tuple<Dispatched<std::decay_t<Args>>...> returned;
    if constexpr (std::is_void_v<R>) result = true;
    else if (require_owned<R>(), !run.read(buffer.values, 0, result)) return failure<Handled<R>>();
    if (!(std::get<I>(returned).read(run, buffer.values, I + 1) && ...))
        return failure<Handled<R>>();
    (std::get<I>(returned).assign(args), ...);
    return result;
}

} // namespace detail

template <class T> Outcome<Ref> Lua::expose(T &object, const Spawn &spawn) const {
    lb_spawn raw{};
    raw.flags = spawn.flags | (std::is_const_v<T> ? LB_CONST : 0), raw.module = spawn.module,
    raw.init = spawn.init.raw();
    lb_value result;
    return own(detail::status_of(detail::show(*this, detail::type_id<std::remove_const_t<T>>,
                                              std::addressof(object), raw, result, nullptr)),
               result);
}

template <class T> void Lua::release(const T &object) const noexcept {
    detail::Type *type = detail::defined_type(*this, detail::type_id<T>);
    if (!type) return static_cast<void>(lb_report(env_, lb_last_error().kind));
    void *address = const_cast<T *>(std::addressof(object));
    detail::find_dynamic_type(type, address);
    detail::forget(*this, *type, address);
}

template <class T> Weak<T> Lua::weak(const T &object) const noexcept {
    Weak<T> handle;
    detail::find_object(*this, detail::type_id<T>, std::addressof(object), handle.raw);
    return handle;
}

template <class T> T *Lua::get(Weak<T> handle) const noexcept {
    const detail::Type *type = detail::defined_type(*this, detail::type_id<T>);
    void *address = nullptr;
    bool is_alive = false;
    // Asking first leaves the last error alone, which the caller may be about to pass on.
    lb_object_state(env_, handle.raw, &is_alive, nullptr);
    if (type && is_alive) lb_object_address(env_, handle.raw, type->name.c_str(), &address);
    return static_cast<T *>(address);
}

template <class T, class Mark> Outcome<> Lua::trace(Mark mark) const {
    struct Frame {
        const Lua &lua;
        Mark &mark;
    } frame{*this, mark};
    const lb_marker run = [](lb_env *, lb_handle request, const lb_object *reached, size_t count,
                             void *data) {
        return guard([&, &it = *static_cast<Frame *>(data)] {
            std::vector<T *> objects;
            for (size_t index = 0; index < count; index++) {
                if (T *object = it.lua.get(Weak<T>{reached[index]})) objects.push_back(object);
            }
            for (const T *marked : it.mark(objects))
                lb_provide_marked(request, it.lua.weak(*marked).raw);
        });
    };
    if (!detail::defined_type(*this, detail::type_id<T>)) return detail::outcome(false);
    return check(lb_trace(env_, run, &frame));
}

template <class R, class T, class... Args>
Outcome<Handled<R>> Lua::dispatch(T &object, const char *name, Args &&...args) const {
    return detail::dispatch<R>(*this, detail::type_id<std::remove_const_t<T>>,
                               std::addressof(object), name, std::index_sequence_for<Args...>(),
                               args...);
}

template <class T, class F>
Outcome<> Lua::listen(const T &object, const char *name, F listener) const {
    lb_object found;
    if (!detail::find_object(*this, detail::type_id<T>, std::addressof(object), found))
        return detail::outcome(false);
    if (lb_object_is_none(found))
        return detail::outcome(
            detail::fail(LB_ERROR_UNKNOWN,
                         {"this ", detail::name_of(*this, detail::type_id<T>), " is not exposed"}));
    if constexpr (std::is_same_v<F, Ref>) {
        return check(lb_listen(env_, found, name, listener.raw(), nullptr));
    } else {
        detail::Outputs<1> made;
        return detail::outcome(detail::make_function<F>(*this, &listener, made.values[0]) &&
                               detail::ok(lb_listen(env_, found, name, made.values[0], nullptr)));
    }
}

template <class... Args> Outcome<Task> Lua::start_task(const Ref &body, Args &&...args) const {
    detail::Writer writer(*this);
    (detail::write(writer, std::forward<Args>(args)), ...);
    lb_value inputs[sizeof...(Args) + 1]{};
    lb_handle task;
    if (!detail::make_arguments(writer, inputs, sizeof...(Args)) ||
        lb_start_task(env_, {}, body.raw(), inputs, sizeof...(Args), &task)) {
        return detail::failure<Task>();
    }
    return Task(env_, task);
}

LB_END_

#endif // LUA_BRIDGE_OBJECTS_HPP
