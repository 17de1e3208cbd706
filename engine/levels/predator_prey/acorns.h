// Prey carry an acorn away, and sit down to eat it in three bites.
#pragma once

#include "components/stamina.h"
#include "levels/predator_prey/animals.h"

namespace engine::predator_prey {

// Extra rewards, with which bots were trained.
struct AcornTaste : Component {
  static constexpr const char* kName = "AcornTaste";
  enum Occasion : uint8_t { kCollecting, kSittingDown, kEatingSafely, kOccasions };

  explicit AcornTaste(Setup& setup)
      : rewards{setup.number("collectReward", 0), setup.number("eatReward", 0),
                setup.number("safeAcornConsumptionReward", 0)} {}

  RULE static void pay(World& world, Piece avatar, Occasion occasion) {
    if (const auto taste = world.find<AcornTaste>(avatar))
      world.reward(avatar, taste->rewards[occasion]);
  }

  double rewards[kOccasions];
};

// An object whose state is what its avatar carries.
class Inventory : public Component {
 public:
  static constexpr const char* kName = "Inventory";

  explicit Inventory(Setup& setup) : player_(setup.player_argument("playerIndex")) {}

  RULE void post_start(World& world, Piece self) const {
    if (const auto paws = world.need<Paws>(world.avatar(player_))) paws.vars->inventory = self;
  }

 private:
  int player_;
};

class AvatarEatingAnimation : public Component {
 public:
  static constexpr const char* kName = "AvatarEatingAnimation";
  struct Vars {
    int frames_left;
  };

  explicit AvatarEatingAnimation(Setup& setup)
      : frames_(frames_argument(setup, "framesToEatAcorn", 26)),
        bite_worth_(positive_argument(setup, "acornReward", 3) / 3),
        seated_(setup.state_argument("sit")),
        poses_{setup.state_argument("downState"), setup.state_argument("lastBite"),
               setup.state_argument("secondBite"), setup.state_argument("firstBite"),
               setup.state_argument("prepToEat")},
        gone_(setup.avatar().wait_state),
        ground_(setup.layer("midPhysical")),
        safe_ground_(setup.name("safe_grass")),
        consumed_(setup.number_event("acorn_consumed", {"player_index"})),
        consumed_safely_(setup.number_event("acorn_consumed_safely", {"player_index"})) {
    setup.require(Paws::kName);
    setup.updater({.priority = 300});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    int& left = world.vars(this, self).frames_left;
    if (left == 0) return;
    bool& eating = world.find<Paws>(self).vars->eating;
    if (world.state(self) == gone_) {
      left = 0;
      eating = false;
      return;
    }
    if (left == frames_) AcornTaste::pay(world, self, AcornTaste::kSittingDown);
    eating = --left > 0;
    const int pose = left / kFramesAPose;
    if (left % kFramesAPose == 0 && pose < kPoses && !is_eaten(world, self)) {
      world.set_state(self, poses_[pose]);
      if (pose != kStanding && pose != kPreparing) world.reward(self, bite_worth_);
    }
    if (left == 0) finish(world, self);
  }

  RULE static void sit_down(World& world, Piece prey) {
    const auto meal = world.need<AvatarEatingAnimation>(prey);
    if (!meal || is_eaten(world, prey)) return;
    meal.vars->frames_left = meal->frames_;
    world.set_state(prey, meal->seated_);
  }

 private:
  // Poses count back from the meal's end. Those in between are the bites.
  enum Pose : uint8_t { kStanding, kPreparing = 4, kPoses };
  static constexpr int kFramesAPose = 5;

  RULE void finish(World& world, Piece self) const {
    world.emit(consumed_, world.number_of(self));
    const Piece ground = world.sharing_cell(self, ground_);
    if (ground == kNoPiece || world.state_name(ground) != safe_ground_) return;
    AcornTaste::pay(world, self, AcornTaste::kEatingSafely);
    world.emit(consumed_safely_, world.number_of(self));
  }

  int frames_;
  double bite_worth_;
  State seated_;
  State poses_[kPoses];
  State gone_;
  LayerName ground_;
  Name safe_ground_;
  Event consumed_;
  Event consumed_safely_;
};

// Starts a meal, if the prey carries an acorn and is rested.
class InteractEatAcorn : public Paws {
 public:
  explicit InteractEatAcorn(Setup& setup)
      : trigger_(setup.control("interact")),
        period_(setup.integer("cooldownTime")),
        starts_eating_(setup.flag("isEating") && !setup.has(AvatarEatingAnimation::kName)),
        standing_(setup.state_argument("defaultState")),
        empty_(setup.name("empty")) {
    setup.require_earlier("StateManager");
    setup.require_earlier("Transform");
    // It is never fired, but its layer and its sprite are part of the game.
    shaped_beam(
        setup, "interact_PTID_" + setup.object_id() + "_" + setup.state_text(setup.initial_state()),
        0);
    setup.updater({.priority = 140});
  }

  RULE void reset(World& world, Piece self) const {
    world.vars(this, self) = {{}, kNoPiece, starts_eating_};
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    Vars& own = world.vars(this, self);
    if (!own.cooldown.fires(period_, world.control(self, trigger_) == 1)) return;
    if (!world.present(own.inventory) || world.state_name(own.inventory) == empty_) return;
    const auto stamina = world.need<Stamina>(self);
    if (!stamina || stamina->band(*stamina.vars) != Stamina::kFresh) return;
    if (world.state(self) != standing_) return;
    world.set_state_named(own.inventory, empty_);
    AvatarEatingAnimation::sit_down(world, self);
  }

 private:
  Control trigger_;
  int period_;
  bool starts_eating_;
  State standing_;
  Name empty_;
};

}  // namespace engine::predator_prey
