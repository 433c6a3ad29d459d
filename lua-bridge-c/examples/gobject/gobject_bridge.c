#include "gobject_bridge.h"

struct GObjectBridge {
    lb_env *env;
    // From each GObject that Lua knows to its Known.
    GHashTable *objects;
    // From a signal's id to its event.
    GHashTable *events;
};

// The `data` of a class or a property.
typedef struct Member {
    GObjectBridge *bridge;
    GObjectClass *class;
    GParamSpec *spec;
} Member;

static Member *member_new(GObjectBridge *bridge, GType type, GParamSpec *spec) {
    Member member = {bridge, g_type_class_ref(type), spec};
    return g_memdup2(&member, sizeof member);
}

static void member_free(void *member) {
    g_type_class_unref(((Member *)member)->class);
    g_free(member);
}

// ---- Values ----

static lb_value text_or_nil(const char *text) { return text ? lb_text(text) : lb_nil(); }
static lb_value name_or_nil(GParamSpec *spec) { return text_or_nil(spec ? spec->name : NULL); }

// The result may borrow from `from`. Any other type, such as a boxed one, is nil.
static lb_status to_lua(GObjectBridge *bridge, const GValue *from, lb_value *to) {
    if (G_VALUE_HOLDS_OBJECT(from)) {
        return gobject_bridge_wrap(bridge, g_value_get_object(from), to);
    }
    switch (G_TYPE_FUNDAMENTAL(G_VALUE_TYPE(from))) {
    case G_TYPE_BOOLEAN: *to = lb_boolean(g_value_get_boolean(from)); break;
    case G_TYPE_INT: *to = lb_integer(g_value_get_int(from)); break;
    case G_TYPE_UINT: *to = lb_integer(g_value_get_uint(from)); break;
    case G_TYPE_INT64: *to = lb_integer(g_value_get_int64(from)); break;
    case G_TYPE_ENUM: *to = lb_integer(g_value_get_enum(from)); break;
    case G_TYPE_FLAGS: *to = lb_integer(g_value_get_flags(from)); break;
    case G_TYPE_FLOAT: *to = lb_number(g_value_get_float(from)); break;
    case G_TYPE_DOUBLE: *to = lb_number(g_value_get_double(from)); break;
    case G_TYPE_STRING: *to = text_or_nil(g_value_get_string(from)); break;
    case G_TYPE_PARAM: *to = name_or_nil(g_value_get_param(from)); break;
    default: *to = lb_nil();
    }
    return LB_OK;
}

static lb_status object_from_lua(lb_env *env, lb_value from, GValue *to) {
    lb_object object = {{0}};
    void *address = NULL;
    lb_status status = lb_convert(env, from, "object<GObject>?", &object);
    if (!status && !lb_object_is_none(object)) {
        status = lb_object_address(env, object, NULL, &address);
    }
    if (status) return status;
    if (address && !g_type_is_a(G_OBJECT_TYPE(address), G_VALUE_TYPE(to))) {
        g_autofree char *message = g_strdup_printf("expected %s, got %s", G_VALUE_TYPE_NAME(to),
                                                   G_OBJECT_TYPE_NAME(address));
        return lb_fail_with(LB_ERROR_CONVERSION, lb_cstr(message));
    }
    g_value_set_object(to, address);
    return LB_OK;
}

static lb_status string_from_lua(lb_env *env, lb_value from, GValue *to) {
    lb_string text = {0};
    lb_status status = from.kind == LB_NIL ? LB_OK : lb_convert(env, from, "text", &text);
    g_value_set_string(to, text.data);
    lb_string_free(&text);
    return status;
}

// lb_convert checks the type and the range.
#define CONVERT(CType, spelling, set) \
    { \
        CType value = 0; \
        lb_status status = lb_convert(env, from, spelling, &value); \
        set(to, value); \
        return status; \
    }

static lb_status from_lua(lb_env *env, lb_value from, GValue *to) {
    if (G_VALUE_HOLDS_OBJECT(to)) return object_from_lua(env, from, to);
    switch (G_TYPE_FUNDAMENTAL(G_VALUE_TYPE(to))) {
    case G_TYPE_BOOLEAN: CONVERT(bool, "bool", g_value_set_boolean)
    case G_TYPE_INT: CONVERT(int32_t, "i32", g_value_set_int)
    case G_TYPE_UINT: CONVERT(uint32_t, "u32", g_value_set_uint)
    case G_TYPE_INT64: CONVERT(int64_t, "i64", g_value_set_int64)
    case G_TYPE_ENUM: CONVERT(int32_t, "i32", g_value_set_enum)
    case G_TYPE_FLAGS: CONVERT(uint32_t, "u32", g_value_set_flags)
    case G_TYPE_FLOAT: CONVERT(float, "f32", g_value_set_float)
    case G_TYPE_DOUBLE: CONVERT(double, "f64", g_value_set_double)
    case G_TYPE_STRING: return string_from_lua(env, from, to);
    default: return lb_fail("scripts cannot make a value of this property's type");
    }
}

