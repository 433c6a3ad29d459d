// Objects that point to each other: parts, loans, keepers, owners, and tracing through them.

#include "check.h"

static lb_object show(lb_name global, lb_spawn spawn) {
    lb_object object = {{0}};
    lb_value value = lb_nil();
    OK(lb_object_show(env, &spawn, &value, &object));
    OK(lb_set_global(env, global, value));
    lb_release(value.ref);
    return object;
}

static bool is_alive(lb_object object) {
    bool alive = false;
    return OK(lb_object_state(env, object, &alive, NULL)) && alive;
}

static lb_spawn part_of(lb_object parent, Unit *memory) {
    lb_spawn spawn = spawn_of("Unit", memory, 0);
    spawn.parent = parent;
    return spawn;
}

static lb_spawn owned_by(int *frees, Unit *memory) {
    lb_spawn spawn = spawn_of("Unit", memory, 0);
    spawn.owner = frees;
    spawn.free_owner = count;
    return spawn;
}

// Defines `Host.name(unit)`.
static void define_with_reference(lb_name name, lb_name type, lb_thunk thunk) {
    const lb_param params[] = {{sizeof(lb_param), "unit", type, 0, LB_IN, NULL}};
    lb_function function = LB_FUNC(name, 0, thunk, lb_reference, params);
    OK(lb_define_function(env, &function));
}

TEST(a_part_keeps_its_parent_alive_and_ends_with_it) {
    Unit whole = {.hp = 1}, piece = {.hp = 2};
    int frees = 0;
    lb_object part = show("part", part_of(show("whole", owned_by(&frees, &whole)), &piece));
    RUN("whole = nil; collectgarbage(); collectgarbage(); assert(part.hp == 2)");
    CHECK(frees == 0);
    RUN("part = nil; collectgarbage(); collectgarbage()");
    CHECK(frees == 1 && !is_alive(part));

    show("part", part_of(unit, &piece));
    OK(lb_object_forget(env, "Unit", &unit_memory));
    RUN("raises('released', function() return part.hp end)");
    FAILS(LB_ERROR_UNKNOWN, "Nothing", lb_object_forget(env, "Nothing", &piece));
}

TEST(a_part_moves_to_another_parent_unless_it_is_a_member) {
    Unit memory[4] = {{0}};
    lb_object first = show("first", part_of(unit, &memory[0]));
    lb_spawn sibling = part_of(first, &memory[1]), member = part_of(unit, &memory[2]);
    sibling.flags = LB_SIBLING, member.flags = LB_MEMBER;
    lb_object second = show("second", sibling), moved = show("moved", part_of(unit, &memory[3]));
    OK(lb_object_move(env, moved, first, false));
    FAILS(LB_ERROR_USAGE, "itself", lb_object_move(env, first, moved, true));
    FAILS(LB_ERROR_USAGE, "field", lb_object_move(env, show("member", member), first, false));
    OK(lb_object_destroy(env, first));
    CHECK(!is_alive(moved) && is_alive(second));
}

static void refuse_copy(UNUSED void *target, UNUSED const void *source, UNUSED void *data) {
    OK(lb_storage_fail(lb_fail("no copies")));
}

TEST(a_copy_can_fail) {
    const lb_storage storage = {.size = sizeof storage, .copy = refuse_copy};
    const lb_type type = {TYPE("Unique", LB_STRUCT), .value_size = sizeof(Point),
                          .storage = &storage};
    Point original = {0};
    lb_value copy;
    OK(lb_define(env, &type));
    FAILS(LB_ERROR_HOST, "no copies", lb_value_copy(env, lb_typed("Unique", &original), &copy));
    FAILS(LB_ERROR_USAGE, "is running", lb_storage_fail(LB_ERROR_HOST));
}

TEST(a_spawn_has_one_lifetime) {
    Unit memory = {0};
    lb_value value;
    int frees = 0;
    lb_spawn unknown = spawn_of("Unit", &memory, LB_KNOWN), twice = part_of(unit, &memory);
    FAILS(LB_ERROR_UNKNOWN, "not exposed", lb_object_show(env, &unknown, &value, NULL));
    twice.flags = LB_LENT;
    FAILS(LB_ERROR_USAGE, "one lifetime", lb_object_show(env, &twice, &value, NULL));
    lb_spawn misnamed = owned_by(&frees, &memory);
    misnamed.class_name = "Nothing";
    FAILS(LB_ERROR_UNKNOWN, "Nothing", lb_object_show(env, &misnamed, &value, NULL));
    CHECK(frees == 1);
}

TEST(the_last_return_ends_only_what_loans_have_shown) {
    Unit memory = {0};
    lb_object lent = show("lent", spawn_of("Unit", &memory, LB_LENT));
    FAILS(LB_ERROR_USAGE, "only lent", lb_object_keep(env, unit, lent, NULL, false, NULL, NULL));
    show("lent", spawn_of("Unit", &memory, LB_GUARDED));
    FAILS(LB_ERROR_USAGE, "neither", lb_object_return(env, lent, LB_SHARED));
    CHECK(OK(lb_object_return(env, lent, LB_LENT)) && is_alive(lent));
    CHECK(OK(lb_object_return(env, lent, LB_GUARDED)) && !is_alive(lent));
    show("u", spawn_of("Unit", &unit_memory, LB_LENT));
    CHECK(OK(lb_object_return(env, unit, LB_LENT)) && is_alive(unit));
}

