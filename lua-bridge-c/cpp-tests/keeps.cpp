// A pointer that C++ still has stays good, however its keeper fares. The sanitizers do much of the
// checking.
#include <algorithm>

#include "harness.hpp"

namespace {

struct Gem : Tracked {
    int size = 1;
};

struct Ring : Tracked, std::enable_shared_from_this<Ring> {
    Gem *gem = nullptr, *other = nullptr;
    int size() const { return gem ? gem->size : 0; }
};

struct Box {
    std::vector<Ring> rings{1};
    Ring lid;
    std::unique_ptr<Gem> own;
    std::shared_ptr<Gem> shared = std::make_shared<Gem>();
    std::optional<Gem> maybe;
};

// It uses its gem until the end.
struct Clasp {
    explicit Clasp(Gem &on) : gem(on) {}
    ~Clasp() { gem.size = 0; }
    Gem &gem;
};

struct Node {
    Node *parent = nullptr;
    std::list<Node> children;

    auto place() { return std::find_if(parent->children.begin(), parent->children.end(), [&](Node &it) { return &it == this; }); }
};

using Body = std::function<void()>;

void define_all(const lb::Lua &lua) {
    lb::Class<Gem>(lua, "Gem").constructor<>().field("size", &Gem::size).define();
    lb::Class<Clasp>(lua, "Clasp").constructor<Gem &>(lb::keeps<1>).define();
    lb::Class<Ring>(lua, "Ring").constructor<>().constructor<const Ring &>().field("gem", &Ring::gem).method("Size", &Ring::size)
        .method("Set", [](Ring &ring, Gem *gem) {
            if (gem && gem->size > 9) throw std::runtime_error("too large");
            ring.gem = gem;
        }, lb::keeps_last<1>)
        .method("Set", [](Ring &ring, Gem &gem, bool) { ring.other = &gem; }, lb::keeps_last<1>)
        .method("Swap", [](Ring &ring, Gem *gem, const Body &changed) { ring.gem = gem, changed(); }, lb::keeps_last<1>)
        .method("Wear", [](Ring &ring, const Body &body) {
            Gem *gem = ring.gem;
            return body(), gem->size;
        })
        .define();
    lb::Class<Box>(lua, "Box").constructor<>().field("lid", &Box::lid).field("shared", &Box::shared).field("maybe", &Box::maybe)
        .method("First", [](Box &box) -> Ring & { return box.rings[0]; })
        .method("Grow", [](Box &box) { box.rings.resize(box.rings.size() * 8); }, lb::moves_parts<>)
        .method("Clear", [](Box &box) { box.rings = std::vector<Ring>(1); }, lb::destroys_parts<>)
        .method("Refuse", [](Box &, Ring &) { throw std::runtime_error("locked"); }, lb::destroys<1>)
        .method("Own", [](Box &box, std::unique_ptr<Gem> gem) { box.own = std::move(gem); }, lb::keeps_last<1>)
        .method("Raw", [](Box &box) { return box.shared.get(); })
        .define();
    lua.define("Sink", [](std::unique_ptr<Gem>) {});
}

} // namespace

TEST(a_setter_that_fails_and_its_overload_let_go_of_nothing) {
    define_all(env);
    script(env, R"(
        ring = Host.Ring()
        local large = Host.Gem()
        large.size = 10
        ring:Set(Host.Gem())
        raises("too large", ring.Set, ring, large)
        ring:Set(Host.Gem(), true)
        collect()
        assert(ring:Size() == 1))");
    CHECK(Tracked::alive == 4);
    script(env, "ring:Set(nil); collect()");
    CHECK(Tracked::alive == 2);
}

TEST(a_setter_that_calls_itself_keeps_both_objects) {
    define_all(env);
    script(env, R"(
        local ring = Host.Ring()
        ring:Swap(Host.Gem(), function() ring:Swap(Host.Gem(), os.time) end)
        collect()
        assert(ring:Size() == 1))");
}

TEST(parts_that_are_freed_let_go_and_those_that_may_move_lose_pointers_to_each_other) {
    define_all(env);
    script(env, "box = Host.Box(); for _ = 1, 9 do box:First().gem = Host.Gem(); box:Clear() end collect()");
    CHECK(Tracked::alive == 3);
    script(env, R"(
        local gem = Host.Gem()
        box:Own(gem)
        box:First().gem = gem
        box:Own(nil)
        assert(box:First():Size() == 0)
        gem = Host.Gem()
        box:Own(gem)
        box:First():Set(gem)
        raises("kept by a Ring", box.Own, box, nil))");
}