// ---- Properties ----

static lb_status get_property(lb_env *env, void *object, void *result, void *data) {
    Member *member = data;
    g_auto(GValue) value = G_VALUE_INIT;
    g_value_init(&value, member->spec->value_type);
    g_object_get_property(object, member->spec->name, &value);
    lb_value borrowed;
    lb_status status = to_lua(member->bridge, &value, &borrowed);
    return status ? status : lb_value_copy(env, borrowed, result);
}

static lb_status set_property(lb_env *env, void *object, void *input, void *data) {
    GParamSpec *spec = ((Member *)data)->spec;
    g_auto(GValue) value = G_VALUE_INIT;
    lb_status status = from_lua(env, *(lb_value *)input, g_value_init(&value, spec->value_type));
    if (status) return status;
    if (g_param_value_validate(spec, &value)) {
        return lb_fail_with(LB_ERROR_CONVERSION, lb_cstr("the value is out of range"));
    }
    g_object_set_property(object, spec->name, &value);
    return LB_OK;
}

static lb_status provide_property(lb_handle request, lb_name name, Member *owner,
                                  GParamSpec *spec) {
    bool is_writable = spec->flags & G_PARAM_WRITABLE && !(spec->flags & G_PARAM_CONSTRUCT_ONLY);
    lb_thunk set = is_writable ? set_property : NULL;
    lb_property property = LB_ACCESSOR(name, "any", get_property, set);
    property.doc = g_param_spec_get_blurb(spec);
    property.data = member_new(owner->bridge, G_OBJECT_CLASS_TYPE(owner->class), spec);
    property.finalize = member_free;
    lb_status status = lb_provide_property(request, &property);
    if (status) member_free(property.data);
    return status;
}

// ---- Signals ----

#define SIGNAL_PREFIX "on_"

// A multicast, whose parameters are an array of lb_value. It owns what it points to.
typedef struct Signal {
    lb_function function;
    GStrv names;
    lb_param *params;
} Signal;

static void signal_clear(Signal *signal) {
    g_strfreev(signal->names);
    g_free(signal->params);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Signal, signal_clear)

static Signal describe_signal(guint id) {
    GSignalQuery query;
    g_signal_query(id, &query);
    guint count = query.n_params;
    GStrv names = g_new0(char *, count + 2);
    lb_param *params = g_new0(lb_param, count);
    for (guint i = 0; i < count; i++) {
        names[i] = g_strdup_printf("arg%u", i + 1);
        params[i] = (lb_param){.size = sizeof(lb_param), .name = names[i], .type = "any",
                               .offset = i * sizeof(lb_value)};
    }
    names[count] = g_strdelimit(g_strconcat(SIGNAL_PREFIX, query.signal_name, NULL), "-", '_');
    lb_function function = {.size = sizeof function, .name = names[count], .flags = LB_MULTICAST,
                            .params = params, .param_count = count,
                            .params_size = count * sizeof(lb_value)};
    return (Signal){function, names, params};
}

// A multicast has no result, so signals that want one are left out.
static bool is_bridged(guint id) {
    GSignalQuery query;
    g_signal_query(id, &query);
    return query.return_type == G_TYPE_NONE;
}

static lb_status find_event(GObjectBridge *bridge, guint id, lb_handle *event) {
    lb_handle *known = g_hash_table_lookup(bridge->events, GUINT_TO_POINTER(id));
    if (known) return *event = *known, LB_OK;
    g_auto(Signal) signal = describe_signal(id);
    lb_status status = lb_event_new(bridge->env, &signal.function, event);
    if (status) return status;
    g_hash_table_insert(bridge->events, GUINT_TO_POINTER(id), g_memdup2(event, sizeof *event));
    return LB_OK;
}

static void forward_signal(GClosure *closure, GValue *result, guint count, const GValue *values,
                           gpointer hint, gpointer data) {
    (void)result, (void)data;
    GObjectBridge *bridge = closure->data;
    // The first value is the object that emits.
    g_autofree lb_value *args = g_new0(lb_value, count);
    lb_handle event;
    lb_status status = find_event(bridge, ((GSignalInvocationHint *)hint)->signal_id, &event);
    for (guint i = 0; i < count && !status; i++) status = to_lua(bridge, &values[i], &args[i]);
    if (!status) status = lb_dispatch(bridge->env, args[0].as.object, event, args + 1, NULL);
    lb_report(bridge->env, status);
}

static void connect_signals(GObjectBridge *bridge, GObject *object, GType type) {
    guint count;
    g_autofree guint *ids = g_signal_list_ids(type, &count);
    for (guint i = 0; i < count; i++) {
        if (!is_bridged(ids[i])) continue;
        GClosure *closure = g_closure_new_simple(sizeof *closure, bridge);
        g_closure_set_marshal(closure, forward_signal);
        g_signal_connect_closure_by_id(object, ids[i], 0, closure, FALSE);
    }
}

