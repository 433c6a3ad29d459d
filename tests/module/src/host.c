// A host with its own Lua, which an env joins.
#include <lauxlib.h>
#include <lua_bridge.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Player {
    int32_t hp;
} Player;

static const lb_property fields[] = {LB_FIELD("Hp", "i32", Player, hp, 0)};
static const lb_type player_class = {.size = sizeof(lb_type),
                                     .name = "Player",
                                     .category = LB_CLASS,
                                     .value_size = sizeof(Player),
                                     .properties = fields,
                                     .property_count = LB_COUNT(fields)};
LB_EXPORT_TYPE(player_class)

static void show(const char *what, lb_status status) {
    printf("%s: %s\n", what, status == LB_OK ? "ok" : lb_last_error().message.data);
}

static void finalize(void *name) { printf("finalized %s\n", (const char *)name); }

static lb_status heal(lb_env *env, void *player) { return lb_call(env, "Heal", player, 1, NULL, 0); }

static int heal_from_lua(lua_State *L) {
    show("from a lua_CFunction", lb_with_state(L, heal, lua_touserdata(L, lua_upvalueindex(1))));
    return 0;
}

static void *allocate(void *left, void *block, size_t old_size, size_t size) {
    if (size == 0) return free(block), NULL;
    return (!block || size > old_size) && --*(long *)left < 0 ? NULL : realloc(block, size);
}

// Memory runs out at each allocation in turn. Whatever fails says so, and leaves the stack as it
// was.
static void open_with_little_memory(void) {
    int wrong = 0;
    lb_status status = LB_ERROR_MEMORY;
    for (long allowed = 0; status != LB_OK; allowed++) {
        long left = 1000;
        lua_State *L = lua_newstate(allocate, &left);
        lb_env *env;
        left = allowed;
        status = lb_open_in(L, NULL, &env);
        wrong += status != LB_OK && (!strstr(lb_last_error().message.data, "memory") || lua_gettop(L) != 0);
        left = 1000;
        lua_close(L);
    }
    printf("wrong failures with little memory: %d\n", wrong);
}

int main(void) {
    setvbuf(stdout, NULL, _IONBF, 0);
    open_with_little_memory();
    lua_State *L = luaL_newstate(), *other = luaL_newstate();
    luaL_openlibs(L);
    // The extra space is the host's.
    *(const char **)lua_getextraspace(L) = "the host's own";

    lb_env *env, *again, *second;
    lb_config config = {.size = sizeof config, .memory_limit = 1 << 20};
    show("lb_open", lb_open(NULL, &env));
    show("with a limit", lb_open_in(L, &config, &env));
    config = (lb_config){.size = sizeof config, .data = "the config", .finalize = finalize};
    show("lb_open_in", lb_open_in(L, &config, &env));
    lua_setglobal(L, "Host");
    show("again", lb_open_in(L, NULL, &again));
    lua_pop(L, 1);
    show("with no libraries", lb_open_in(other, NULL, &second));
    printf("the same env: %d, %d\n", env == again, env == second);
    lua_close(other);

    Player player = {70};
    lb_spawn spawn = {.size = sizeof spawn, .class_name = "Player", .address = &player};
    lb_object object;
    show("lb_object_new", lb_object_new(env, &spawn, &object));
    lb_value value = lb_object_value(object), table;
    lua_pushlightuserdata(L, &value);
    lua_pushcclosure(L, heal_from_lua, 1);
    lua_setglobal(L, "HealFromLua");
    if (luaL_dostring(L, "function Heal(it) assert(it:IsA(Host.Player)); it.Hp = it.Hp + 10 end\n"
                         "coroutine.wrap(HealFromLua)()"))
        puts(lua_tostring(L, -1));
    show("lb_call", heal(env, &value));
    show("a handle that is never released", lb_table_new(env, &table));
    show("lb_set_memory_limit", lb_set_memory_limit(env, 1));
    show("lb_close", lb_close(env));
    show("lb_detach", lb_detach(env));
    show("other options", lb_open_in(L, &(lb_config){.size = sizeof config, .flags = LB_GENERATIONAL_GC}, &again));
    lua_pop(L, 1);
    if (luaL_dostring(L, "print('a module with a copy of its own:', require('guest').Math.Hypot(3, 4))"))
        puts(lua_tostring(L, -1));
    printf("hp %d, %d on the stack, %s\n", player.hp, lua_gettop(L), *(const char **)lua_getextraspace(L));

    lua_close(L);
    show("afterwards", heal(env, &value));
}
