// Values that own memory: the ready-made strings, arrays and maps, and the host's own.

#include "check.h"

TEST(a_string_can_be_assigned_part_of_itself) {
    lb_string text = {0};
    OK(lb_string_set(&text, lb_cstr("abc")));
    OK(lb_string_set(&text, lb_bytes(text.data + 1, 2)));
    CHECK(!strcmp(text.data, "bc"));
    OK(lb_string_free(&text));
    OK(lb_string_free(&text));
}

TEST(an_array_that_a_script_empties_moves_to_a_smaller_block) {
    typedef struct { lb_array names; } Shelf;
    Shelf shelf = {{0}};
    const lb_property properties[] = {LB_FIELD("names", "array<text>", Shelf, names, 0)};
    const lb_type type = {TYPE("Shelf", LB_CLASS), .value_size = sizeof shelf, PROPERTIES(properties)};
    lb_spawn spawn = spawn_of("Shelf", &shelf, 0);
    lb_object object;
    OK(lb_define(env, &type));
    OK(lb_object_new(env, &spawn, &object));
    OK(lb_set_global(env, "shelf", lb_object_value(object)));
    RUN("for i = 1, 100 do shelf.names[i] = 'name ' .. i end");
    uintptr_t before = (uintptr_t)shelf.names.data;
    RUN("for i = 100, 21, -1 do shelf.names[i] = nil end; assert(shelf.names[20] == 'name 20')");
    CHECK(shelf.names.len == 20 && (uintptr_t)shelf.names.data != before);
    OK(lb_object_destroy(env, object));
    OK(lb_array_free(&shelf.names));
}

TEST(an_array_grows_from_its_own_elements_and_outlives_its_env) {
    lb_array array = {0};
    int32_t number = 0;
    OK(lb_convert(env, eval("return { 'a' }"), "array<text>", &array));
    for (int i = 0; i < 20; i++) OK(lb_array_push(env, "array<text>", &array, array.data));
    FAILS(LB_ERROR_USAGE, "another type", lb_array_push(env, "array<i32>", &array, &number));
    FAILS(LB_ERROR_USAGE, "no lb_array", lb_array_push(env, "i32", &array, &number));
    OK(lb_array_truncate(&array, 100));
    CHECK(array.len == 21);
    OK(lb_array_truncate(&array, 3));
    OK(lb_set_global(env, "a", lb_typed("array<text>", &array)));
    RUN("assert(table.concat(a) == 'aaa')");
    close_env();
    OK(lb_array_free(&array));
    CHECK(!array.data && !array.len);
}

static void add_up(UNUSED const void *key, void *value, void *sum) {
    *(int32_t *)sum += *(int32_t *)value;
}

TEST(a_map_is_shared_between_host_and_script) {
    lb_map map = {0};
    lb_string a = {"a", 1}, b = {"b", 1};
    int32_t five = 5, sum = 0;
    void *found = NULL;
    OK(lb_convert(env, eval("return { a = 1, c = 2 }"), "map<text, i32>", &map));
    OK(lb_map_set(env, "map<text, i32>", &map, &a, &five));
    OK(lb_map_set(env, "map<text, i32>", &map, &b, &five));
    FAILS(LB_ERROR_USAGE, "another type", lb_map_set(env, "set<text>", &map, &a, NULL));
    OK(lb_map_each(&map, add_up, &sum));
    OK(lb_map_find(&map, &a, &found));
    CHECK(map.len == 3 && sum == 12 && found && *(int32_t *)found == 5);
    OK(lb_map_remove(&map, &a));
    OK(lb_map_find(&map, &a, &found));
    CHECK(map.len == 2 && !found);
    OK(lb_set_global(env, "m", lb_typed("map<text, i32>", &map)));
    RUN("assert(m.a == nil and m.b == 5 and m.c == 2)");
    OK(lb_map_free(&map));
}

// Points to itself, so a move by `memcpy` shows.
typedef struct Anchored {
    struct Anchored *self;
    int32_t value;
} Anchored;

static int live;

static void construct(void *value, UNUSED void *data) {
    *(Anchored *)value = (Anchored){value, 7};
    live++;
}

static void copy(void *target, const void *source, UNUSED void *data) {
    const Anchored *original = source;
    CHECK(original->self == original);
    *(Anchored *)target = (Anchored){target, original->value};
    live++;
}

