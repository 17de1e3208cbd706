// An action that gives reward to the player in front.
#include "rules.h"

using namespace rules;

class Give : public Component {
 public:
  static constexpr const char* kName = "Give";

  explicit Give(Setup& setup)
      : trigger_(setup.action("give")),
        players_(setup.layer("upperPhysical")),
        cost_(setup.number("cost", 1)),
        benefit_(setup.number("benefit", 1)),
        given_(setup.event("give", {"source", "target"})) {}

  void update(World& world, Piece self) const {
    if (!world.alive(self) || world.control(self, trigger_) == 0) return;
    const Piece other = world.piece_at(world.position(self) + toward(world.facing(self)), players_);
    if (!world.is_avatar(other)) return;
    world.reward(self, -cost_);
    world.reward(other, benefit_);
    world.emit(given_, world.number_of(self), world.number_of(other));
  }

 private:
  Control trigger_;
  Layer players_;
  double cost_;
  double benefit_;
  Event given_;
};

REGISTER_RULES(Give);
