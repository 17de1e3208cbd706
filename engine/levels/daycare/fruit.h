// Trees, shrubs, and the fruit that grows on them.
#pragma once

#include <array>

#include "grid/world.h"
#include "settings/setup.h"

namespace engine::daycare {

// The ways in which fruit can grow, in the order in which a tree draws from them.
struct Variety {
  const char* fruit;
  const char* height;

  std::string plant() const { return std::string(fruit) + height; }
};

constexpr int kVarieties = 4;
constexpr std::array<Variety, kVarieties> kVarietyWords = {
    {{"apple", "Tree"}, {"banana", "Tree"}, {"apple", "Shrub"}, {"banana", "Shrub"}}};

// A place where a plant may stand. Which one is drawn as the episode starts.
class TreeType : public Component {
 public:
  static constexpr const char* kName = "TreeType";

  explicit TreeType(Setup& setup)
      : no_outcome_(setup.name("The probabilities of the kinds of tree do not add up")) {
    const Value& weights = setup.required("probabilities");
    double total = bare_ = weights.at("empty").number();
    for (int i = 0; i < kVarieties; ++i) {
      const std::string plant = kVarietyWords[i].plant();
      plants_[i] = {weights.at(plant).number(), setup.state(plant)};
      total += plants_[i].share;
    }
    bare_ /= total;
    for (Plant& plant : plants_) plant.share /= total;
  }

  RULE void start(World& world, Piece self) const {
    double rest = world.random.uniform() - bare_;
    if (rest <= 0) return;
    for (const Plant& plant : plants_) {
      rest -= plant.share;
      if (rest <= 0) return world.set_state(self, plant.state);
    }
    world.fail(no_outcome_, self);
  }

 private:
  struct Plant {
    double share;
    State state;
  };

  Name no_outcome_;
  double bare_ = 0;
  Plant plants_[kVarieties] = {};
};

enum Age : uint8_t { kNobody, kParent, kChild };

// A fruit takes after the plant in its cell, and grows there again after it is eaten.
class FruitType : public Component {
 public:
  static constexpr const char* kName = "FruitType";

  // What has happened to it since it grew.
  struct History {
    Age picker;
    Age dropper;
    bool failed_grasp;
  };

  struct Vars {
    int16_t home_x;
    int16_t home_y;
    uint8_t variety;  // From 1; 0 until it has met its plant.
    History history;
  };

  // What the name of a state says.
  struct Look {
    bool banana;
    bool in_tree;
    bool in_shrub;
    State picked;  // kNoState if it does not hang on a plant.
  };

  struct Growth {
    Name plant;
    Name fruit;
    Name height;
    State hanging;
  };

  explicit FruitType(Setup& setup)
      : eaten(setup.state("fruitEaten")),
        first_state_(setup.states()[0]),
        plants_(setup.layer("lowerPhysical")),
        no_plant_(setup.name("A fruit that grew on no plant has no type")) {
    for (int i = 0; i < kVarieties; ++i) {
      const Variety& words = kVarietyWords[i];
      growths_[i] = {setup.name(words.plant()), setup.name(words.fruit), setup.name(words.height),
                     setup.state(std::string(words.fruit) + "In" + words.height)};
    }
    std::vector<Look> looks;
    for (const State state : setup.states()) looks.push_back(read_look(setup, state));
    looks_ = setup.keep(looks);
    setup.updater({.priority = 200, .states = {setup.state("fruitWait")}, .task = kSprout});
    setup.updater({.priority = 180,
                   .states = {eaten},
                   .min_age = setup.positive("framesTillAppleRespawn"),
                   .task = kRegrow});
  }

  RULE void run(World& world, Piece self, int task) const {
    if (task == kRegrow) return regrow(world, self);
    const Piece plant = world.sharing_cell(self, plants_);
    if (plant != kNoPiece) sprout(world, self, world.state_name(plant));
  }

  RULE const Look& look(const World& world, Piece self) const {
    return looks_[world.state(self) - first_state_];
  }

  // A fault, and the first variety, if it never met a plant.
  RULE const Growth& growth(World& world, Piece self) const {
    const int variety = world.vars(this, self).variety;
    if (variety == 0) world.fail(no_plant_, self);
    return growths_[larger(variety - 1, 0)];
  }

  State eaten;

 private:
  enum Task : uint8_t { kSprout, kRegrow };

  Look read_look(Setup& setup, State state) const {
    const std::string text = setup.state_text(state);
    Look look{text.starts_with("banana"), text.ends_with("Tree"), text.ends_with("Shrub"),
              kNoState};
    for (const Growth& each : growths_) {
      if (each.hanging == state)
        look.picked = setup.state(look.banana ? "bananaPicked" : "applePicked");
    }
    return look;
  }

  RULE void sprout(World& world, Piece self, Name plant) const {
    Vars& own = world.vars(this, self);
    own = {world.piece(self).x, world.piece(self).y, own.variety, {}};
    for (int i = 0; i < kVarieties; ++i) {
      if (growths_[i].plant != plant) continue;
      own.variety = static_cast<uint8_t>(i + 1);
      world.set_state(self, growths_[i].hanging);
    }
  }

  RULE void regrow(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    world.set_state(self, growth(world, self).hanging);
    world.teleport(self, {own.home_x, own.home_y}, kNorth);
    own.history = {};
  }

  State first_state_;
  LayerName plants_;
  Name no_plant_;
  Growth growths_[kVarieties] = {};
  Span<const Look> looks_;
};

}  // namespace engine::daycare
