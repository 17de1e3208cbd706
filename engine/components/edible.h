// Food that an avatar eats by stepping on it.
#pragma once

#include "grid/world.h"
#include "settings/setup.h"

namespace engine {

// `Diner::eat` pays the avatar, so that a level can give its players tastes.
template <class Diner>
class EdibleFor : public Component {
 public:
  static constexpr const char* kName = "Edible";

  explicit EdibleFor(Setup& setup)
      : live_(setup.state_argument("liveState")),
        eaten_(setup.state_argument("waitState")),
        worth_(setup.number("rewardForEating")),
        consumed_(setup.number_event("edible_consumed", {"player_index"})) {}

  RULE void on_enter(World& world, Piece self, Piece other, Name contact) const {
    if (contact != kAvatarContact || world.state(self) != live_) return;
    Diner::eat(world, other, worth_);
    world.emit(consumed_, world.number_of(other));
    world.set_state(self, eaten_);
  }

 private:
  State live_;
  State eaten_;
  double worth_;
  Event consumed_;
};

struct PlainDiner {
  RULE static void eat(World& world, Piece avatar, double worth) { world.reward(avatar, worth); }
};

using Edible = EdibleFor<PlainDiner>;

}  // namespace engine
