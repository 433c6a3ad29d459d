// A C++ host: a lambda, a class, several results and an exception.
#include <iostream>
#include <lua_bridge.hpp>

struct Account {
    std::string owner;
    int balance = 0;

    void withdraw(int amount) {
        if (amount > balance) throw std::runtime_error("not enough money");
        balance -= amount;
    }
};

int main() {
    lb::Env env;
    env.define("Log", [](std::string_view line) { std::cout << line << '\n'; });
    lb::Class<Account>(env, "Account")
        .constructor<std::string, int>()
        .field("Owner", &Account::owner)
        .field("Balance", &Account::balance)
        .method("Withdraw", &Account::withdraw)
        .define();

    env.exec(R"(local account = Host.Account("Ada", 100)
        function Pay(amount)
            Host.Log("paying " .. amount)
            account:Withdraw(amount)
            return account.Owner, account.Balance
        end)", "bank.lua");

    auto [owner, balance] = env.call<std::tuple<std::string, int>>("Pay", 30);
    std::cout << owner << " has " << balance << '\n';
    if (auto paid = env.try_call("Pay", 500); !paid) std::cout << paid.error().what() << '\n';
}
