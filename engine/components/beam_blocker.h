// Components that stop beams: one kind, or all.
#pragma once

#include "grid/world.h"
#include "settings/setup.h"

namespace engine {

class BeamBlocker : public Component {
 public:
  static constexpr const char* kName = "BeamBlocker";

  explicit BeamBlocker(Setup& setup) : stopped_(setup.hit(setup.text("beamType"))) {}

  RULE bool on_hit(World& /*world*/, Piece /*self*/, Piece /*shooter*/, Hit hit) const {
    return hit == stopped_;
  }

 private:
  Hit stopped_;
};

struct AllBeamBlocker : Component {
  static constexpr const char* kName = "AllBeamBlocker";

  explicit AllBeamBlocker(Setup& /*setup*/) {}

  RULE bool on_hit(World& /*world*/, Piece /*self*/, Piece /*shooter*/, Hit /*hit*/) const {
    return true;
  }
};

}  // namespace engine
