// Value types, bases, static members and operators.
#include "harness.hpp"

namespace {

struct Point {
    float x = 0, y = 0;
};

struct Label : Tracked {
    std::string text;
    Point at;
    bool operator==(const Label &other) const { return text == other.text; }
};

struct Named {
    virtual ~Named() = default;
    std::string name = "thing";
};
struct Left : virtual Named {
    int left = 1;
};
struct Right : virtual Named {
    int right = 2;
};
struct Both : Left, Right {
    int both = 3;
};

void define_points(const lb::Lua &lua) {
    lb::Struct<Point>(lua, "Point").constructor<>().constructor<float, float>()
        .field("x", &Point::x).field("y", &Point::y).define();
}

void define_diamond(const lb::Lua &lua) {
    lb::Class<Named>(lua, "Named").field("name", &Named::name).define();
    lb::Class<Left>(lua, "Left").base<Named>().field("left", &Left::left).define();
    lb::Class<Right>(lua, "Right").base<Named>().field("right", &Right::right).define();
    lb::Class<Both>(lua, "Both").base<Left>().base<Right>().constructor<>().field("both", &Both::both).define();
}

} // namespace

TEST(a_value_type_is_copied_and_its_views_write_through) {
    define_points(env);
    lb::Struct<Label>(env, "Label").constructor<>().field("text", &Label::text).field("at", &Label::at).define();
    env.define("Nudge", [](Point &point) { point.x++; });
    env.define("Shout", [](Label copy) { return copy.text += "!", copy; });
    script(env, R"(
        label = Host.Label()
        label.text, label.at.y = ("long "):rep(9), -1
        Host.Nudge(label.at)
        assert(label.at == Host.Point(1, -1) and label.at ~= Host.Point())
        assert(tostring(label.at):find("-1.0", 1, true))
        assert(Host.Shout(label) ~= label and label:Copy() == label)
        assert(Host.Shout { text = "hi" }.text == "hi!")
        raises("Point.x", function() label.at.x = "far" end))");
    CHECK(env.global<Label>("label").at.y == -1);
}

TEST(a_write_to_a_copy_of_a_value_type_is_refused) {
    struct Body {
        Point at;
        const Point &position() const { return at; }
    };
    define_points(env);
    lb::Class<Body>(env, "Body").constructor<>().method("Position", &Body::position)
        .property("position", &Body::position).property("at", &Body::at).define();
    script(env, R"(
        local body = Host.Body()
        raises("read-only", function() body:Position().x = 1 end)
        raises("read-only", function() body.position.x = 1 end)
        body.at.x = 1
        local copy = body:Position():Copy()
        copy.y = 2
        assert(body.position == Host.Point(1, 0)))");
}

TEST(a_property_that_copies_a_class_is_warned_of) {
    struct Def {
        Point position;
    };
    std::string warning;
    const lb::Env warned(lb::Config().on_warn([&](std::string_view line) { warning = line; }));
    lb::Class<Point>(warned, "Point").define();
    lb::Class<Def>(warned, "Def").property("position", &Def::position).define();
    CHECK(warning.find("Def.position gives scripts a copy") == 0);
    lb::Class<Label>(warned, "Label").field("text", &Label::text);
    CHECK(warning.find("no define()") != std::string::npos);
}

TEST(several_bases_and_virtual_ones_all_count) {
    define_diamond(env);
    env.define("Sum", [](Left &left, const Right *right, Named &named) { return left.left + right->right + int(named.name.size()); });
    script(env, R"(
        local it = Host.Both()
        it.left, it.right, it.name = 10, 20, "abc"
        assert(Host.Sum(it, it, it) == 33 and it:IsA(Host.Right) and it:IsA(Host.Named)))");
}

TEST(a_base_pointer_has_its_dynamic_type_and_one_identity) {
    define_diamond(env);
    Both both;
    env.define("AsRight", [&]() -> Right * { return &both; }, lb::lasting);
    env.define("AsNamed", [&]() -> Named & { return both; }, lb::lasting);
    env.define("Owned", []() -> std::unique_ptr<Named> { return std::make_unique<Both>(); });
    script(env, "it = Host.AsRight(); assert(it.both == 3 and rawequal(it, Host.AsNamed()) and Host.Owned().left == 1)");
    env.release(static_cast<Left &>(both));
    script(env, "assert(released(it))");
}

TEST(an_object_exposed_as_its_base_becomes_the_derived_class) {
    struct First {
        int first = 1;
    };
    struct Second {
        int second = 2;
    };
    struct Whole : First, Second {
        int whole = 3;
    } object;
    lb::Class<First>(env, "First").field("first", &First::first).define();
    lb::Class<Second>(env, "Second").field("second", &Second::second).define();
    lb::Class<Whole>(env, "Whole").base<First>().base<Second>().field("whole", &Whole::whole).define();
    const lb::Exposed as_base(env, static_cast<Second &>(object));
    env.set_global("it", static_cast<Second &>(object));
    script(env, "assert(not it:IsA(Host.Whole))");
    const lb::Exposed as_itself(env, object);
    script(env, "assert(it.first == 1 and it.second == 2 and it.whole == 3)");
}

