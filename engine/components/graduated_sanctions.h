// A mark on an avatar that shows how often it was hit lately, and so what the next hit does.
#pragma once

#include "components/state_lists.h"
#include "components/zapper.h"

namespace engine {

class GraduatedSanctionsMarking : public Component {
 public:
  static constexpr const char* kName = "GraduatedSanctionsMarking";
  struct Vars {
    int level;
    int unharmed_for;  // Frames on the map, and away from the first level, since the last hit.
  };

  explicit GraduatedSanctionsMarking(Setup& setup)
      : player_(setup.player_argument("playerIndex")),
        hidden_(setup.state_argument("waitState")),
        beam_(setup.hit(setup.text("hitName"))),
        sanctions_(setup.keep(read_sanctions(setup))),
        looks_(setup, "level_"),
        no_look_(setup.name("A marking has reached a level for which it has no state")),
        no_sanction_(setup.name("A marking was hit at a level that hitLogic does not list")),
        level_set_(setup.number_event("set_sanctioning_level", {"player_index", "level"})),
        sanctioned_(setup.number_event("sanctioning", {"source", "target"})),
        removed_(setup.number_event("removal_due_to_sanctioning", {"source", "target"})) {
    if (const Value* level = setup.optional("initialLevel")) first_level_ = level->integer(0);
    if (const Value* time = setup.optional("recoveryTime"); time != nullptr && !time->is_false()) {
      recovery_time_ = time->number();
    }
    for (int level = 1; level <= sanctions_.size; ++level) {
      if (looks_.of(level) == kNoState)
        setup.refuse("needs the state 'level_" + std::to_string(level) + "'");
    }
    setup.updater({.priority = 3});
  }

  RULE void post_start(World& world, Piece self) const {
    world.vars(this, self).level = first_level_;
    on_owner(world, self, true);
  }

  RULE void on_owner(World& world, Piece self, bool alive) const {
    if (!alive) return world.set_state(self, hidden_);
    Avatar::fetch(world, world.avatar(player_), self, announce(world, self));
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    Vars& own = world.vars(this, self);
    if (own.level == first_level_ || !world.alive(world.avatar(player_))) return;
    if (++own.unharmed_for != recovery_time_) return;
    own = {first_level_, 0};
    world.set_state(self, announce(world, self));
  }

  RULE bool on_hit(World& world, Piece self, Piece shooter, Hit hit) const {
    if (hit != beam_) return false;
    Vars& own = world.vars(this, self);
    if (own.level < 1 || own.level > sanctions_.size) {
      world.fail(no_sanction_, self);
      return false;
    }
    const Sanction& sanction = sanctions_[own.level - 1];
    const Piece avatar = world.avatar(player_);
    world.reward(shooter, sanction.for_source);
    world.reward(avatar, sanction.for_target);
    own = {own.level + sanction.step, 0};
    if (sanction.removes) {
      // It stays for one more frame, so that the beam is seen to hit it.
      world.player(avatar).removed_in = 1;
      stun(world, avatar, 1);
      world.emit(removed_, world.number_of(shooter), player_ + 1);
    } else {
      world.set_state(self, announce(world, self));
      if (sanction.stuns) stun(world, avatar, sanction.frames);
    }
    world.emit(sanctioned_, world.number_of(shooter), player_ + 1);
    return false;
  }

 private:
  // What a hit does at one level.
  struct Sanction {
    int step;
    double for_source;
    double for_target;
    bool removes = false;
    bool stuns = false;
    int frames = 0;
  };

  static std::vector<Sanction> read_sanctions(Setup& setup) {
    const Value* given = setup.optional("hitLogic");
    if (given == nullptr) return {{1, 0, -2}, {1, 2, -8}, {-2, 10, -16}};
    std::vector<Sanction> sanctions;
    for (const Value* entry : given->list()) {
      const Value* removal = entry->find("remove");
      const Value* freeze = entry->find("freeze");
      const bool stuns = freeze != nullptr && !freeze->is_false();
      sanctions.push_back({entry->at("levelIncrement").integer(),
                           entry->at("sourceReward").number(), entry->at("targetReward").number(),
                           removal != nullptr && removal->flag(), stuns,
                           stuns ? freeze->integer() : 0});
    }
    return sanctions;
  }

  RULE static void stun(World& world, Piece avatar, int frames) {
    Avatar::freeze(world, avatar, frames);
    Zapper::jam(world, avatar, frames);
  }

  // Reports the level, and returns the state that shows it.
  RULE State announce(World& world, Piece self) const {
    const int level = world.vars(this, self).level;
    world.emit(level_set_, player_ + 1, level);
    const State look = looks_.of(level);
    if (look == kNoState) world.fail(no_look_, self);
    return look;
  }

  int player_;
  State hidden_;
  Hit beam_;
  Span<const Sanction> sanctions_;
  NumberedStates looks_;  // It may have one for a level that hitLogic does not list.
  Name no_look_;
  Name no_sanction_;
  Event level_set_;
  Event sanctioned_;
  Event removed_;
  int first_level_ = 1;
  double recovery_time_ = 0;  // No count reaches 0.
};

}  // namespace engine
