// Malformed descriptors are refused, and leave nothing behind.

#include "check.h"

THUNK(nothing) { return LB_OK; }
static void no_op(UNUSED void *value, UNUSED void *data) {}
static void hold(UNUSED lb_env *env, UNUSED lb_object object, UNUSED void *data) {}

// A valid class, for each case to spoil in one place.
typedef struct {
    lb_type type;
    lb_property properties[2];
    lb_function function;
    lb_param params[2];
    lb_constant constant;
    lb_storage storage;
    lb_container container;
} Sample;

static int finalized;

static void fill(Sample *it) {
    *it = (Sample){
        .type = {TYPE("Sample", LB_CLASS), .value_size = sizeof(Unit), PROPERTIES(it->properties),
                 .functions = &it->function, .function_count = 1, .constants = &it->constant,
                 .constant_count = 1, .data = &finalized, .finalize = count},
        .properties = {LB_FIELD("hp", "i32", Unit, hp, 0), LB_FIELD("name", "text", Unit, name, 0)},
        .function = LB_FUNC("F", 0, nothing, Amount, it->params),
        .params = {LB_PARAM(Amount, amount, "i32", LB_IN),
                   LB_PARAM(Amount, result, "i32", LB_RETURN)},
        .constant = LB_ENTRY("K", 300),
        .storage = {.size = sizeof(lb_storage)},
        .container = {.size = sizeof(lb_container)},
    };
}

#define SPOILED(kind, words, ...) \
    do { \
        Sample it; \
        fill(&it); \
        __VA_ARGS__; \
        FAILS(kind, words, lb_define(env, &it.type)); \
    } while (0)
#define MALFORMED(words, ...) SPOILED(LB_ERROR_DEFINITION, words, __VA_ARGS__)
#define AS(kind) it.type.category = kind
#define BARE(kind) AS(kind), it.type.property_count = it.type.function_count = 0
#define CONTAINER(kind) BARE(kind), it.type.constant_count = 0, it.type.container = &it.container

// After all that failed, the name is free and the data still the host's.
static void define_unspoiled(uint32_t category) {
    Sample it;
    fill(&it);
    AS(category);
    CHECK(finalized == 0);
    RUN("assert(Host.Sample == nil)");
    OK(lb_define(env, &it.type));
    RUN("assert(Host.Sample.K == 300)");
    close_env();
    CHECK(finalized == 1);
    finalized = 0;
}

TEST(a_malformed_type_is_refused) {
    MALFORMED("size", it.type.size = 0);
    MALFORMED("size", it.type.size = SIZE_MAX);
    MALFORMED("category", AS(0));
    MALFORMED("category", AS(99));
    MALFORMED("name", it.type.name = "");
    MALFORMED("name", it.type.name = "a<b>");
    MALFORMED("name", AS(LB_STRUCT), it.type.name = "i32");
    MALFORMED("Unit", it.type.name = "Unit");
    MALFORMED("Unit", AS(LB_STRUCT), it.type.name = "Unit");
    MALFORMED("Point", AS(LB_STRUCT), it.type.name = "Point");
    MALFORMED("alignment", it.type.value_align = 3);
    MALFORMED("size", it.type.value_size = SIZE_MAX);
    MALFORMED("size", AS(LB_STRUCT), it.type.value_size = 0);
    SPOILED(LB_ERROR_UNKNOWN, "Missing", it.type.base = "Missing");
    SPOILED(LB_ERROR_UNKNOWN, "Sample", it.type.base = "Sample");
    MALFORMED("Point", it.type.base = "Point");
    MALFORMED("", it.type.base = "Unit", it.type.base_offset = 8);
    MALFORMED("only a class", AS(LB_STRUCT), it.type.module = "M");
    MALFORMED("release", it.type.retain = hold);
    MALFORMED("copy", AS(LB_STRUCT), it.storage.destroy = no_op, it.type.storage = &it.storage);
    MALFORMED("properties", AS(LB_LIBRARY));
    MALFORMED("value_size", BARE(LB_ENUM), it.type.value_size = 3);
    MALFORMED("fit", BARE(LB_ENUM), it.type.value_size = 1);
    MALFORMED("integer", BARE(LB_ENUM), it.constant.value = lb_text("a"));
    MALFORMED("value", it.constant.value.kind = 99);
    MALFORMED("needs", CONTAINER(LB_ARRAY), it.type.element = "i32");
    MALFORMED("needs", CONTAINER(LB_MAP), it.type.key = "i32");
    MALFORMED("needs", CONTAINER(LB_TEXT));
    SPOILED(LB_ERROR_USAGE, "NULL", it.type.name = NULL);
    SPOILED(LB_ERROR_USAGE, "UTF-8", it.type.name = "\xff");
    SPOILED(LB_ERROR_USAGE, "NULL", it.type.properties = NULL);
    SPOILED(LB_ERROR_USAGE, "length", it.type.function_count = SIZE_MAX);
    SPOILED(LB_ERROR_UNKNOWN, "Sample", AS(LB_EXTENSION));
    define_unspoiled(LB_CLASS);
}

