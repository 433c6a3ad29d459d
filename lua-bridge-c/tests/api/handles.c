// NULL, unknown kinds, and handles that are stale, freed twice, foreign or of another sort.

#include "check.h"

#define NULL_IS_REFUSED(call) FAILS(LB_ERROR_USAGE, "NULL", call)

TEST(null_is_refused_wherever_it_is_not_optional) {
    lb_value value, table = eval("return {}"), function = eval("return print");
    lb_str code = lb_cstr(""), no_bytes = lb_bytes(NULL, 1);
    lb_spawn spawn = spawn_of("Unit", &unit_memory, 0);
    lb_object object;
    lb_handle event;
    size_t number;
    OK(lb_event_new(env, &unit_functions[HURT], &event));
    NULL_IS_REFUSED(lb_retain(table.ref, NULL));
    NULL_IS_REFUSED(lb_fail_with(LB_ERROR_IO, no_bytes));
    NULL_IS_REFUSED(lb_used_memory(env, NULL));
    NULL_IS_REFUSED(lb_leak_report(env, NULL));
    NULL_IS_REFUSED(lb_write_stubs(env, NULL));
    NULL_IS_REFUSED(lb_exec(env, no_bytes, NULL, NULL, 0));
    NULL_IS_REFUSED(lb_exec(env, code, NULL, NULL, 1));
    NULL_IS_REFUSED(lb_exec_file(env, NULL));
    NULL_IS_REFUSED(lb_load(env, code, NULL, NULL));
    NULL_IS_REFUSED(lb_call(env, NULL, NULL, 0, NULL, 0));
    NULL_IS_REFUSED(lb_call(env, "print", NULL, 1, NULL, 0));
    NULL_IS_REFUSED(lb_call_value(env, function, NULL, 1, NULL, 0));
    NULL_IS_REFUSED(lb_call_method(env, table, NULL, NULL, 0, NULL, 0));
    NULL_IS_REFUSED(lb_start_task(env, nobody, function, NULL, 1, NULL));
    NULL_IS_REFUSED(lb_get_global(env, NULL, &value));
    NULL_IS_REFUSED(lb_get_global(env, "x", NULL));
    NULL_IS_REFUSED(lb_set_global(env, NULL, table));
    NULL_IS_REFUSED(lb_set_global(env, "x", lb_str_value(no_bytes)));
    NULL_IS_REFUSED(lb_set_global(env, "x", lb_typed(NULL, &number)));
    NULL_IS_REFUSED(lb_set_global(env, "x", lb_typed("Point", NULL)));
    NULL_IS_REFUSED(lb_table_new(env, NULL));
    NULL_IS_REFUSED(lb_get(env, table, table, NULL));
    NULL_IS_REFUSED(lb_length(env, table, NULL));
    NULL_IS_REFUSED(lb_next(env, table, lb_nil(), NULL));
    NULL_IS_REFUSED(lb_convert(env, table, "Point", NULL));
    NULL_IS_REFUSED(lb_value_copy(env, table, NULL));
    NULL_IS_REFUSED(lb_display(env, table, NULL));
    NULL_IS_REFUSED(lb_error_value(env, NULL));
    NULL_IS_REFUSED(lb_string_set(NULL, code));
    NULL_IS_REFUSED(lb_string_free(NULL));
    NULL_IS_REFUSED(lb_array_push(env, "array<u8>", NULL, &number));
    NULL_IS_REFUSED(lb_array_push(env, "array<u8>", &(lb_array){0}, NULL));
    NULL_IS_REFUSED(lb_array_truncate(NULL, 0));
    NULL_IS_REFUSED(lb_array_free(NULL));
    NULL_IS_REFUSED(lb_map_set(env, "map<u8, u8>", &(lb_map){0}, &number, NULL));
    NULL_IS_REFUSED(lb_map_find(&(lb_map){0}, &number, NULL));
    NULL_IS_REFUSED(lb_map_remove(&(lb_map){0}, NULL));
    NULL_IS_REFUSED(lb_map_each(&(lb_map){0}, NULL, NULL));
    NULL_IS_REFUSED(lb_map_free(NULL));
    NULL_IS_REFUSED(lb_define(env, NULL));
    NULL_IS_REFUSED(lb_define_function(env, NULL));
    NULL_IS_REFUSED(lb_function_new(env, NULL, &value));
    NULL_IS_REFUSED(lb_export(NULL));
    NULL_IS_REFUSED(lb_add_resolver(env, NULL, NULL, NULL));
    NULL_IS_REFUSED(lb_provide_type(0, NULL));
    NULL_IS_REFUSED(lb_provide_property(0, NULL));
    NULL_IS_REFUSED(lb_provide_function(0, NULL));
    NULL_IS_REFUSED(lb_provide_constant(0, NULL));
    NULL_IS_REFUSED(lb_object_new(env, NULL, &object));
    NULL_IS_REFUSED(lb_object_new(env, &spawn, NULL));
    spawn.address = NULL;
    FAILS(LB_ERROR_USAGE, "null", lb_object_new(env, &spawn, &object));
    FAILS(LB_ERROR_USAGE, "null", lb_object_give(env, "Unit", NULL, &value));
    NULL_IS_REFUSED(lb_object_give(env, "Unit", &unit_memory, NULL));
    NULL_IS_REFUSED(lb_object_class(env, unit, NULL));
    NULL_IS_REFUSED(lb_object_find(env, "Unit", &unit_memory, 0, NULL));
    NULL_IS_REFUSED(lb_each_referenced(env, NULL, NULL));
    NULL_IS_REFUSED(lb_type_name(env, eval("return Host.Unit"), NULL));
    NULL_IS_REFUSED(lb_add_binding_rule(env, "*", NULL));
    NULL_IS_REFUSED(lb_bind(env, unit, NULL, table));
    NULL_IS_REFUSED(lb_event_new(env, &unit_functions[HURT], NULL));
    NULL_IS_REFUSED(lb_dispatch(env, unit, event, NULL, NULL));
    NULL_IS_REFUSED(lb_listen(env, unit, NULL, function, NULL));
    NULL_IS_REFUSED(lb_count_listeners(env, unit, "OnHurt", NULL));
    NULL_IS_REFUSED(lb_clear_listeners(env, unit, NULL));
    NULL_IS_REFUSED(lb_is_overridden(env, unit, "Hurt", NULL));
    NULL_IS_REFUSED(lb_object_id(env, unit, NULL));
    NULL_IS_REFUSED(lb_object_module(env, unit, NULL));
    NULL_IS_REFUSED(lb_task_is_done(env, 0, NULL));
    NULL_IS_REFUSED(lb_suspend(env, &number, NULL));
    NULL_IS_REFUSED(lb_add_script_folder(env, NULL));
    NULL_IS_REFUSED(lb_add_loader(env, NULL, NULL, NULL));
    NULL_IS_REFUSED(lb_set_source(env, NULL, code));
    NULL_IS_REFUSED(lb_reload(env, NULL, NULL));
    NULL_IS_REFUSED(lb_state(env, NULL));
    NULL_IS_REFUSED(lb_push(NULL, table));
    NULL_IS_REFUSED(lb_read(watched, 1, NULL));
    NULL_IS_REFUSED(lb_with_state(watched, NULL, NULL));
    NULL_IS_REFUSED(lb_preload(env, "m", NULL));
}

