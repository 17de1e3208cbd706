// Hunger: it grows in every frame, and pays or costs once it has been left too long.
#pragma once

#include "grid/world.h"
#include "settings/amounts.h"
#include "settings/setup.h"

namespace engine {

class PeriodicNeed : public Component {
 public:
  static constexpr const char* kName = "PeriodicNeed";
  static constexpr const char* kUrgency = "getNeed()";
  struct Vars {
    double frames_left;
  };

  explicit PeriodicNeed(Setup& setup)
      : delay_(positive_argument(setup, "delay")), reward_(setup.number("reward")) {
    setup.avatar();
    setup.expose(kUrgency, 0);
  }

  RULE void reset(World& world, Piece self) const { satisfy(world, self); }

  RULE void update(World& world, Piece self) const {
    if (--world.vars(this, self).frames_left <= 0) world.reward(self, reward_);
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    *out = urgency(world, self);
  }

  RULE void satisfy(World& world, Piece self) const { world.vars(this, self).frames_left = delay_; }

  // It reaches 1 after the delay, and goes on rising.
  RULE double urgency(World& world, Piece self) const {
    return world.alive(self) ? larger(1 - world.vars(this, self).frames_left / delay_, 0.0) : 0;
  }

 private:
  double delay_;
  double reward_;
};

}  // namespace engine
