/* The fastest checked binding that Lua's public API allows.
 * It compares metatables by pointer and finds members by interned key, which is
 * about a third faster than the textbook luaL_checkudata and strcmp.
 * Each class has its own metamethods, so that no scenario pays for another's features. */
#include "globals.h"

#include <stddef.h>

#include "lauxlib.h"

enum { CLASSES = 4, MEMBERS_PER_CLASS = 50 };

static const void *actor_metatable, *derived_metatable, *body_metatable, *view_metatable, *vec_metatable;

/* The living object that the userdata at `index` points at. Leaves its metatable pushed. */
static inline void *check_object(lua_State *L, int index, const void *const *metatable) {
  void **slot = lua_touserdata(L, index);
  if (!slot || !lua_getmetatable(L, index) || lua_topointer(L, -1) != *metatable || !*slot)
    luaL_error(L, "expected a living object of this class");
  return *slot;
}

/* The field of argument 1 whose offset is the light userdata at `member`. */
static inline void *check_field(lua_State *L, int member, const void *const *metatable) {
  size_t offset = (size_t)lua_touserdata(L, member);
  return (char *)check_object(L, 1, metatable) + offset;
}

/* Functions */

static int nop(lua_State *L) { (void)L; return 0; }

static int add(lua_State *L) {
  lua_pushinteger(L, luaL_checkinteger(L, 1) + luaL_checkinteger(L, 2));
  return 1;
}

static int vec(lua_State *L) {
  Vec3 value = {luaL_checknumber(L, 1), luaL_checknumber(L, 2), luaL_checknumber(L, 3)};
  *(Vec3 *)lua_newuserdatauv(L, sizeof value, 0) = value;
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_setmetatable(L, -2);
  return 1;
}

static int echo(lua_State *L) {
  size_t length;
  const char *text = lua_tolstring(L, 1, &length);
  if (!text) return luaL_typeerror(L, 1, "string");
  lua_pushlstring(L, text, length);
  return 1;
}

static inline lua_Integer check_integer(lua_State *L, int index) {
  int is_integer;
  lua_Integer value = lua_tointegerx(L, index, &is_integer);
  if (!is_integer) luaL_typeerror(L, index, "integer");
  return value;
}

static int sum_diff(lua_State *L) {
  lua_Unsigned a = check_integer(L, 1), b = check_integer(L, 2);
  lua_pushinteger(L, a + b);
  lua_pushinteger(L, a - b);
  return 2;
}

static int count(lua_State *L) {
  lua_Integer *total = lua_touserdata(L, lua_upvalueindex(1));
  lua_pushinteger(L, *total += (lua_Unsigned)check_integer(L, 1));
  return 1;
}

static int refuse(lua_State *L) { return luaL_error(L, "refused"); }

static int latent_wait(lua_State *L) {
  *(bool *)lua_touserdata(L, lua_upvalueindex(1)) = true;
  return lua_yield(L, 0);
}

/* Vectors, held by value. An operator gives its result the metatable that a check has left pushed. */

static inline const Vec3 *check_vec(lua_State *L, int index) {
  const Vec3 *value = lua_touserdata(L, index);
  if (!value || !lua_getmetatable(L, index) || lua_topointer(L, -1) != vec_metatable)
    luaL_error(L, "expected a vector");
  return value;
}

static int vec_add(lua_State *L) {
  const Vec3 *a = check_vec(L, 1);
  Vec3 *sum = lua_newuserdatauv(L, sizeof *sum, 0);
  const Vec3 *b = check_vec(L, 2); /* If it is missing, this finds a's metatable and fails. */
  *sum = (Vec3){a->x + b->x, a->y + b->y, a->z + b->z};
  lua_setmetatable(L, -2);
  return 1;
}

static int vec_mul(lua_State *L) {
  int is_number;
  double factor = lua_tonumberx(L, 2, &is_number);
  if (!is_number) return luaL_typeerror(L, 2, "number");
  Vec3 *product = lua_newuserdatauv(L, sizeof *product, 0);
  const Vec3 *a = check_vec(L, 1);
  *product = (Vec3){a->x * factor, a->y * factor, a->z * factor};
  lua_setmetatable(L, -2);
  return 1;
}

static int vec_index(lua_State *L) {
  if (lua_rawget(L, lua_upvalueindex(1)) != LUA_TLIGHTUSERDATA) return luaL_error(L, "unknown field");
  size_t offset = (size_t)lua_touserdata(L, -1);
  lua_pushnumber(L, *(const double *)((const char *)check_vec(L, 1) + offset));
  return 1;
}

/* Actors. Upvalue 1 of a metamethod maps names to methods and to field offsets. */

static inline int heal_as(lua_State *L, const void *const *metatable) {
  lua_Integer amount = luaL_checkinteger(L, 2);
  lua_pushinteger(L, ((Actor *)check_object(L, 1, metatable))->hp += amount);
  return 1;
}

