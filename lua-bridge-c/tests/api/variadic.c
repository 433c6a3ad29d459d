// Functions of any number of arguments and results.

#include "check.h"

static lb_handle last_request;

// Returns its arguments backwards, after a method's `hp`.
THUNK(reverse) {
    const lb_variadic *call = params;
    CHECK(call->size == sizeof *call);
    lb_value *results = calloc(call->arg_count + 1, sizeof *results);
    size_t count = 0;
    if (self) results[count++] = lb_integer(((Unit *)self)->hp);
    for (size_t i = call->arg_count; i > 0; i--) results[count++] = call->args[i - 1];
    last_request = call->request;
    lb_status status = BALANCED(lb_provide_results(env, call->request, results, count));
    free(results);
    return status;
}

THUNK(refuse) { return ((lb_variadic *)params)->arg_count ? lb_fail("too many") : LB_OK; }

TEST(a_variadic_function_takes_and_returns_any_values) {
    lb_function functions[] = {
        LB_FUNC0("Reverse", LB_VARIADIC, reverse),
        LB_FUNC0("Refuse", LB_VARIADIC, refuse),
        LB_FUNC0("Method", LB_VARIADIC | LB_METHOD, reverse),
    };
    lb_type more = {TYPE("Unit", LB_EXTENSION), FUNCTIONS(functions)};
    OK(lb_define(env, &more));
    RUN("local U, t, refs = Host.Unit, {}, Bridge.Stats().refs\n"
        "local got = table.pack(U.Reverse('a\\0b', nil, t, u, nil))\n"
        "assert(got.n == 5 and got[2] == u and got[3] == t and got[5] == 'a\\0b')\n"
        "assert(select('#', U.Reverse(('x'):rep(300):byte(1, -1))) == 300)\n"
        "assert(select('#', U.Refuse()) == 0); raises('too many', U.Refuse, t)\n"
        "assert(table.concat({ u:Method(1, 2) }, ' ') == '10 2 1'); raises('self', U.Method, t)\n"
        "refs = Bridge.Stats().refs; U.Reverse(t, 'x'); assert(Bridge.Stats().refs == refs)");
    FAILS(LB_ERROR_RELEASED, "released", lb_provide_results(env, last_request, NULL, 0));
}

TEST(a_variadic_function_has_no_parameters_and_no_other_role) {
    lb_function function = unit_functions[WAIT];
    lb_handle event;
    function.flags = LB_VARIADIC;
    FAILS(LB_ERROR_DEFINITION, "no lb_param", lb_define_function(env, &function));
    function = (lb_function)LB_FUNC0("F", LB_VARIADIC | LB_LATENT, refuse);
    FAILS(LB_ERROR_DEFINITION, "is plain", lb_define_function(env, &function));
    FAILS(LB_ERROR_DEFINITION, "no event", lb_event_new(env, &function, &event));
    function.flags = LB_VARIADIC | LB_METHOD;
    lb_type more = {TYPE("Point", LB_EXTENSION), .functions = &function, .function_count = 1};
    FAILS(LB_ERROR_DEFINITION, "is plain", lb_define(env, &more));
}