// ---- Lifetime ----

typedef struct Known {
    lb_object object;
    // Whether one of the GObject's references is Lua's.
    bool is_held;
} Known;

static void hold(Member *class, lb_object object, bool is_held) {
    void *address;
    if (lb_object_address(class->bridge->env, object, NULL, &address)) return;
    ((Known *)g_hash_table_lookup(class->bridge->objects, address))->is_held = is_held;
    if (is_held) g_object_ref(address);
    else g_object_unref(address);
}

static void retain(lb_env *env, lb_object object, void *class) {
    (void)env;
    hold(class, object, true);
}

static void release(lb_env *env, lb_object object, void *class) {
    (void)env;
    hold(class, object, false);
}

static void on_disposed(gpointer data, GObject *address) {
    GObjectBridge *bridge = data;
    Known *known = g_hash_table_lookup(bridge->objects, address);
    lb_object_destroy(bridge->env, known->object);
    // g_object_run_dispose can end an object that Lua holds, and `release` is only for live ones.
    if (known->is_held) g_object_unref(address);
    g_hash_table_remove(bridge->objects, address);
}

lb_status gobject_bridge_wrap(GObjectBridge *bridge, gpointer address, lb_value *value) {
    if (!address) return *value = lb_nil(), LB_OK;
    Known *known = g_hash_table_lookup(bridge->objects, address);
    if (known) return *value = lb_object_value(known->object), LB_OK;

    lb_spawn spawn = {.size = sizeof spawn, .class_name = G_OBJECT_TYPE_NAME(address),
                      .address = address, .flags = LB_SHARED | LB_UNBOUND};
    lb_object object;
    lb_status status = lb_object_new(bridge->env, &spawn, &object);
    if (status) return status;
    known = g_new0(Known, 1);
    known->object = object;
    g_hash_table_insert(bridge->objects, address, known);
    g_object_weak_ref(address, on_disposed, bridge);
    for (GType type = G_OBJECT_TYPE(address); type; type = g_type_parent(type)) {
        connect_signals(bridge, address, type);
    }
    g_autofree GType *interfaces = g_type_interfaces(G_OBJECT_TYPE(address), NULL);
    for (GType *type = interfaces; *type; type++) connect_signals(bridge, address, *type);
    return *value = lb_object_value(object), LB_OK;
}

// Lets go of the objects that outlive the env.
static void bridge_free(void *data) {
    GObjectBridge *bridge = data;
    GHashTableIter objects;
    g_hash_table_iter_init(&objects, bridge->objects);
    for (gpointer address; g_hash_table_iter_next(&objects, &address, NULL);) {
        g_object_weak_unref(address, on_disposed, bridge);
        g_signal_handlers_disconnect_by_data(address, bridge);
    }
    g_hash_table_unref(bridge->objects);
    g_hash_table_unref(bridge->events);
    g_free(bridge);
}

// ---- Reflection: nothing is described until a script asks for it ----

static lb_status resolve_member(lb_handle request, lb_name name, void *data) {
    Member *owner = data;
    if (strchr(name, '-') || !g_param_spec_is_valid_name(name)) return LB_OK;
    g_autofree char *dashed = g_strdelimit(g_strdup(name), "_", '-');
    GParamSpec *spec = g_object_class_find_property(owner->class, dashed);
    if (spec && spec->flags & G_PARAM_READABLE) return provide_property(request, name, owner, spec);

    if (!g_str_has_prefix(name, SIGNAL_PREFIX)) return LB_OK;
    const char *signal_name = dashed + strlen(SIGNAL_PREFIX);
    if (!g_signal_is_valid_name(signal_name)) return LB_OK;
    guint id = g_signal_lookup(signal_name, G_OBJECT_CLASS_TYPE(owner->class));
    if (!id || !is_bridged(id)) return LB_OK;
    g_auto(Signal) signal = describe_signal(id);
    return lb_provide_function(request, &signal.function);
}

static lb_status resolve_type(lb_handle request, lb_name name, void *bridge) {
    GType type = g_type_from_name(name);
    if (!G_TYPE_IS_OBJECT(type)) return LB_OK;
    lb_type class = {.size = sizeof class, .name = name, .category = LB_CLASS,
                     .base = g_type_name(g_type_parent(type)), .resolve = resolve_member,
                     .retain = retain, .release = release,
                     .data = member_new(bridge, type, NULL), .finalize = member_free};
    lb_status status = lb_provide_type(request, &class);
    if (status) member_free(class.data);
    return status;
}

lb_status gobject_bridge_new(lb_env *env, GObjectBridge **result) {
    GObjectBridge *bridge = g_new(GObjectBridge, 1);
    bridge->env = env;
    bridge->objects = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    bridge->events = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    lb_status status = lb_add_resolver(env, resolve_type, bridge, bridge_free);
    if (status) bridge_free(bridge);
    else *result = bridge;
    return status;
}
