// Opening, governing and closing envs, and calls on an env that cannot be used.

#define _POSIX_C_SOURCE 200809L

#include "check.h"

#include <dirent.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

// Each function that takes an env refuses this one before it looks at anything else.
static void refuse_all(lb_env *e, lb_status kind, const char *words) {
    lb_value nil = lb_nil();
    lb_str code = lb_cstr("");
#define REFUSED(call) FAILS(kind, words, call)
    REFUSED(lb_close(e));
    REFUSED(lb_set_time_limit(e, 0));
    REFUSED(lb_set_memory_limit(e, 0));
    REFUSED(lb_used_memory(e, NULL));
    REFUSED(lb_gc_collect(e));
    REFUSED(lb_gc_step(e, 0, NULL));
    REFUSED(lb_gc_set_running(e, true));
    REFUSED(lb_report(e, LB_OK));
    REFUSED(lb_leak_report(e, NULL));
    REFUSED(lb_write_stubs(e, NULL));
    REFUSED(lb_exec(e, code, NULL, NULL, 0));
    REFUSED(lb_exec_file(e, NULL));
    REFUSED(lb_load(e, code, NULL, NULL));
    REFUSED(lb_call(e, "print", NULL, 0, NULL, 0));
    REFUSED(lb_call_value(e, nil, NULL, 0, NULL, 0));
    REFUSED(lb_call_method(e, nil, "m", NULL, 0, NULL, 0));
    REFUSED(lb_start_task(e, nobody, nil, NULL, 0, NULL));
    REFUSED(lb_get_global(e, "x", NULL));
    REFUSED(lb_set_global(e, "x", nil));
    REFUSED(lb_table_new(e, NULL));
    REFUSED(lb_get(e, nil, nil, NULL));
    REFUSED(lb_set(e, nil, nil, nil));
    REFUSED(lb_length(e, nil, NULL));
    REFUSED(lb_next(e, nil, nil, NULL));
    REFUSED(lb_convert(e, nil, "bool", NULL));
    REFUSED(lb_value_copy(e, nil, NULL));
    REFUSED(lb_display(e, nil, NULL));
    REFUSED(lb_error_value(e, NULL));
    REFUSED(lb_define(e, NULL));
    REFUSED(lb_define_function(e, NULL));
    REFUSED(lb_function_new(e, NULL, NULL));
    REFUSED(lb_add_resolver(e, NULL, NULL, NULL));
    REFUSED(lb_object_new(e, NULL, NULL));
    REFUSED(lb_object_give(e, NULL, NULL, NULL));
    REFUSED(lb_object_destroy(e, unit));
    REFUSED(lb_object_address(e, unit, NULL, NULL));
    REFUSED(lb_object_state(e, unit, NULL, NULL));
    REFUSED(lb_object_class(e, unit, NULL));
    REFUSED(lb_object_find(e, NULL, NULL, 0, NULL));
    REFUSED(lb_each_referenced(e, NULL, NULL));
    REFUSED(lb_type_name(e, nil, NULL));
    REFUSED(lb_add_binding_rule(e, "*", "M"));
    REFUSED(lb_bind_new(e, unit, NULL, nil));
    REFUSED(lb_bind(e, unit, "M", nil));
    REFUSED(lb_unbind(e, unit));
    REFUSED(lb_event_new(e, NULL, NULL));
    REFUSED(lb_dispatch(e, unit, 0, NULL, NULL));
    REFUSED(lb_listen(e, unit, NULL, nil, NULL));
    REFUSED(lb_unlisten(e, 0));
    REFUSED(lb_count_listeners(e, unit, NULL, NULL));
    REFUSED(lb_suspend(e, NULL, NULL));
    REFUSED(lb_complete(e, 0, NULL, 0));
    REFUSED(lb_abandon(e, 0, LB_ERROR_HOST));
    REFUSED(lb_is_cancelled(e, 0, NULL));
    REFUSED(lb_on_cancel(e, 0, NULL, NULL, NULL));
    REFUSED(lb_add_script_folder(e, NULL));
    REFUSED(lb_add_loader(e, NULL, NULL, NULL));
    REFUSED(lb_set_source(e, "M", code));
    REFUSED(lb_reload(e, "M", NULL));
    REFUSED(lb_reload_changed(e, NULL));
    REFUSED(lb_state(e, NULL));
    REFUSED(lb_preload(e, NULL, NULL));
#undef REFUSED
}

TEST(a_null_env_is_refused) {
    refuse_all(NULL, LB_ERROR_USAGE, "env is NULL");
    FAILS(LB_ERROR_USAGE, "NULL", lb_cancel(NULL));
}

TEST(a_closed_env_is_refused_even_after_another_opens) {
    lb_env *closed = env;
    reopen_env((lb_config){0});
    refuse_all(closed, LB_ERROR_RELEASED, "closed");
}