TEST(unknown_kinds_and_flags_are_refused) {
    lb_value value = {.kind = 99};
    lb_spawn spawn = spawn_of("Unit", &unit_memory, 1u << 20);
    lb_object object;
    FAILS(LB_ERROR_USAGE, "99", lb_set_global(env, "x", value));
    FAILS(LB_ERROR_USAGE, "args[0]", lb_call(env, "print", &value, 1, NULL, 0));
    FAILS(LB_ERROR_USAGE, "99", lb_fail_with(99, lb_cstr("why")));
    FAILS(LB_ERROR_USAGE, "0", lb_fail_with(LB_OK, lb_cstr("why")));
    FAILS(LB_ERROR_USAGE, "flags", lb_object_new(env, &spawn, &object));
}

// Each function that takes a handle refuses this one.
static void refuse_handle(lb_handle handle, lb_status kind, const char *words) {
    static const uint32_t kinds[] = {LB_STRING, LB_TABLE, LB_FUNCTION, LB_USERDATA, LB_OBJECT};
    Amount params = {0};
    bool cancelled;
    for (size_t i = 0; i < LB_COUNT(kinds); i++) {
        lb_value value = lb_object_value(unit);
        value.kind = kinds[i];
        value.ref = handle;
        FAILS(kind, words, lb_set_global(env, "x", value));
        FAILS(kind, words, lb_push(watched, value));
    }
    FAILS(kind, words, lb_dispatch(env, unit, handle, &params, NULL));
    FAILS(kind, words, lb_complete(env, handle, NULL, 0));
    FAILS(kind, words, lb_abandon(env, handle, lb_fail("why")));
    FAILS(kind, words, lb_is_cancelled(env, handle, &cancelled));
    FAILS(kind, words, lb_task_cancel(env, handle));
    FAILS(kind, words, lb_task_is_done(env, handle, &cancelled));
    FAILS(kind, words, lb_provide_results(env, handle, NULL, 0));
    FAILS(kind, words, lb_provide_source(handle, lb_cstr(""), NULL));
    FAILS(kind, words, lb_provide_type(handle, &point_type));
}

