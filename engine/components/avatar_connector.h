// Keeps an object on top of one avatar, and off the map while that avatar is.
#pragma once

#include "components/avatar.h"

namespace engine {

class AvatarConnector : public Component {
 public:
  static constexpr const char* kName = "AvatarConnector";

  explicit AvatarConnector(Setup& setup)
      : player_(setup.player_argument("playerIndex")),
        shown_(setup.state_argument("aliveState")),
        hidden_(setup.state_argument("waitState")) {}

  RULE void post_start(World& world, Piece self) const { on_owner(world, self, true); }

  RULE void on_owner(World& world, Piece self, bool alive) const {
    if (alive) {
      Avatar::fetch(world, world.avatar(player_), self, shown_);
    } else {
      world.set_state(self, hidden_);
    }
  }

 private:
  int player_;
  State shown_;
  State hidden_;
};

}  // namespace engine
