// Objects: the three kinds of ownership, ids, bases and the referencer.

#include "check.h"

static lb_object expose(lb_name global, lb_spawn spawn) {
    lb_object object = {{0}};
    OK(lb_object_new(env, &spawn, &object));
    OK(lb_set_global(env, global, lb_object_value(object)));
    return object;
}

static bool same(lb_object a, lb_object b) { return !memcmp(&a, &b, sizeof a); }

TEST(a_new_object_at_a_dead_ones_address_leaves_it_released) {
    lb_object found;
    RUN("spot = u.spot");
    OK(lb_object_find(env, "Unit", &unit_memory, 0, &found));
    CHECK(same(found, unit) && same(expose("u", spawn_of("Unit", &unit_memory, 0)), unit));
    OK(lb_object_destroy(env, unit));
    OK(lb_object_find(env, "Unit", &unit_memory, 0, &found));
    CHECK(lb_object_is_none(found));
    expose("v", spawn_of("Unit", &unit_memory, 0));
    RUN("assert(v.hp == 10 and u ~= v)\n"
        "raises('released', v.Hurt, u, 1); raises('released', function() return spot.x end)");
    FAILS(LB_ERROR_RELEASED, "released", lb_object_destroy(env, unit));
    FAILS(LB_ERROR_RELEASED, "released", lb_object_address(env, unit, "Unit", NULL));
    FAILS(LB_ERROR_RELEASED, "released", lb_bind(env, unit, "M", lb_nil()));
}

TEST(a_value_keeps_the_very_instance_after_its_object_dies) {
    OK(lb_set_source(env, "M", lb_cstr("return {}")));
    lb_value instance = eval("u = Bridge.Bind(u, 'M'); u.note = 1; return u");
    CHECK(instance.kind == LB_OBJECT);
    OK(lb_object_destroy(env, unit));
    OK(lb_set_global(env, "v", instance));
    RUN("assert(rawequal(u, v) and v.note == 1)");
}

TEST(an_objects_hidden_memory_counts_until_it_dies) {
    size_t used = 0;
    OK(lb_set_memory_limit(env, 2000000));
    OK(lb_object_set_heap_size(env, unit, 1000000));
    FAILS(LB_ERROR_MEMORY, "memory", lb_object_set_heap_size(env, unit, 3000000));
    CHECK(OK(lb_used_memory(env, &used)) && used > 1000000);
    OK(lb_object_destroy(env, unit));
    CHECK(OK(lb_used_memory(env, &used)) && used < 1000000);
    FAILS(LB_ERROR_RELEASED, "released", lb_object_set_heap_size(env, unit, 1));
}

TEST(a_forged_self_is_refused) {
    RUN("for _, self in ipairs { 42, io.stdout, { Object = io.stdout }, u.spot } do\n"
        "  raises('self', u.Hurt, self, 1)\n"
        "end");
    FAILS(LB_ERROR_CONVERSION, "self",
          lb_call_value(env, eval("return u.Hurt"), (lb_value[]){lb_pointer(&unit)}, 1, NULL, 0));
}

typedef struct {
    double before;
    Unit base;
} Derived;

TEST(a_base_that_is_not_first_gets_its_own_address) {
    lb_type type = {TYPE("Derived", LB_CLASS), sizeof(Derived), .base = "Unit",
                    .base_offset = offsetof(Derived, base)};
    Derived memory = {.base.hp = 5};
    lb_string name = {0};
    lb_object found;
    void *own = NULL, *base = NULL;
    OK(lb_define(env, &type));
    lb_object object = expose("d", spawn_of("Derived", &memory, 0));
    RUN("assert(d.hp == 5 and d:Hurt(1) == 4)");
    OK(lb_object_address(env, object, NULL, &own));
    OK(lb_object_address(env, object, "Unit", &base));
    OK(lb_object_find(env, "Unit", &memory.base, 0, &found));
    CHECK(own == &memory && base == &memory.base && same(found, object));
    FAILS(LB_ERROR_CONVERSION, "Derived", lb_object_address(env, unit, "Derived", &own));
    OK(lb_object_class(env, object, &name));
    CHECK(equals(lb_view(name), "Derived"));
    OK(lb_type_name(env, eval("return Host.Point"), &name));
    CHECK(equals(lb_view(name), "Point"));
    lb_string_free(&name);
    close_env();
}

static void *locate(uint64_t id, void *where) { return id == 7 ? *(void **)where : NULL; }