TEST(a_malformed_property_is_refused) {
    static const lb_name nonsense[] = {
        "array<", "array<i32>?", "i32?",    "map<i32>", "set<f64>",  "i32[x]",
        "i32[-1]", "list<i32>",  "object<>", "any<>",   "i64[4611686018427387904]",
    };
    for (uint32_t category = LB_CLASS; category <= LB_STRUCT; category++) {
        for (size_t i = 0; i < LB_COUNT(nonsense); i++)
            MALFORMED("hp", AS(category), it.properties[0].type = nonsense[i]);
        MALFORMED("size", AS(category), it.properties[1].size = 8);
        MALFORMED("hp", AS(category), it.properties[0].offset = sizeof(Unit));
        MALFORMED("hp", AS(category), it.properties[0].offset = SIZE_MAX - 3);
        MALFORMED("hp", AS(category), it.properties[0].offset = 1);
        MALFORMED("hp", AS(category), it.properties[1].name = "hp");
        MALFORMED("get", AS(category), it.properties[0].set = nothing);
        SPOILED(LB_ERROR_USAGE, "flags", AS(category), it.properties[0].flags = 1u << 31);
        SPOILED(LB_ERROR_USAGE, "NULL", AS(category), it.properties[0].type = NULL);
        SPOILED(LB_ERROR_UNKNOWN, "int", AS(category), it.properties[0].type = "int");
        SPOILED(LB_ERROR_UNKNOWN, "object<Unit>", AS(category), it.properties[0].type = "Unit");
    }
    SPOILED(LB_ERROR_UNKNOWN, "Sample", AS(LB_STRUCT), it.properties[1].type = "array<Sample>");
    define_unspoiled(LB_STRUCT);
}

TEST(a_malformed_function_is_refused) {
    lb_value table = eval("return {}");
    MALFORMED("thunk", it.function.thunk = NULL);
    MALFORMED("mode", it.params[0].mode = 99);
    MALFORMED("size", it.params[1].size = 0);
    MALFORMED("F", it.function.params_size = 4);
    MALFORMED("F", it.function.params_size = SIZE_MAX);
    MALFORMED("F", it.params[1].offset = 0);
    MALFORMED("F", it.params[1].offset = 2);
    MALFORMED("F", it.params[0].mode = LB_RETURN);
    MALFORMED("self", it.params[0].mode = LB_SELF);
    MALFORMED("self", AS(LB_STRUCT), it.params[0].mode = LB_SELF);
    MALFORMED("value", it.params[0].default_value = &table);
    MALFORMED("delegate", it.function.flags = LB_MULTICAST | LB_METHOD);
    MALFORMED("class", AS(LB_STRUCT), it.function.flags = LB_DELEGATE);
    MALFORMED("overridable", AS(LB_STRUCT), it.function.flags = LB_OVERRIDABLE);
    MALFORMED("hp", it.function.name = "hp");
    SPOILED(LB_ERROR_USAGE, "flags", it.function.flags = 1u << 31);
    SPOILED(LB_ERROR_USAGE, "NULL", it.function.params = NULL);
    define_unspoiled(LB_CLASS);
}

TEST(a_longer_descriptor_passes_if_its_unknown_part_is_zero) {
    struct {
        lb_type known;
        uint64_t unknown;
    } longer = {{TYPE("Longer", LB_LIBRARY)}, 1};
    longer.known.size = sizeof longer;
    FAILS(LB_ERROR_DEFINITION, "size", lb_define(env, &longer.known));
    longer.unknown = 0;
    OK(lb_define(env, &longer.known));
}

TEST(a_field_that_a_descriptor_does_not_use_is_zero) {
    CHECK(lb_version() == LB_VERSION);
    MALFORMED("only a container", it.type.element = "i32");
    MALFORMED("only a container", AS(LB_STRUCT), it.type.container = &it.container);
    MALFORMED("only a struct or container", it.type.storage = &it.storage);
    MALFORMED("has no thunk", it.function.flags = LB_DELEGATE);
    MALFORMED("offset", it.properties[1].type = "any", it.properties[1].flags = LB_SLOT);
}