static void refuse_on_this_thread(void) { refuse_all(env, LB_ERROR_RELEASED, "thread"); }

TEST(another_threads_env_is_refused) { on_small_thread(refuse_on_this_thread); }

static void print_and_intrude(lb_str line, void *lines) {
    lb_env *other;
    CHECK(equals(line, "a\t1"));
    count(lines);
    refuse_all(env, LB_ERROR_USAGE, "callback");
    FAILS(LB_ERROR_USAGE, "callback", lb_open(NULL, &other));
    FAILS(LB_ERROR_USAGE, "callback", lb_push(watched, lb_nil()));
}

TEST(a_restricted_callback_cannot_use_an_env) {
    int lines = 0;
    reopen_env((lb_config){.print = print_and_intrude, .data = &lines});
    RUN("print('a', 1)");
    CHECK(lines == 1);
}

THUNK(close_own_env) { return FAILS(LB_ERROR_USAGE, "own callback", lb_close(env)); }

TEST(an_env_cannot_be_closed_from_its_callback) {
    define_thunk("Close", close_own_env);
    RUN("raises('own callback', Host.Close)\n"
        "raises('own callback', coroutine.wrap(Host.Close))\n"
        "last = setmetatable({}, { __gc = function() pcall(Host.Close) end })");
}

TEST(a_bad_config_is_refused_and_keeps_its_data) {
    int finalized = 0;
    lb_env *opened = NULL;
    const lb_config good = {.size = sizeof good, .data = &finalized, .finalize = count};
    const lb_name no_name = NULL;
#define REFUSED(kind, words, change) \
    do { \
        lb_config it = good; \
        change; \
        FAILS(kind, words, lb_open(&it, &opened)); \
    } while (0)
    REFUSED(LB_ERROR_DEFINITION, "size", it.size = 0);
    REFUSED(LB_ERROR_USAGE, "flags", it.flags = 1u << 31);
    REFUSED(LB_ERROR_USAGE, "time_limit", it.flags = LB_CPU_TIME);
    REFUSED(LB_ERROR_USAGE, "sandbox", it.flags = LB_SANDBOX | LB_UNSAFE_SETLOCALE);
    REFUSED(LB_ERROR_USAGE, "omit_libraries", it.omit_libraries = 1u << 31);
    REFUSED(LB_ERROR_USAGE, "time limit", it.time_limit = -1);
    REFUSED(LB_ERROR_USAGE, "UTF-8", it.namespace_name = "\xff");
    REFUSED(LB_ERROR_USAGE, "exports", it.export_count = 1);
    REFUSED(LB_ERROR_USAGE, "export", (it.exports = &no_name, it.export_count = 1));
    REFUSED(LB_ERROR_MEMORY, "memory", it.memory_limit = 1);
#undef REFUSED
    FAILS(LB_ERROR_USAGE, "env is NULL", lb_open(&good, NULL));
    CHECK(!opened && finalized == 0);
    OK(lb_open(&good, &opened));
    OK(lb_close(opened));
    CHECK(finalized == 1);
}

TEST(a_config_chooses_the_namespace_and_libraries) {
    reopen_env((lb_config){.namespace_name = "UE", .omit_libraries = LB_LIB_IO | LB_LIB_UTF8});
    RUN("assert(UE.Unit and not Host and not io and not utf8 and os)");
}

THUNK(cancel) { return BALANCED(lb_cancel(env)); }

TEST(limits_and_cancelling_stop_a_script_and_leave_the_env_usable) {
    lb_str spin = lb_cstr("while true do end");
    FAILS(LB_ERROR_USAGE, "cancellable", lb_cancel(env));
    reopen_env((lb_config){.flags = LB_CANCELLABLE});
    define_thunk("Cancel", cancel);
    FAILS(LB_ERROR_CANCELLED, "",
          lb_exec(env, lb_cstr("Host.Cancel() while true do end"), NULL, NULL, 0));
    OK(lb_set_time_limit(env, 0.01));
    FAILS(LB_ERROR_TIME_LIMIT, "time limit", lb_exec(env, spin, NULL, NULL, 0));
    OK(lb_set_time_limit(env, 0));

    size_t used = 0;
    OK(lb_used_memory(env, &used));
    OK(lb_set_memory_limit(env, used + 100000));
    FAILS(LB_ERROR_MEMORY, "memory", lb_exec(env, lb_cstr("s = ('x'):rep(1e6)"), NULL, NULL, 0));
    OK(lb_set_memory_limit(env, 0));
    RUN("s = ('x'):rep(1e6)");
}

TEST(the_host_drives_the_collector) {
    bool finished = false;
    OK(lb_gc_set_running(env, false));
    RUN("assert(not collectgarbage('isrunning')); weak = setmetatable({ {} }, { __mode = 'v' })");
    OK(lb_gc_collect(env));
    RUN("assert(not weak[1])");
    for (int step = 0; step < 1000 && !finished; step++) OK(lb_gc_step(env, 64, &finished));
    CHECK(finished);
}

