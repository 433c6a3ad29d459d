/* The C contender's scenarios, and the entry points that main.rs calls. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "globals.h"
#include "lauxlib.h"
#include "lualib.h"

enum { LISTENERS = 8 };

typedef struct Bench Bench;

typedef struct {
  const char *name;
  void (*run)(Bench *, int64_t n);
  const char *subject; /* The entry of the workloads' `host` that it works on; NULL for a script's loop. */
  int64_t (*bytes)(Bench *, int64_t n);
  int64_t population;
} Scenario;

struct Bench {
  const Scenario *scenario;
  lua_State *L;
  Host host;
  int subject, check_total, tick_name; /* Registry refs. */
};

static _Noreturn void fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static _Noreturn void fail_with_error(lua_State *L) { fail(luaL_tolstring(L, -1, NULL)); }

static void *check_memory(void *block) {
  if (!block) fail("out of memory");
  return block;
}

static int traceback(lua_State *L) {
  luaL_traceback(L, L, lua_tostring(L, 1), 1);
  return 1;
}

static void call_with_count(lua_State *L, int ref, int64_t n) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, ref);
  lua_pushinteger(L, n);
  if (lua_pcall(L, 1, 0, 0) != LUA_OK) fail_with_error(L);
}

static int64_t lua_bytes(lua_State *L) {
  return (int64_t)lua_gc(L, LUA_GCCOUNT) * 1024 + lua_gc(L, LUA_GCCOUNTB);
}

static void script(Bench *bench, int64_t n) { call_with_count(bench->L, bench->subject, n); }

static int64_t script_garbage(Bench *bench, int64_t n) {
  lua_gc(bench->L, LUA_GCSTOP);
  script(bench, 1); /* Lua allocates its call frames on first use. */
  int64_t before = lua_bytes(bench->L);
  script(bench, n);
  int64_t after = lua_bytes(bench->L);
  lua_gc(bench->L, LUA_GCRESTART);
  return after - before;
}

static void host_calls_lua(Bench *bench, int64_t n) {
  lua_State *L = bench->L;
  int ref = bench->subject;
  lua_Integer sum = 0;
  for (int64_t i = 0; i < n; i++) {
    int top = lua_gettop(L), is_integer;
    lua_pushcfunction(L, traceback);
    lua_rawgeti(L, LUA_REGISTRYINDEX, ref);
    lua_pushinteger(L, sum);
    lua_pushinteger(L, 1);
    if (lua_pcall(L, 2, 1, top + 1) != LUA_OK) fail_with_error(L);
    sum = lua_tointegerx(L, -1, &is_integer);
    if (!is_integer) fail("expected an integer result");
    lua_settop(L, top);
  }
  if (sum != n) fail("host_calls_lua: wrong sum");
}

/* Also serves table_get_str: lua_getfield finds a literal in Lua's cache of interned strings. */
static void table_get(Bench *bench, int64_t n) {
  lua_State *L = bench->L;
  int ref = bench->subject;
  lua_Integer sum = 0;
  for (int64_t i = 0; i < n; i++) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, ref);
    lua_getfield(L, -1, "value");
    sum += lua_tointeger(L, -1);
    lua_pop(L, 2);
  }
  if (sum != n) fail("table_get: wrong sum");
}

static void table_set_str(Bench *bench, int64_t n) {
  lua_State *L = bench->L;
  int ref = bench->subject;
  for (int64_t i = 1; i <= n; i++) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, ref);
    lua_pushinteger(L, i);
    lua_setfield(L, -2, "value");
    lua_pop(L, 1);
  }
  lua_rawgeti(L, LUA_REGISTRYINDEX, ref);
  lua_getfield(L, -1, "value");
  if (lua_tointeger(L, -1) != n) fail("table_set_str: wrong value");
  lua_pop(L, 2);
}

/* A host object with an overridable Tick. */
typedef struct {
  Actor actor;
  int64_t ticks;
  Actor **slot;
  int instance, module; /* Registry refs; `instance` is LUA_NOREF while unbound. */
} Ticking;

static void bind_object(Bench *bench, Ticking *object) {
  object->slot = push_instance(bench->L, &bench->host, &object->actor);
  object->instance = luaL_ref(bench->L, LUA_REGISTRYINDEX);
  object->module = bench->subject;
}

