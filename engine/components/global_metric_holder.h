// Tables in the scene that count what happened in one frame.
#pragma once

#include "components/observers.h"

namespace engine {

// How often each player (a column) did something to each other (a row).
// If the scene has no such table, it is empty and counts nothing.
struct PlayerTally {
  Reserved<int> counts;
  Reserved<bool> used;  // Whether any count is not zero.

  RULE void add(World& world, Piece target, Piece source) const {
    if (counts.size == 0) return;
    ++world.memory(counts)[world.index_of(target) * world.players() + world.index_of(source)];
    world.memory(used)[0] = true;
  }
};

class GlobalMetricHolder : public Component {
 public:
  static constexpr const char* kName = "GlobalMetricHolder";

  explicit GlobalMetricHolder(Setup& setup) {
    std::vector<Table> tables;
    for (const Value* metric : setup.required("metrics").list()) {
      const std::string& variable = metric->at("variable").text();
      const Name name = setup.name(variable);
      for (const Table& earlier : tables) {
        if (earlier.name == name) metric->refuse("repeats the variable '" + variable + "'");
      }
      const Value& type = metric->at("type");
      if (!type.text().starts_with("tensor.")) type.refuse("must name a type of tensor");
      const Shape shape = read_shape(*metric);
      long long size = 1;
      for (const int length : shape) {
        check_limit(size *= length, kMostCounts, "or more values in one metric");
      }
      if (shape.empty() || size == 0) metric->refuse("must have a shape with no length of 0");
      setup.expose(variable, static_cast<int>(tables.size()), shape, read_dtype(type));
      tables.push_back({name,
                        read_dtype(type),
                        shape == Shape{setup.players(), setup.players()},
                        {setup.reserve<int>(static_cast<int>(size)), setup.reserve<bool>(1)}});
    }
    tables_ = setup.keep(tables);
  }

  // The scene's table of that name. Its type must be `dtype`, if that is given.
  static PlayerTally between_players(Setup& setup, const std::string& variable,
                                     std::optional<Dtype> dtype = {}) {
    const auto* holder = setup.find_in_scene<GlobalMetricHolder>();
    if (holder == nullptr) return {};
    for (const Table& table : holder->tables_) {
      if (table.name != setup.name(variable)) continue;
      if (!table.by_players) setup.refuse("needs a row and a column a player in " + variable);
      if (dtype && table.dtype != *dtype) setup.refuse("needs another type for " + variable);
      return table.tally;
    }
    return {};
  }

  RULE void update(World& world, Piece /*self*/) const {
    for (const Table& table : tables_) {
      bool& used = world.memory(table.tally.used)[0];
      if (!used) continue;
      for (int& count : world.memory(table.tally.counts)) count = 0;
      used = false;
    }
  }

  RULE void read(World& world, Piece /*self*/, int table, double* out) const {
    for (const int count : world.memory(tables_[table].tally.counts)) *out++ = count;
  }

 private:
  static constexpr int kMostCounts = 1 << 16;

  struct Table {
    Name name;
    Dtype dtype;
    bool by_players;
    PlayerTally tally;
  };

  Span<const Table> tables_;
};

}  // namespace engine
