// Box2D asserts what it expects of its callers, and so ends the program. No binding can know of
// those conditions, so these functions check them first. With trusted scripts, bind Box2D's own
// instead.
#pragma once

#include <box2d/box2d.h>

#include <cmath>
#include <memory>
#include <stdexcept>

namespace checked {

inline void require(bool holds, const char *why) {
    if (!holds) throw std::invalid_argument(why);
}

// Beyond this, Box2D's floats lose the precision that its assertions count on.
constexpr float farthest = 1e4f;

inline bool is_near(const b2Vec2 &point) {
    return std::abs(point.x) <= farthest && std::abs(point.y) <= farthest;
}
inline void require_idle(const b2World &world) {
    require(!world.IsLocked(), "the world is in the middle of a step");
}

inline std::unique_ptr<b2World> World(const b2Vec2 &gravity) {
    require(is_near(gravity), "the gravity is out of range");
    return std::make_unique<b2World>(gravity);
}

inline void Step(b2World &world, float seconds, uint8_t velocity_steps, uint8_t position_steps) {
    require_idle(world);
    require(seconds == 0 || (seconds >= 1e-6f && seconds <= 10), "the time step is out of range");
    world.Step(seconds, velocity_steps, position_steps);
}

inline b2Body *CreateBody(b2World &world, const b2BodyDef &def) {
    require_idle(world);
    require(is_near(def.position), "the position is out of range");
    return world.CreateBody(&def);
}

inline void SetAsBox(b2PolygonShape &shape, float hx, float hy, const b2Vec2 &center, float angle) {
    require(hx >= b2_linearSlop && hy >= b2_linearSlop && is_near({hx, hy}),
            "the size is out of range");
    require(center.Length() <= 100 * b2Max(hx, hy) && std::isfinite(angle),
            "the center or the angle is out of range");
    shape.SetAsBox(hx, hy, center, angle);
}

inline b2Fixture *CreateFixture(b2Body &body, const b2FixtureDef &def) {
    require_idle(*body.GetWorld());
    const auto *polygon = dynamic_cast<const b2PolygonShape *>(def.shape);
    require(polygon && polygon->m_count > 0, "the fixture has no shape");
    require(def.density == 0 || (def.density >= 1e-6f && def.density <= 1e6f),
            "the density is out of range");
    return body.CreateFixture(&def);
}

inline b2Fixture *CreateFixtureOf(b2Body &body, const b2Shape &shape, float density) {
    b2FixtureDef def;
    def.shape = &shape, def.density = density;
    return CreateFixture(body, def);
}

} // namespace checked
