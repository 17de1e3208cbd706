// What both hunting and foraging need to know of an avatar.
#pragma once

#include "components/cooldown.h"
#include "grid/world.h"
#include "settings/setup.h"

namespace engine::predator_prey {

struct Role : Component {
  static constexpr const char* kName = "Role";

  explicit Role(Setup& setup) : is_predator(setup.flag("isPredator")) { setup.avatar(); }

  bool is_predator;
};

// The part of AvatarEdible that other components read.
struct Mortal : Component {
  static constexpr const char* kName = "AvatarEdible";
  struct Vars {
    bool eaten;  // From the bite on, which comes before the change of state.
  };
};

// The part of InteractEatAcorn that other components read.
struct Paws : Component {
  static constexpr const char* kName = "InteractEatAcorn";
  struct Vars {
    Cooldown cooldown;
    Piece inventory;
    bool eating;
  };
};

RULE inline bool is_eaten(World& world, Piece avatar) {
  const auto mortal = world.need<Mortal>(avatar);
  return !mortal || mortal.vars->eaten;
}

// The beam's layer and sprite have its name.
inline Beam shaped_beam(Setup& setup, const std::string& name, int length) {
  setup.paint_shape(name, setup.required("shapes").at("1"), setup.required("palettes").at("1"),
                    false);
  return setup.beam(name, name, name, length, 0);
}

}  // namespace engine::predator_prey
