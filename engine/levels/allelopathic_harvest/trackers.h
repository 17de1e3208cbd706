// The scene's counts of berries and of zaps. Colours and tastes are numbered from 1.
#pragma once

#include "components/zapper.h"

namespace engine::allelopathic_harvest {

constexpr int kMostColours = 64;

// A scene's component that holds tables of counts, and offers them as observations.
template <int kTables>
class Ledger : public Component {
 public:
  RULE int& count(World& world, int table, int row, int column = 1) const {
    return world.memory(tables_[table].counts)[(row - 1) * tables_[table].columns + column - 1];
  }

  RULE void read(World& world, Piece /*self*/, int table, double* out) const {
    for (const int value : counts(world, table)) *out++ = value;
  }

  int colours;

 protected:
  explicit Ledger(Setup& setup)
      : colours(setup.required("numBerryTypes").integer(1, kMostColours)) {
    setup.require_scene();
    setup.required("numPlayers").integer(setup.players(), setup.players());
  }

  void add_table(Setup& setup, int table, const std::string& variable, const Shape& shape) {
    const int columns = shape.size() == 1 ? 1 : shape[1];
    tables_[table] = {setup.reserve<int>(shape[0] * columns), columns};
    setup.expose(variable, table, shape, Dtype::kInt32);
  }

  RULE Span<int> counts(World& world, int table) const {
    return world.memory(tables_[table].counts);
  }

 private:
  struct Table {
    Reserved<int> counts;
    int columns;
  };

  Table tables_[kTables] = {};
};

// The rows of these are the berries' colours.
enum BerryTable : uint8_t {
  kRipe,
  kUnripe,
  kAtFrameStart,
  kPlantedByPlayer,
  kEatenByPlayer,
  kPlantedByColour,
  kPlantedByTaste,
  kBerryTables,
};

class GlobalBerryTracker : public Ledger<kBerryTables> {
 public:
  static constexpr const char* kName = "GlobalBerryTracker";

  explicit GlobalBerryTracker(Setup& setup) : Ledger(setup) {
    add_table(setup, kRipe, "ripeBerriesPerType", {colours});
    add_table(setup, kUnripe, "unripeBerriesPerType", {colours});
    add_table(setup, kAtFrameStart, "berriesPerType", {colours});
    add_table(setup, kPlantedByPlayer, "coloringByPlayerMatrix", {colours, setup.players()});
    add_table(setup, kEatenByPlayer, "eatingTypesByPlayerMatrix", {colours, setup.players()});
    add_table(setup, kPlantedByColour, "berryTypesByColorOfColorer", {colours, colours + 1});
    add_table(setup, kPlantedByTaste, "berryTypesByTasteOfColorer", {colours, colours});
  }

  // An argument that names a colour, or says how many of them a component knows.
  static int colour_argument(Setup& setup, const std::string& key) {
    return setup.required(key).integer(1, setup.scene<GlobalBerryTracker>()->colours);
  }

  RULE void update(World& world, Piece /*self*/) const {
    for (int colour = 1; colour <= colours; ++colour) {
      count(world, kAtFrameStart, colour) = berries(world, colour);
    }
  }

  RULE int berries(World& world, int colour) const {
    return count(world, kRipe, colour) + count(world, kUnripe, colour);
  }

  // The share of the commonest colour, as the frame began.
  RULE double monoculture(World& world) const {
    int most = 0;
    int total = 0;
    for (const int berries : counts(world, kAtFrameStart)) {
      most = larger(most, berries);
      total += berries;
    }
    return static_cast<double>(most) / total;
  }
};

// A row is for the target of a zap, and a column for its source.
enum ZapTable : uint8_t {
  kPlayerByPlayer,
  kColourByColour,
  kColourByTaste,
  kTasteByTaste,
  kTasteByColour,
  kZapTables,
};

// It counts each zap a frame late.
class GlobalZapTracker : public Ledger<kZapTables> {
 public:
  static constexpr const char* kName = "GlobalZapTracker";

  explicit GlobalZapTracker(Setup& setup)
      : Ledger(setup),
        latest_(GlobalMetricHolder::between_players(setup, Zapper::kTally, Dtype::kInt32)) {
    if (latest_.counts.size == 0) setup.refuse("needs a GlobalMetricHolder with a playerZapMatrix");
    if (colours != setup.scene<GlobalBerryTracker>()->colours) {
      setup.refuse("must have the numBerryTypes of the GlobalBerryTracker");
    }
    add_table(setup, kPlayerByPlayer, "fullZapCountMatrix", {setup.players(), setup.players()});
    add_table(setup, kColourByColour, "colorByColorZapCounts", {colours + 1, colours + 1});
    add_table(setup, kColourByTaste, "colorByTasteZapCounts", {colours + 1, colours});
    add_table(setup, kTasteByTaste, "tasteByTasteZapCounts", {colours, colours});
    add_table(setup, kTasteByColour, "tasteByColorZapCounts", {colours, colours + 1});
  }

  RULE void pre_update(World& world, Piece /*self*/) const {
    for (int index = 0; world.header.frame == 0 && index < world.players(); ++index) {
      world.need<Zapper>(world.avatar(index));
    }
    if (!any_zaps(world)) return;
    // The Lua adds the one shared table once for each player.
    const int* latest = world.memory(latest_.counts).data;
    for (int& total : counts(world, kPlayerByPlayer)) total += world.players() * *latest++;
  }

  // Whether anyone was zapped in the frame before. For use in `pre_update`.
  RULE bool any_zaps(World& world) const { return world.memory(latest_.used)[0]; }

 private:
  PlayerTally latest_;
};

}  // namespace engine::allelopathic_harvest
