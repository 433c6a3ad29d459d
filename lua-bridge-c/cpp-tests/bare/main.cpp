// The header in a build with -fno-exceptions and -fno-rtti.
#include <lua_bridge.hpp>

#if defined(__cpp_exceptions) || defined(__cpp_rtti)
#error "build this with -fno-exceptions -fno-rtti"
#endif

static int failures = 0;

#define CHECK(...) ((__VA_ARGS__) ? 0 : (failures++, std::fprintf(stderr, "line %d: %s\n", __LINE__, #__VA_ARGS__)))

template <class T> static bool fails(const lb::Result<T> &result, const char *words) {
    return !result && result.error().message.find(words) != std::string::npos;
}

static bool runs(const lb::Lua &lua, const char *code) {
    const lb::Result<> result = lua.exec(code);
    if (!result) std::fprintf(stderr, "%s\n", result.error().what());
    return static_cast<bool>(result);
}

struct Point {
    float x, y;
};

// As in many engines, it has its own way to tell a class.
struct Entity {
    static inline int alive = 0;
    explicit Entity(bool player = false) : is_player(player) { alive++; }
    virtual ~Entity() { alive--; }
    const bool is_player;
    Point at{};
    std::map<std::string, int> stats;
};

struct Player : Entity {
    Player() : Entity(true) {}
    int score = 3;
};

struct Unbound {};

static void use(const lb::Lua &lua, const std::string &reported) {
    CHECK(lb::Struct<Point>(lua, "Point").constructor<float, float>().field("x", &Point::x).define());
    CHECK(lb::Class<Entity>(lua, "Entity").field("at", &Entity::at).field("stats", &Entity::stats).delegate<int(int)>("Ask").define());
    CHECK(lb::Class<Player>(lua, "Player").base<Entity>([](const Entity &it) { return it.is_player; }).field("score", &Player::score).define());
    CHECK(lua.define("Spawn", []() -> std::unique_ptr<Entity> { return std::make_unique<Player>(); }));
    CHECK(lua.define("Half", [](int even) -> lb::Result<int> {
        if (even % 2) return lb::Error("it is odd");
        return even / 2;
    }));
    CHECK(runs(lua, "p = Host.Spawn(); p.at.x, p.stats.luck = 2, 7; p.Ask:Bind(Host.Half); assert(p.score == 3)"));
    Entity &entity = lua.global("p").value().as<Entity &>().value();
    CHECK(entity.at.x == 2 && entity.stats["luck"] == 7);
    CHECK(lua.dispatch<int>(entity, "Ask", 8).value() == 4);
    CHECK(fails(lua.dispatch<int>(entity, "Ask", 7), "it is odd"));
    CHECK(fails(lua.eval<int>("return {}"), "got table"));
    CHECK(fails(lua.set_global("it", Unbound()), "is for Unbound"));
    // A builder keeps its first failure for define().
    CHECK(fails(lb::Library(lua, "Bad").function("F", [](Unbound) {}).function("G", [] {}).define(), "Bad: F: "));
    CHECK(lua.eval<std::function<int()>>("return function() error 'boom' end").value()() == 0);
    CHECK(reported.find("boom") != std::string::npos);
}

int main() {
    std::string reported;
    use(lb::Env(lb::Config().on_error([&](const lb::Error &error) { reported = error.message; })), reported);
    CHECK(Entity::alive == 0);
    return failures != 0;
}