TEST(a_handle_is_released_once_and_never_reused) {
    lb_value table = eval("return {}"), copy = table;
    OK(lb_retain(table.ref, &copy.ref));
    OK(lb_release(table.ref));
    CHECK(eval("return {}").ref != table.ref);
    FAILS(LB_ERROR_RELEASED, "released", lb_release(table.ref));
    FAILS(LB_ERROR_RELEASED, "released", lb_retain(table.ref, &copy.ref));
    FAILS(LB_ERROR_RELEASED, "released", lb_unlisten(env, table.ref));
    refuse_handle(table.ref, LB_ERROR_RELEASED, "released");
    refuse_handle(UINT64_MAX, LB_ERROR_RELEASED, "released");
    OK(lb_set_global(env, "copy", copy));
    OK(lb_release(0));
}

TEST(a_handle_of_another_sort_is_refused) {
    lb_handle listener;
    OK(lb_listen(env, unit, "OnHurt", eval("return print"), &listener));
    refuse_handle(listener, LB_ERROR_USAGE, "is not");
    FAILS(LB_ERROR_USAGE, "is not", lb_unlisten(env, eval("return {}").ref));
}

TEST(handles_and_objects_work_only_in_their_own_env) {
    lb_env *other;
    lb_value table;
    lb_object twin;
    lb_spawn spawn = spawn_of("Unit", &unit_memory, 0);
    OK(lb_open(NULL, &other));
    OK(lb_define(other, &point_type));
    OK(lb_define(other, &unit_type));
    OK(lb_object_new(other, &spawn, &twin));
    OK(lb_table_new(other, &table));
    FAILS(LB_ERROR_USAGE, "another env", lb_set_global(env, "x", table));
    CHECK(BALANCED(lb_set_global(env, "x", lb_object_value(twin))) != LB_OK);
    CHECK(BALANCED(lb_object_address(env, twin, "Unit", NULL)) != LB_OK);
    CHECK(BALANCED(lb_object_destroy(env, twin)) != LB_OK);
    OK(lb_close(other));
    FAILS(LB_ERROR_RELEASED, "released", lb_release(table.ref));
    refuse_handle(table.ref, LB_ERROR_RELEASED, "released");
    RUN("assert(u.hp == 10)");
}

TEST(an_object_of_made_up_bits_leads_to_no_other_memory) {
    for (size_t word = 0; word < LB_COUNT(unit.bits); word++) {
        lb_object forged = unit;
        forged.bits[word] ^= 0x40000000;
        void *address = NULL;
        bool alive = true;
        OK(lb_object_state(env, forged, &alive, NULL));
        BALANCED(lb_object_address(env, forged, NULL, &address));
        CHECK(address == (alive ? &unit_memory : NULL));
        BALANCED(lb_set_global(env, "x", lb_object_value(forged)));
        RUN("assert(x == u or not Bridge.IsValid(x))");
    }
}

static lb_value kept;
THUNK(keep) { return lb_get_global(env, "t", &kept); }

TEST(a_handle_outlives_the_coroutine_that_made_it) {
    define_thunk("Keep", keep);
    RUN("t = { 1, 2 }; coroutine.wrap(Host.Keep)(); t = nil; collectgarbage(); collectgarbage()");
    size_t length = 0;
    OK(lb_length(env, kept, &length));
    CHECK(length == 2);
}

TEST(many_handles_live_at_once_and_give_their_references_back) {
    // Millions would take Valgrind many minutes, so the caller chooses.
    const char *chosen = getenv("HANDLES");
    size_t many = chosen ? strtoul(chosen, NULL, 10) : 20000;
    lb_handle *handles = calloc(many, sizeof *handles);
    lb_value copy = lb_nil();
    OK(lb_set_global(env, "many", lb_integer((int64_t)many)));
    RUN("t = {}; refs = Bridge.Stats().refs");
    for (size_t i = 0; i < many; i++) {
        CHECK(lb_get_global(env, "t", &copy) == LB_OK);
        handles[i] = copy.ref;
    }
    RUN("assert(Bridge.Stats().refs == refs + many)");
    for (size_t i = 0; i < many; i++) CHECK(lb_release(handles[i]) == LB_OK);
    RUN("assert(Bridge.Stats().refs == refs)");
    free(handles);
}
