// Exports, resolvers, accessors and parameter buffers.

#include "check.h"

static int64_t add(int64_t a, int8_t b) { return a + b; }
static lb_str tail(lb_str text) { return lb_bytes(text.data + 1, text.len - 1); }
static const char *choose(bool first, const char *a, const char *b) { return first ? a : b; }
static int pings;
static void ping(void) { pings++; }
LB_EXPORT(Plain, Add, add, i64, i64, i8)
LB_EXPORT(Plain, Tail, tail, bytes, bytes)
LB_EXPORT(Plain, Choose, choose, cstring, bool, cstring, cstring)
LB_EXPORT(Plain, Ping, ping, void)

TEST(plain_functions_are_exported_before_main) {
    RUN("local P = Host.Plain; P.Ping()\n"
        "assert(P.Add(1, 2) == 3 and P.Tail('a\\0b') == '\\0b')\n"
        "assert(P.Choose(nil, 'a', 'b') == 'b')\n"
        "raises('argument #2', P.Add, 1, 128); raises('argument #3', P.Choose, true, 'a', 5)");
    CHECK(pings == 1);
}

TEST(a_later_export_reaches_later_envs_and_sandboxes_that_list_it) {
    static const lb_type late = {TYPE("Late", LB_LIBRARY)};
    static const lb_name listed[] = {"Late"};
    OK(lb_export(&late));
    RUN("assert(Host.Late == nil)");
    reopen_env((lb_config){.flags = LB_SANDBOX, .exports = listed, .export_count = 1});
    RUN("assert(Host.Late and Host.Unit and not Host.Plain)");
    reopen_env((lb_config){.flags = LB_SANDBOX});
    RUN("assert(not Host.Late)");
}

THUNK(get_doubled) {
    *(int32_t *)params = ((Unit *)self)->hp * 2;
    return LB_OK;
}

THUNK(set_doubled) {
    ((Unit *)self)->hp = *(int32_t *)params / 2;
    return LB_OK;
}

static lb_status resolve_member(lb_handle request, lb_name name, UNUSED void *data) {
    lb_property property = LB_ACCESSOR("doubled", "i32", get_doubled, set_doubled);
    lb_constant constant = LB_ENTRY("MAX", 99);
    if (!strcmp(name, "doubled")) return BALANCED(lb_provide_property(request, &property));
    if (!strcmp(name, "Hurt")) return BALANCED(lb_provide_function(request, &unit_functions[HURT]));
    if (!strcmp(name, "MAX")) return BALANCED(lb_provide_constant(request, &constant));
    if (!strcmp(name, "other")) return BALANCED(lb_provide_constant(request, &constant));
    return LB_OK;
}

static lb_status resolve_type(lb_handle request, lb_name name, UNUSED void *data) {
    lb_type lazy = {TYPE("Lazy", LB_CLASS), .resolve = resolve_member};
    if (!strcmp(name, "Broken")) return lb_fail("no luck");
    if (strcmp(name, "Lazy")) return LB_OK;
    OK(lb_provide_type(request, &lazy));
    FAILS(LB_ERROR_USAGE, "one answer", lb_provide_type(request, &lazy));
    return LB_OK;
}

TEST(types_and_members_are_resolved_on_first_use) {
    int finalized = 0;
    Unit memory = {.hp = 4};
    lb_spawn spawn = spawn_of("Lazy", &memory, 0);
    lb_object object = {{0}};
    OK(lb_add_resolver(env, resolve_type, &finalized, count));
    OK(lb_object_new(env, &spawn, &object));
    OK(lb_set_global(env, "lazy", lb_object_value(object)));
    RUN("assert(lazy.doubled == 8 and lazy.absent == nil and Host.Absent == nil)\n"
        "lazy.doubled = 20; assert(lazy:Hurt(1) == 9 and Host.Lazy.MAX == 99)\n"
        "raises('no luck', function() return Host.Broken end)\n"
        "raises('one answer', function() return lazy.other end)");
    close_env();
    CHECK(finalized == 1);
}

THUNK(sum_down) {
    Amount *p = params;
    lb_value less = lb_integer(p->amount - 1), rest = lb_integer(0);
    if (p->amount > 0) OK(lb_call(env, "sum_down", &less, 1, &rest, 1));
    p->result = p->amount + (int32_t)rest.as.integer;
    return LB_OK;
}

TEST(a_function_that_reenters_itself_has_a_buffer_for_each_call) {
    int finalized = 0;
    lb_function function = unit_functions[HURT];
    function.flags = 0;
    function.thunk = sum_down;
    function.data = &finalized;
    function.finalize = count;
    lb_value value = lb_nil();
    OK(lb_function_new(env, &function, &value));
    OK(lb_set_global(env, "sum_down", value));
    OK(lb_release(value.ref));
    RUN("assert(sum_down(10) == 55); sum_down = nil; collectgarbage(); collectgarbage()");
    CHECK(finalized == 1);
    close_env();
    CHECK(finalized == 1);
}

static int misaligned;
THUNK(check_alignment) {
    misaligned += (uintptr_t)params % *(size_t *)data != 0;
    return LB_OK;
}

TEST(parameters_are_aligned_as_their_types_ask) {
    static size_t alignments[] = {16, 64, 4096};
    static const lb_name names[] = {"A16", "A64", "A4096"};
    for (size_t i = 0; i < LB_COUNT(names); i++) {
        lb_type type = {TYPE(names[i], LB_STRUCT)};
        type.value_size = type.value_align = alignments[i];
        lb_param param = {sizeof param, "value", names[i], 0, LB_IN_OUT, NULL};
        lb_function function = {.size = sizeof function, .name = "F", .thunk = check_alignment};
        function.params = &param;
        function.param_count = 1;
        function.params_size = alignments[i];
        function.data = &alignments[i];
        lb_value callee = lb_nil(), value = eval("return {}");
        OK(lb_define(env, &type));
        OK(lb_function_new(env, &function, &callee));
        OK(lb_call_value(env, callee, &value, 1, &value, 1));
        OK(lb_call_value(env, callee, &value, 1, NULL, 0));
    }
    CHECK(misaligned == 0);
    char bytes[sizeof(Point) + 8] __attribute__((aligned(8))) = {0};
    FAILS(LB_ERROR_USAGE, "aligned", lb_set_global(env, "x", lb_typed("Point", bytes + 1)));
}