TEST(a_keeper_holds_an_object_and_loses_a_pointer_to_a_dead_one) {
    Unit first = {0}, second = {0};
    int frees = 0;
    lb_object owned = show("kept", owned_by(&frees, &first));
    OK(lb_object_keep(env, unit, owned, "friend", true, NULL, NULL));
    RUN("kept = nil; collectgarbage(); collectgarbage()");
    CHECK(frees == 0);

    // The field lies in the keeper.
    void **field = (void **)&unit_memory.spot;
    lb_object hosted = show("kept", spawn_of("Unit", &second, 0));
    OK(lb_object_keep(env, unit, hosted, "friend", true, field, &second));
    *field = &second;
    RUN("collectgarbage(); collectgarbage()");
    OK(lb_object_destroy(env, hosted));
    CHECK(frees == 1 && !*field && is_alive(unit));
}

THUNK(retire) {
    lb_handle retirement = 0;
    lb_status status = BALANCED(
        lb_object_retire(env, ((lb_reference *)params)->object, LB_FREES_OBJECT, &retirement));
    if (status != LB_OK) return status;
    OK(lb_retirement_fail(env, retirement));
    lb_release(retirement);
    FAILS(LB_ERROR_RELEASED, "released", lb_retirement_fail(env, retirement));
    return LB_OK;
}

THUNK(take) { return BALANCED(lb_object_take(env, ((lb_reference *)params)->object, nobody)); }

TEST(the_host_retires_what_it_owns_and_takes_what_lua_does) {
    Unit memory = {0}, piece = {0};
    int frees = 0;
    define_with_reference("Retire", "ref<Unit>", retire);
    define_with_reference("Take", "ref<Unit>", take);
    show("owned", owned_by(&frees, &memory));
    show("part", part_of(unit, &piece));
    RUN("raises('Lua owns', Host.Retire, owned); raises('not the one owner', Host.Take, u)\n"
        "Host.Retire(u); Host.Take(owned)\n"
        "assert(not u:IsValid() and not part:IsValid() and not owned:IsValid())\n"
        "owned = nil; collectgarbage(); collectgarbage()");
    CHECK(frees == 0);
}

static bool never(UNUSED void *owner) { return false; }

TEST(only_a_counting_owner_can_be_copied) {
    Unit memory = {0};
    int frees = 0;
    void *owner = NULL;
    lb_spawn spawn = owned_by(&frees, &memory);
    spawn.is_shared = never;
    CHECK(OK(lb_object_owner(env, show("shared", spawn), &owner)) && owner == &frees);
    FAILS(LB_ERROR_CONVERSION, "shared pointer", lb_object_owner(env, unit, &owner));
    RUN("shared = nil; collectgarbage(); collectgarbage()");
    CHECK(frees == 1);
}

THUNK(nothing) { return LB_OK; }

TEST(a_read_only_view_passes_only_for_a_const_reference) {
    lb_value view;
    define_with_reference("Change", "ref<Unit>", nothing);
    define_with_reference("Look", "const_ref<Unit>?", nothing);
    OK(lb_read_only(env, lb_object_value(unit), &view));
    OK(lb_set_global(env, "view", view));
    RUN("assert(view == u and view.hp == 10); Host.Look(view); Host.Look(); Host.Change(u)\n"
        "raises('read-only', Host.Change, view); raises('read-only', view.Hurt, view, 1)\n"
        "raises('read-only', function() view.spot.x = 1 end)");
    lb_release(view.ref);
    FAILS(LB_ERROR_RELEASED, "released", lb_read_only(env, view, &view));
}

TEST(a_reference_to_a_struct_owns_its_copy) {
    lb_reference point = {0};
    OK(lb_convert(env, eval("return { x = 1, y = 2 }"), "const_ref<Point>", &point));
    CHECK(((Point *)point.address)->y == 2 && lb_object_is_none(point.object));
    CHECK(OK(lb_reference_free(&point)) && !point.address);
    FAILS(LB_ERROR_USAGE, "NULL", lb_reference_free(NULL));
}

static lb_handle last_request;

// The host has no roots and no pointers of its own. It adds up the `hp` of what it marks.
static lb_status mark(lb_env *env, lb_handle request, const lb_object *reached, size_t count,
                      void *sum) {
    for (size_t index = 0; index < count; index++) {
        void *address;
        if (lb_object_address(env, reached[index], "Unit", &address)) return lb_last_error().kind;
        *(int *)sum += ((Unit *)address)->hp;
        OK(lb_provide_marked(last_request = request, reached[index]));
    }
    return LB_OK;
}

TEST(a_trace_follows_the_listeners_of_marked_objects_only) {
    Unit memory[] = {{.hp = 1}, {.hp = 2}, {.hp = 4}};
    int sum = 0;
    lb_object root = show("root", spawn_of("Unit", &memory[0], LB_SHARED));
    lb_object held = show("held", spawn_of("Unit", &memory[1], LB_SHARED));
    lb_object cycle = show("cycle", spawn_of("Unit", &memory[2], LB_SHARED));
    RUN("local function hold(a, b) a.OnHurt:Add(function() return b end) end\n"
        "hold(root, held); hold(cycle, cycle); held, cycle = nil");
    CHECK(OK(lb_trace(env, mark, &sum)) && sum == 3);
    FAILS(LB_ERROR_RELEASED, "released", lb_provide_marked(last_request, root));
    FAILS(LB_ERROR_USAGE, "mark", lb_trace(env, NULL, NULL));
    OK(lb_object_destroy(env, root)), OK(lb_object_destroy(env, held)),
        OK(lb_object_destroy(env, cycle));
}
