// Host.World: the host's own roots, collector and clock.
#pragma once

#include <deque>

#include "game.hpp"

class World {
public:
    lb::Ref spawn(lb::Lua &lua, const lb::Ref &type, std::optional<lb::Text> module,
                  const lb::Ref &init) {
        const auto id = static_cast<int64_t>(residents_.size()) + 1;
        std::unique_ptr<Actor> made = make_actor(lua, lua.type_name(type), id);
        Resident &resident = residents_.emplace_back();
        lua.expose(*made, {nullptr, {}, LB_UNBOUND});
        resident.actor = std::move(made), resident.is_rooted = true, living_++;
        const lb::Ref unbound = lua.value(resident.actor.get());
        if (auto bound = lb::attempt(
                [&] { lua.bind(*resident.actor, module ? module->c_str() : nullptr, init); });
            !bound) {
            evict(lua, resident);
            throw bound.error();
        }
        if (!resident.actor) return unbound;
        const lb::Ref result = lua.value(resident.actor.get());
        resident.actor->begin_play();
        return result;
    }

    void destroy(lb::Lua &lua, Actor &actor) { evict(lua, resident_of(actor)); }
    void forget(Actor &actor) { resident_of(actor).is_rooted = false; }

    lb::Ref new_item(lb::Lua &lua) {
        auto item = std::make_unique<Item>();
        const lb::Ref result = lua.expose(*item, {nullptr, {}, LB_SHARED});
        residents_.emplace_back().item = std::move(item), living_++;
        return result;
    }

    void collect_garbage(lb::Lua &lua) {
        for (size_t place = 0, end = residents_.size(); place < end; place++) {
            Resident &it = residents_[place];
            const bool is_garbage =
                it.actor ? !lua.is_referenced(*it.actor) : it.item && !lua.is_referenced(*it.item);
            if (is_garbage && !it.is_rooted) evict(lua, it);
        }
    }

    Actor *find(int64_t id) const {
        const bool is_known = id > 0 && static_cast<uint64_t>(id) <= residents_.size();
        return is_known ? residents_[static_cast<size_t>(id - 1)].actor.get() : nullptr;
    }

    int64_t count() const { return living_; }

    void tick(lb::Lua &lua, double dt) {
        const auto spare_the_rest = [&](auto step) {
            if (auto outcome = lb::attempt(step); !outcome) lua.report(outcome.error());
        };
        for (size_t place = 0, end = residents_.size(); place < end; place++) {
            Resident &it = residents_[place];
            if (it.is_rooted && it.actor) spare_the_rest([&] { it.actor->tick(dt); });
        }
        now_ += dt;
        while (!timers_.empty() && timers_.begin()->first <= now_ &&
               std::isfinite(timers_.begin()->first)) {
            auto timer = timers_.extract(timers_.begin());
            spare_the_rest([&] { timer.mapped().wait.complete(timer.mapped().seconds); });
        }
    }

    void delay(lb::Wait<double> wait, double seconds) {
        if (!(seconds >= 0)) throw std::invalid_argument("the delay is negative, or not a number");
        if (seconds == 0) return wait.complete(seconds);
        // Even a delay too short to change the sum ends in a later tick.
        const double due = std::fmax(now_ + seconds, std::nextafter(now_, INFINITY));
        timers_.emplace(due, Timer{seconds, std::move(wait)});
    }

    std::vector<std::string> errors;

private:
    // An actor or an item; neither once it is gone.
    struct Resident {
        std::unique_ptr<Actor> actor;
        std::unique_ptr<Item> item;
        bool is_rooted = false, is_dying = false;
    };

    struct Timer {
        double seconds;
        lb::Wait<double> wait;
    };

    static std::unique_ptr<Actor> make_actor(const lb::Lua &lua, const std::string &type,
                                             int64_t id) {
        if (type == "Actor") return std::make_unique<Actor>(lua, id);
        if (type == "Pawn") return std::make_unique<Pawn>(lua, id);
        if (type == "Guard") return std::make_unique<Guard>(lua, id);
        if (type == "Turret") return std::make_unique<Turret>(lua, id);
        throw lb::Error(LB_ERROR_CONVERSION, "expected a class of actors, got " + type);
    }

    Resident &resident_of(const Actor &actor) {
        return residents_[static_cast<size_t>(actor.id - 1)];
    }

    // A `Deinitialize` may destroy its own object again. The outermost call frees the memory.
    void evict(const lb::Lua &lua, Resident &it) {
        if (!it.actor && !it.item) return;
        const bool is_outermost = !std::exchange(it.is_dying, true);
        it.actor ? lua.release(*it.actor) : lua.release(*it.item);
        if (is_outermost) it = {}, living_--;
    }

    // Places are never reused, and an actor's id is its place plus 1.
    std::deque<Resident> residents_;
    int64_t living_ = 0;
    double now_ = 0;
    // Earliest first, and among equals the oldest first.
    std::multimap<double, Timer> timers_;
};
