// Scripts use GIO's objects through GLib's own reflection.
#include <gio/gio.h>
#include <stdio.h>
#include <stdlib.h>

#include "gobject_bridge.h"

static lb_env *env;
static GObjectBridge *bridge;

static void check(lb_status status) {
    if (status == LB_OK) return;
    fprintf(stderr, "%s\n", lb_last_error().message.data);
    exit(1);
}

static void run(const char *code) { check(lb_exec(env, lb_cstr(code), "demo.lua", NULL, 0)); }

static void on_finalized(gpointer name) { printf("%s is finalized\n", (char *)name); }

// Makes an object a global, and has its end announced.
static gpointer show(const char *name, gpointer object) {
    lb_value value;
    check(gobject_bridge_wrap(bridge, object, &value));
    check(lb_set_global(env, name, value));
    g_object_set_data_full(object, "name", (gpointer)name, on_finalized);
    return object;
}

int main(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    check(lb_open(NULL, &env));
    check(gobject_bridge_new(env, &bridge));

    puts("-- properties");
    GSimpleAction *action = show("action", g_simple_action_new("save", NULL));
    run("print(action.name, action.enabled, action:IsA(Host.GObject), action.missing)\n"
        "action.enabled = false\n"
        "print(pcall(function() action.name = 'open' end))");
    printf("enabled in C: %d\n", g_action_get_enabled(G_ACTION(action)));

    GInputStream *memory = show("memory", g_memory_input_stream_new());
    GInputStream *buffered = show("buffered", g_buffered_input_stream_new(memory));
    run("buffered.buffer_size = 64\n"
        "print(buffered.buffer_size, buffered.base_stream == memory)\n"
        "print(pcall(function() buffered.buffer_size = 0 end))\n"
        "print(pcall(function() buffered.buffer_size = 'big' end))");

    puts("-- signals");
    GListStore *list = show("list", g_list_store_new(G_TYPE_OBJECT));
    run("action.on_notify:Add(function(name) print('changed', name) end)\n"
        "list.on_items_changed:Add(function(...) print('items', ...) end)\n"
        "action.enabled = true");
    g_list_store_append(list, action);

    puts("-- Lua's reference keeps an object alive");
    g_object_unref(buffered);
    run("print(buffered.buffer_size) buffered = nil");
    check(lb_gc_collect(env));

    puts("-- so does C's, with the listeners");
    run("action = nil");
    check(lb_gc_collect(env));
    g_simple_action_set_enabled(action, FALSE);

    puts("-- a disposed object is released");
    g_object_run_dispose(G_OBJECT(memory));
    g_object_unref(memory);
    run("print(memory:IsValid())");

    puts("-- closing drops Lua's references, and leaves C's");
    g_object_unref(list);
    check(lb_close(env));
    g_simple_action_set_enabled(action, TRUE);
    g_object_unref(action);
}
