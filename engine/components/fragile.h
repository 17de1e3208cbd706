// An object that stops one kind of beam, until the hit that destroys it.
#pragma once

#include "grid/world.h"
#include "settings/setup.h"

namespace engine {

// A level derives from this, to name the beam and to report the loss.
class Fragile : public Component {
 public:
  static constexpr const char* kName = "Destroyable";
  struct Vars {
    int hits;
  };

 protected:
  Fragile(Setup& setup, const std::string& beam)
      : health_(setup.positive("initialHealth")),
        gone_(setup.state_argument("waitState")),
        beam_(setup.hit(beam)) {}

  // Returns whether it stops the beam.
  template <class Report>
  RULE bool take_hit(World& world, Piece self, Hit hit, Report report_loss) const {
    if (hit != beam_) return false;
    int& hits = world.vars(this, self).hits;
    if (++hits < health_) return true;
    hits = 0;
    world.set_state(self, gone_);
    report_loss();
    return false;
  }

 private:
  int health_;
  State gone_;
  Hit beam_;
};

}  // namespace engine