static void destroy_object(Bench *bench, Ticking *object) {
  *object->slot = NULL;
  luaL_unref(bench->L, LUA_REGISTRYINDEX, object->instance);
  object->instance = LUA_NOREF;
}

/* Runs the module's Tick if there is one, else the native body. */
static inline void dispatch_tick(Bench *bench, Ticking *object, double dt) {
  if (object->instance != LUA_NOREF) {
    lua_State *L = bench->L;
    lua_pushcfunction(L, traceback);
    lua_rawgeti(L, LUA_REGISTRYINDEX, object->module);
    lua_rawgeti(L, LUA_REGISTRYINDEX, bench->tick_name);
    bool overridden = lua_rawget(L, -2) != LUA_TNIL;
    if (overridden) {
      lua_rawgeti(L, LUA_REGISTRYINDEX, object->instance);
      lua_pushnumber(L, dt);
      if (lua_pcall(L, 2, 0, -5) != LUA_OK) fail_with_error(L);
    }
    lua_pop(L, overridden ? 2 : 3);
    if (overridden) return;
  }
  object->ticks++;
}

/* The volatile pointer keeps the compiler from deciding once for the whole loop. */
static void dispatch_many(Bench *bench, Ticking *volatile object, int64_t n) {
  for (int64_t i = 0; i < n; i++) dispatch_tick(bench, object, 1.0);
}

static void override_dispatch(Bench *bench, int64_t n) {
  Ticking object = {0};
  bind_object(bench, &object);
  dispatch_many(bench, &object, n);
  destroy_object(bench, &object);
  call_with_count(bench->L, bench->check_total, n);
}

static void native_dispatch(Bench *bench, int64_t n) {
  Ticking object = {.instance = LUA_NOREF};
  dispatch_many(bench, &object, n);
  if (object.ticks != n) fail("native_dispatch: wrong sum");
}

static void broadcast(Bench *bench, int64_t n) {
  lua_State *L = bench->L;
  for (int64_t i = 0; i < n / LISTENERS; i++) {
    int top = lua_gettop(L);
    lua_pushcfunction(L, traceback);
    lua_rawgeti(L, LUA_REGISTRYINDEX, bench->subject);
    for (lua_Integer listener = 1, last = lua_rawlen(L, -1); listener <= last; listener++) {
      lua_rawgeti(L, top + 2, listener);
      lua_pushinteger(L, 1);
      if (lua_pcall(L, 1, 0, top + 1) != LUA_OK) fail_with_error(L);
    }
    lua_settop(L, top);
  }
  call_with_count(L, bench->check_total, n);
}

static void task_switch(Bench *bench, int64_t n) {
  lua_State *L = bench->L, *task = lua_newthread(L);
  lua_rawgeti(task, LUA_REGISTRYINDEX, bench->subject);
  lua_pushinteger(task, n);
  int results, status;
  while ((status = lua_resume(task, L, 1, &results)) == LUA_YIELD) {
    if (!bench->host.waiting) fail("task_switch: the task yielded outside wait()");
    bench->host.waiting = false;
    lua_pushinteger(task, 1);
  }
  if (status != LUA_OK) fail_with_error(task);
  lua_pop(L, 1);
  call_with_count(L, bench->check_total, n);
}

static lua_State *new_state(void) {
  lua_State *L = check_memory(luaL_newstate());
  luaL_openlibs(L);
  return L;
}

static void new_env(Bench *bench, int64_t n) {
  (void)bench;
  for (int64_t i = 0; i < n; i++) lua_close(new_state());
}

static Ticking *spawn_all(Bench *bench, int64_t count) {
  Ticking *objects = check_memory(calloc(count, sizeof *objects));
  for (int64_t i = 0; i < count; i++) bind_object(bench, &objects[i]);
  return objects;
}

static void destroy_all(Bench *bench, Ticking *objects, int64_t count) {
  for (int64_t i = 0; i < count; i++) destroy_object(bench, &objects[i]);
  free(objects);
  lua_gc(bench->L, LUA_GCCOLLECT);
}

static void scale(Bench *bench, int64_t n) {
  int64_t population = bench->scenario->population;
  if (n % population) fail("scale: N must be a multiple of the number of objects");
  for (int64_t done = 0; done < n; done += population) {
    Ticking *objects = spawn_all(bench, population);
    for (int64_t i = 0; i < population; i++) dispatch_tick(bench, &objects[i], 1.0);
    destroy_all(bench, objects, population);
  }
  call_with_count(bench->L, bench->check_total, n);
}

