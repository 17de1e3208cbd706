// A molecule, on the ground or in a vesicle. Its state is named after its compound.
#pragma once

#include "grid/area.h"
#include "levels/grid_land/algebra.h"

namespace engine::grid_land {

// Counts and reports the reactions.
class GlobalMetricTracker : public Component {
 public:
  static constexpr const char* kName = "GlobalMetricTracker";
  struct Vars {
    double reactions;
  };

  explicit GlobalMetricTracker(Setup& setup)
      : reacted_(setup.event("reaction", {"dict", "name", text_part()})) {
    setup.expose("numActualReactions", 0);
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    *out = world.vars(this, self).reactions;
  }

  RULE void report(World& world, Name reaction) const {
    world.vars(this, kScene).reactions += 1;
    world.emit(reacted_, reaction);
  }

 private:
  Event reacted_;
};

// Where a molecule looks for others to react with.
class Surroundings : public Component {
 public:
  static constexpr const char* kName = "Cell";

  explicit Surroundings(Setup& setup) : first_state_(setup.states()[0]) {
    setup.number("numCellStates");
    setup.required("statesToProperties").entries();
    const Area usual = read_area(setup, setup.required("radius"), setup.optional("queryType"));
    const Value& special = setup.table("stateSpecificQueryConfig");
    std::vector<Area> areas;
    for (const State state : setup.states()) {
      const Value* own = special.find(setup.state_text(state));
      areas.push_back(own == nullptr ? usual
                                     : read_area(setup, own->at("radius"), &own->at("queryType")));
    }
    areas_ = setup.keep(areas);

    const std::vector<std::string> texts = setup.required("interactionLayers").texts();
    std::vector<LayerName> layers;
    for (const std::string& text : texts) {
      if (std::ranges::count(texts, text) > 1) setup.refuse("lists a layer twice");
      layers.push_back(setup.layer(text));
    }
    layers_ = setup.keep(layers);
  }

  // Visits the pieces around it, and itself, layer by layer.
  template <class Visit>
  RULE void each(const World& world, Piece self, Visit visit) const {
    for (const LayerName layer : layers_)
      area(world, self).each(world, world.position(self), layer, visit);
  }

  // Returns the oldest wanted piece on the first layer that has one.
  template <class Wanted>
  RULE Piece first(const World& world, Piece self, Wanted wanted) const {
    Piece oldest = kNoPiece;
    for (int i = 0; oldest == kNoPiece && i < layers_.size; ++i) {
      area(world, self).each(world, world.position(self), layers_[i], [&](Piece found) {
        if (found < oldest && wanted(found)) oldest = found;
      });
    }
    return oldest;
  }

 private:
  static Area read_area(Setup& setup, const Value& radius, const Value* shape) {
    if (radius.number() < 0) radius.refuse("must not be negative");
    if (shape == nullptr || shape->text() == "disc") return Area::disc(setup, radius.number());
    if (shape->text() != "diamond") shape->refuse("must be 'disc' or 'diamond'");
    return Area::diamond(setup, radius.number());
  }

  RULE const Area& area(const World& world, Piece self) const {
    return areas_[world.state(self) - first_state_];
  }

  State first_state_;
  Span<const Area> areas_;  // By state.
  Span<const LayerName> layers_;
};

// A molecule that reacts flashes for a frame, and then becomes its product.
class Product : public Component {
 public:
  static constexpr const char* kName = "Product";
  struct Vars {
    Name product;  // These three are of its latest reaction.
    Name reaction;
    Name reactant;
    bool reacting;
    bool just_made;
  };

  explicit Product(Setup& setup)
      : is_reactant(setup.has("Reactant")),
        flash_(setup.state("activated")),
        aimless_(setup.name("A molecule is activated, but not by a reaction")) {}

  RULE void update(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    own.just_made = world.state(self) == flash_;
    if (!own.just_made) {
      world.sleep(this, self);
    } else if (own.reacting) {
      world.set_state_named(self, own.product);
    } else {
      world.fail(aimless_, self);
    }
    own.reacting = false;
  }

  RULE void on_state(World& world, Piece self, State /*before*/) const {
    if (world.state(self) == flash_) world.wake(self);
  }