static inline int index_as(lua_State *L, const void *const *metatable) {
  if (lua_rawget(L, lua_upvalueindex(1)) == LUA_TLIGHTUSERDATA)
    lua_pushinteger(L, *(lua_Integer *)check_field(L, 2, metatable));
  return 1;
}

static inline int newindex_as(lua_State *L, const void *const *metatable) {
  lua_pushvalue(L, 2);
  if (lua_rawget(L, lua_upvalueindex(1)) != LUA_TLIGHTUSERDATA) return luaL_error(L, "unknown property");
  lua_Integer value = luaL_checkinteger(L, 3);
  *(lua_Integer *)check_field(L, 4, metatable) = value;
  return 0;
}

static int actor_heal(lua_State *L) { return heal_as(L, &actor_metatable); }
static int actor_index(lua_State *L) { return index_as(L, &actor_metatable); }
static int actor_newindex(lua_State *L) { return newindex_as(L, &actor_metatable); }

/* A derived class holds its ancestors' members in its own table. */
static int derived_heal(lua_State *L) { return heal_as(L, &derived_metatable); }
static int derived_index(lua_State *L) { return index_as(L, &derived_metatable); }
static int derived_newindex(lua_State *L) { return newindex_as(L, &derived_metatable); }

/* Instances: tables whose Object is an actor. Upvalue 2 of __index is the module. */

static Actor *check_instance(lua_State *L) {
  lua_getfield(L, 1, "Object");
  return check_object(L, -1, &actor_metatable);
}

static lua_Integer *check_instance_field(lua_State *L) {
  size_t offset = (size_t)lua_touserdata(L, -1);
  return (lua_Integer *)((char *)check_instance(L) + offset);
}

static int instance_heal(lua_State *L) {
  lua_Unsigned amount = check_integer(L, 2);
  lua_pushinteger(L, check_instance(L)->hp += amount);
  return 1;
}

static int instance_index(lua_State *L) {
  lua_pushvalue(L, 2);
  if (lua_rawget(L, lua_upvalueindex(2)) != LUA_TNIL) return 1;
  lua_pushvalue(L, 2);
  if (lua_rawget(L, lua_upvalueindex(1)) == LUA_TLIGHTUSERDATA) lua_pushinteger(L, *check_instance_field(L));
  return 1;
}

static int instance_newindex(lua_State *L) {
  lua_pushvalue(L, 2);
  if (lua_rawget(L, lua_upvalueindex(1)) == LUA_TLIGHTUSERDATA) {
    lua_Integer value = check_integer(L, 3);
    *check_instance_field(L) = value;
  } else {
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 3);
    lua_rawset(L, 1);
  }
  return 0;
}

/* Bodies keep the view of their location as a user value, so reading it makes no garbage. */

static int body_index(lua_State *L) {
  if (lua_rawget(L, lua_upvalueindex(1)) == LUA_TLIGHTUSERDATA) {
    check_object(L, 1, &body_metatable);
    lua_getiuservalue(L, 1, 1);
  }
  return 1;
}

static int body_newindex(lua_State *L) { return luaL_error(L, "read-only property"); }

static int view_index(lua_State *L) {
  if (lua_rawget(L, lua_upvalueindex(1)) != LUA_TLIGHTUSERDATA) return luaL_error(L, "unknown field");
  lua_pushnumber(L, *(double *)check_field(L, 2, &view_metatable));
  return 1;
}

static int view_newindex(lua_State *L) {
  lua_pushvalue(L, 2);
  if (lua_rawget(L, lua_upvalueindex(1)) != LUA_TLIGHTUSERDATA) return luaL_error(L, "unknown field");
  int is_number;
  double value = lua_tonumberx(L, 3, &is_number);
  if (!is_number) return luaL_typeerror(L, 3, "number");
  *(double *)check_field(L, 4, &view_metatable) = value;
  return 0;
}

/* Setup */

static void add_field(lua_State *L, const char *name, size_t offset) {
  lua_pushlightuserdata(L, (void *)offset);
  lua_setfield(L, -2, name);
}

static void push_vec_members(lua_State *L) {
  lua_newtable(L);
  add_field(L, "x", offsetof(Vec3, x));
  add_field(L, "y", offsetof(Vec3, y));
  add_field(L, "z", offsetof(Vec3, z));
}

static void push_actor_members(lua_State *L, lua_CFunction heal) {
  lua_newtable(L);
  lua_pushcfunction(L, heal);
  lua_setfield(L, -2, "heal");
  add_field(L, "hp", offsetof(Actor, hp));
}

