// The reactions that a game has, and the order in which each molecule tries them.
#pragma once

#include <algorithm>

#include "grid/world.h"
#include "settings/setup.h"

namespace engine::grid_land {

struct Reaction {
  struct Need {
    Name compound;
    int count;
  };

  Name name = kNoName;
  Span<const Need> needs;
  Span<const Name> reactants;
  Span<const Name> products;  // One for each reactant.
  bool shuffles_products = false;
};

using ReactionId = uint8_t;

class ReactionAlgebra : public Component {
 public:
  static constexpr const char* kName = "ReactionAlgebra";
  static constexpr int kMostReactions = 256;
  static constexpr int kMostReactants = 64;
  struct Vars {
    int runs;
  };

  explicit ReactionAlgebra(Setup& setup) {
    setup.require_scene();
    const Value::Entries& listed = setup.required("reactions").named_entries();
    check_limit(std::ssize(listed), kMostReactions, "reactions");
    std::vector<Reaction> reactions;
    std::vector<std::vector<ReactionId>> takers;
    std::map<double, std::vector<ReactionId>> by_priority;
    for (const auto& [name, config] : listed) {
      const auto id = static_cast<ReactionId>(reactions.size());
      for (const Reaction::Need& need :
           reactions.emplace_back(read_reaction(setup, name, *config)).needs) {
        takers.resize(std::max<size_t>(takers.size(), need.compound + 1));
        takers[need.compound].push_back(id);
      }
      if (const Value* priority = config->find("priority"); is_priority(priority))
        by_priority[priority->number()].push_back(id);
    }
    reactions_ = setup.keep(reactions);

    std::vector<Span<const ReactionId>> kept(takers.size());
    for (size_t i = 0; i < kept.size(); ++i) kept[i] = setup.keep(takers[i]);
    takers_ = setup.keep(kept);

    std::vector<ReactionId> ranked;
    std::vector<int> tiers;
    for (const auto& [priority, ids] : by_priority) {
      ranked.insert(ranked.end(), ids.begin(), ids.end());
      tiers.push_back(static_cast<int>(ids.size()));
    }
    ranked_ = setup.keep(ranked);
    tiers_ = setup.keep(tiers);

    rows_each_ = (reactions_.size + ByteRow::kSize - 1) / ByteRow::kSize;
    orders_ = setup.reserve<ByteRow>(setup.objects() * rows_each_);
    runs_ = setup.reserve<Run>(setup.objects());
  }

  // Nothing else draws before the updaters, so all molecules can shuffle at once, in their order.
  RULE void update(World& world, Piece self) const {
    for (int i = 0; i < world.vars(this, self).runs; ++i) {
      const Run run = world.memory(runs_)[i];
      if (run.by_priority && tiers_.size == 1 && rows_each_ == 1) {
        world.random.shuffle_rows({&world.memory(orders_)[run.first], run.end - run.first},
                                  reactions_.size);
        continue;
      }
      for (Piece molecule = run.first; molecule < run.end; ++molecule)
        shuffle(world.random, order(world, molecule), run.by_priority);
    }
  }

  bool has_priorities() const { return ranked_.size == reactions_.size; }

  // Gives a molecule its first order. Each may do so once in an episode.
  RULE void enrol(World& world, Piece molecule, bool by_priority, bool shuffles) const {
    const Span<ReactionId> own = order(world, molecule);
    for (int i = 0; i < own.size; ++i)
      own[i] = by_priority ? ranked_[i] : static_cast<ReactionId>(i);
    if (!shuffles) return;
    const Span<Run> runs = world.memory(runs_);
    int& count = world.vars(this, kScene).runs;
    if (count == 0 || runs[count - 1].end != molecule || runs[count - 1].by_priority != by_priority)
      runs[count++] = {molecule, molecule, by_priority};
    ++runs[count - 1].end;
  }

  RULE Span<ReactionId> order(World& world, Piece molecule) const {
    return {reinterpret_cast<ReactionId*>(&world.memory(orders_)[molecule * rows_each_]),
            reactions_.size};
  }

  RULE const Reaction& reaction(ReactionId id) const { return reactions_[id]; }

  // No reaction takes a compound whose name is this or higher.
  RULE int compounds() const { return takers_.size; }
  RULE Span<const ReactionId> takers(Name compound) const {
    return compound < compounds() ? takers_[compound] : Span<const ReactionId>{};
  }

 private:
  // Molecules with consecutive numbers, which shuffle alike.
  struct Run {
    Piece first;
    Piece end;
    bool by_priority;
  };

  RULE void shuffle(Generator& random, Span<ReactionId> order, bool by_priority) const {
    if (!by_priority) return random.shuffle_from_front(order);
    for (const int size : tiers_) {
      random.shuffle_from_back(Span<ReactionId>{order.data, size});
      order.data += size;
    }
  }

  static bool is_priority(const Value* value) {
    if (value == nullptr || !value->is_number()) return false;
    const double number = value->number();
    return number >= 1 && number <= Value::kLargest && number == std::floor(number);
  }

  // One side of a reaction is a list of compounds, or else a count of each.
  static std::vector<Name> read_side(Setup& setup, const Value& side, bool is_list,
                                     std::map<Name, int>& counts) {
    std::vector<Name> compounds;
    if (is_list) {
      for (const std::string& text : side.texts())
        ++counts[compounds.emplace_back(setup.name(text))];
    } else if (std::ranges::any_of(side.entries(),
                                   [](auto& each) { return each.second->is_number(); })) {
      for (const auto& [text, count] : side.named_entries()) {
        const Name compound = setup.name(text);
        counts[compound] = count->integer(0, kMostReactants);
        compounds.insert(compounds.end(), counts[compound], compound);
      }
    }
    check_limit(std::ssize(compounds), kMostReactants, "molecules in one reaction");
    return compounds;
  }

  static Reaction read_reaction(Setup& setup, const std::string& name, const Value& config) {
    const Value* flag = config.find("fixedSwapOrder");
    const bool fixed = flag != nullptr && flag->flag();
    std::map<Name, int> taken;
    std::map<Name, int> made;
    const auto reactants = read_side(setup, config.table_or_empty("reactants"), fixed, taken);
    const auto products = read_side(setup, config.table_or_empty("products"), fixed, made);
    if (reactants.size() != products.size()) config.refuse("must have a product for each reactant");
    std::vector<Reaction::Need> needs;
    needs.reserve(taken.size());
    for (const auto& [compound, count] : taken) needs.push_back({compound, count});
    return {setup.name(name), setup.keep(needs), setup.keep(reactants), setup.keep(products),
            !fixed};
  }

  Span<const Reaction> reactions_;
  Span<const Span<const ReactionId>> takers_;  // By a compound's name.
  Span<const ReactionId> ranked_;              // By priority.
  Span<const int> tiers_;                      // How many share each priority.
  int rows_each_ = 0;
  Reserved<ByteRow> orders_;  // By piece.
  Reserved<Run> runs_;
};

}  // namespace engine::grid_land
