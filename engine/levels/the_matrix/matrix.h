// The payoff matrices, the players' inventories, and what players prefer.
#pragma once

#include "grid/world.h"
#include "settings/setup.h"

namespace engine::the_matrix {

constexpr int kMostResources = 8;

// What the scene knows of one player.
struct Seat {
  double inventory[kMostResources];
  Name indicator;  // The state that the player's marker shows.
  bool has_collected;
};

class TheMatrix : public Component {
 public:
  static constexpr const char* kName = "TheMatrix";

  explicit TheMatrix(Setup& setup)
      : resources(static_cast<int>(setup.required("matrix").list().size())),
        breaks_ties_at_random(setup.flag("randomTieBreaking", false)),
        needs_both_ready(setup.flag("disallowUnreadyInteractions", false)),
        ready(setup.name("ready")),
        not_ready(setup.name("notReady")),
        endowment_(setup.flag("zeroInitialInventory", false) ? 0 : 1),
        no_band_(setup.name("An interaction's reward is in none of resultIndicatorColorIntervals")),
        seats_(setup.reserve<Seat>(setup.players())) {
    setup.require_scene();
    check_limit(resources, kMostResources, "kinds of resource");
    const Value* for_columns = setup.optional("columnPlayerMatrix");
    read_payoffs(setup.required("matrix"), kRow, false);
    read_payoffs(for_columns == nullptr ? setup.required("matrix") : *for_columns, kColumn,
                 for_columns == nullptr);
    std::vector<Band> bands;
    for (const Value* interval : setup.required("resultIndicatorColorIntervals").list()) {
      bands.push_back({interval->at("1").number(), interval->at("2").number(),
                       setup.name("resultIndicatorColor" + std::to_string(bands.size() + 1))});
    }
    bands_ = setup.keep(bands);
    setup.expose("playerResources", 0, {setup.players(), resources});
  }

  enum Side : uint8_t { kRow, kColumn };

  RULE void reset(World& world, Piece /*self*/) const {
    for (Seat& each : world.memory(seats_)) {
      empty(each);
      each.indicator = not_ready;
    }
  }

  RULE void read(World& world, Piece /*self*/, int /*variable*/, double* out) const {
    for (const Seat& each : world.memory(seats_)) {
      for (const double amount : inventory(each)) *out++ = amount;
    }
  }

  RULE Seat& seat_at(World& world, int index) const { return world.memory(seats_)[index]; }
  RULE Seat& seat(World& world, Piece avatar) const {
    return seat_at(world, world.index_of(avatar));
  }
  RULE Span<const double> inventory(const Seat& seat) const { return {seat.inventory, resources}; }

  RULE void empty(Seat& seat) const {
    for (double& amount : seat.inventory) amount = endowment_;
    seat.has_collected = false;
  }

  // One side's expected payoff, with each inventory read as a mixed strategy.
  RULE double payoff(Side side, const Seat& row, const Seat& column) const {
    const double row_total = total(row);
    const double column_total = total(column);
    double sum = -0.0;  // Adding to this keeps even a zero's sign.
    for (int j = 0; j < resources; ++j) {
      double against = -0.0;
      for (int i = 0; i < resources; ++i)
        against += row.inventory[i] / row_total * payoffs_[side][i][j];
      sum += against * (column.inventory[j] / column_total);
    }
    return sum;
  }

  RULE void show_result(World& world, Piece avatar, double reward) const {
    for (const Band& band : bands_) {
      if (band.low <= reward && reward < band.high) {
        seat(world, avatar).indicator = band.indicator;
        return;
      }
    }
    world.fail(no_band_, avatar);
  }

  int resources;
  bool breaks_ties_at_random;
  bool needs_both_ready;
  Name ready;
  Name not_ready;

 private:
  struct Band {
    double low;
    double high;
    Name indicator;
  };

  void read_payoffs(const Value& matrix, Side side, bool transposed) {
    const std::vector<const Value*> rows = matrix.list();
    for (int i = 0; i < std::ssize(rows); ++i) {
      const std::vector<double> row = rows[i]->numbers();
      if (std::ssize(rows) != resources || std::ssize(row) != resources)
        matrix.refuse("must have a row and a column for each resource");
      for (int j = 0; j < resources; ++j)
        payoffs_[side][transposed ? j : i][transposed ? i : j] = row[j];
    }
  }

  // An empty inventory is left as it is, so its total counts as 1.
  RULE double total(const Seat& seat) const {
    double sum = 0;
    for (const double amount : inventory(seat)) sum += amount;
    return larger(sum, 1.0);
  }

  double endowment_;
  Name no_band_;
  Reserved<Seat> seats_;
  double payoffs_[2][kMostResources][kMostResources] = {};
  Span<const Band> bands_;
};

// Pays for picking resources up.
class Taste : public Component {
 public:
  static constexpr const char* kName = "Taste";

  explicit Taste(Setup& setup)
      : favourite_(setup.integer("mostTastyResourceClass") - 1),
        for_favourite_(setup.number("mostTastyReward", 1)),
        for_others_(setup.number("defaultTastinessReward", 0)) {}

  RULE double reward_for(int resource) const {
    return resource == favourite_ ? for_favourite_ : for_others_;
  }

 private:
  int favourite_;
  double for_favourite_;
  double for_others_;
};

// Pays extra for playing a favourite strategy.
class InteractionTaste : public Component {
 public:
  static constexpr const char* kName = "InteractionTaste";

  explicit InteractionTaste(Setup& setup)
      : favourite_(setup.integer("mostTastyResourceClass", -1) - 1),
        bonus_(setup.number("extraReward", 0)),
        bonus_only_(setup.flag("zeroDefaultInteractionReward", false)) {
    const int resources = setup.scene<TheMatrix>()->resources;
    if (favourite_ >= resources) setup.refuse("prefers a resource that the matrix lacks");
    // The Lua compares the favourite with the last of the other resources, not with all.
    rival_ = favourite_ == resources - 1 ? resources - 2 : resources - 1;
  }

  RULE double adjusted(double reward, const Seat& seat) const {
    if (favourite_ < 0) return reward;
    if (bonus_only_) reward = 0;
    return rival_ < 0 || seat.inventory[favourite_] > seat.inventory[rival_] ? reward + bonus_
                                                                             : reward;
  }

 private:
  int favourite_;
  int rival_ = 0;
  double bonus_;
  bool bonus_only_;
};

// Fixes a player as the row or the column player.
struct DyadicRole : Component {
  static constexpr const char* kName = "DyadicRole";

  explicit DyadicRole(Setup& setup) : plays_rows(setup.flag("rowPlayer")) {}

  bool plays_rows;
};

class InventoryObserver : public Component {
 public:
  static constexpr const char* kName = "InventoryObserver";

  explicit InventoryObserver(Setup& setup) : matrix_(setup.scene<TheMatrix>()) {
    setup.observe_own("INVENTORY", 0, {matrix_->resources});
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    for (const double amount : matrix_->inventory(matrix_->seat(world, self))) *out++ = amount;
  }

 private:
  const TheMatrix* matrix_;
};

}  // namespace engine::the_matrix
