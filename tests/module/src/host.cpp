// A C++ host with its own Lua. The types outlive the object that defined them.
extern "C" {
#include <lauxlib.h>
#include <lualib.h>
}
#include <iostream>
#include <lua_bridge.hpp>

struct Account {
    std::string owner;
    ~Account() { std::cout << "closed the account of " << owner << std::endl; }
    explicit Account(std::string name) : owner(std::move(name)) {}
};

static void bind(lua_State *L) {
    lb::Guest lua(L);
    lb::Class<Account>(lua, "Account").constructor<std::string>().field("Owner", &Account::owner).define();
    lua_setglobal(L, "Host");
}

int main() {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    bind(L);
    if (luaL_dostring(L, "account = Host.Account 'Ada'; print(account.Owner)")) std::cout << lua_tostring(L, -1);
    lua_close(L);
}
