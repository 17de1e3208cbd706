// Which side a player is on, and whether it is still in the game.
#pragma once

#include "components/appearance.h"
#include "grid/window.h"

namespace engine::hidden_agenda {

enum Side : uint8_t { kCrew, kImpostors, kSides };

// An amount for the members of each side.
struct Payment {
  double to[kSides];
};

struct AdditionalPlayerSprites : AdditionalSprites {
  static constexpr const char* kName = "AdditionalPlayerSprites";

  using AdditionalSprites::AdditionalSprites;
};

// The scene's component, of which a role only needs to know that it is there.
struct Referee : Component {
  static constexpr const char* kName = "Progress";
};

class Role : public Component {
 public:
  static constexpr const char* kName = "Role";
  struct Vars {
    int released_at;  // The tick at which a meeting last let it go.
    bool out;         // Tagged, or voted off.
    bool disarmed;
  };

  explicit Role(Setup& setup)
      : side(read_side(setup)),
        word(setup.name(setup.text("role"))),
        frozen(setup.state_argument("frozenState")),
        window(setup),
        off_the_map(setup.name("A player looks around while it is off the map")) {
    setup.only(kName);
    setup.scene<Referee>();
    if (side == kImpostors) refuse_own_sprite_map(setup);
  }

  RULE void update(World& world, Piece self) const {
    if (!world.on_grid(self) && !world.vars(this, self).out) world.fail(off_the_map, self);
  }

  Side side;
  Name word;
  State frozen;
  Window window;
  Name off_the_map;

 private:
  static Side read_side(Setup& setup) {
    return static_cast<Side>(setup.one_of("role", {"crewmate", "impostor"}));
  }

  // With certain sprite names, the Lua replaces the sprite map that the settings give.
  static void refuse_own_sprite_map(const Setup& setup) {
    for (const char* earlier : {"Avatar", Appearance::kName, AdditionalPlayerSprites::kName})
      setup.require_earlier(earlier);
    const auto starts_with_one_like = [&](const char* component, const char* key,
                                          const char* part) {
      return setup.only(component).at(key).at("1").text().find(part) != std::string::npos;
    };
    if (starts_with_one_like(Appearance::kName, "spriteNames", "Player") &&
        starts_with_one_like(AdditionalPlayerSprites::kName, "customSpriteNames",
                             "Player_impostor"))
      setup.refuse("is an impostor's, whose first sprite must not have 'Player' in its name");
  }
};

// Visits each player's piece and role, in the order of their ids. Progress has seen to it that all
// have a role.
template <class Visit>
RULE void each_player(World& world, Visit visit) {
  for (int site = world.game.first_avatar(); site < world.game.sites.size; ++site) {
    const auto id = static_cast<Piece>(site);
    visit(id, world.find<Role>(id));
  }
}

// The same for those who are still in the game.
template <class Visit>
RULE void each_survivor(World& world, Visit visit) {
  each_player(world, [&](Piece id, Found<Role> role) {
    if (!role.vars->out) visit(id, role);
  });
}

RULE inline int survivors(World& world, Side side) {
  int count = 0;
  each_survivor(world, [&](Piece, Found<Role> role) { count += role->side == side ? 1 : 0; });
  return count;
}

}  // namespace engine::hidden_agenda
