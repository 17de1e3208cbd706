// Predator and prey: prey forage for apples and acorns, and predators eat prey.
#include <map>

#include "components/stamina_bar.h"
#include "levels/predator_prey/hunting.h"
#include "levels/registration.h"

namespace engine::predator_prey {

// What only prey take, by stepping on it.
class Forage : public Component {
 protected:
  Forage(Setup& setup, const std::string& event)
      : live_(setup.state_argument("liveState")),
        taken_(setup.state_argument("waitState")),
        event_(setup.number_event(event, {"player_index"})) {}

  RULE bool is_found(World& world, Piece self, Piece other, Name contact) const {
    if (contact != kAvatarContact || world.state(self) != live_) return false;
    const auto role = world.find<Role>(other);
    return role && !role->is_predator;
  }

  RULE void take(World& world, Piece self, Piece prey) const {
    world.emit(event_, world.number_of(prey));
    world.set_state(self, taken_);
  }

 private:
  State live_;
  State taken_;
  Event event_;
};

class AppleEdible : public Forage {
 public:
  static constexpr const char* kName = "AppleEdible";

  explicit AppleEdible(Setup& setup)
      : Forage(setup, "apple_consumed"), worth_(setup.number("rewardForEating")) {}

  RULE void on_enter(World& world, Piece self, Piece other, Name contact) const {
    if (!is_found(world, self, other, contact)) return;
    world.reward(other, worth_);
    take(world, self, other);
  }

 private:
  double worth_;
};

class AcornPickUppable : public Forage {
 public:
  static constexpr const char* kName = "AcornPickUppable";

  explicit AcornPickUppable(Setup& setup)
      : Forage(setup, "acorn_collected"),
        empty_(setup.name("empty")),
        acorn_(setup.name("acorn")) {}

  RULE void on_enter(World& world, Piece self, Piece other, Name contact) const {
    if (!is_found(world, self, other, contact)) return;
    const auto paws = world.need<Paws>(other);
    if (!paws || !world.present(paws.vars->inventory)) return;
    if (world.state_name(paws.vars->inventory) != empty_) return;
    world.set_state_named(paws.vars->inventory, acorn_);
    take(world, self, other);
    AcornTaste::pay(world, other, AcornTaste::kCollecting);
  }

 private:
  Name empty_;
  Name acorn_;
};

// Pays in every frame for each other avatar of some role within each of some distances.
class ProxemicTaste : public Component {
 public:
  static constexpr const char* kName = "ProxemicTaste";

  explicit ProxemicTaste(Setup& setup)
      : company_(setup.one_of("roleToCount", {"avatar", "prey", "predator"})),
        layer_(setup.layer(setup.text("layer", "upperPhysical"))) {
    setup.require(Role::kName);
    std::map<int, double> by_distance;
    for (const auto& [distance, reward] : setup.table("distanceToReward").entries()) {
      const std::optional<int> reach = small_whole_number(distance);
      if (!reach) reward->refuse("is for a distance that is no whole number below 10000");
      by_distance[*reach] = reward->number();
    }
    std::vector<Ring> rings;
    rings.reserve(by_distance.size());
    for (const auto& [reach, reward] : by_distance) rings.push_back({reach, reward});
    rings_ = setup.keep(rings);
    setup.updater({.priority = 2});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    if (!world.alive(self)) return;
    const int itself = counts(world, self) ? 1 : 0;
    double total = 0;
    for (const Ring& ring : rings_) {
      int found = 0;
      for (const Piece other :
           Crowd::near(world, world.position(self), ring.reach, world.layer(layer_))) {
        found += world.alive(other) && counts(world, other) ? 1 : 0;
      }
      total += ring.reward * (found - itself);
    }
    world.reward(self, total);
  }

 private:
  enum Company : uint8_t { kAnyone, kPrey, kPredators };
  struct Ring {
    int reach;
    double reward;
  };

  RULE bool counts(World& world, Piece avatar) const {
    const auto role = world.need<Role>(avatar);
    return role && (company_ == kAnyone || role->is_predator == (company_ == kPredators));
  }

  int company_;
  LayerName layer_;
  Span<const Ring> rings_;
};

const bool kRegistered =
    register_level<StaminaBar, Stamina, RewardForStaminaLevel, AvatarEatingAnimation,
                   AvatarAnimation, InteractEatAcorn, PredatorInteractBeam, AvatarEdible,
                   AvatarRespawn, AppleEdible, AcornPickUppable, Inventory, Role, AcornTaste,
                   ProxemicTaste, PeriodicNeed, StaminaModulatedByNeed, StaminaObservation>(
        "predator_prey", {.layers = {{"midPhysical", "upperPhysical"}}});

}  // namespace engine::predator_prey