TEST(static_members_private_destructors_and_namespaces) {
    static int count = 1;
    static Point origin;
    class Service {
        ~Service() = default;

    public:
        static Service &instance() {
            static Service one;
            return one;
        }
        int ping() const { return 7; }
    };
    define_points(env);
    lb::Class<Service>(env, "Engine.Net.Service").function("Instance", Service::instance, lb::lasting)
        .method("Ping", &Service::ping).constant("Port", 80).constant("Name", "net")
        .variable("Count", &count).variable("Origin", &origin).variable("Seen", &count, lb::read_only).define();
    env.define("Engine.Version", [] { return 2; });
    script(env, R"(
        local Service = Host.Engine.Net.Service
        assert(Service.Instance():Ping() == 7 and Service.Port == 80 and Service.Name == "net")
        Service.Count, Service.Origin = Service.Count + Host.Engine.Version(), { x = 4 }
        raises("read-only", function() Service.Seen = 0 end)
        raises("read-only", function() Service.Origin.x = 0 end)
        raises("read-only", function() Service.Port = 0 end)
        assert(Service.Seen == 3 and Host.Engine.Nothing == nil))");
    CHECK(count == 3 && origin.x == 4);
}

TEST(every_operator_can_be_bound) {
    struct Number {
        int value;
    };
    lb::Struct<Number> type(env, "Number");
    type.constructor<int>().field("value", &Number::value);
    for (const char *name : {"__add", "__sub", "__mul", "__div", "__mod", "__pow", "__idiv", "__band", "__bor", "__bxor", "__shl", "__shr", "__concat"}) {
        type.method(name, [name](const Number &, const Number &) { return std::string(name); });
    }
    for (const char *name : {"__unm", "__bnot", "__len", "__tostring"}) {
        type.method(name, [name](const Number &) { return std::string(name); });
    }
    type.function("__mul", [](int factor, const Number &it) { return factor * it.value; })
        .method("__eq", [](const Number &a, const Number &b) { return a.value % 10 == b.value % 10; })
        .method("__lt", [](const Number &a, const Number &b) { return a.value < b.value; })
        .method("__le", [](const Number &a, const Number &b) { return a.value <= b.value; })
        .method("__call", [](const Number &it, int more) { return it.value + more; })
        .method("__index", [](const Number &, const std::string &key) { return key; })
        .method("__newindex", [](Number &it, int key, int value) { it.value = key * value; })
        .define();
    script(env, R"(
        local a, b = Host.Number(2), Host.Number(12)
        local all = { a + b, a - b, a * b, a / b, a % b, a ^ b, a // b, a & b, a | b, a ~ b, a << b, a >> b, a .. b, -a, ~a, #a, tostring(a) }
        assert(table.concat(all) == "__add__sub__mul__div__mod__pow__idiv__band__bor__bxor__shl__shr__concat__unm__bnot__len__tostring")
        assert(3 * a == 6 and a == b and a < b and b >= a and a(1) == 3 and a.other == "other")
        a[4] = 5
        assert(a.value == 20))");
}

TEST(a_structs_arithmetic_uses_the_env_only_if_it_asks_for_it) {
    lb::Struct<Point>(env, "Point").constructor<>().field("x", &Point::x)
        .method("__add", [&](const Point &a, const Point &) { return env.exec(""), a; })
        .method("__sub", [](const Point &, lb::Lua &lua, const Point &) { return Point{lua.eval<float>("return 2"), 0}; })
        .define();
    script(env, R"(
        local a = Host.Point()
        for _ = 1, 3 do
          raises("may not use its env", function() return a + a end)
          assert((a - a).x == 2)
        end)");
}

TEST(a_struct_changes_in_place_from_the_first_call_on) {
    lb::Struct<Point>(env, "Point").constructor<>().field("x", &Point::x).field("y", &Point::y)
        .method("Both", [](Point &a, Point &b) { a.x++, b.y++; }).define();
    script(env, "for _ = 1, 2 do local p = Host.Point(); p:Both(p); assert(p.x == 1 and p.y == 1) end");
}

TEST(a_structs_constructors_may_throw) {
    static bool is_failing;
    struct Frail : Tracked {
        Frail() { if (is_failing) throw std::runtime_error("no more"); }
        Frail(const Frail &) : Frail() {}
        Frail &operator=(const Frail &) = default;
    };
    lb::Struct<Frail>(env, "Frail").constructor<>().define();
    script(env, "frail = Host.Frail()");
    is_failing = true;
    script_fails(env, "Host.Frail()", "no more");
    script_fails(env, "frail:Copy()", "Frail: no more");
    is_failing = false;
    script(env, "frail:Copy()");
}

TEST(each_copy_that_a_script_could_change_is_warned_of) {
    static std::vector<int> list;
    struct Odd {
        std::vector<bool> bits;
        std::vector<std::pair<int, int>> pairs;
        std::vector<Odd *> others;
        std::map<int, std::vector<int>> viewed;
    };
    std::string warned;
    const lb::Env other(lb::Config().on_warn([&](std::string_view line) { warned += line.substr(0, line.find(' ') + 1); }));
    lb::Class<Odd>(other, "Odd").field("bits", &Odd::bits).field("pairs", &Odd::pairs).field("others", &Odd::others)
        .field("viewed", &Odd::viewed).variable("List", &list).property("made", [](const Odd &) { return list; }).define();
    CHECK(warned == "Odd.bits Odd.pairs Odd.others Odd.List Odd.made ");
}

TEST(a_subscript_is_checked_and_counts_from_one) {
    using Row = std::vector<int>;
    struct Grid {
        Row cells{1, 2, 3};
        size_t size() const { return cells.size(); }
        int &operator[](size_t index) { return cells[index]; }
    };
    lb::Class<Grid>(env, "Grid").constructor<>().subscript().define();
    script(env, R"(
        local grid, sum = Host.Grid(), 0
        grid[3] = 30
        for _, cell in ipairs(grid) do sum = sum + cell end
        assert(sum == 33 and #grid == 3 and grid[0] == nil)
        raises("out of range", function() grid[4] = 1 end))");
}
