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

  explicit ControlIndicatorOf(Setup& setup)
      : referee_(setup.scene<Referee>()), passive_(setup.is_passive()) {
    setup.updater({.priority = 3});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    const Name standing = referee_->standing(world);
    if (standing != world.state_name(self) || !passive_ || !world.on_grid(self))
      world.set_state_named(self, standing);
  }

 private:
  const Referee* referee_;
  bool passive_;
};

}  // namespace engine::paintball