TEST(scripts_come_from_files_and_stubs_go_to_them) {
    char folder[] = "/tmp/lua-bridge-XXXXXX", path[512];
    if (!CHECK(mkdtemp(folder))) return;
    snprintf(path, sizeof path, "%s/M.lua", folder);
    FAILS(LB_ERROR_IO, "M.lua", lb_exec_file(env, path));
    FILE *file = fopen(path, "w");
    fputs("runs = (runs or 0) + 1", file);
    fclose(file);
    OK(lb_exec_file(env, path));
    OK(lb_add_script_folder(env, folder));
    RUN("require 'M'; assert(runs == 2)");
    FAILS(LB_ERROR_IO, "M.lua", lb_write_stubs(env, path));
    unlink(path);

    int files = 0;
    OK(lb_write_stubs(env, folder));
    DIR *entries = opendir(folder);
    for (struct dirent *it; (it = readdir(entries));)
        files += !unlinkat(dirfd(entries), it->d_name, 0);
    closedir(entries);
    CHECK(files > 0 && !rmdir(folder));
}

THUNK(work_until_stopped) {
    OK(lb_check_time(env));
    OK(lb_cancel(env));
    return BALANCED(lb_check_time(env));
}

TEST(a_thunk_learns_that_its_call_is_stopped) {
    reopen_env((lb_config){.flags = LB_CANCELLABLE});
    define_thunk("Work", work_until_stopped);
    FAILS(LB_ERROR_CANCELLED, "", lb_call_value(env, eval("return Host.Work"), NULL, 0, NULL, 0));
}

TEST(a_host_names_the_stack_to_stay_on) {
    char here = 0;
    reopen_env((lb_config){.flags = LB_STAY_ON_STACK | LB_CPU_TIME, .time_limit = 600});
    FAILS(LB_ERROR_USAGE, "no stack", lb_set_native_stack(env, &here, 0));
    // This claims that the stack ends just below, where no call has room.
    OK(lb_set_native_stack(env, (char *)__builtin_frame_address(0) - 100000, 200000));
    FAILS(LB_ERROR_RUNTIME, "C stack overflow", lb_exec(env, lb_cstr("pcall(type, 1) error()"), NULL, NULL, 0));
    OK(lb_set_native_stack(env, NULL, 0));
    RUN("assert(pcall(type, 1))");
}

static void save_number(const char *path, int n) {
    FILE *file = fopen(path, "w");
    if (!CHECK(file)) return;
    fprintf(file, "return { n = %d }", n);
    fclose(file);
}

TEST(a_watcher_reloads_what_is_saved) {
    char folder[] = "/tmp/lua-bridge-XXXXXX", path[64];
    const struct timespec pause = {0, 10000000};
    lb_handle watcher = 0;
    size_t reloaded = 0;
    if (!CHECK(mkdtemp(folder))) return;
    snprintf(path, sizeof path, "%s/Guard.lua", folder);
    save_number(path, 1);
    OK(lb_add_script_folder(env, folder));
    RUN("m = require 'Guard'");
    OK(lb_watch_scripts(env, &watcher));
    save_number(path, 2);
    for (int tries = 0; tries < 3000 && reloaded == 0; tries++) {
        nanosleep(&pause, NULL);
        OK(lb_watcher_poll(env, watcher, &reloaded));
    }
    RUN("assert(m.n == 2)");
    OK(lb_release(watcher));
    remove(path);
    remove(folder);
}

static lb_value travelling;

static void use_on_this_thread(void) {
    lb_value result = lb_nil();
    OK(lb_attach(env));
    FAILS(LB_ERROR_USAGE, "not detached", lb_attach(env));
    CHECK(OK(lb_call_value(env, travelling, NULL, 0, &result, 1)) && result.as.integer == 10);
    OK(lb_detach(env));
}

THUNK(detach) { return BALANCED(lb_detach(env)); }

TEST(an_idle_env_moves_to_another_thread_with_its_handles) {
    define_thunk("Detach", detach);
    RUN("raises('cannot be detached', Host.Detach)");
    travelling = eval("return function() return u.hp end");
    OK(lb_detach(env));
    FAILS(LB_ERROR_RELEASED, "thread", lb_gc_collect(env));
    on_small_thread(use_on_this_thread);
    OK(lb_attach(env));
    OK(lb_call_value(env, travelling, NULL, 0, NULL, 0));
}

static void count_warning(lb_str line, void *counter) { *(int *)counter += equals(line, "careful"); }

TEST(the_host_can_warn) {
    int warnings = 0;
    reopen_env((lb_config){.warn = count_warning, .data = &warnings});
    CHECK(OK(lb_warn(env, lb_cstr("careful"))) && warnings == 1);
    FAILS(LB_ERROR_USAGE, "NULL", lb_warn(NULL, lb_cstr("careful")));
    close_env();
}
