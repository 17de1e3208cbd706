// The fruit market: each player is good at harvesting one fruit, and prefers to eat the other.
#include "components/grappling.h"
#include "components/stamina_bar.h"
#include "components/zapper.h"
#include "levels/registration.h"
#include "levels/trade/observers.h"
#include "levels/trade/trees.h"

namespace engine::trade {

struct Taste : Component {
  static constexpr const char* kName = "Taste";

  explicit Taste(Setup& setup)
      : favourite(fruit_argument(setup, "mostTastyFruit")),
        favourite_worth(setup.number("mostTastyReward")),
        other_worth(setup.number("defaultReward")) {}

  Name favourite;
  double favourite_worth;
  double other_worth;
};

class Eating : public Component {
 public:
  static constexpr const char* kName = "Eating";

  explicit Eating(Setup& setup) : market_(setup.scene<TradeManager>()) {
    for (const char* needed : {Inventory::kName, Taste::kName, PeriodicNeed::kName})
      setup.require(needed);
    std::vector<Dish> menu;
    for (const std::string& fruit : listed_goods(setup.table("edibleKinds"))) {
      const Control control = setup.control("eat_" + fruit);
      if (control.index >= 0)
        menu.push_back({control, Inventory::number_of(setup, fruit), setup.name(fruit)});
    }
    menu_ = setup.keep(menu);
    setup.updater({.priority = 200});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    Account& own = market_->account(world, self);
    for (const Dish& dish : menu_) {
      if (world.control(self, dish.control) != 1 || own.stock[dish.good] < 1) continue;
      --own.stock[dish.good];
      own.review();
      const auto taste = world.find<Taste>(self);
      world.reward(self,
                   dish.fruit == taste->favourite ? taste->favourite_worth : taste->other_worth);
      world.find<PeriodicNeed>(self)->satisfy(world, self);
    }
  }

 private:
  struct Dish {
    Control control;
    int good;
    Name fruit;
  };

  const TradeManager* market_;
  Span<const Dish> menu_;
};

class MovementPenalty : public Component {
 public:
  static constexpr const char* kName = "MovementPenalty";

  explicit MovementPenalty(Setup& setup)
      : costly_(setup), penalty_(amount_argument(setup, "penaltyAmount")) {
    setup.updater({.priority = 5});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    for (int used = costly_.in_use(world, self); used > 0; --used) world.reward(self, -penalty_);
  }

 private:
  CostlyControls costly_;
  double penalty_;
};

struct PreventStaminaRecoveryHere : Component {
  static constexpr const char* kName = "PreventStaminaRecoveryHere";

  explicit PreventStaminaRecoveryHere(Setup& /*setup*/) {}

  RULE void on_enter(World& world, Piece /*self*/, Piece other, Name contact) const {
    prevent(world, other, contact, true);
  }

  RULE void on_exit(World& world, Piece /*self*/, Piece other, Name contact) const {
    prevent(world, other, contact, false);
  }

  RULE static void prevent(World& world, Piece other, Name contact, bool prevented) {
    if (contact != kAvatarContact || !world.present(other)) return;
    if (const auto stamina = world.find<Stamina>(other)) stamina.vars->cannot_recover = prevented;
  }
};

// Ground that costs an avatar something in each frame that it spends there.
class TraversalCost : public Component {
 public:
  static constexpr const char* kName = "TraversalCost";

  explicit TraversalCost(Setup& setup)
      : penalty_(amount_argument(setup, "penaltyAmount", 0)),
        fatigue_(amount_argument(setup, "staminaPenaltyAmount", 0)),
        tires_(setup.flag("alsoReduceStamina", false)),
        layer_(setup.layer(setup.text("avatarLayer", "upperPhysical"))) {
    setup.updater({.priority = 3});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    const Piece wader = world.sharing_cell(self, layer_);
    if (world.is_avatar(wader)) {
      world.reward(wader, -penalty_);
      if (tires_) Stamina::drain(world, wader, fatigue_);
    } else if (world.on_grid(self) && world.game.avatars_have_contact) {
      world.rest(self);
    }
  }

  RULE void on_enter(World& world, Piece self, Piece /*other*/, Name /*contact*/) const {
    world.wake(self);
  }
  RULE void on_state(World& world, Piece self, State /*before*/) const {
    if (!world.on_grid(self)) world.wake(self);
  }

 private:
  double penalty_;
  double fatigue_;
  bool tires_;
  LayerName layer_;
};

const bool kRegistered =
    register_level<Harvestable, TraversalCost, StaminaBar, Stamina, Grappling, Trading, Eating,
                   PeriodicNeed, StaminaModulatedByNeed, TradeManager, FruitType,
                   PreventStaminaRecoveryHere, Inventory, Specialization, Taste, MovementPenalty,
                   RewardForStaminaLevel, Zapper, StaminaObservation, InventoryObserver,
                   MyOfferObserver, AllOffersObserver, HungerObserver>("trade");

}  // namespace engine::trade
