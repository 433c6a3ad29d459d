// Binds Box2D 2.4, and runs the script that is named on the command line.
#include <box2d/box2d.h>

#include <iostream>
#include <lua_bridge.hpp>

#include "checked.hpp"

// Broadcasts each contact. A listener's error goes to the error handler, and not through Box2D.
struct Listener : b2ContactListener {
    explicit Listener(const lb::Lua &env) : lua(env) {}
    void BeginContact(b2Contact *contact) override {
        const auto outcome = lb::attempt([&] { lua.dispatch(*this, "OnContact", contact); });
        if (!outcome) lua.report(outcome.error());
    }
    lb::Lua lua;
};

static lb::Ref listen(lb::Lua &lua, const lb::Ref &function) {
    const lb::Ref listener = lua.value(Listener(lua));
    lua.listen(listener.as<Listener &>(), "OnContact", function);
    return listener;
}

static void bind(const lb::Lua &lua) {
    using lb::pick;
    lb::Enum<b2BodyType>(lua, "BodyType").entry("static", b2_staticBody).entry("kinematic", b2_kinematicBody).entry("dynamic", b2_dynamicBody).define();
    lb::Struct<b2Vec2>(lua, "Vec2").constructor<>().constructor<float, float>()
        .field("x", &b2Vec2::x).field("y", &b2Vec2::y).method("Length", &b2Vec2::Length)
        .method("__add", pick<b2Vec2(const b2Vec2 &, const b2Vec2 &)>(operator+))
        .method("__mul", [](const b2Vec2 &v, float factor) { return factor * v; }).define();
    lb::Struct<b2BodyDef>(lua, "BodyDef").constructor<>().field("type", &b2BodyDef::type).field("position", &b2BodyDef::position).define();
    lb::Class<b2Shape>(lua, "Shape").method("GetChildCount", &b2Shape::GetChildCount).define();
    lb::Class<b2PolygonShape>(lua, "PolygonShape").base<b2Shape>().constructor<>()
        .method("SetAsBox", checked::SetAsBox, lb::defaults(b2Vec2(0, 0), 0)).define();
    lb::Class<b2FixtureDef>(lua, "FixtureDef").constructor<>().field("shape", &b2FixtureDef::shape).field("density", &b2FixtureDef::density).define();
    lb::Class<b2Body> body(lua, "Body");
    lb::Class<b2Fixture>(lua, "Fixture").method("GetShape", pick<const b2Shape *() const>(&b2Fixture::GetShape))
        .method("GetBody", pick<b2Body *()>(&b2Fixture::GetBody)).define();
    body.method("CreateFixture", checked::CreateFixture).method("CreateFixture", checked::CreateFixtureOf)
        .method("GetType", &b2Body::GetType).method("GetPosition", &b2Body::GetPosition).define();
    lb::Class<b2Contact>(lua, "Contact").method("GetFixtureA", pick<b2Fixture *()>(&b2Contact::GetFixtureA))
        .method("GetFixtureB", pick<b2Fixture *()>(&b2Contact::GetFixtureB)).define();
    lb::Class<Listener>(lua, "Listener").factory(listen).multicast<b2Contact *>("OnContact").define();
    lb::Class<b2World>(lua, "World").factory(checked::World)
        .method("CreateBody", checked::CreateBody).method("DestroyBody", &b2World::DestroyBody, lb::destroys<1>)
        .method("SetContactListener", [](b2World &world, Listener *listener) { world.SetContactListener(listener); }, lb::keeps_last<1>)
        .method("Step", checked::Step).define();
}

int main(int count, char **arguments) {
    if (count != 2) return std::cerr << "usage: SCRIPT\n", EXIT_FAILURE;
    const auto outcome = lb::attempt([&] {
        const lb::Env env;
        bind(env);
        env.exec_file(arguments[1]);
    });
    if (!outcome) std::cerr << outcome.error().message << '\n' << outcome.error().traceback << '\n';
    return outcome ? EXIT_SUCCESS : EXIT_FAILURE;
}
