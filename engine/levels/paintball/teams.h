// Who plays for which team, and the lamps that show which is ahead.
#pragma once

#include "grid/world.h"
#include "settings/setup.h"

namespace engine::paintball {

// `Referee` is the scene's component that keeps the score.
template <class Referee>
struct TeamMemberOf : Component {
  static constexpr const char* kName = "TeamMember";

  explicit TeamMemberOf(Setup& setup) : team(setup.name(setup.text("team"))) {
    setup.avatar();
    setup.require_once();
    setup.scene<Referee>();
  }

  Name team;
};

// Takes the state that `Referee::standing` names.
template <class Referee>
class ControlIndicatorOf : public Component {
 public:
  static constexpr const char* kName = "ControlIndicator";
  struct Vars {
    bool inert;  // Nothing can tell if its state is set to the one that it has.
  };

  explicit ControlIndicatorOf(Setup& setup) : referee_(setup.scene<Referee>()) {
    setup.updater({.priority = 3});
  }

  RULE void start(World& world, Piece self) const {
    const Kind& kind = world.kind(self);
    bool inert = kind.schedules.size == 1 && world.info(self).hooks == 1U << kStart;
    for (int i = 0; i < kind.state_count; ++i) {
      const StateInfo& state = world.game.states[kind.first_state + i];
      inert = inert && state.contact == kNoName && state.layer == world.info(self).layer;
    }
    world.vars(this, self).inert = inert;
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    const Name standing = referee_->standing(world);
    if (standing != world.state_name(self) || !world.vars(this, self).inert)
      world.set_state_named(self, standing);
  }

 private:
  const Referee* referee_;
};

}  // namespace engine::paintball
