// Starts an episode and plays its frames, for one level's list of components.
//
// The list is a template argument, so a call to a component is a switch on its type: nothing is
// virtual, and the same code compiles for CUDA.
#pragma once

#include <type_traits>

#include "components/avatar.h"
#include "grid/grid.h"
#include "random/seeds.h"
#include "rules/foreign.h"

namespace engine {

// Bits: the hooks that a component overrides.
template <class C>
constexpr unsigned kHooksOf = [] {
  const auto own = []<class Own, class Base>(Hook hook, Own, Base) {
    return std::is_same_v<Own, Base> ? 0U : 1U << hook;
  };
  using B = Component;
  return own(kReset, &C::reset, &B::reset) | own(kStart, &C::start, &B::start) |
         own(kPostStart, &C::post_start, &B::post_start) |
         own(kPreUpdate, &C::pre_update, &B::pre_update) | own(kUpdate, &C::update, &B::update) |
         own(kEnter, &C::on_enter, &B::on_enter) | own(kExit, &C::on_exit, &B::on_exit) |
         own(kHit, &C::on_hit, &B::on_hit) | own(kBlocked, &C::on_blocked, &B::on_blocked) |
         own(kStateChange, &C::on_state, &B::on_state) |
         own(kOwnerChange, &C::on_owner, &B::on_owner);
}();

template <class... Components>
class Frame : public Grid<Frame<Components...>> {
  using Base = Grid<Frame>;
  using Base::game;
  using Base::header;
  using Base::random;
  friend Base;

 public:
  using Base::Base;

  // Whether one of the level's own components has the hook.
  RULE static constexpr bool uses(Hook hook) {
    return (((std::is_same_v<Components, Foreign> ? 0 : kHooksOf<Components>) | ...) >> hook & 1) !=
           0;
  }

  RULE void start_episode(uint32_t seed) {
    clear();
    draw_map(seed);
    seed_for_play(random, seed);
    for (const Piece id : game.object_order) {
      if (!chosen(id)) continue;
      for (const int schedule : this->kind(id).schedules) {
        int& current = schedules()[game.schedules[schedule].updater];
        if (current < 0) current = schedule;
      }
      call(kReset, id, [&](const auto& part) { part.reset(*this, id); });
    }
    for (int site = 0; site < game.first_avatar() && !failed(); ++site) {
      const auto id = static_cast<Piece>(site);
      if (!chosen(id)) continue;
      this->create(id, {game.sites[id].x, game.sites[id].y}, game.sites[id].facing);
      call(kStart, id, [&](const auto& part) { part.start(*this, id); });
    }
    spawn_avatars();
    for (const Piece id : game.object_order) {
      if (failed()) return;
      if (chosen(id)) call(kPostStart, id, [&](const auto& part) { part.post_start(*this, id); });
    }
    tick();
  }

  // The players' controls have been set.
  RULE void play_frame() {
    clear_events();
    for (const Call& each : game.pre_updates) {
      if (!this->exists(each.piece)) continue;
      visit(each.component, [&](const auto& part) { part.pre_update(*this, each.piece); });
    }
    for (int first = 0; first < game.updates.size; first += 64) {
      uint64_t due = this->awake()[first / 64];
      if (const int left = game.updates.size - first; left < 64) due &= (uint64_t{1} << left) - 1;
      for (; due != 0; due &= due - 1) {
        const Call& each = game.updates[first + lowest_bit(due)];
        if (!this->exists(each.piece)) continue;
        visit(each.component, [&](const auto& part) { part.update(*this, each.piece); });
      }
    }
    tick();
    ++header.frame;
    if (!(header.frame < game.frame_limit)) this->end_episode();
  }

  // Carries out changes that were queued between two frames. No time passes, and what the players
  // earn is paid with the next frame.
  RULE void settle() {
    const auto swap_accounts = [&] {
      for (int i = 0; i < this->players(); ++i)
        exchange(this->player_at(i).reward, this->player_at(i).owed);
    };
    clear_events();
    this->clear_marks();
    swap_accounts();
    this->apply_changes();
    swap_accounts();
    // A rule that sleeps counts on nothing but the rules changing its object.
    for (const Piece id : game.object_order) this->wake(id);
  }

  RULE void read(const Component* component, Piece id, int variable, double* out) {
    visit(component, [&](const auto& part) { part.read(*this, id, variable, out); });
  }

 private:
  template <class Visit>
  [[gnu::always_inline]] RULE static void visit(const Component* component, Visit visitor) {
    const int type = component->type;
    int index = 0;
    (void)((type == index++ && (visitor(*static_cast<const Components*>(component)), true)) || ...);
  }

  template <class Visit>
  [[gnu::always_inline]] RULE void call(Hook hook, Piece id, Visit visitor) {
    for (const Component* component : this->kind(id).hooked[hook]) visit(component, visitor);
  }

