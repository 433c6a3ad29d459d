// Overloads, defaults, out parameters, and the types that cross in calls and fields.
#include "harness.hpp"

namespace {

enum class Mode : uint8_t { slow = 1, fast = 2 };
enum Layer { ground = 1, air = 4 };

struct Color {
    uint8_t gray;
};

struct Unbound {};

// The header's own calls must not find these.
template <class Stream, class T> void write(Stream &, T &&);
template <class Stream, class Value, class T> bool read(Stream &, const Value &, T &);

} // namespace

template <> struct lb::Conversion<Color> {
    using As = std::string;
    static lb::Result<Color> from_lua(const As &name) {
        if (name != "black" && name != "white") return lb::Error("no such color: " + name);
        return Color{name == "white" ? uint8_t{255} : uint8_t{0}};
    }
    static As to_lua(const Color &color) { return color.gray ? "white" : "black"; }
};

template <class T> static void define_echo(const lb::Lua &lua, const char *name) {
    lua.define(name, [](T value) { return value; });
}

TEST(overloads_are_picked_by_count_and_type) {
    struct Shape {
        Shape() = default;
        explicit Shape(double) : made("number") {}
        explicit Shape(const std::string &) : made("string") {}
        const char *scale(int) { return "int"; }
        const char *scale(double) { return "double"; }
        const char *scale(const Shape &, bool) const { return "shape"; }
        std::string made = "plain";
    };
    lb::Class<Shape>(env, "Shape").constructor<>().constructor<double>().constructor<const std::string &>()
        .field("made", &Shape::made)
        .method("Scale", lb::pick<const char *(int)>(&Shape::scale))
        .method("Scale", lb::pick<const char *(double)>(&Shape::scale))
        .method("Scale", lb::pick<const char *(const Shape &, bool) const>(&Shape::scale), lb::defaults(true))
        .define();
    env.define("Size", [](const std::string &text) { return text.size(); }, lb::overload);
    env.define("Size", [](const std::vector<int> &all) { return all.size() * 10; }, lb::overload);
    script(env, R"(
        local it = Host.Shape()
        assert(it.made .. Host.Shape(1).made .. Host.Shape("1").made == "plainnumberstring")
        assert(it:Scale(1) .. it:Scale(1.5) .. it:Scale(it) == "intdoubleshape")
        assert(Host.Size "abc" == 3 and Host.Size { 1 } == 10)
        raises("Shape.Scale", it.Scale, it, {}))");
}

TEST(defaults_and_out_parameters) {
    env.define("Join", [](const std::string &head, const std::vector<int> &all, int more) { return head + std::to_string(all.size() + size_t(more)); },
               lb::args("head", "all", "more"), lb::defaults(std::vector<int>{1, 2}, 5));
    env.define("Split", [](double value, int &whole, double *rest, std::string &log) {
        whole = int(value), *rest = value - whole, log += "!";
        return true;
    }, lb::out<2>, lb::out<3>);
    script(env, R"(
        assert(Host.Join "a" == "a7" and Host.Join("a", {}) == "a5" and Host.Join("a", nil, 0) == "a2")
        raises("#3", Host.Join, "a", {}, "many")
        local ok, whole, rest, log = Host.Split(2.5, nil, nil, "log")
        assert(ok and whole == 2 and rest == 0.5 and log == "log!"))");
    fails("more names or defaults", [&] { env.define("Bad", [] {}, lb::defaults(1)); });
    fails("lb::out", [&] { env.define("Bad", [](int) {}, lb::out<1>); });
}

TEST(a_default_is_checked_at_once_and_may_be_null) {
    lb::Class<Tracked>(env, "Tracked").define();
    env.define("Name", [](const char *name, int more) { return std::string(name ? name : "none") + std::to_string(more); }, lb::defaults(nullptr, 1));
    env.define("Has", [](const std::function<void()> &body) { return bool(body); }, lb::defaults(nullptr));
    script(env, "assert(Host.Name() .. Host.Name('a', 2) == 'none1a2' and Host.Has(print) and not Host.Has())"
                "raises('expected string', Host.Name, {})");
    fails("the default of arg1", [&] { env.define("Bad", [](int) {}, lb::defaults("s")); });
    fails("the default of arg1", [&] { env.define("Bad", [](std::vector<int>) {}, lb::defaults(1)); });
    fails("could change it", [&] { env.define("Bad", [](Tracked &) {}, lb::defaults(Tracked())); });
}

TEST(a_standard_type_can_be_a_class_instead) {
    struct Hidden;
    using Pointers = std::map<int, Tracked *>;
    using Owners = std::map<int, std::vector<std::unique_ptr<Tracked>>>;
    lb::Class<Pointers>(env, "Pointers").constructor<>().define();
    lb::Class<Owners>(env, "Owners").constructor<>().define();
    lb::Class<std::shared_ptr<Hidden>>(env, "Handle").constructor<>().define();
    env.define("Use", [](Pointers &a, const Owners &b, std::shared_ptr<Hidden> c) { return a.empty() && b.empty() && !c; });
    script(env, "assert(Host.Use(Host.Pointers(), Host.Owners(), Host.Handle()))");
    CHECK(env.eval<Pointers>("return Host.Pointers()").empty() && env.class_name<Owners>() == std::string("Owners"));
    fails("could dangle", [&] { env.eval<std::pair<int, const char *>>("return { 1, 'a' }"); });
}

