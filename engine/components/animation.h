// Steps an object through some states, a few frames each.
#pragma once

#include "grid/world.h"
#include "settings/setup.h"

namespace engine {

class Animation : public Component {
 public:
  static constexpr const char* kName = "Animation";

  explicit Animation(Setup& setup) : starts_anywhere_(setup.flag("randomStartFrame", false)) {
    std::vector<State> states;
    for (const std::string& text : setup.required("states").texts())
      states.push_back(setup.state(text));
    states_ = setup.keep(states);
    const int pause = setup.integer("gameFramesPerAnimationFrame");
    const std::string group = setup.text("group", "");
    const int steps = setup.flag("loop") ? states_.size : states_.size - 1;
    for (int i = 0; i < steps; ++i) {
      setup.updater({.states = {states_[i]},
                     .min_age = pause,
                     .group = group,
                     .task = states_[(i + 1) % states_.size]});
    }
  }

  RULE void post_start(World& world, Piece self) const {
    if (starts_anywhere_) world.set_state(self, world.random.choice(states_));
  }

  RULE void run(World& world, Piece self, int next) const {
    world.set_state(self, static_cast<State>(next));
  }

 private:
  bool starts_anywhere_;
  Span<const State> states_;
};

}  // namespace engine
