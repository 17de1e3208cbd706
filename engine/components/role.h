// A player's role, and floor that pays by it.
#pragma once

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
                               {"dict", "player_index", number_part(), "role", text_part()})) {
    setup.required("avatarRoleComponent");
    setup.one_of("avatarRoleComponent", {Role::kName});
    setup.one_of("getRoleFunction", {"getRole"});
    std::vector<Wage> wages;
    for (const auto& [role, amount] : setup.required("rolesToRewards").entries()) {
      wages.push_back({setup.name(role), amount->number()});
    }
    wages_ = setup.keep(wages);
  }

  RULE void on_enter(World& world, Piece /*self*/, Piece other, Name contact) const {
    if (contact != kAvatarContact || !world.present(other)) return;
    const auto theirs = world.find<Role>(other);
    for (const Wage& wage : wages_) {
      if (!theirs || wage.role != theirs->role) continue;
      world.reward(other, wage.amount);
      world.emit(triggered_, world.number_of(other), wage.role);
    }
  }

 private:
  struct Wage {
    Name role;
    double amount;
  };

  Event triggered_;
  Span<const Wage> wages_;
};

}  // namespace engine
