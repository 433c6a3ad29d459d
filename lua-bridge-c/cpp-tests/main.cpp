// Runs the tests of lua_bridge.hpp.
#include <iostream>

#include "harness.hpp"

static void run(Test test) {
    Tracked::alive = Tracked::made = 0;
    {
        lb::Env env;
        lua_State *state = lb::StackGuard(env).state();
        const int top = lua_gettop(state);
        test(env);
        CHECK(lua_gettop(state) == top);
    }
    CHECK(Tracked::alive == 0);
}

int main() {
    size_t passed = 0;
    for (const auto &[name, test] : tests) {
        try {
            run(test);
            passed++;
        } catch (const Failure &failure) {
            std::cerr << name << ": " << failure.why << '\n';
        } catch (const std::exception &error) {
            std::cerr << name << " threw: " << error.what() << '\n';
        }
    }
    std::cout << passed << " of " << tests.size() << " passed\n";
    return passed == 0 || passed != tests.size();
}
