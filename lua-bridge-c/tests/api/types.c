// The types that every test has.

#include "check.h"

Unit unit_memory;
lb_object unit;
const lb_object nobody = {{0}};
lb_handle waiting;

static const lb_property point_fields[] = {
    LB_FIELD("x", "f64", Point, x, 0),
    LB_FIELD("y", "f64", Point, y, 0),
};
const lb_type point_type = {
    TYPE("Point", LB_STRUCT),
    .value_size = sizeof(Point),
    PROPERTIES(point_fields),
};

THUNK(hurt) {
    Amount *p = params;
    p->result = ((Unit *)self)->hp -= p->amount;
    return LB_OK;
}

THUNK(wait) { return BALANCED(lb_suspend(env, params, &waiting)); }

static const lb_param amount[] = {LB_PARAM(Amount, amount, "i32", LB_IN)};
static const lb_param amount_and_result[] = {
    LB_PARAM(Amount, amount, "i32", LB_IN),
    LB_PARAM(Amount, result, "i32", LB_RETURN),
};
const lb_function unit_functions[] = {
    [HURT] = LB_FUNC("Hurt", LB_OVERRIDABLE, hurt, Amount, amount_and_result),
    [ASK] = LB_FUNC("Ask", LB_DELEGATE, NULL, Amount, amount_and_result),
    [ON_HURT] = LB_FUNC("OnHurt", LB_MULTICAST, NULL, Amount, amount),
    [WAIT] = LB_FUNC("Wait", LB_LATENT, wait, Amount, amount_and_result),
};
static const lb_property unit_properties[] = {
    LB_FIELD("hp", "i32", Unit, hp, 0),
    LB_FIELD("name", "text", Unit, name, 0),
    LB_FIELD("spot", "Point", Unit, spot, 0),
};

static void free_unit(void *object, UNUSED void *data) {
    lb_string_free(&((Unit *)object)->name);
    free(object);
}

const lb_type unit_type = {
    TYPE("Unit", LB_CLASS),
    .value_size = sizeof(Unit),
    PROPERTIES(unit_properties),
    FUNCTIONS(unit_functions),
    .free_object = free_unit,
};

lb_spawn spawn_of(lb_name class_name, void *address, uint32_t flags) {
    lb_spawn spawn = {.size = sizeof spawn, .class_name = class_name};
    spawn.address = address;
    spawn.flags = flags;
    return spawn;
}

void define_thunk(lb_name name, lb_thunk thunk) {
    lb_function function = LB_FUNC0(name, 0, thunk);
    OK(lb_define_function(env, &function));
}
