// Code, calls, tables and errors.

#include "check.h"

#include <math.h>

TEST(every_kind_of_value_goes_out_and_comes_back) {
    static const uint32_t kinds[] = {LB_NIL,   LB_BOOLEAN,  LB_INTEGER, LB_NUMBER,   LB_STRING,
                                     LB_TABLE, LB_FUNCTION, LB_THREAD,  LB_USERDATA, LB_OBJECT};
    lb_value values[LB_COUNT(kinds)];
    RUN("all = { nil, true, 1, 0.5, 'a\\0\\255', {}, print, coroutine.running(), u.spot, u }\n"
        "function same(...) for i = 1, 10 do assert(rawequal(select(i, ...), all[i]), i) end end");
    OK(lb_exec(env, lb_cstr("return table.unpack(all, 1, 10)"), NULL, values, LB_COUNT(values)));
    OK(lb_call(env, "same", values, LB_COUNT(values), NULL, 0));
    CHECK(values[4].as.string.len == 3 && !memcmp(values[4].as.string.data, "a\0\xff", 4));
    for (size_t i = 0; i < LB_COUNT(kinds); i++) {
        CHECK(values[i].kind == kinds[i]);
        OK(lb_release(values[i].ref));
    }
    lb_value pointer;
    OK(lb_value_copy(env, lb_pointer(values), &pointer));
    CHECK(pointer.kind == LB_POINTER && pointer.as.pointer == values);
}

TEST(functions_methods_and_callable_tables_are_called) {
    lb_value function, two = lb_integer(2), results[2] = {two, two};
    OK(lb_load(env, lb_cstr("return ... * 3"), "triple.lua", &function));
    OK(lb_call_value(env, function, &two, 1, results, 2));
    CHECK(results[0].as.integer == 6 && results[1].kind == LB_NIL);
    OK(lb_call_method(env, lb_object_value(unit), "Hurt", &two, 1, results, 1));
    CHECK(results[0].as.integer == 8 && unit_memory.hp == 8);
    function = eval("return setmetatable({}, { __call = function(_, n) return -n end })");
    OK(lb_call_value(env, function, &two, 1, results, 1));
    CHECK(results[0].as.integer == -2);
    FAILS(LB_ERROR_RUNTIME, "call", lb_call_value(env, two, NULL, 0, results, 1));
    CHECK(results[0].as.integer == -2);
}

TEST(many_arguments_and_results_arrive_or_are_refused) {
    static const size_t counts[] = {37, 300, 40000};
    const size_t too_many = 2000000;
    lb_value *values = calloc(too_many, sizeof *values);
    RUN("function echo(...) return ... end");
    for (size_t i = 0; i < LB_COUNT(counts); i++) {
        size_t last = counts[i] - 1;
        values[last] = lb_integer((int64_t)last);
        OK(lb_call(env, "echo", values, counts[i], values + counts[i], counts[i]));
        CHECK(values[counts[i] + last].as.integer == (int64_t)last);
    }
    FAILS(LB_ERROR_LIMIT, "", lb_call(env, "echo", values, too_many, NULL, 0));
    FAILS(LB_ERROR_USAGE, "length", lb_call(env, "echo", values, SIZE_MAX, NULL, 0));
    FAILS(LB_ERROR_USAGE, "length", lb_call(env, "echo", NULL, 0, values, SIZE_MAX));
    free(values);
}

TEST(tables_are_read_written_and_walked) {
    lb_value table, value, entry[2];
    size_t length = 0;
    OK(lb_table_new(env, &table));
    OK(lb_set(env, table, lb_integer(1), lb_text("one")));
    OK(lb_set_global(env, "t", table));
    OK(lb_get_global(env, "t", &table));
    OK(lb_get(env, table, lb_integer(1), &value));
    OK(lb_length(env, table, &length));
    CHECK(equals(value.as.string, "one") && length == 1);
    OK(lb_next(env, table, lb_nil(), entry));
    CHECK(entry[0].as.integer == 1 && equals(entry[1].as.string, "one"));
    OK(lb_next(env, table, entry[0], entry));
    CHECK(entry[0].kind == LB_NIL);

    FAILS(LB_ERROR_RUNTIME, "next", lb_next(env, table, lb_text("absent"), entry));
    FAILS(LB_ERROR_CONVERSION, "expected", lb_next(env, lb_integer(1), lb_nil(), entry));
    FAILS(LB_ERROR_RUNTIME, "NaN", lb_set(env, table, lb_number(NAN), table));
    FAILS(LB_ERROR_RUNTIME, "index", lb_get(env, lb_nil(), table, &value));
    FAILS(LB_ERROR_RUNTIME, "length", lb_length(env, lb_boolean(true), &length));
}