static void destroy(void *value, UNUSED void *data) {
    CHECK(((Anchored *)value)->self == value);
    ((Anchored *)value)->self = NULL;
    live--;
}

typedef struct {
    Anchored first;
    lb_array many;
    int32_t third;
} Three;

THUNK(take_three) { return ((Three *)params)->third ? LB_OK : lb_fail("zero"); }

TEST(each_value_of_the_hosts_is_destroyed_once_and_never_moved) {
    lb_storage storage = {sizeof storage, construct, copy, NULL, destroy, NULL};
    lb_property fields[] = {LB_FIELD("value", "i32", Anchored, value, 0)};
    lb_type type = {TYPE("Anchored", LB_STRUCT), sizeof(Anchored), PROPERTIES(fields),
                    .storage = &storage};
    lb_param params[] = {
        LB_PARAM(Three, first, "Anchored", LB_IN_OUT),
        LB_PARAM(Three, many, "array<Anchored>", LB_IN_OUT),
        LB_PARAM(Three, third, "i32", LB_IN),
    };
    lb_function function = LB_FUNC("Take", 0, take_three, Three, params);
    OK(lb_define(env, &type));
    OK(lb_define_function(env, &function));
    RUN("raises('argument #3', Host.Take, {}, { {}, {} }, 'x')\n"
        "raises('[2]', Host.Take, {}, { {}, 5 }, 1); raises('zero', Host.Take, {}, { {} }, 0)");
    CHECK(live == 0);
    RUN("one, many = Host.Take({}, { { value = 1 }, { value = 2 } }, 1)\n"
        "for i = 3, 20 do many[i] = one end\n"
        "many[1], many[2] = many[2], many[1]; Host.Take(one, many, 1)\n"
        "assert(one.value == 7 and many[1].value == 2 and many[20].value == 7)");
    CHECK(live > 0);
    close_env();
    CHECK(live == 0);
}

typedef struct {
    lb_string names[2];
    lb_value anything;
    lb_map lists;
} Record;

TEST(the_bridge_manages_the_fields_of_a_plain_struct) {
    lb_property fields[] = {
        LB_FIELD("names", "text[2]", Record, names, 0),
        LB_FIELD("anything", "any", Record, anything, 0),
        LB_FIELD("lists", "map<i32, array<text>>", Record, lists, 0),
    };
    lb_type type = {TYPE("Record", LB_STRUCT), sizeof(Record), PROPERTIES(fields)};
    Record empty;
    memset(&empty, 0, sizeof empty);
    OK(lb_define(env, &type));
    OK(lb_set_global(env, "r", lb_typed("Record", &empty)));
    RUN("local t = {}; r.names = { 'a', 'b' }; r.anything = t; r.lists[1] = { 'x' }\n"
        "local c = r:Copy(); assert(c == r)\n"
        "r.names[1] = 'z'; r.anything = nil; r.lists[1][2] = 'y'\n"
        "assert(c.names[1] == 'a' and c.anything == t and #c.lists[1] == 1 and c ~= r)");
}

static lb_status resolve_field(lb_handle request, lb_name name, UNUSED void *data) {
    lb_property names = LB_FIELD(name, "text[2]", Record, names, 0);
    lb_property alias = LB_FIELD(name, "any", Record, anything, 0);
    return lb_provide_property(request, strcmp(name, "names") ? &alias : &names);
}

TEST(a_field_that_owns_memory_cannot_join_a_struct_later) {
    lb_property listed[] = {LB_FIELD("anything", "any", Record, anything, 0)};
    lb_type type = {TYPE("Record", LB_STRUCT), sizeof(Record), PROPERTIES(listed),
                    .resolve = resolve_field};
    Record record = {.anything = lb_integer(5)};
    OK(lb_define(env, &type));
    OK(lb_set_global(env, "r", lb_typed("Record", &record)));
    RUN("raises('must be listed', function() r.names = { 'a', 'b' } end); assert(r.alias == 5)");
}

