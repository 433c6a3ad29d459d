// Saved games. tests/saving has the rules in full.

#include "check.h"

#include <string.h>

static const char *const keeper = "local M = { gold = 0 }\n"
                                  "function M:__restored() self.back = true end\n"
                                  "function M:Hear(amount) M.gold = M.gold + amount end\n"
                                  "return M";

TEST(a_game_is_saved_and_restored) {
    const lb_module_data gold = {"Keeper", "gold"}, nameless = {"Keeper", NULL};
    lb_saving what = {.size = sizeof what, .data = &gold, .data_count = 1};
    lb_string save = {0}, left_out = {0};
    OK(lb_set_source(env, "Keeper", lb_cstr(keeper)));
    RUN("local me = Bridge.Bind(u, 'Keeper'); me.home = me.spot; me.spot.x = 2; me:Hear(5)\n"
        "me.OnHurt:Add(me, 'Hear'); me.OnHurt:Add(function() end)");
    FAILS(LB_ERROR_USAGE, "null", lb_set_save_id(env, nobody, 7));
    OK(lb_set_save_id(env, unit, 7));
    FAILS(LB_ERROR_USAGE, "save is NULL", lb_save(env, NULL, NULL, NULL));
    if (OK(lb_save(env, &what, &save, &left_out)))
        CHECK(strstr(left_out.data, "a listener to OnHurt of Keeper 7: no module holds"));

    reopen_env((lb_config){0});
    OK(lb_set_source(env, "Keeper", lb_cstr(keeper)));
    FAILS(LB_ERROR_UNKNOWN, "the object 7", lb_restore(env, &what, (lb_str){save.data, save.len}));
    OK(lb_set_save_id(env, unit, 7));
    FAILS(LB_ERROR_CONVERSION, "damaged", lb_restore(env, &what, (lb_str){save.data, save.len - 1}));
    FAILS(LB_ERROR_USAGE, "Keeper.gold", lb_restore(env, NULL, (lb_str){save.data, save.len}));
    OK(lb_restore(env, &what, (lb_str){save.data, save.len}));
    OK(lb_set_global(env, "me", lb_object_value(unit)));
    RUN("me.OnHurt:Broadcast(1); assert(me.back and me.home.x == 2 and me.gold == 6)");

    what = (lb_saving){.size = sizeof what, .objects = &unit};
    RUN("me.closure = function() end");
    OK(lb_save(env, &what, &save, NULL));
    what.object_count = 1;
    FAILS(LB_ERROR_CONVERSION, "Keeper 7: closure", lb_save(env, &what, &save, NULL));
    what = (lb_saving){.size = sizeof what, .data = &nameless, .data_count = 1};
    FAILS(LB_ERROR_USAGE, "name is NULL", lb_save(env, &what, &save, NULL));
    lb_string_free(&save);
    lb_string_free(&left_out);
}
