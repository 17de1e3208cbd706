// Brings a waiting object back, with the same chance in every frame.
#pragma once

#include "grid/world.h"
#include "settings/setup.h"

namespace engine {

class FixedRateRegrow : public Component {
 public:
  static constexpr const char* kName = "FixedRateRegrow";

  explicit FixedRateRegrow(Setup& setup) : live_(setup.state_argument("liveState")) {
    setup.updater({.states = {setup.state_argument("waitState")},
                   .probability = setup.probability("regrowRate")});
  }

  RULE void run(World& world, Piece self, int /*task*/) const { world.set_state(self, live_); }

 private:
  State live_;
};

}  // namespace engine