  RULE bool busy(const World& world, Piece self) const {
    return world.vars(this, self).reacting || world.state(self) == flash_;
  }

  RULE void react(World& world, Piece self, Name reaction, Name product) const {
    Vars& own = world.vars(this, self);
    own = {product, reaction, world.state_name(self), true, own.just_made};
    world.set_state(self, flash_);
    world.wake(self);
  }

  bool is_reactant;  // Asking this is quicker than finding the other component.

 private:
  State flash_;
  Name aimless_;
};

// Now and then starts the first reaction, in its own order, for which it has the neighbours.
class Reactant : public Component {
 public:
  static constexpr const char* kName = "Reactant";

  explicit Reactant(Setup& setup)
      : shuffles_(setup.flag("shuffleReactionCheckOrder", true)),
        by_priority_(setup.flag("priorityMode", false)),
        algebra_(setup.scene<ReactionAlgebra>()),
        tracker_(setup.scene<GlobalMetricTracker>()),
        at_hand_(setup.reserve<int>(algebra_->compounds())) {
    setup.require_once();
    setup.require(Surroundings::kName);
    if (by_priority_ && !algebra_->has_priorities())
      setup.refuse("needs a positive whole priority for each reaction");
    for (const auto& [group, rate] : setup.required("reactivities").named_entries()) {
      setup.updater({.priority = 10, .probability = rate->number(), .min_age = 1, .group = group});
    }
  }

  RULE void reset(World& world, Piece self) const {
    algebra_->enrol(world, self, by_priority_, shuffles_);
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    const Surroundings& around = *world.find<Surroundings>(self).rules;
    const Span<int> at_hand = world.memory(at_hand_);
    memset(at_hand.data, 0, at_hand.size * sizeof(int));
    around.each(world, self, [&](Piece other) {
      const Name compound = world.state_name(other);
      if (is_free(world, other) && compound < at_hand.size) ++at_hand[compound];
    });
    if (const Reaction* reaction = choose(world, self, at_hand))
      begin(world, self, around, *reaction);
  }

 private:
  RULE static bool is_free(World& world, Piece molecule) {
    const auto product = world.need<Product>(molecule);
    if (!product || product->busy(world, molecule)) return false;
    if (!product->is_reactant) world.need<Reactant>(molecule);  // Reports the fault.
    return product->is_reactant;
  }

  RULE const Reaction* choose(World& world, Piece self, Span<int> at_hand) const {
    const Reaction* chosen = nullptr;
    int earliest = ReactionAlgebra::kMostReactions;
    for (const ReactionId id : algebra_->takers(world.state_name(self))) {
      const Reaction& reaction = algebra_->reaction(id);
      bool possible = true;
      for (const Reaction::Need& need : reaction.needs)
        possible &= at_hand[need.compound] >= need.count;
      if (!possible) continue;
      const Span<ReactionId> order = algebra_->order(world, self);
      int place = 0;
      while (order[place] != id) ++place;
      if (place < earliest) chosen = &reaction;
      earliest = smaller(earliest, place);
    }
    return chosen;
  }

  // The molecule itself need not be among those that react.
  RULE void begin(World& world, Piece self, const Surroundings& around,
                  const Reaction& reaction) const {
    tracker_->report(world, reaction.name);
    Name products[ReactionAlgebra::kMostReactants];
    const int count = reaction.products.size;
    for (int i = 0; i < count; ++i) products[i] = reaction.products[i];
    if (reaction.shuffles_products) world.random.shuffle_from_front(Span<Name>{products, count});
    for (int i = 0; i < count; ++i) {
      const Piece molecule = around.first(world, self, [&](Piece other) {
        return world.state_name(other) == reaction.reactants[i] && is_free(world, other);
      });
      world.find<Product>(molecule)->react(world, molecule, reaction.name, products[i]);
    }
  }

  bool shuffles_;
  bool by_priority_;
  const ReactionAlgebra* algebra_;
  const GlobalMetricTracker* tracker_;
  Reserved<int> at_hand_;  // Scratch: how many free neighbours are of each compound.
};

}  // namespace engine::grid_land
