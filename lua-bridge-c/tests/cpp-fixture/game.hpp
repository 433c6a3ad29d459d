// The fixture's own types, which know of scripts only where they dispatch.
#pragma once

#include <cmath>
#include <lua_bridge.hpp>

struct Vec3 {
    double x = 0, y = 0, z = 0;

    Vec3 operator+(const Vec3 &other) const { return {x + other.x, y + other.y, z + other.z}; }
    Vec3 operator*(double factor) const { return {x * factor, y * factor, z * factor}; }
    double length() const { return std::sqrt(x * x + y * y + z * z); }
};

struct alignas(64) Simd {
    double lanes[8] = {};
};

enum class Team { neutral, red, blue };

inline int32_t wrapping_add(int32_t a, int32_t b) {
    return static_cast<int32_t>(static_cast<uint32_t>(a) + static_cast<uint32_t>(b));
}

// Any script may have the world delete any actor, so a method asks `lua.get` after one has run.
struct Actor {
    Actor(const lb::Lua &env, int64_t number) : lua(env), id(number) {}
    virtual ~Actor() = default;

    virtual void begin_play() { lua.dispatch(*this, "BeginPlay"); }

    virtual void tick(double dt) {
        if (!lua.dispatch(*this, "Tick", dt)) ticks = wrapping_add(ticks, 1);
    }

    virtual int32_t take_damage(int32_t amount, Actor *by) {
        if (auto taken = lua.dispatch<int32_t>(*this, "TakeDamage", amount, by)) return *taken;
        const lb::Lua env = lua;
        const lb::Weak<Actor> self = env.weak(*this),
                              culprit = by ? env.weak(*by) : lb::Weak<Actor>();
        const bool can_be_hit = env.dispatch<bool>(*this, "CanBeHit", amount).value_or(true);
        if (!env.get(self)) return amount;
        if (!can_be_hit) return 0;
        hp = static_cast<int32_t>(static_cast<uint32_t>(hp) - static_cast<uint32_t>(amount));
        env.dispatch(*this, "OnDamaged", amount, culprit);
        return amount;
    }

    virtual lb::Text describe(int32_t &level) {
        if (auto text = lua.dispatch<lb::Text>(*this, "Describe", std::ref(level))) return *text;
        level = 1;
        return name;
    }

    int32_t attack(lb::Lua &env, Actor &other, int32_t amount) {
        const lb::Weak<Actor> self = env.weak(*this);
        const int32_t taken = other.take_damage(amount, this);
        if (env.get(self)) hits = wrapping_add(hits, 1);
        return taken;
    }

    bool trace(double distance, Vec3 &hit) const {
        hit = location + Vec3{distance, 0, 0};
        return distance > 0;
    }

    lb::Lua lua;
    const int64_t id;
    lb::Text name = "actor";
    int32_t hp = 100, ticks = 0, hits = 0;
    Team team = Team::neutral;
    Vec3 location;
    lb::Weak<Actor> target;
    std::vector<Vec3> path;
    std::map<lb::Text, int32_t> stats;
    std::set<lb::Text> tags;
};

// It comes first among a pawn's bases, so that the pawn's address is not its actor's.
struct Legs {
    virtual ~Legs() = default;
    double speed = 1;
};

struct Pawn : Legs, Actor {
    using Actor::Actor;
};

struct Guard : Pawn {
    using Pawn::Pawn;
};

struct Turret : Actor {
    using Actor::Actor;
};

struct Item {
    int32_t value = 0;
};

struct Widget {
    static inline int64_t live = 0;
    Widget() { live++; }
    Widget(const Widget &) = delete;
    ~Widget() { live--; }

    Vec3 position;
};