TEST(a_part_that_is_about_to_move_takes_no_new_pointer) {
    define_all(env);
    env.set_source("Late", "return { Deinitialize = function(self) why = select(2, pcall(self.Set, self, gem)) end }");
    env.add_binding_rule("Ring", "Late");
    script(env, "gem = Host.Gem(); local box = Host.Box(); box:First(); box:Grow(); gem = nil; collect()"
                "assert(why:find('about to be released') and box:First():Size() == 0)");
}

TEST(a_new_object_has_its_keeps_before_its_module_runs) {
    define_all(env);
    script(env, "ring = Host.Ring(); ring.gem = Host.Gem()");
    env.set_source("Rude", "return { Initialize = function(self) ring.gem, self.runs = nil, (self.runs or 0) + 1; collect() end }");
    env.add_binding_rule("Ring", "Rude");
    script(env, "local copy = Host.Ring(ring); assert(copy:Size() == 1 and copy.runs == 1)");
}

TEST(what_a_running_method_may_point_to_lingers) {
    define_all(env);
    script(env, R"(
        ring = Host.Ring()
        for _, replace in ipairs { ring.Set, function(it, gem) it.gem = gem end } do
          replace(ring, Host.Gem())
          assert(ring:Wear(function()
            local gem = ring.gem
            replace(ring, nil)
            raises("in use", Host.Sink, gem)
            gem = nil
            collect()
          end) == 1)
        end
        collect())");
    CHECK(Tracked::alive == 1);
}

TEST(a_part_that_moves_or_is_not_freed_after_all_keeps_its_pointers) {
    define_all(env);
    script(env, R"(
        local box = Host.Box()
        local lid = box.lid
        box:First().gem, lid.gem = Host.Gem(), Host.Gem()
        box:Grow()
        collect()
        assert(box:First():Size() == 1 and lid:Size() == 1)
        box:First().gem = Host.Gem()
        raises("locked", box.Refuse, box, box:First())
        collect()
        assert(box:First():Size() == 1)
        raises("is a field", box.Refuse, box, lid))");
}

TEST(a_copy_keeps_what_its_fields_point_to) {
    define_all(env);
    env.define("Copy", [](const Box &box) { return std::make_unique<Ring>(box.lid); });
    script(env, R"(
        local ring, box = Host.Ring(), Host.Box()
        ring.gem, box.lid.gem = Host.Gem(), Host.Gem()
        ring, box = Host.Ring(ring), Host.Copy(box)
        collect()
        assert(ring:Size() == 1 and box:Size() == 1))");
}

TEST(replacing_an_owned_object_leaves_no_pointer_to_it) {
    define_all(env);
    script(env, R"(
        local box, first, second = Host.Box(), Host.Gem(), Host.Gem()
        box:Own(first)
        box:Own(second)
        assert(released(first) and second.size == 1)
        local raw = box:Raw()
        box.shared = nil
        collect()
        assert(raw.size == 1 and box.shared == nil)
        raises("read-only", function() box.maybe = nil end))");
}

TEST(a_result_that_points_into_its_argument_keeps_it_and_ends_with_its_parts) {
    struct Cursor {
        Ring *at;
    };
    define_all(env);
    lb::Class<Cursor>(env, "Cursor").method("Get", [](Cursor &it) { return it.at; })
        .method("Same", [](Cursor &it) { return it; }, lb::tied_to<0>).define();
    env.define("Begin", [](Box &box) { return Cursor{box.rings.data()}; }, lb::tied_to<1>);
    script(env, R"(
        local cursor = Host.Begin(Host.Box())
        collect()
        assert(cursor:Get():Size() == 0)
        local box = Host.Box()
        cursor = Host.Begin(box):Same()
        local ring = cursor:Get()
        assert(box:First() == ring)
        box:Grow()
        assert(released(cursor) and released(ring)))");
    fails("holds no object", [&] { env.define("Bad", [](Box &) { return Body(); }, lb::tied_to<1>); });
    fails("returned by value", [&] { env.define("Bad", [] { return Gem(); }, lb::lasting); });
    fails("two options", [&] { env.define("Bad", [] { return new Gem; }, lb::given, lb::lasting); });
}