TEST(a_value_that_does_not_convert_changes_nothing) {
    int64_t integer = 7;
    uint64_t huge = UINT64_MAX;
    lb_string text = {0};
    lb_map map = {0};
    lb_value value;
    Point point = {1, 2};
    FAILS(LB_ERROR_CONVERSION, "range", lb_convert(env, lb_number(0x1p63), "i64", &integer));
    FAILS(LB_ERROR_CONVERSION, "range", lb_convert(env, lb_number(NAN), "i64", &integer));
    FAILS(LB_ERROR_CONVERSION, "fraction", lb_convert(env, lb_number(1.5), "i64", &integer));
    FAILS(LB_ERROR_CONVERSION, "range", lb_value_copy(env, lb_typed("u64", &huge), &value));
    FAILS(LB_ERROR_CONVERSION, "UTF-8", lb_convert(env, lb_text("\xff"), "text", &text));
    FAILS(LB_ERROR_CONVERSION, "expected",
          lb_convert(env, eval("return { 10, 20 }"), "map<text, i8>", &map));
    FAILS(LB_ERROR_CONVERSION, "y",
          lb_convert(env, eval("return { x = 5, y = {} }"), "Point", &point));
    CHECK(integer == 7 && !text.data && !map.len && point.x == 1);

    OK(lb_set_global(env, "p", lb_typed("Point", &point)));
    OK(lb_convert(env, eval("p.x = p.x + p.y; return p"), "Point", &point));
    CHECK(point.x == 3);
    OK(lb_display(env, lb_number(0.5), &text));
    CHECK(equals(lb_view(text), "0.5"));
    OK(lb_string_free(&text));
}

TEST(an_error_has_its_kind_place_bytes_and_value) {
    lb_value value;
    FAILS(LB_ERROR_SYNTAX, "bad.lua:1", lb_load(env, lb_cstr("x ="), "bad.lua", &value));
    FAILS(LB_ERROR_RUNTIME, "a", lb_exec(env, lb_cstr("\nerror('a\\0\\255')"), "f.lua", NULL, 0));
    lb_error error = lb_last_error();
    CHECK(error.line == 2 && equals(error.file, "f.lua"));
    CHECK(strstr(error.traceback.data, "f.lua:2"));
    CHECK(error.message.len == 12 && !memcmp(error.message.data, "f.lua:2: a\0\xff", 13));

    FAILS(LB_ERROR_RUNTIME, "", lb_exec(env, lb_cstr("error { code = 4 }"), NULL, NULL, 0));
    OK(lb_error_value(env, &value));
    OK(lb_get(env, value, lb_text("code"), &value));
    CHECK(value.as.integer == 4);
    FAILS(LB_ERROR_RUNTIME, "nil", lb_exec(env, lb_cstr("error(nil)"), NULL, NULL, 0));

    OK(lb_report(env, LB_OK));
    OK(lb_report(env, FAILS(LB_ERROR_HOST, "why", lb_fail("why"))));
    CHECK(reported == 1 && equals(lb_view(last_reported), "why"));
    FAILS(LB_ERROR_IO, "disk", lb_fail_with(LB_ERROR_IO, lb_cstr("disk")));
}

THUNK(refuse) { return lb_fail("refused"); }
THUNK(bare_status) { return 99; }
THUNK(call_inner) { return lb_call(env, "inner", NULL, 0, NULL, 0); }
THUNK(fail_then_tidy) {
    lb_status status = lb_call(env, "inner", NULL, 0, NULL, 0);
    RUN("raises('refused', Host.Refuse)");
    return status;
}

TEST(a_callbacks_failure_reaches_the_script_unchanged) {
    define_thunk("Refuse", refuse);
    define_thunk("Bare", bare_status);
    define_thunk("Inner", call_inner);
    define_thunk("Tidy", fail_then_tidy);
    RUN("raises('Refuse: refused', Host.Refuse); raises('99', Host.Bare)\n"
        "local token = {}; function inner() error(token) end\n"
        "assert(select(2, pcall(Host.Inner)) == token)\n"
        "assert(select(2, pcall(Host.Tidy)) == token)");
}

TEST(the_last_error_outlasts_a_success_in_which_a_callback_failed) {
    define_thunk("Refuse", refuse);
    lb_fail("mine");
    lb_str message = lb_last_error().message;
    RUN("raises('refused', Host.Refuse)");
    CHECK(lb_last_error().message.data == message.data && equals(message, "mine"));
}

static void recurse(void) {
    open_env((lb_config){0});
    define_thunk("Inner", call_inner);
    RUN("function inner() Host.Inner() end; raises('overflow', inner)");
    close_env();
}

TEST(endless_recursion_through_the_host_is_an_error_on_a_small_thread_too) {
    close_env();
    recurse();
    on_small_thread(recurse);
}

TEST(bytecode_is_refused) {
    lb_value code = eval("return string.dump(function() end)");
    FAILS(LB_ERROR_SYNTAX, "", lb_exec(env, code.as.string, NULL, NULL, 0));
    OK(lb_set_source(env, "Compiled", code.as.string));
    RUN("raises('binary', require, 'Compiled')");
}

TEST(a_chunk_can_have_globals_of_its_own) {
    lb_value chunk, globals = eval("own = { a = 1 }; return own");
    OK(lb_load_in(env, lb_cstr("b = a + 1; c = print"), "mod.lua", globals, &chunk));
    OK(lb_call_value(env, chunk, NULL, 0, NULL, 0));
    RUN("assert(own.b == 2 and own.c == nil and b == nil)");
    FAILS(LB_ERROR_CONVERSION, "table", lb_load_in(env, lb_cstr(""), NULL, lb_integer(1), &chunk));
}