// A call's first run and its later ones take different ways.
TEST(every_number_crosses_in_a_method_at_its_own_width) {
    struct Meter {};
    const auto each = [](lb::Class<Meter> &meter, auto... samples) {
        int number = 0;
        (meter.method(("Next" + std::to_string(++number)).c_str(), [](Meter &, decltype(samples) x) { return decltype(x)(x + 1); }), ...);
    };
    lb::Class<Meter> meter(env, "Meter");
    each(meter, int8_t{}, uint8_t{}, int16_t{}, uint16_t{}, int32_t{}, uint32_t{}, int64_t{}, uint64_t{}, float{}, double{});
    meter.constructor<>().method("Split", [](Meter &, int8_t a, bool b, float c) { return std::tuple(c, !b, a); }).define();
    script(env, R"(
        local meter = Host.Meter()
        for _ = 1, 3 do
          for number = 1, 10 do assert(meter["Next" .. number](meter, 125) == 126) end
          assert(meter:Next1(-128) == -127 and meter:Next9(0.5) == 1.5)
          raises("Meter.Next1: argument #1", meter.Next1, meter, 128)
          raises("Meter.Next8", meter.Next8, meter, math.maxinteger)
          local c, b, a, none = meter:Split(-3, true, 0.25)
          assert(c == 0.25 and b == false and a == -3 and none == nil)
        end)");
}

TEST(enums_take_their_entries_and_flags_any_union) {
    lb::Enum<Mode>(env, "Mode").entry("slow", Mode::slow).entry("fast", Mode::fast).define();
    lb::Enum<Layer>(env, "Layer").flags().entry("ground", ground).entry("air", air).define();
    define_echo<Mode>(env, "SameMode");
    define_echo<Layer>(env, "SameLayer");
    script(env, R"(
        assert(Host.SameMode "fast" == Host.Mode.fast and Host.SameLayer(Host.Layer.ground | Host.Layer.air) == 5)
        assert(Host.SameLayer(0) == 0)
        raises("Mode", Host.SameMode, 3)
        raises("Layer", Host.SameLayer, 2))");
    CHECK(env.eval<Mode>("return 'slow'") == Mode::slow);
}

TEST(standard_containers_cross_as_tables) {
    define_echo<std::map<std::string, std::vector<int>>>(env, "Map");
    define_echo<std::unordered_set<int>>(env, "Set");
    define_echo<std::array<float, 2>>(env, "Array");
    define_echo<std::pair<int, std::string>>(env, "Pair");
    env.define("Which", [](const std::variant<std::monostate, double, int, std::string> &it) { return it.index(); });
    script(env, R"(
        assert(Host.Map { a = { 1, 2 } }.a[2] == 2 and Host.Set { [4] = true }[4] and Host.Array { 1, 2 }[2] == 2)
        assert(Host.Pair { 1, "b" }[2] == "b")
        assert(Host.Which() == 0 and Host.Which(1.5) == 1 and Host.Which(1) == 2 and Host.Which "" == 3)
        raises('["a"]', Host.Map, { a = { "x" } })
        raises("2", Host.Array, { 1, 2, 3 })
        raises("[2]", Host.Pair, { 1, {} })
        raises("got table", Host.Which, {}))");
    int sum = 0;
    for (const auto &[key, value] : env.eval("return { a = 1, bb = 2 }").pairs<std::string, int>()) sum += int(key.size()) * value;
    CHECK(sum == 5);
}

TEST(container_fields_change_in_place) {
    struct Bag {
        std::vector<std::string> names;
        std::map<int, std::vector<int>> lists;
        std::set<std::string> tags;
        int cells[2][3] = {};
        std::optional<int> limit;
        Color color{};
        std::function<int(int)> hook;
    } bag;
    lb::Class<Bag>(env, "Bag").field("names", &Bag::names).field("lists", &Bag::lists).field("tags", &Bag::tags)
        .field("cells", &Bag::cells).field("limit", &Bag::limit).field("color", &Bag::color).field("hook", &Bag::hook).define();
    script(env, R"(function fill(bag)
        table.insert(bag.names, "a")
        bag.lists[7] = { 1 }
        bag.lists[7][2], bag.tags.new, bag.cells[2][3] = 5, true, 6
        assert(bag.limit == nil and bag.hook == nil)
        bag.limit, bag.color, bag.hook = 3, "white", function(x) return x + 1 end
        assert(bag.hook(1) == 2)
    end)");
    env.call("fill", bag);
    CHECK(bag.names[0] == "a" && bag.lists[7][1] == 5 && bag.tags.count("new") && bag.cells[1][2] == 6);
    CHECK(bag.limit == 3 && bag.color.gray == 255 && bag.hook(4) == 5);
}

TEST(functions_cross_both_ways) {
    env.define("Twice", [](std::function<int(int)> once) -> std::function<int(int)> {
        return [once, tracked = Tracked()](int x) { return once(once(x)); };
    });
    script(env, R"(
        assert(Host.Twice(function(x) return x * 3 end)(1) == 9)
        raises("boom", Host.Twice(function() error "boom" end), 1)
        raises("expected function", Host.Twice, 1))");
}

TEST(a_users_conversion_works_everywhere) {
    define_echo<std::map<int, Color>>(env, "Colors");
    script(env, "assert(Host.Colors { 'white' }[1] == 'white'); raises('no such color: red', Host.Colors, { 'red' })");
    CHECK(env.eval<Color>("return 'white'").gray == 255);
}

TEST(an_unknown_class_is_named_readably) {
    const lb::Error error = fails("no lb::Class, lb::Struct or lb::Enum is for", [&] { env.set_global("it", Unbound()); });
    CHECK(error.message.find("::Unbound") != std::string::npos);
}
