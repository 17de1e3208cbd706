// Trees, and how well each player harvests them.
#pragma once

#include "levels/trade/market.h"

namespace engine::trade {

inline Name fruit_argument(Setup& setup, const std::string& key) {
  setup.one_of(key, {"apple", "banana"});
  return setup.name(setup.text(key));
}

struct Specialization : Component {
  static constexpr const char* kName = "Specialization";
  struct Skill {
    int amount;
    double chance;
  };

  explicit Specialization(Setup& setup)
      : specialty(fruit_argument(setup, "specialty")),
        strong{setup.integer("strongAmount", 1), setup.number("strongProbability", 1)},
        weak{setup.integer("weakAmount", 1), setup.number("weakProbability", 1)} {}

  Name specialty;
  Skill strong;
  Skill weak;
};

// Decides at the start of an episode which tree grows here, if any.
class FruitType : public Component {
 public:
  static constexpr const char* kName = "FruitType";
  struct Species {
    double from;  // It is chosen by a draw between these.
    double to;
    Name fruit;
    State ripe;
    State bare;
  };
  struct Vars {
    int species;  // Negative for none.
  };

  explicit FruitType(Setup& setup) {
    std::vector<Species> all;
    double sum = 0;
    for (const auto& [fruit, chance] : setup.required("probabilities").named_entries()) {
      const double from = sum;
      sum += chance->number();
      if (fruit == "empty") continue;
      all.push_back({from, sum, setup.name(fruit), setup.state(fruit + "TreeHarvestable"),
                     setup.state(fruit + "TreeUnripe")});
    }
    if (sum != 1) setup.required("probabilities").refuse("must add up to exactly 1");
    species = setup.keep(all);
  }

  RULE void post_start(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    own.species = -1;
    const double drawn = world.random.uniform();
    for (int i = 0; i < species.size; ++i) {
      if (drawn <= species[i].from || drawn >= species[i].to) continue;
      own.species = i;
      world.set_state(self, species[i].ripe);
    }
  }

  Span<const Species> species;
};

// Gives whoever stands under a ripe tree a chance in each frame, and ripens it again later.
class Harvestable : public Component {
 public:
  static constexpr const char* kName = "Harvestable";
  struct Vars {
    int ripens_in;
    Piece picker;
  };

  explicit Harvestable(Setup& setup)
      : regrowth_(setup.positive("regrowthTime")),
        no_fruit_(setup.name("A player harvests a tree that has no kind of fruit")),
        not_held_(setup.name("An Inventory has no place for")),
        too_few_(setup.name("A harvest takes away more than a player has of")) {
    setup.only(kName);
    setup.require(FruitType::kName);
    setup.updater({.priority = 2});
  }

  RULE void reset(World& world, Piece self) const { world.vars(this, self).picker = kNoPiece; }

  RULE void update(World& world, Piece self) const {
    int& ripens_in = world.vars(this, self).ripens_in;
    if (ripens_in == 0) return world.sleep(this, self);
    if (!runs_out(ripens_in)) return;
    const auto tree = world.find<FruitType>(self);
    world.set_state(self, tree->species[tree.vars->species].ripe);
  }

  RULE void on_enter(World& world, Piece self, Piece other, Name contact) const {
    Vars& own = world.vars(this, self);
    if (contact != kAvatarContact || own.ripens_in != 0) return;
    own.picker = other;
    world.wake(self);
  }

  RULE void on_exit(World& world, Piece self, Piece /*other*/, Name contact) const {
    if (contact == kAvatarContact) world.vars(this, self).picker = kNoPiece;
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    const Piece picker = world.vars(this, self).picker;
    if (picker == kNoPiece) return world.rest(self);
    pick(world, self, picker);
  }

 private:
  RULE void pick(World& world, Piece self, Piece picker) const {
    const auto skills = world.need<Specialization>(picker);
    if (!skills) return;
    const auto tree = world.find<FruitType>(self);
    const int species = tree.vars->species;
    const Name fruit = species < 0 ? kNoName : tree->species[species].fruit;
    const Specialization::Skill& skill = fruit == skills->specialty ? skills->strong : skills->weak;
    if (!world.random.chance(skill.chance)) return;
    if (species < 0) return world.fail(no_fruit_, self);
    world.set_state(self, tree->species[species].bare);
    world.vars(this, self) = {regrowth_, kNoPiece};
    world.wake(self);

    const auto inventory = world.need<Inventory>(picker);
    if (!inventory) return;
    const int good = inventory->market->number_of(fruit);
    if (good < 0) return world.fail(not_held_, picker, fruit);
    Account& account = inventory->market->account(world, picker);
    account.stock[good] += skill.amount;
    if (account.stock[good] < 0) world.fail(too_few_, picker, fruit);
    account.review();
  }

  int regrowth_;
  Name no_fruit_;
  Name not_held_;
  Name too_few_;
};

}  // namespace engine::trade
