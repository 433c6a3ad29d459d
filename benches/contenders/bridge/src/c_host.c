/* The host of c_api_call, written as a C user would. A failure prints its cause and ends the process. */
#include <stdio.h>
#include <stdlib.h>

#include "lua_bridge.h"

typedef struct {
  int64_t a, b, sum;
} AddParams;

static lb_status add(lb_env *env, void *self, void *params, void *data) {
  (void)env, (void)self, (void)data;
  AddParams *p = params;
  p->sum = (int64_t)((uint64_t)p->a + (uint64_t)p->b);
  return LB_OK;
}

static void check(lb_status status) {
  if (status == LB_OK) return;
  fprintf(stderr, "%s\n", lb_last_error().message.data);
  exit(1);
}

lb_env *c_host_open(const char *workloads, size_t length, bool sandboxed) {
  static const lb_param params[] = {
      LB_PARAM(AddParams, a, "i64", LB_IN),
      LB_PARAM(AddParams, b, "i64", LB_IN),
      LB_PARAM(AddParams, sum, "i64", LB_RETURN),
  };
  const lb_function declaration = LB_FUNC("c_api_add", 0, add, AddParams, params);
  const lb_config sandbox = {.size = sizeof sandbox, .flags = LB_SANDBOX, .time_limit = 600};
  lb_env *env;
  lb_value function, all, scenarios, loop;
  check(lb_open(sandboxed ? &sandbox : NULL, &env));
  check(lb_function_new(env, &declaration, &function));
  check(lb_set_global(env, "c_api_add", function));
  check(lb_exec(env, lb_bytes(workloads, length), "workloads.lua", &all, 1));
  check(lb_get(env, all, lb_text("scenarios"), &scenarios));
  check(lb_get(env, scenarios, lb_text("c_api_call"), &loop));
  check(lb_set_global(env, "run", loop));
  return env;
}

void c_host_run(lb_env *env, int64_t n) {
  lb_value count = lb_integer(n);
  check(lb_call(env, "run", &count, 1, NULL, 0));
}

void c_host_close(lb_env *env) { check(lb_close(env)); }
