// Pointers and references: how long their objects live, and who frees them.
#include "harness.hpp"

namespace {

struct Wheel : Tracked {
    int size = 1;
};

struct Car : Tracked {
    Wheel front;
    std::vector<std::unique_ptr<Wheel>> spares;
    Wheel *borrowed = nullptr;
    std::optional<lb::Exposed> shown;

    Wheel *add() { return spares.emplace_back(std::make_unique<Wheel>()).get(); }
    void remove(Wheel *wheel) {
        for (auto &spare : spares) {
            if (spare.get() == wheel) spare.reset();
        }
    }
};

lb::Class<Car> cars(const lb::Lua &lua) {
    lb::Class<Wheel>(lua, "Wheel").constructor<>().field("size", &Wheel::size).define();
    lb::Class<Car> car(lua, "Car");
    car.constructor<>().field("front", &Car::front).field("borrowed", &Car::borrowed);
    car.method("Add", &Car::add).method("Remove", &Car::remove, lb::destroys<1>);
    return car;
}

} // namespace

TEST(a_result_keeps_its_parent_alive) {
    cars(env).define();
    script(env, "wheel = Host.Car():Add(); front = Host.Car().front; collect(); wheel.size = 2; front.size = 3");
    CHECK(Tracked::alive == 5);
    script(env, "wheel, front = nil; collect()");
    CHECK(Tracked::alive == 0);
}

TEST(a_result_dies_with_a_parent_of_the_hosts) {
    cars(env).define();
    auto car = std::make_unique<Car>();
    env.set_global("car", env.expose(*car));
    script(env, "wheel, front = car:Add(), car.front; front.size = 4; assert(rawequal(front, car.front))");
    CHECK(car->front.size == 4);
    env.release(*car);
    car.reset();
    script(env, "raises('released', function() return wheel.size end); assert(released(front))");
}

TEST(a_destroyed_argument_is_released) {
    cars(env).define();
    script(env, R"(
        local car = Host.Car()
        local wheel = car:Add()
        car:Remove(wheel)
        raises("Wheel.size", function() return wheel.size end)
        raises("released", car.Remove, car, wheel)
        raises("Lua owns this Wheel", car.Remove, car, Host.Wheel())
        raises("expected Wheel", car.Remove, car)
        assert(car:Add().size == 1 and released(wheel)))");
}

TEST(an_object_in_use_cannot_be_destroyed) {
    cars(env).define();
    env.define("With", [](Wheel &wheel, const std::function<void()> &body) { return body(), wheel.size; });
    script(env, R"(
        local car = Host.Car()
        local wheel = car:Add()
        assert(Host.With(wheel, function() raises("in use", car.Remove, car, wheel) end) == 1)
        car:Remove(wheel))");
}

TEST(a_call_that_moves_its_parts_releases_them) {
    struct Rack {
        std::vector<Wheel> wheels{1};
    };
    cars(env).define();
    lb::Class<Rack>(env, "Rack").constructor<>()
        .method("First", [](Rack &rack) -> Wheel & { return rack.wheels[0]; })
        .method("Grow", [](Rack &rack) { rack.wheels.resize(100); }, lb::moves_parts<>)
        .define();
    script(env, "local rack = Host.Rack(); local first = rack:First(); first.size = 7; rack:Grow()"
                "assert(released(first) and rack:First().size == 7)");
}

TEST(a_keeper_keeps_its_argument) {
    cars(env)
        .method("Set", [](Car &car, Wheel *wheel) { car.borrowed = wheel; }, lb::keeps_last<1>)
        .method("Hold", [](Car &, Wheel &) {}, lb::keeps<1>)
        .define();
    script(env, "car = Host.Car(); for _ = 1, 3 do car:Set(Host.Wheel()); car:Hold(Host.Wheel()) end; collect()");
    CHECK(Tracked::alive == 2 + 1 + 3);
    script(env, "assert(car.borrowed.size == 1); car:Set(nil); collect()");
    CHECK(Tracked::alive == 2 + 3);
    script(env, "local other = Host.Car(); local wheel = other:Add(); car:Hold(wheel)"
                "raises('kept by a Car', other.Remove, other, wheel)");
}

TEST(a_new_object_keeps_what_its_constructor_is_given) {
    struct Axle {
        explicit Axle(Wheel &on) : wheel(on) {}
        ~Axle() { wheel.size = 0; }
        Wheel &wheel;
    };
    cars(env).define();
    lb::Class<Axle>(env, "Axle").constructor<Wheel &>(lb::keeps<1>).define();
    script(env, "axle = Host.Axle(Host.Wheel()); collect()");
    CHECK(Tracked::alive == 1);
    script(env, "axle = nil; collect(); kept_until_close = Host.Axle(Host.Wheel())");
}

TEST(a_pointer_field_keeps_its_object_or_is_cleared) {
    cars(env).define();
    script(env, R"(
        local car, other = Host.Car(), Host.Car()
        car.borrowed = Host.Wheel()
        collect()
        assert(car.borrowed.size == 1)
        car.borrowed = other:Add()
        other:Remove(car.borrowed)
        assert(car.borrowed == nil)
        raises("Car.front", function() car.front = Host.Wheel() end))");
}

