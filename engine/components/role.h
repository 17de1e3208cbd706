// A player's role, and floor that pays by it.
#pragma once

#include "components/prices.h"
#include "grid/world.h"
#include "settings/setup.h"

namespace engine {

struct Role : Component {
  static constexpr const char* kName = "Role";

  explicit Role(Setup& setup) : role(setup.name(setup.text("role"))) {}

  Name role;
};

class RoleBasedRewardTile : public Component {
 public:
  static constexpr const char* kName = "RoleBasedRewardTile";

  explicit RoleBasedRewardTile(Setup& setup)
      : triggered_(setup.event("triggered_role_based_reward_tile",
                               {"dict", "player_index", number_part(), "role", text_part()})),
        wages_(setup, "rolesToRewards") {
    setup.required("avatarRoleComponent");
    setup.one_of("avatarRoleComponent", {Role::kName});
    setup.one_of("getRoleFunction", {"getRole"});
  }

  RULE void on_enter(World& world, Piece /*self*/, Piece other, Name contact) const {
    if (contact != kAvatarContact || !world.present(other)) return;
    const auto theirs = world.find<Role>(other);
    const double* wage = theirs ? wages_.of(theirs->role) : nullptr;
    if (wage == nullptr) return;
    world.reward(other, *wage);
    world.emit(triggered_, world.number_of(other), theirs->role);
  }

 private:
  Event triggered_;
  Prices wages_;
};

}  // namespace engine
