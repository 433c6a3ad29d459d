// Runs the tests: `c-api-tests HEADER` all of them, and `c-api-tests HEADER NAME` one.

#include "check.h"

#include <pthread.h>
#include <stdio.h>

#define MAX_TESTS 128
#define MAX_NESTING 512
#define SMALL_STACK (256 << 10)

static const char PRELUDE[] =
    "function raises(words, ...)\n"
    "  local passed, message = pcall(...)\n"
    "  if passed or not message:find(words, 1, true) then\n"
    "    error(('wanted \"%s\", got %s'):format(words, passed and 'success' or message), 2)\n"
    "  end\n"
    "end";

lb_env *env;
__thread lua_State *watched;
int reported;
lb_string last_reported;

static struct {
    const char *name;
    void (*run)(void);
} tests[MAX_TESTS];
static size_t test_count;
static const char *running = "main";
static int failures;

// The height of the stack, and the value on top, before each call that is under way.
static struct {
    int top;
    const void *value;
} marks[MAX_NESTING];
static size_t nesting;

void add_test(const char *name, void (*run)(void)) {
    if (test_count == MAX_TESTS) abort();
    tests[test_count].name = name;
    tests[test_count++].run = run;
}

bool check(bool passed, const char *what, const char *file, int line) {
    if (!passed) {
        failures++;
        fprintf(stderr, "%s:%d: %s: %.160s\n", file, line, running, what);
    }
    return passed;
}

static int height(void) { return watched ? lua_gettop(watched) : 0; }
static const void *value_at(int index) { return index ? lua_topointer(watched, index) : NULL; }

void before_call(void) {
    if (nesting == MAX_NESTING) abort();
    marks[nesting].top = height();
    marks[nesting++].value = value_at(height());
}

lb_status after_call(lb_status status, lb_status expected, const char *words, int pushed,
                     const char *call, const char *file, int line) {
    int top = marks[--nesting].top;
    if (!check(height() == top + pushed && value_at(top) == marks[nesting].value, call, file, line))
        fprintf(stderr, "    changed the stack, from %d values to %d\n", top, height());

    lb_error error = lb_last_error();
    bool is_explained = error.kind == status && error.message.len &&
                        strstr(error.message.data, words);
    bool is_expected = expected == ANY_STATUS || status == expected;
    if (!check(is_expected && (status == LB_OK || is_explained), call, file, line))
        fprintf(stderr, "    wanted %d \"%s\", got %d \"%s\"\n", expected, words, status,
                status ? error.message.data : "");
    note_call(call, status);
    return status;
}

static void keep_error(const lb_error *error, UNUSED void *data) {
    reported++;
    lb_string_set(&last_reported, error->message);
}

void open_env(lb_config config) {
    config.size = sizeof config;
    config.error = keep_error;
    lua_State *state;
    if (!OK(lb_open(&config, &env)) || !OK(lb_state(env, &state))) exit(EXIT_FAILURE);
    // A call that pops too much, or overwrites, loses this.
    lua_newtable(state);
    watched = state;

    reported = 0;
    unit_memory = (Unit){.hp = 10};
    lb_spawn spawn = spawn_of("Unit", &unit_memory, 0);
    RUN(PRELUDE);
    OK(lb_define(env, &point_type));
    OK(lb_define(env, &unit_type));
    OK(lb_object_new(env, &spawn, &unit));
    OK(lb_set_global(env, "u", lb_object_value(unit)));
}

void close_env(void) {
    watched = NULL;
    if (env) OK(lb_close(env));
    env = NULL;
    lb_string_free(&unit_memory.name);
    lb_string_free(&last_reported);
}

void reopen_env(lb_config config) {
    close_env();
    open_env(config);
}

lb_value eval(const char *code) {
    lb_value value = lb_nil();
    OK(lb_exec(env, lb_cstr(code), NULL, &value, 1));
    return value;
}

bool equals(lb_str text, const char *expected) {
    return text.len == strlen(expected) && !memcmp(text.data, expected, text.len);
}

void count(void *counter) { ++*(int *)counter; }

static void *start_thread(void *body) {
    (*(void (**)(void))body)();
    return NULL;
}

void on_small_thread(void (*body)(void)) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL_STACK);
    if (CHECK(!pthread_create(&thread, &attributes, start_thread, &body)))
        pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

int main(int argc, char **argv) {
    size_t ran = 0;
    if (!CHECK(argc == 2 || argc == 3)) return EXIT_FAILURE;
    for (size_t i = 0; i < test_count; i++) {
        if (argc == 3 && strcmp(argv[2], tests[i].name)) continue;
        running = tests[i].name;
        open_env((lb_config){.flags = LB_HOT_RELOAD});
        tests[i].run();
        close_env();
        ran++;
    }
    running = "main";
    CHECK(ran > 0);
    if (argc == 2) check_coverage(argv[1]);
    printf("%zu tests, %d failed checks\n", ran, failures);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