TEST(an_object_known_by_id_is_found_at_each_access) {
    Unit first = {.hp = 1}, second = {.hp = 2};
    void *where = &first;
    lb_type type = unit_type;
    type.name = "Mover";
    type.locate = locate;
    type.data = &where;
    OK(lb_define(env, &type));
    lb_spawn spawn = spawn_of("Mover", NULL, LB_BY_ID);
    spawn.id = 7;
    lb_object object = expose("m", spawn), found;
    OK(lb_object_find(env, "Mover", NULL, 7, &found));
    CHECK(same(found, object));
    uint64_t id = 0;
    OK(lb_object_id(env, object, &id));
    FAILS(LB_ERROR_USAGE, "not known by id", lb_object_id(env, unit, &id));
    CHECK(id == 7);
    RUN("assert(m.hp == 1)");
    where = &second;
    RUN("assert(m:Hurt(0) == 2)");
    where = NULL;
    RUN("raises('released', function() return m.hp end)");
    close_env();
}

static void free_counted(void *object, void *freed) {
    count(freed);
    free(object);
}

TEST(an_object_that_lua_owns_is_freed_once) {
    int freed = 0;
    lb_type type = {TYPE("Gift", LB_CLASS), .free_object = free_counted, .data = &freed};
    lb_value collected, destroyed, rescued, left;
    OK(lb_define(env, &type));
    OK(lb_object_give(env, "Gift", malloc(1), &collected));
    OK(lb_object_give(env, "Gift", malloc(1), &destroyed));
    OK(lb_object_give(env, "Gift", malloc(1), &rescued));
    OK(lb_object_give(env, "Gift", malloc(1), &left));
    OK(lb_gc_collect(env));
    CHECK(freed == 0);
    OK(lb_release(collected.ref));
    OK(lb_object_destroy(env, destroyed.as.object));
    OK(lb_set_global(env, "g", rescued));
    OK(lb_release(rescued.ref));
    RUN("setmetatable({ g }, { __gc = function(t) saved = t[1] end }); g = nil\n"
        "collectgarbage(); collectgarbage(); assert(saved and not saved:IsValid())");
    CHECK(freed == 3);
    OK(lb_set_memory_limit(env, 1));
    close_env();
    CHECK(freed == 4);
}

TEST(a_cycle_through_a_slot_is_collected) {
    int freed = 0;
    lb_property slots[] = {{sizeof(lb_property), "Held", "any", .flags = LB_SLOT}};
    lb_type type = {TYPE("Holder", LB_CLASS), PROPERTIES(slots), .free_object = free_counted,
                    .data = &freed};
    lb_value holder = lb_nil();
    OK(lb_define(env, &type));
    OK(lb_object_give(env, "Holder", malloc(1), &holder));
    OK(lb_set(env, holder, lb_text("Held"), lb_integer(5)));
    OK(lb_set_global(env, "h", holder));
    OK(lb_release(holder.ref));
    RUN("assert(h.Held == 5); h.Held = { h }; collectgarbage(); assert(h.Held[1] == h); h = nil");
    OK(lb_gc_collect(env));
    CHECK(freed == 1);

    lb_type record = {TYPE("Record", LB_STRUCT), sizeof(lb_value), PROPERTIES(slots)};
    FAILS(LB_ERROR_DEFINITION, "a slot is", lb_define(env, &record));
    type.name = "Typed";
    slots[0].type = "i32";
    FAILS(LB_ERROR_DEFINITION, "a slot is", lb_define(env, &type));
}

static void retain(UNUSED lb_env *env, UNUSED lb_object object, void *holds) { count(holds); }

static void release(lb_env *env, lb_object object, void *holds) {
    --*(int *)holds;
    OK(lb_object_destroy(env, object));
}

static lb_status visit(UNUSED lb_env *env, UNUSED lb_object object, void *visits) {
    if (!visits) return lb_fail("stop");
    count(visits);
    return LB_OK;
}

TEST(the_referencer_has_what_lua_pins_or_shares) {
    int holds = 0, visits = 0;
    char memory[2];
    bool alive = false, referenced = false;
    lb_string report = {0};
    lb_type type = {TYPE("Counted", LB_CLASS), .retain = retain, .release = release,
                    .data = &holds};
    OK(lb_define(env, &type));
    lb_object object = expose("a", spawn_of("Counted", &memory[0], LB_SHARED));
    expose("b", spawn_of("Counted", &memory[1], LB_SHARED));
    RUN("pin = Bridge.Ref(u)");
    OK(lb_each_referenced(env, visit, &visits));
    FAILS(LB_ERROR_HOST, "stop", lb_each_referenced(env, visit, NULL));
    OK(lb_object_state(env, object, &alive, &referenced));
    OK(lb_leak_report(env, &report));
    CHECK(holds == 2 && visits == 3 && alive && referenced && strstr(lb_view(report).data, "Unit"));
    lb_string_free(&report);

    RUN("a = nil; collectgarbage(); collectgarbage()");
    OK(lb_object_state(env, object, &alive, &referenced));
    CHECK(holds == 1 && !alive && !referenced);
    close_env();
    CHECK(holds == 0);
}
