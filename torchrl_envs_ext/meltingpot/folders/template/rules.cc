// The game's own rules. They are compiled when the game is first played.
#include "rules.h"

using namespace rules;

class Berry : public Component {
 public:
  static constexpr const char* kName = "Berry";

  // Reads the settings in game.toml.
  explicit Berry(Setup& setup)
      : gone_(setup.state("gone")),
        ripe_(setup.state("ripe")),
        rotten_(setup.state("rotten")),
        worth_(setup.number("worth")),
        harm_(setup.number("harm")),
        eaten_(setup.event("berry_eaten", {"player_index"})) {
    setup.updater({.states = {gone_}, .probability = setup.number("growth")});
    setup.updater({.states = {ripe_, rotten_}, .min_age = setup.integer("fresh_for")});
  }

  // Either updater moves it on to its next state.
  void run(World& world, Piece self, int /*task*/) const {
    const State now = world.state(self);
    if (now == gone_) {
      world.set_state(self, ripe_);
    } else {
      world.set_state(self, now == ripe_ ? rotten_ : gone_);
    }
  }

  // A player has stepped on it, or it has grown under one.
  void on_enter(World& world, Piece self, Piece player, Name /*contact*/) const {
    world.reward(player, world.state(self) == ripe_ ? worth_ : -harm_);
    world.emit(eaten_, world.number_of(player));
    world.set_state(self, gone_);
  }

 private:
  State gone_;
  State ripe_;
  State rotten_;
  double worth_;
  double harm_;
  Event eaten_;
};

REGISTER_RULES(Berry);