TEST(a_lent_pointer_is_released_when_the_callback_returns) {
    cars(env).define();
    script(env, R"(
        car = Host.Car()
        function see(lent, own)
          kept, part, known = lent, lent.front, own
          raises("only lent", function() car.borrowed = part end)
          part.size = 9
        end)");
    Car local;
    env.call("see", &local, env.global("car").as<Car &>());
    CHECK(local.front.size == 9);
    script(env, "assert(released(kept) and released(part) and known == car and car:IsValid())");
}

TEST(a_result_needs_a_lifetime) {
    static Wheel *shared;
    Wheel wheel;
    shared = &wheel;
    cars(env).define();
    env.define("Unknown", [] { return shared; });
    env.define("Lasting", [] { return shared; }, lb::lasting);
    env.define("Given", [] { return new Wheel; }, lb::given);
    env.define("Front", [](int, Car &car) { return &car.front; }, lb::tied_to<2>);
    script(env, "raises('nothing says how long', Host.Unknown); assert(Host.Lasting() == Host.Unknown())"
                "Host.Given(); front = Host.Front(0, Host.Car()); collect()");
    CHECK(Tracked::alive == 3);
    env.release(wheel);
    fails("no pointer or reference", [&] { env.define("Bad", [](int) {}, lb::destroys<1>); });
    fails("holds no object", [&] { env.define("Bad", [] { return 1; }, lb::lasting); });
}

TEST(what_is_const_is_read_only) {
    cars(env).method("View", [](const Car &car) -> const Car & { return car; }).define();
    env.define("Change", [](Car &) {});
    script(env, R"(
        local car = Host.Car()
        local view = car:View()
        assert(view == car and view:View().front.size == 1)
        raises("read-only", function() view.front.size = 2 end)
        raises("read-only", function() view.borrowed = nil end)
        raises("read-only", view.Add, view)
        raises("read-only", Host.Change, view)
        car.front.size = 2
        car = nil
        collect()
        assert(view.front.size == 2))");
}

TEST(a_unique_pointer_changes_hands) {
    cars(env).method("Adopt", [](Car &car, std::unique_ptr<Wheel> wheel) { car.spares.push_back(std::move(wheel)); }, lb::keeps<1>)
        .method("Yield", [](Car &car) { return std::move(car.spares.back()); })
        .define();
    env.define("Make", [] { return std::make_unique<Wheel>(); });
    env.define("Sink", [](std::unique_ptr<Wheel>) {});
    script(env, R"(
        local car, wheel = Host.Car(), Host.Make()
        Host.Sink(wheel)
        assert(released(wheel))
        wheel = Host.Wheel()
        car:Adopt(wheel)
        raises("not the one owner", Host.Sink, wheel)
        assert(rawequal(car:Yield(), wheel))
        kept = wheel)");
    script(env, "collect(); assert(kept.size == 1)");
    CHECK(Tracked::alive == 1);
}

TEST(a_shared_pointer_keeps_its_identity_and_count) {
    cars(env).define();
    auto wheel = std::make_shared<Wheel>();
    std::shared_ptr<Wheel> back;
    env.define("Get", [&] { return wheel; });
    env.define("Put", [&](std::shared_ptr<Wheel> given) { back = std::move(given); });
    script(env, "held = Host.Get(); assert(rawequal(held, Host.Get())); Host.Put(held)"
                "raises('shared pointer', Host.Put, Host.Wheel())");
    CHECK(back == wheel && wheel.use_count() == 3);
    back.reset(), wheel.reset();
    script(env, "collect(); assert(held.size == 1 and Host.Get() == nil); held = nil; collect(); collect()");
    CHECK(Tracked::alive == 0);
}

TEST(an_exposed_member_of_a_collected_parent_is_released) {
    cars(env).method("Show", [](Car &car, lb::Lua &lua) {
        car.shown.emplace(lua, car.front);
        lua.set_global("front", car.front);
    }).define();
    script(env, "Host.Car():Show(); collect(); assert(released(front))");
    CHECK(Tracked::alive == 0);
    script(env, "kept_until_close = Host.Car(); kept_until_close:Show()");
}

TEST(only_the_last_exposed_releases_and_never_what_lua_owns) {
    cars(env).define();
    Wheel wheel;
    {
        const lb::Exposed first(env, wheel);
        env.set_global("wheel", wheel);
        { const lb::Exposed second(env, wheel); }
        script(env, "assert(wheel.size == 1); own = Host.Wheel()");
        { const lb::Exposed third(env, env.global("own").as<Wheel &>()); }
    }
    script(env, "assert(released(wheel) and own.size == 1)");
}

TEST(a_script_may_destroy_the_object_that_holds_the_env) {
    struct Holder {
        lb::Lua lua;
    };
    auto holder = std::make_unique<Holder>(Holder{env});
    env.define("Drop", [&] { holder.reset(); });
    CHECK(holder->lua.eval<int>("Host.Drop(); return 3") == 3);
}