  RULE bool failed() const { return header.fault.happened; }
  RULE int* schedules() const { return this->template at<int>(game.layout.schedules); }
  RULE bool* branches() const { return this->template at<bool>(game.layout.branches); }
  RULE bool chosen(Piece id) const { return branches()[game.sites[id].branch]; }

  RULE void clear_events() {
    header.event_values = 0;
    header.echo = {};
    header.events_lost = false;
  }

  RULE void clear() {
    const Layout& layout = game.layout;
    memset(this->template at<std::byte>(0), 0, layout.scratch);
    // All ones is kNoState, kNoPiece, no schedule, awake, and a cell that has changed.
    memset(this->template at<std::byte>(layout.schedules), 0xFF,
           layout.branches - layout.schedules);
  }

  RULE void draw_map(uint32_t seed) {
    branches()[0] = true;
    if (game.choices.size > 0) random.seed(seed);
    for (const MapChoice& choice : game.choices) {
      if (branches()[choice.within])
        branches()[choice.first + random.choice(choice.options)] = true;
    }
  }

  RULE void spawn_avatars() {
    for (const Group group : game.spawn_order) {
      int wanted = 0;
      for (const PlayerInfo& who : game.players) wanted += who.first_spawn_group == group ? 1 : 0;
      if (random.sample(this->members(group), wanted).size < wanted) {
        this->fail(kTooFewSpawnPoints, kScene, game.groups[group].name);
      }
    }
    for (int site = game.first_avatar(); site < game.sites.size && !failed(); ++site) {
      const auto id = static_cast<Piece>(site);
      const PlayerInfo& who = this->player_info(id);
      int earlier = 0;
      for (const PlayerInfo& other : game.players) {
        earlier += other.piece < id && other.first_spawn_group == who.first_spawn_group ? 1 : 0;
      }
      const Point point = this->position(this->members(who.first_spawn_group)[earlier]);
      for (const Component* component : this->kind(id).hooked[kStart]) {
        if (component->key == kKeyOf<Avatar>) {
          this->create(id, point, who.faces_at_random ? random.below(4) : kNorth);
        }
        visit(component, [&](const auto& part) { part.start(*this, id); });
      }
    }
  }

  RULE void tick() {
    this->clear_marks();
    for (int updater = 0; updater < game.updater_count; ++updater) {
      const int schedule = schedules()[updater];
      if (schedule >= 0) run_updater(game.schedules[schedule]);
    }
    ++header.tick;
    this->apply_changes();
  }

  RULE void run_updater(const Schedule& schedule) {
    Span<Piece> due = this->members(schedule.group);
    if (due.size == 0 || schedule.probability <= 0) return;
    due = random.sample(
        due, schedule.probability < 1 ? schedule.count.draw(random, due.size) : due.size);
    const uint16_t* task_of = &game.task_of[schedule.updater * game.states.size];
    const uint16_t* resting = this->resting();
    const auto running = this->running_ = static_cast<uint16_t>(schedule.updater + 1);
    const int64_t old_enough = int64_t{header.tick} - schedule.min_age;
    for (const Piece id : due) {
      if (resting[id] == running || this->piece(id).since > old_enough) continue;
      const uint16_t index = task_of[this->state(id)];
      if (index == 0) continue;
      const Task& task = game.tasks[index];
      visit(task.component, [&](const auto& part) { part.run(*this, id, task.argument); });
    }
  }

  // What the grid reports.

  RULE void state_changed(Piece id, State before) {
    for (const Component* component : this->kind(id).hooked[kStateChange]) {
      visit(component, [&](const auto& part) { part.on_state(*this, id, before); });
      if (component->key == kKeyOf<Avatar> && Avatar::came_or_went(*this, id, before)) {
        tell_links(id);
      }
    }
  }

  RULE void tell_links(Piece avatar) {
    if constexpr (uses(kOwnerChange)) {
      const Player copy = this->player(avatar);  // The components change its links.
      for (int i = 0; i < copy.link_count; ++i) {
        const Piece id = copy.links[i];
        call(kOwnerChange, id,
             [&](const auto& part) { part.on_owner(*this, id, this->alive(avatar)); });
      }
    }
  }

  template <Hook kHook>
  RULE void contact(Piece id, Piece other, Name name) {
    if constexpr (kHook == kEnter) {
      call(kEnter, id, [&](const auto& part) { part.on_enter(*this, id, other, name); });
    } else {
      call(kExit, id, [&](const auto& part) { part.on_exit(*this, id, other, name); });
    }
  }

  RULE bool hit(Piece id, Piece shooter, Hit beam) {
    bool stops = false;
    call(kHit, id, [&](const auto& part) { stops |= part.on_hit(*this, id, shooter, beam); });
    return stops;
  }

  RULE void blocked(Piece id, Piece blocker) {
    call(kBlocked, id, [&](const auto& part) { part.on_blocked(*this, id, blocker); });
  }
};

}  // namespace engine
