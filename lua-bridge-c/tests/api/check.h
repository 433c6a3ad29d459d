// The harness of the C API's tests. OK and FAILS check the stack's balance around a call, and note
// its name, so that main can say which of the header's functions no test has checked.

#ifndef CHECK_H
#define CHECK_H

#include <lauxlib.h>
#include <lua.h>
#include <lua_bridge.h>
#include <stdlib.h>

#define UNUSED __attribute__((unused))

// Defines a test. It gets a fresh `env`, which has the types of types.c, and `unit` as global `u`.
#define TEST(name) \
    static void name(void); \
    __attribute__((constructor)) static void add_##name(void) { add_test(#name, name); } \
    static void name(void)

// Each is an expression. CHECK and OK are true if they passed, and the others are the status.
#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define OK(call) succeeded(EXPECT(LB_OK, "", 0, call))
#define FAILS(kind, words, call) EXPECT(kind, words, 0, call)
#define BALANCED(call) EXPECT(ANY_STATUS, "", 0, call)
#define EXPECT(kind, words, pushed, call) \
    (before_call(), after_call((call), kind, words, pushed, #call, __FILE__, __LINE__))
#define ANY_STATUS (-1)

static inline bool succeeded(lb_status status) { return status == LB_OK; }

// Runs a script, whose assertions must hold. It has `raises(words, function, ...)`.
#define RUN(code) OK(lb_exec(env, lb_cstr(code), "test.lua", NULL, 0))

#define THUNK(name) \
    static lb_status name(UNUSED lb_env *env, UNUSED void *self, UNUSED void *params, \
                          UNUSED void *data)
#define TYPE(label, kind) .size = sizeof(lb_type), .name = label, .category = kind
#define PROPERTIES(array) .properties = array, .property_count = LB_COUNT(array)
#define FUNCTIONS(array) .functions = array, .function_count = LB_COUNT(array)

// ---- check.c ----

extern lb_env *env;
// The thread whose stack is checked: the main one of `env`, unless a test says otherwise.
extern __thread lua_State *watched;
// How many errors the handler has had, and the last of them.
extern int reported;
extern lb_string last_reported;

void add_test(const char *name, void (*run)(void));
bool check(bool passed, const char *what, const char *file, int line);
void before_call(void);
lb_status after_call(lb_status status, lb_status expected, const char *words, int pushed,
                     const char *call, const char *file, int line);

// Opens and closes `env` as for a test. `config` is completed with the size and error handler.
void open_env(lb_config config);
void close_env(void);
void reopen_env(lb_config config);
lb_value eval(const char *code);
bool equals(lb_str text, const char *expected);
// A finalizer, which adds 1 to an int.
void count(void *counter);
void on_small_thread(void (*body)(void));

// ---- coverage.c ----

void note_call(const char *call, lb_status status);
void check_coverage(const char *header);

// ---- types.c ----

typedef struct {
    double x, y;
} Point;

typedef struct {
    int32_t hp;
    lb_string name;
    Point spot;
} Unit;

// The parameters of Unit's `Hurt` (overridable), `Ask` (delegate), `OnHurt` (multicast: only
// `amount`) and `Wait` (static and latent).
typedef struct {
    int32_t amount, result;
} Amount;

enum { HURT, ASK, ON_HURT, WAIT };
extern const lb_function unit_functions[];
extern const lb_type point_type, unit_type;
extern Unit unit_memory;
extern lb_object unit;
extern const lb_object nobody;
// What the last call of `Wait` is waiting for.
extern lb_handle waiting;

lb_spawn spawn_of(lb_name class_name, void *address, uint32_t flags);
void define_thunk(lb_name name, lb_thunk thunk);

#endif
