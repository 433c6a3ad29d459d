// The memory of strings and containers: it counts against the limit, and may run out.

#include "check.h"

typedef struct {
    lb_string text;
    lb_array texts, words, values;
    lb_map names;
} Hoard;

// The host's own string is an lb_string that the bridge does not know for one.
static lb_str get_word(const void *it, UNUSED void *data) { return lb_view(*(lb_string *)it); }
static void destroy_word(void *it, UNUSED void *data) { lb_string_free(it); }

static lb_status set_word(void *it, lb_str bytes, UNUSED void *data) {
    return lb_string_set(it, bytes);
}

static void copy_word(void *target, const void *source, void *data) {
    *(lb_string *)target = (lb_string){0};
    set_word(target, get_word(source, data), data);
}

static void define_hoard(uint32_t category) {
    lb_storage storage = {sizeof storage, .copy = copy_word, .destroy = destroy_word};
    lb_container access = {sizeof access, .get_bytes = get_word, .set_bytes = set_word};
    lb_type word = {TYPE("Word", LB_TEXT), sizeof(lb_string), .storage = &storage,
                    .container = &access};
    lb_property fields[] = {
        LB_FIELD("names", "map<i32, text>", Hoard, names, 0),
        LB_FIELD("text", "text", Hoard, text, 0),
        LB_FIELD("texts", "array<text>", Hoard, texts, 0),
        LB_FIELD("words", "array<Word>", Hoard, words, 0),
        LB_FIELD("values", "array<any>", Hoard, values, 0),
    };
    lb_type hoard = {TYPE("Hoard", category), sizeof(Hoard), PROPERTIES(fields)};
    OK(lb_define(env, &word));
    OK(lb_define(env, &hoard));
}

TEST(what_scripts_store_in_the_host_counts_against_the_limit) {
    Hoard hoard = {0};
    lb_spawn spawn = spawn_of("Hoard", &hoard, 0);
    lb_object object = nobody;
    reopen_env((lb_config){.memory_limit = 1 << 20});
    define_hoard(LB_CLASS);
    OK(lb_object_new(env, &spawn, &object));
    OK(lb_set_global(env, "h", lb_object_value(object)));
    RUN("local big = ('x'):rep(100000)\n"
        "for _, name in ipairs { 'texts', 'words', 'names' } do\n"
        "  raises('memory', function() for i = 1, 20 do h[name][i] = big end end)\n"
        "  assert(#h[name] > 4)\n"
        "  collectgarbage(); h[name] = {} -- A view would want a copy of the old value.\n"
        "end\n"
        "for _ = 1, 20 do h.text = big end");
    close_env();
    lb_string_free(&hoard.text);
    lb_array_free(&hoard.texts);
    lb_array_free(&hoard.words);
    lb_map_free(&hoard.names);
}

// No allocator has this much, so a copy fails before it reads a byte.
#define TOO_LONG ((size_t)PTRDIFF_MAX / 2)

TEST(a_copy_that_finds_no_memory_fails_the_call_and_changes_nothing) {
    // Such a copy unwinds inside the library. With 32 bits, it would find its memory.
    if (getenv("PANIC_ABORT") || sizeof(size_t) < 8) return;
    Hoard hoard = {0};
    lb_string *last = NULL;
    int32_t key = 2;
    define_hoard(LB_STRUCT);
    OK(lb_convert(env, eval("return { text = 'a', texts = { 'a', 'b', 'c', 'd' },\n"
                            "  values = { {} }, names = { 'a', 'b' } }"), "Hoard", &hoard));
    OK(lb_map_find(&hoard.names, &key, (void **)&last));
    last->len = TOO_LONG;
    FAILS(LB_ERROR_MEMORY, "memory", lb_set_global(env, "h", lb_typed("Hoard", &hoard)));
    FAILS(LB_ERROR_MEMORY, "memory", lb_array_push(env, "array<text>", &hoard.texts, last));
    FAILS(LB_ERROR_MEMORY, "memory", lb_map_set(env, "map<i32, text>", &hoard.names, &key, last));
    last->len = 1;
    OK(lb_set_global(env, "h", lb_typed("Hoard", &hoard)));
    RUN("assert(table.concat(h.texts) == 'abcd' and h.names[2] == 'b')");

    OK(lb_string_set(&unit_memory.name, lb_cstr("a")));
    unit_memory.name.len = TOO_LONG;
    FAILS(LB_ERROR_MEMORY, "memory", lb_exec(env, lb_cstr("return u.name"), NULL, NULL, 0));
    CHECK(luaL_dostring(watched, "return u.name") && strstr(lua_tostring(watched, -1), "memory"));
    lua_pop(watched, 1);
    RUN("assert(u.hp == 10)");

    lb_string row[2] = {{0}, {0}};
    OK(lb_convert(env, eval("return { 'a', 'b' }"), "text[2]", row));
    row[1].len = TOO_LONG;
    FAILS(LB_ERROR_MEMORY, "memory", lb_array_push(env, "array<text[2]>", &(lb_array){0}, row));
    row[1].len = 1;
    OK(lb_convert(env, eval("return { '', '' }"), "text[2]", row));
    lb_string_free(&row[0]);
    lb_string_free(&row[1]);
    OK(lb_convert(env, eval("return {}"), "Hoard", &hoard));
    lb_string_free(&hoard.text);
}
