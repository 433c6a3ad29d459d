// A C host: an exported function, a class described by offsets, a call and an error.
#include <lua_bridge.h>
#include <stdio.h>

static int32_t clamp(int32_t value, int32_t most) { return value > most ? most : value; }
LB_EXPORT(Math, Clamp, clamp, i32, i32, i32)

typedef struct Player {
    int32_t hp;
} Player;

static const lb_property player_fields[] = {LB_FIELD("Hp", "i32", Player, hp, 0)};
static const lb_type player_class = {
    .size = sizeof(lb_type), .name = "Player", .category = LB_CLASS, .value_size = sizeof(Player),
    .properties = player_fields, .property_count = LB_COUNT(player_fields)};
LB_EXPORT_TYPE(player_class)

static const char script[] =
    "function Heal(player, amount) player.Hp = Host.Math.Clamp(player.Hp + amount, 100) end";

int main(void) {
    Player player = {70};
    lb_spawn spawn = {.size = sizeof spawn, .class_name = "Player", .address = &player};
    lb_env *env;
    lb_object object;
    if (lb_open(NULL, &env) || lb_exec(env, lb_cstr(script), "heal.lua", NULL, 0) ||
        lb_object_new(env, &spawn, &object)) {
        fprintf(stderr, "%s\n", lb_last_error().message.data);
        return 1;
    }

    lb_value args[] = {lb_object_value(object), lb_integer(50)};
    if (lb_call(env, "Heal", args, 2, NULL, 0) == LB_OK) printf("hp: %d\n", player.hp);

    // The script gets an error, not a dangling pointer.
    lb_set_global(env, "player", args[0]);
    lb_object_destroy(env, object);
    if (lb_exec(env, lb_cstr("Heal(player, 1)"), NULL, NULL, 0)) puts(lb_last_error().message.data);
    return lb_close(env);
}
