// Scripts that use the collector against the host's functions and objects.

#include "check.h"

// `stall()` runs the collector until it has begun to call finalizers, with those of all older
// garbage still queued.
static const char STALL[] =
    "function pad() for _ = 1, 500 do setmetatable({}, { __gc = function() end }) end end\n"
    "function stall()\n"
    "  local ran\n"
    "  pad(); setmetatable({}, { __gc = function() ran = true end })\n"
    "  repeat collectgarbage('step', 0) until ran\n"
    "end\n"
    "collectgarbage('incremental', 0, 1, 1); collectgarbage(); collectgarbage('stop')";

THUNK(collect_and_look) {
    OK(lb_gc_collect(env));
    CHECK(*(int *)data == 0);
    return LB_OK;
}

TEST(a_rescued_function_keeps_its_data_until_its_call_ends) {
    int finalized = 0;
    lb_value value = lb_nil();
    lb_function function = LB_FUNC0("F", 0, collect_and_look);
    function.data = &finalized;
    function.finalize = count;
    RUN(STALL);
    OK(lb_function_new(env, &function, &value));
    OK(lb_set_global(env, "f", value));
    OK(lb_release(value.ref));
    RUN("pad(); setmetatable({ f }, { __gc = function(t) rescued = t[1] end }); f = nil");
    RUN("repeat collectgarbage('step', 0) until rescued; rescued()");
    RUN("raises('released', rescued); rescued = nil; collectgarbage()");
    CHECK(finalized == 1);
    close_env();
    CHECK(finalized == 1);
}

static bool is_referenced(lb_object object) {
    bool referenced = false;
    OK(lb_object_state(env, object, NULL, &referenced));
    return referenced;
}

static lb_object share(Unit *memory) {
    lb_object object = {{0}};
    lb_spawn spawn = spawn_of("Unit", memory, LB_SHARED);
    OK(lb_object_new(env, &spawn, &object));
    OK(lb_set_global(env, "a", lb_object_value(object)));
    return object;
}

TEST(a_queued_finalizer_ends_no_newer_reference) {
    for (int is_replaced = 0; is_replaced < 2; is_replaced++) {
        Unit memory = {.hp = 3};
        reopen_env((lb_config){0});
        RUN(STALL);
        lb_object object = share(&memory);
        RUN("weak = setmetatable({ a }, { __mode = 'v' }); a = nil; stall(); assert(not weak[1])");
        CHECK(is_referenced(object));
        if (is_replaced) OK(lb_object_destroy(env, object));
        object = share(&memory);
        RUN("collectgarbage(); collectgarbage(); assert(a.hp == 3)");
        CHECK(is_referenced(object));
        RUN("a = nil; collectgarbage(); collectgarbage()");
        CHECK(!is_referenced(object));
        close_env();
    }
}

static int given, freed;

static void free_gift(void *object, UNUSED void *data) {
    freed++;
    free(object);
}

THUNK(give) {
    lb_value gift = lb_nil();
    given++;
    return BALANCED(lb_object_give(env, "Gift", malloc(1), &gift));
}

TEST(what_a_finalizer_makes_while_the_env_closes_is_freed_once) {
    lb_type type = {TYPE("Gift", LB_CLASS), .free_object = free_gift};
    OK(lb_define(env, &type));
    define_thunk("Give", give);
    RUN("Host.Give(); last = setmetatable({}, { __gc = function() pcall(Host.Give) end })");
    close_env();
    CHECK(given == 2 && freed == 2);
}
