// Brings a waiting object back, with the same chance in every frame.
#pragma once

#include "grid/world.h"
#include "settings/setup.h"

namespace engine {

class FixedRateRegrow : public Component {
 public:
  static constexpr const char* kName = "FixedRateRegrow";

  explicit FixedRateRegrow(Setup& setup) : live_(setup.state_argument("liveState")) {
    // With a prefix to its name it has an updater, and so a rate, of its own.
    if (const std::string name = setup.text("name", kName); name.ends_with(kName))
      setup.goes_by(name);
    setup.updater({.states = {setup.state_argument("waitState")},
                   .probability = setup.probability("regrowRate")});
  }

  RULE void run(World& world, Piece self, int /*task*/) const { world.set_state(self, live_); }

 private:
  State live_;
};

}  // namespace engine