/* Replaces the members on top with a metatable. __index also captures the value at `module`, unless that is 0. */
static void make_metatable(lua_State *L, lua_CFunction index, lua_CFunction newindex, int module) {
  lua_newtable(L);
  lua_insert(L, -2);
  lua_pushvalue(L, -1);
  if (module) lua_pushvalue(L, module);
  lua_pushcclosure(L, index, module ? 2 : 1);
  lua_setfield(L, -3, "__index");
  lua_pushcclosure(L, newindex, 1);
  lua_setfield(L, -2, "__newindex");
}

/* Replaces the metatable on top, which it registers as `name`, with a userdata for `object`. */
static void make_object(lua_State *L, const char *name, void *object, int user_values) {
  *(void **)lua_newuserdatauv(L, sizeof object, user_values) = object;
  lua_pushvalue(L, -2);
  lua_setmetatable(L, -2);
  lua_insert(L, -2);
  lua_setfield(L, LUA_REGISTRYINDEX, name);
}

static const void *find_metatable(lua_State *L, const char *name) {
  luaL_getmetatable(L, name);
  const void *metatable = lua_topointer(L, -1);
  lua_pop(L, 1);
  return metatable;
}

void select_state(lua_State *L) {
  actor_metatable = find_metatable(L, "Actor");
  derived_metatable = find_metatable(L, "Derived");
  body_metatable = find_metatable(L, "Body");
  view_metatable = find_metatable(L, "View");
  vec_metatable = find_metatable(L, "Vec3");
}

Actor **push_instance(lua_State *L, const Host *host, Actor *actor) {
  lua_createtable(L, 0, 1);
  Actor **slot = lua_newuserdatauv(L, sizeof actor, 0);
  *slot = actor;
  lua_rawgeti(L, LUA_REGISTRYINDEX, host->actor_metatable);
  lua_setmetatable(L, -2);
  lua_setfield(L, -2, "Object");
  lua_rawgeti(L, LUA_REGISTRYINDEX, host->instance_metatable);
  lua_setmetatable(L, -2);
  return slot;
}

static void install_functions(lua_State *L, Host *host) {
  lua_register(L, "nop", nop);
  lua_register(L, "add", add);
  lua_register(L, "echo", echo);
  lua_register(L, "sum_diff", sum_diff);
  lua_register(L, "refuse", refuse);
  lua_pushlightuserdata(L, &host->count);
  lua_pushcclosure(L, count, 1);
  lua_setglobal(L, "count");
  lua_pushlightuserdata(L, &host->waiting);
  lua_pushcclosure(L, latent_wait, 1);
  lua_setglobal(L, "wait");
}

static void install_vec(lua_State *L) {
  static const luaL_Reg operators[] = {{"__add", vec_add}, {"__mul", vec_mul}, {NULL, NULL}};
  lua_createtable(L, 0, 16); /* Spare slots make it unlikely that the operators' keys collide. */
  luaL_setfuncs(L, operators, 0);
  push_vec_members(L);
  lua_pushcclosure(L, vec_index, 1);
  lua_setfield(L, -2, "__index");
  lua_pushvalue(L, -1);
  lua_setfield(L, LUA_REGISTRYINDEX, "Vec3");
  lua_pushcclosure(L, vec, 1);
  lua_setglobal(L, "vec");
}

static void install_actors(lua_State *L, Host *host, int module) {
  push_actor_members(L, actor_heal);
  make_metatable(L, actor_index, actor_newindex, 0);
  lua_pushvalue(L, -1);
  host->actor_metatable = luaL_ref(L, LUA_REGISTRYINDEX);
  make_object(L, "Actor", &host->obj, 0);
  lua_setglobal(L, "obj");

  push_actor_members(L, derived_heal);
  for (int i = 2; i < CLASSES * MEMBERS_PER_CLASS; i++) {
    lua_pushfstring(L, "member%d", i);
    lua_pushcfunction(L, nop);
    lua_rawset(L, -3);
  }
  make_metatable(L, derived_index, derived_newindex, 0);
  make_object(L, "Derived", &host->derived, 0);
  lua_setglobal(L, "derived");

  push_actor_members(L, instance_heal);
  make_metatable(L, instance_index, instance_newindex, module);
  host->instance_metatable = luaL_ref(L, LUA_REGISTRYINDEX);
  push_instance(L, host, &host->instance);
  lua_setglobal(L, "instance");
}

static void install_body(lua_State *L, Body *body) {
  lua_newtable(L);
  add_field(L, "location", offsetof(Body, location));
  make_metatable(L, body_index, body_newindex, 0);
  make_object(L, "Body", body, 1);

  push_vec_members(L);
  make_metatable(L, view_index, view_newindex, 0);
  make_object(L, "View", &body->location, 0);
  lua_setiuservalue(L, -2, 1);
  lua_setglobal(L, "body");
}

void install_globals(lua_State *L, Host *host) {
  install_functions(L, host);
  install_vec(L);
  install_actors(L, host, lua_gettop(L));
  install_body(L, &host->body);
  lua_pop(L, 1);
}