TEST(the_lengths_of_an_array_are_in_the_order_of_c) {
    int32_t grid[2][3] = {{1, 2, 3}, {4, 5, 6}};
    lb_array rows[2][1] = {{{0}}};
    OK(lb_set_global(env, "g", lb_typed("i32[2][3]", grid)));
    OK(lb_set_global(env, "r", lb_typed("array<i32[3]>[2][1]", rows)));
    RUN("assert(#g == 2 and #g[1] == 3 and g[2][1] == 4 and #r == 2 and #r[1] == 1)");
    lb_value split = lb_typed("i[2]32[3]", grid);
    FAILS(LB_ERROR_DEFINITION, "does not spell", lb_set_global(env, "g", split));
}

// One struct serves as the host's array of bytes, as its set of them, and as its string.
typedef struct {
    size_t len;
    char bytes[8];
} Small;

static size_t small_len(const void *it, UNUSED void *data) { return ((const Small *)it)->len; }
static void small_pop(void *it, UNUSED void *data) { ((Small *)it)->len--; }
static void *small_at(void *it, size_t i, UNUSED void *data) { return &((Small *)it)->bytes[i]; }

static lb_status small_push(void *array, const void *element, UNUSED void *data) {
    Small *it = array;
    if (it->len == sizeof it->bytes) return lb_fail("full");
    it->bytes[it->len++] = *(const char *)element;
    return LB_OK;
}

static void *small_find(void *it, const void *key, UNUSED void *data) {
    return memchr(((Small *)it)->bytes, *(const char *)key, ((Small *)it)->len);
}

static lb_status small_insert(void *it, const void *key, const void *value, void *data) {
    CHECK(!value);
    return small_push(it, key, data);
}

static void small_remove(void *set, const void *key, void *data) {
    Small *it = set;
    char *found = small_find(it, key, data);
    if (found) *found = it->bytes[--it->len];
}

static void small_each(const void *set, lb_key_visitor visit, void *context, UNUSED void *data) {
    const Small *it = set;
    for (size_t i = 0; i < it->len; i++) visit(&it->bytes[i], context);
}

static lb_str small_get(const void *it, UNUSED void *data) {
    return lb_bytes(((const Small *)it)->bytes, ((const Small *)it)->len);
}

static lb_status small_set(void *string, lb_str bytes, UNUSED void *data) {
    Small *it = string;
    if (bytes.len > sizeof it->bytes) return lb_fail("full");
    memcpy(it->bytes, bytes.data, it->len = bytes.len);
    return LB_OK;
}

TEST(the_hosts_own_containers_act_like_tables_and_strings) {
    lb_container access = {
        sizeof access, small_len,    small_at,   small_push, small_pop, small_find,
        small_insert,  small_remove, small_each, small_get,  small_set,
    };
    lb_type types[] = {
        {TYPE("List", LB_ARRAY), sizeof(Small), .container = &access, .element = "u8"},
        {TYPE("Set", LB_MAP), sizeof(Small), .container = &access, .key = "u8"},
        {TYPE("Word", LB_TEXT), sizeof(Small), .container = &access},
    };
    // Three ways to see the same memory.
    lb_property properties[] = {
        LB_FIELD("list", "List", Small, len, 0),
        LB_FIELD("set", "Set", Small, len, 0),
        LB_FIELD("word", "Word", Small, len, 0),
    };
    lb_type box = {TYPE("Box", LB_CLASS), sizeof(Small), PROPERTIES(properties)};
    static Small small = {2, "ab"};
    lb_spawn spawn = spawn_of("Box", &small, 0);
    lb_object object = {{0}};
    for (size_t i = 0; i < LB_COUNT(types); i++) OK(lb_define(env, &types[i]));
    OK(lb_define(env, &box));
    OK(lb_object_new(env, &spawn, &object));
    OK(lb_set_global(env, "b", lb_object_value(object)));
    RUN("assert(b.word == 'ab' and table.remove(b.list) == 98 and #b.list == 1)\n"
        "raises('full', function() for i = 2, 9 do b.list[i] = i end end); assert(#b.list == 8)\n"
        "b.word = 'ab'; b.set[97] = nil; b.set[1] = true\n"
        "local sum = 0; for key in pairs(b.set) do sum = sum + key end; assert(sum == 99)\n"
        "b.list = { 97, 98 }");
    FAILS(LB_ERROR_HOST, "full", lb_convert(env, lb_text("far too long"), "Word", &small));
    CHECK(equals(small_get(&small, NULL), "ab"));
    OK(lb_convert(env, eval("return { 120 }"), "List", &small));
    CHECK(equals(small_get(&small, NULL), "x"));
}
