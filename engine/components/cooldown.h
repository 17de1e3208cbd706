// Timers, and the wait between two shots of a beam.
#pragma once

#include "portable.h"

namespace engine {

// Counts down a timer that is running, and tells whether that ends it.
RULE inline bool runs_out(int& frames) {
  if (frames <= 0) return false;
  return --frames == 0;
}

struct Cooldown {
  int left;

  // Passes one frame, and tells whether a shot goes off. A negative `period` disarms the beam.
  RULE bool fires(int period, bool pressed) {
    if (period < 0) return false;
    if (left > 0) {
      --left;
      return false;
    }
    if (pressed) left = period;
    return pressed;
  }

  RULE double readiness(int period) const { return 1 - static_cast<double>(left) / period; }
};

}  // namespace engine