/* Lua's memory, and the fields by which the host finds the instance. */
static int64_t scale_bytes(Bench *bench, int64_t n) {
  lua_gc(bench->L, LUA_GCCOLLECT);
  int64_t before = lua_bytes(bench->L);
  Ticking *objects = spawn_all(bench, n);
  lua_gc(bench->L, LUA_GCCOLLECT);
  int64_t held = lua_bytes(bench->L) - before;
  destroy_all(bench, objects, n);
  return held + n * (int64_t)(sizeof(Ticking) - offsetof(Ticking, slot));
}

static const Scenario scenarios[] = {
  {.name = "empty_call", .run = script},
  {.name = "static_call", .run = script},
  {.name = "method_call", .run = script},
  {.name = "property_get", .run = script},
  {.name = "property_set", .run = script},
  {.name = "new_struct", .run = script},
  {.name = "struct_add", .run = script},
  {.name = "struct_math", .run = script},
  {.name = "string_call", .run = script},
  {.name = "multi_return", .run = script},
  {.name = "closure_call", .run = script},
  {.name = "inherited_method", .run = script},
  {.name = "instance_method", .run = script},
  {.name = "view_set", .run = script, .bytes = script_garbage},
  {.name = "error_call", .run = script},
  {.name = "host_calls_lua", .run = host_calls_lua, .subject = "add"},
  {.name = "table_get", .run = table_get, .subject = "record"},
  {.name = "table_get_str", .run = table_get, .subject = "record"},
  {.name = "table_set_str", .run = table_set_str, .subject = "record"},
  {.name = "override_dispatch", .run = override_dispatch, .subject = "Ticker"},
  {.name = "native_dispatch", .run = native_dispatch},
  {.name = "broadcast", .run = broadcast, .subject = "listeners"},
  {.name = "task_switch", .run = task_switch, .subject = "task"},
  {.name = "new_env", .run = new_env},
  {.name = "scale_10k", .run = scale, .subject = "Ticker", .bytes = scale_bytes, .population = 10000},
  {.name = "scale_100k", .run = scale, .subject = "Ticker", .bytes = scale_bytes, .population = 100000},
  {.name = "scale_1m", .run = scale, .subject = "Ticker", .bytes = scale_bytes, .population = 1000000},
};

/* NULL past the last scenario. */
const char *scenario_name(size_t index) {
  return index < sizeof scenarios / sizeof *scenarios ? scenarios[index].name : NULL;
}

static int ref_field(lua_State *L, int table, const char *name) {
  lua_getfield(L, table, name);
  return luaL_ref(L, LUA_REGISTRYINDEX);
}

Bench *scenario_open(size_t index, const char *workloads, size_t length) {
  enum { WORKLOADS = 1, SCRIPTS, HOST };
  const Scenario *scenario = &scenarios[index];
  Bench *bench = check_memory(calloc(1, sizeof *bench));
  lua_State *L = bench->L = new_state();
  bench->scenario = scenario;
  if (luaL_loadbuffer(L, workloads, length, "@workloads.lua") || lua_pcall(L, 0, 1, 0)) fail_with_error(L);
  lua_getfield(L, WORKLOADS, "scenarios");
  lua_getfield(L, WORKLOADS, "host");
  lua_getfield(L, HOST, "Ticker");
  install_globals(L, &bench->host);
  bench->subject = scenario->subject ? ref_field(L, HOST, scenario->subject) : ref_field(L, SCRIPTS, scenario->name);
  bench->check_total = ref_field(L, HOST, "check_total");
  lua_pushliteral(L, "Tick");
  bench->tick_name = luaL_ref(L, LUA_REGISTRYINDEX);
  lua_settop(L, 0);
  return bench;
}

void scenario_run(Bench *bench, int64_t n) {
  select_state(bench->L);
  bench->scenario->run(bench, n);
}

/* -1 if the scenario does not measure memory. */
int64_t scenario_bytes(Bench *bench, int64_t n) {
  select_state(bench->L);
  return bench->scenario->bytes ? bench->scenario->bytes(bench, n) : -1;
}

void scenario_close(Bench *bench) {
  lua_close(bench->L);
  free(bench);
}
