// Components that make a player into a target for the others to practise on.
#pragma once

#include "levels/the_matrix/interaction.h"

namespace engine::the_matrix {

// The player never fires, and cannot move until the freeze of a game has run out.
struct DisallowMovement : Component {
  static constexpr const char* kName = "DisallowMovement";

  explicit DisallowMovement(Setup& setup) { setup.require(GameInteractionZapper::kName); }

  RULE void post_start(World& world, Piece self) const {
    world.player(self).frozen = true;
    world.find<GameInteractionZapper>(self).vars->disarmed = true;
  }
};

// A player starts ready to play, and a hit on this object ends the episode a frame later.
class InitializeAsReadyToInteract : public Component {
 public:
  static constexpr const char* kName = "InitializeAsReadyToInteract";
  struct Vars {
    bool was_hit;
  };

  explicit InitializeAsReadyToInteract(Setup& setup)
      : matrix_(setup.scene<TheMatrix>()),
        player_(setup.player_argument("playerIndex")),
        beam_(setup.hit("gameInteraction")) {
    setup.updater({.priority = 900});
  }

  RULE void post_start(World& world, Piece /*self*/) const {
    Seat& seat = matrix_->seat_at(world, player_);
    seat.indicator = matrix_->ready;
    seat.has_collected = true;
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    if (world.vars(this, self).was_hit) world.end_episode();
  }

  RULE bool on_hit(World& world, Piece self, Piece /*shooter*/, Hit hit) const {
    if (hit == beam_) world.vars(this, self).was_hit = true;
    return hit == beam_;
  }

 private:
  const TheMatrix* matrix_;
  int player_;
  Hit beam_;
};

}  // namespace engine::the_matrix