TEST(a_lent_object_is_kept_by_no_other_loan_or_new_object) {
    define_all(env);
    script(env, R"(function use(ring, gem)
        raises("only lent", function() ring.gem = gem end)
        raises("only lent", Host.Clasp, gem)
        own = Host.Gem()
        ring.gem = own
    end)");
    Ring ring;
    env.call("use", &ring, std::make_unique<Gem>().get());
    script(env, "raises('has left Lua', Host.Sink, own); own = nil; collect()");
    CHECK(ring.size() == 1);
}

TEST(a_shared_keeper_that_lua_drops_keeps_its_pointer) {
    std::shared_ptr<Ring> kept;
    define_all(env);
    env.define("Make", [] { return std::make_shared<Ring>(); });
    env.define("Keep", [&](Ring &ring) { kept = ring.shared_from_this(); });
    script(env, "do local ring = Host.Make(); ring.gem = Host.Gem(); ring.gem.size = 5; Host.Keep(ring) end collect()");
    CHECK(kept->size() == 5);
}

TEST(a_destructor_that_releases_an_object_frees_its_keepers_first) {
    struct Mine {
        explicit Mine(lb::Lua &owner) : lua(owner) {}
        ~Mine() { lua.release(*gem); }
        lb::Lua lua;
        std::unique_ptr<Gem> gem = std::make_unique<Gem>(), spare = std::make_unique<Gem>();
        lb::Exposed shown{lua, *spare};
    };
    define_all(env);
    lb::Class<Mine>(env, "Mine").constructor<lb::Lua &>().method("Gem", [](Mine &mine) { return mine.gem.get(); }, lb::lasting)
        .method("Spare", [](Mine &mine) { return mine.spare.get(); }).define();
    script(env, "clasp = Host.Clasp(Host.Mine():Gem()); collect()");
    script(env, "assert(released(clasp))");
    script(env, "mine = Host.Mine(); clasp = Host.Clasp(mine:Spare()); mine = nil; collect()");
    script(env, "assert(released(clasp))");
}

TEST(closing_clears_the_fields_of_what_goes_on) {
    Box box;
    const auto ring = std::make_shared<Ring>();
    {
        const lb::Env other;
        define_all(other);
        other.eval("return function(box, ring) box.lid.gem, ring.gem = Host.Gem(), Host.Gem() end").call(other.expose(box), ring);
        CHECK(box.lid.gem && ring->gem);
    }
    CHECK(!box.lid.gem && !ring->gem);
}

TEST(a_parents_method_bars_moving_the_parts_of_its_field) {
    struct Shop {
        Box box;
    };
    define_all(env);
    lb::Class<Shop>(env, "Shop").constructor<>().field("box", &Shop::box).method("Visit", [](Shop &, const Body &body) { body(); }).define();
    script(env, "local shop = Host.Shop(); shop:Visit(function() raises('in use', shop.box.Grow, shop.box) end)");
}

TEST(the_nodes_of_a_tree_have_siblings_and_move) {
    lb::Class<Node>(env, "Node").constructor<>()
        .method("Fill", [](Node &node) { return node.children.push_back({&node, {}}), &node.children.front(); })
        .method("Next", [](Node &node) { return &*std::next(node.place()); }, lb::sibling_of<>)
        .method("Take", [](Node &node, Node &child) {
            node.children.splice(node.children.end(), child.parent->children, child.place());
            child.parent = &node;
        }, lb::adopts<1>)
        .method("Refuse", [](Node &, Node &) { throw std::runtime_error("full"); }, lb::adopts<1>)
        .method("Delete", [](Node &node, Node &child) { node.children.erase(child.place()); }, lb::destroys<1>)
        .define();
    script(env, R"(
        local root = Host.Node()
        root:Fill(); root:Fill()
        local first = root:Fill()
        local second = first:Next()
        local third = second:Next()
        first:Take(third)
        raises("full", second.Refuse, second, third)
        raises("cannot own itself", third.Take, third, first)
        root:Delete(first)
        assert(released(third) and not released(second)))");
}

TEST(an_object_of_luas_keeps_its_class_when_shown_as_an_unrelated_one) {
    struct Middle : Gem {};
    struct Last : Middle {};
    define_all(env);
    lb::Class<Middle>(env, "Middle").base<Gem>().define();
    lb::Class<Last>(env, "Last").base<Gem>().constructor<>().method("Up", [](Last &it) -> Middle * { return &it; }).define();
    script(env, "local last = Host.Last(); assert(last:Up() == last and last.size == 1)");
}
