// Episodes that end by chance.
#pragma once

#include "grid/world.h"
#include "settings/amounts.h"
#include "settings/setup.h"

namespace engine {

inline double ending_chance(Setup& setup, const std::string& key) {
  setup.probability(key);
  return positive_argument(setup, key);
}

// May end in any frame.
struct StochasticEpisodeEnding : Component {
  static constexpr const char* kName = "StochasticEpisodeEnding";

  explicit StochasticEpisodeEnding(Setup& setup) {
    setup.updater({.probability = ending_chance(setup, "probabilityTerminationPerStep"),
                   .min_age = setup.positive("minimumFramesPerEpisode")});
  }

  RULE void run(World& world, Piece /*self*/, int /*task*/) const { world.end_episode(); }
};

// May end at regular intervals.
class StochasticIntervalEpisodeEnding : public Component {
 public:
  static constexpr const char* kName = "StochasticIntervalEpisodeEnding";

  explicit StochasticIntervalEpisodeEnding(Setup& setup)
      : interval_(setup.positive("intervalLength")),
        chance_(ending_chance(setup, "probabilityTerminationPerInterval")) {
    setup.updater({.min_age = setup.positive("minimumFramesPerEpisode")});
  }

  RULE void run(World& world, Piece /*self*/, int /*task*/) const {
    if ((world.header.tick + 1) % interval_ == 0 && world.random.chance(chance_))
      world.end_episode();
  }

 private:
  int interval_;
  double chance_;
};

}  // namespace engine
