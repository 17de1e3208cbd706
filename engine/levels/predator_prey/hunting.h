// Predators catch whoever is in front of them, unless the prey outnumber them.
#pragma once

#include "components/stamina.h"
#include "grid/crowd.h"
#include "levels/predator_prey/acorns.h"

namespace engine::predator_prey {

class PredatorInteractBeam : public Component {
 public:
  static constexpr const char* kName = "PredatorInteractBeam";
  static constexpr const char* kBeam = "predator";
  struct Vars {
    int biting_for;
  };

  explicit PredatorInteractBeam(Setup& setup)
      : trigger_(setup.control("interact")), jaws_(shaped_beam(setup, kBeam, 1)) {
    setup.number("cooldownTime");  // The Lua never waits for it.
    setup.updater({.priority = 140});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    int& biting_for = world.vars(this, self).biting_for;
    if (biting_for > 0 || world.control(self, trigger_) == 1) world.fire(self, jaws_);
    if (biting_for > 0) --biting_for;
  }

 private:
  Control trigger_;
  Beam jaws_;
};

// Prey that have fended off a predator raise their arms for a while.
class AvatarAnimation : public Component {
 public:
  static constexpr const char* kName = "AvatarAnimation";
  struct Vars {
    int frames_left;
  };

  explicit AvatarAnimation(Setup& setup)
      : frames_(frames_argument(setup, "framesToRaiseArms", 5)),
        raised_(setup.state_argument("upState")),
        lowered_(setup.state_argument("downState")) {
    setup.updater({.priority = 295});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    int& left = world.vars(this, self).frames_left;
    if (runs_out(left) && !is_eaten(world, self)) world.set_state(self, lowered_);
  }

  RULE static void raise_arms(World& world, Piece prey) {
    if (is_eaten(world, prey)) return;
    if (const auto arms = world.need<AvatarAnimation>(prey)) {
      arms.vars->frames_left = arms->frames_;
      world.set_state(prey, arms->raised_);
    }
  }

 private:
  int frames_;
  State raised_;
  State lowered_;
};

class AvatarEdible : public Mortal {
 public:
  explicit AvatarEdible(Setup& setup)
      : reach_(setup.optional("groupRadius") == nullptr
                   ? 2
                   : Crowd::reach(setup.required("groupRadius"))),
        meal_frames_(frames_argument(setup, "framesToDisplayBeingEaten", 5)),
        worth_(setup.number("predatorRewardForEating", 1)),
        jaws_(setup.hit(PredatorInteractBeam::kBeam)),
        prey_consumed_(
            setup.number_event("prey_consumed", {"predator_player_index", "prey_player_index"})),
        predator_consumed_(
            setup.number_event("predator_consumed", {"eater_player_index", "eaten_player_index"})) {
    setup.require(Role::kName);
  }

  RULE bool on_hit(World& world, Piece self, Piece hunter, Hit hit) const {
    if (hit != jaws_) return false;
    if (world.find<Role>(self)->is_predator) {
      fall(world, self, hunter, predator_consumed_);
      Stamina::drain(world, hunter, kCannibalFatigue);
    } else if (!fends_off(world, self)) {
      fall(world, self, hunter, prey_consumed_);
      world.find<PredatorInteractBeam>(hunter).vars->biting_for = meal_frames_ - 1;
      Avatar::freeze(world, hunter, meal_frames_);
      world.reward(hunter, worth_);
    }
    return false;
  }

 private:
  static constexpr double kCannibalFatigue = 4;

  RULE void fall(World& world, Piece self, Piece hunter, Event event) const {
    world.set_state(self, world.player_info(self).wait_state);
    world.vars(this, self).eaten = true;
    world.emit(event, world.number_of(hunter), world.number_of(self));
  }

  RULE static bool can_fight(World& world, Piece avatar) {
    const auto stamina = world.need<Stamina>(avatar);
    if (!stamina || stamina->band(*stamina.vars) == Stamina::kRed) return false;
    const auto paws = world.find<Paws>(avatar);
    return !paws || !paws.vars->eating;
  }

  RULE bool fends_off(World& world, Piece self) const {
    Crowd prey(world);
    int predators = 0;
    for (const Piece other :
         Crowd::near(world, world.position(self), reach_, world.piece(self).layer)) {
      const auto role = world.find<Role>(other);
      if (!role || !can_fight(world, other)) continue;
      if (role->is_predator) {
        ++predators;
      } else {
        prey.add(other);
      }
    }
    if (prey.size() <= predators) return false;
    for (const Piece each : prey) AvatarAnimation::raise_arms(world, each);
    return true;
  }

  int reach_;
  int meal_frames_;
  double worth_;
  Hit jaws_;
  Event prey_consumed_;
  Event predator_consumed_;
};

struct AvatarRespawn : Component {
  static constexpr const char* kName = "AvatarRespawn";

  explicit AvatarRespawn(Setup& setup) {
    setup.updater({.priority = 135,
                   .states = {setup.avatar().wait_state},
                   .min_age = setup.positive("framesTillRespawn")});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    Avatar::respawn(world, self);
    if (const auto mortal = world.find<Mortal>(self)) mortal.vars->eaten = false;
  }
};

}  // namespace engine::predator_prey
