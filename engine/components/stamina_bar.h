// Shows an avatar's stamina in one of the cells beside it.
#pragma once

#include <cmath>

#include "components/stamina.h"

namespace engine {

class StaminaBar : public Component {
 public:
  static constexpr const char* kName = "StaminaBar";

  explicit StaminaBar(Setup& setup)
      : player_(setup.player_argument("playerIndex")),
        side_(setup.one_of("direction", {"N", "E", "S", "W"})),
        hidden_(setup.state_argument("waitState")),
        passive_(setup.is_passive() && setup.initial_state() == hidden_),
        no_state_(setup.name("A stamina bar has no state for its avatar's stamina")) {
    setup.required("direction");
    setup.object_id();  // On the map, the order of layers could depend on its random choices.
    setup.draw_below(setup.text("layer"), "");  // Below nothing is on top.
    std::vector<State> levels;
    for (const State state : setup.states()) {
      const std::string text = setup.state_text(state);
      if (!text.starts_with("level_")) continue;
      const std::optional<int> level = small_whole_number(text.substr(text.find('_') + 1));
      if (!level) setup.refuse("has the state '" + text + "', which is for no whole level");
      if (*level >= std::ssize(levels)) levels.resize(*level + 1, kNoState);
      levels[*level] = state;
    }
    levels_ = setup.keep(levels);
    setup.updater({.priority = 2, .task = kShow});
    setup.updater({.priority = 100, .task = kTurnBack});
  }

  RULE void post_start(World& world, Piece self) const { on_owner(world, self, true); }

  RULE void on_owner(World& world, Piece self, bool alive) const {
    if (!alive) return world.set_state(self, hidden_);
    const Piece avatar = world.avatar(player_);
    Avatar::detach(world, avatar, self);
    world.set_state(self, look(world, self));
    world.teleport(self, world.position(avatar) + toward(side_), side_);
    Avatar::attach(world, avatar, self);
  }

  RULE void run(World& world, Piece self, int task) const {
    if (task == kTurnBack) {
      world.face(self, side_);
    } else if (world.state(self) != hidden_) {
      const State wanted = look(world, self);
      if (wanted != world.state(self) || !passive_ || !world.on_grid(self))
        world.set_state(self, wanted);
    }
  }

 private:
  enum Task : uint8_t { kShow, kTurnBack };

  // After a fault, this is kNoState.
  RULE State look(World& world, Piece self) const {
    const auto stamina = world.need<Stamina>(world.avatar(player_));
    if (!stamina) return kNoState;
    const double value = stamina.vars->value;
    const int level = static_cast<int>(smaller<double>(value + 0.5, levels_.size));
    // The Lua names the state by the value's first 14 digits, which hides rounding errors.
    if (level == levels_.size || levels_[level] == kNoState ||
        std::fabs(value - level) > level * 5e-15) {
      world.fail(no_state_, self);
      return kNoState;
    }
    return levels_[level];
  }

  int player_;
  int side_;
  State hidden_;
  bool passive_;
  Name no_state_;
  Span<const State> levels_;
};

}  // namespace engine
