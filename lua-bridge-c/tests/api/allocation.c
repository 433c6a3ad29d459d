// Each allocation fails in turn: the call says so, the stack is balanced, the env stays usable,
// and closing it frees everything.

#include "check.h"

#define STEP(call) \
    do { \
        lb_status status = BALANCED(call); \
        if (status != LB_OK) return status; \
    } while (0)

// How many more blocks may grow; negative for all.
static long allowed = -1;
static bool was_refused;
static size_t in_use;

static void *allocate(void *block, size_t old_size, size_t new_size, UNUSED void *data) {
    if (new_size > old_size && allowed == 0) {
        was_refused = true;
        return NULL;
    }
    if (new_size > old_size && allowed > 0) allowed--;
    in_use += new_size - old_size;
    if (new_size) return realloc(block, new_size);
    free(block);
    return NULL;
}

static lb_status use_values(void) {
    lb_value table, function, results[2];
    Point point = {1, 2};
    STEP(lb_table_new(env, &table));
    STEP(lb_set(env, table, lb_text("key"), lb_typed("Point", &point)));
    STEP(lb_next(env, table, lb_nil(), results));
    STEP(lb_load(env, lb_cstr("return {}, 'a' .. #..."), "f.lua", &function));
    STEP(lb_call_value(env, function, &table, 1, results, 2));
    STEP(lb_set(env, lb_object_value(unit), lb_text("name"), results[1]));
    STEP(lb_display(env, lb_object_value(unit), &unit_memory.name));
    STEP(lb_object_give(env, "Unit", calloc(1, sizeof(Unit)), results));
    return LB_OK;
}

static lb_status use_scripts(void) {
    lb_value function, one = lb_integer(1);
    lb_handle hurt, on_hurt;
    Amount params = {0};
    STEP(lb_set_source(env, "M", lb_cstr("return { Hurt = function(self) return #{ self } end }")));
    STEP(lb_unbind(env, unit));
    STEP(lb_bind(env, unit, "M", lb_text("init")));
    STEP(lb_event_new(env, &unit_functions[HURT], &hurt));
    STEP(lb_event_new(env, &unit_functions[ON_HURT], &on_hurt));
    STEP(lb_dispatch(env, unit, hurt, &params, NULL));
    STEP(lb_load(env, lb_cstr("return {}"), NULL, &function));
    STEP(lb_listen(env, unit, "OnHurt", function, NULL));
    STEP(lb_dispatch(env, unit, on_hurt, &params, NULL));
    STEP(lb_load(env, lb_cstr("return { Host.Unit.Wait(1) }"), NULL, &function));
    waiting = 0;
    STEP(lb_start_task(env, nobody, function, NULL, 0, NULL));
    STEP(lb_set_source(env, "M", lb_cstr("return { Hurt = function() return #{ 1, 2 } end }")));
    STEP(lb_reload(env, "M", NULL));
    STEP(lb_dispatch(env, unit, hurt, &params, NULL));
    CHECK(params.result == 2);
    if (waiting) STEP(lb_complete(env, waiting, &one, 1));
    return LB_OK;
}

static void fail_each_allocation_of(lb_status (*work)(void)) {
    long limit = 0;
    do {
        reopen_env((lb_config){.flags = LB_HOT_RELOAD, .allocate = allocate});
        was_refused = false;
        allowed = limit++;
        lb_status status = work();
        allowed = -1;
        CHECK(status == LB_OK || (was_refused && status == LB_ERROR_MEMORY));
        CHECK(work() == LB_OK);
        close_env();
        CHECK(in_use == 0);
    } while (was_refused);
    CHECK(limit > 1);
}

TEST(values_survive_each_failed_allocation) { fail_each_allocation_of(use_values); }
TEST(scripts_survive_each_failed_allocation) { fail_each_allocation_of(use_scripts); }

// Finalizers may fail too, while a state closes with no memory.
static void expect_no_memory(const lb_error *error, UNUSED void *data) {
    CHECK(strstr(error->message.data, "not enough memory"));
}

TEST(an_env_that_cannot_open_frees_what_it_took) {
    lb_config config = {.size = sizeof config, .allocate = allocate, .error = expect_no_memory};
    lb_env *opened = NULL;
    for (long limit = 0; !opened; limit += 1 + limit / 16) {
        allowed = limit;
        lb_status status = BALANCED(lb_open(&config, &opened));
        CHECK(status == LB_OK || (status == LB_ERROR_MEMORY && in_use == 0));
    }
    allowed = 0;
    OK(lb_close(opened));
    allowed = -1;
    CHECK(in_use == 0);
}
