// The debugger and the profiler. tests/debugging/session.js attaches to the C fixture.

#include "check.h"

#include <string.h>

TEST(the_debugger_starts_once_and_stops) {
    uint16_t port = 0;
    bool attached = true;
    FAILS(LB_ERROR_USAGE, "not on", lb_wait_for_debugger(env, 0, NULL));
    FAILS(LB_ERROR_USAGE, "no IP address", lb_start_debugger_at(env, "here", 0, NULL, NULL));
    FAILS(LB_ERROR_USAGE, "needs a token", lb_start_debugger_at(env, "0.0.0.0", 0, NULL, NULL));
    OK(lb_start_debugger(env, 0, &port));
    CHECK(port != 0);
    FAILS(LB_ERROR_USAGE, "on already", lb_start_debugger(env, 0, NULL));
    OK(lb_wait_for_debugger(env, 0.001, &attached));
    CHECK(!attached);
    OK(lb_stop_debugger(env));
    FAILS(LB_ERROR_USAGE, "env", lb_stop_debugger(NULL));
    // This one ends with its env.
    OK(lb_start_debugger_at(env, "127.0.0.1", 0, "sixteen bytes ok", NULL));
}

TEST(a_profile_has_three_forms) {
    lb_string folded = {0}, image = {0}, table = {0};
    FAILS(LB_ERROR_USAGE, "not running", lb_stop_profiler(env, NULL, NULL, NULL));
    FAILS(LB_ERROR_USAGE, "1 to 10000", lb_profile_time(env, 0));
    OK(lb_profile_allocations(env));
    FAILS(LB_ERROR_USAGE, "running already", lb_profile_allocations(env));
    RUN("local text = ('x'):rep(100000)");
    if (OK(lb_stop_profiler(env, &folded, &image, &table))) {
        CHECK(strstr(folded.data, "main chunk (test.lua:1);string.rep [C] "));
        CHECK(strstr(image.data, "<svg") && strstr(table.data, "%  string.rep [C]\n"));
    }
    OK(lb_profile_time(env, 1));
    OK(lb_stop_profiler(env, &folded, &image, NULL));
    CHECK(folded.len == 0 && image.len == 0);
    lb_string_free(&folded);
    lb_string_free(&image);
    lb_string_free(&table);
}
