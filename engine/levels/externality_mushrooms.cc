// Externality Mushrooms: what one player eats pays itself, the others, or all.
#include "components/edible.h"
#include "components/fragile.h"
#include "components/graduated_sanctions.h"
#include "grid/piece_set.h"
#include "levels/registration.h"

namespace engine::externality_mushrooms {

// The Lua knows these four by the names of their states.
enum Species : uint8_t { kSelfish, kShared, kSelfless, kHarmful, kSpecies };

constexpr const char* kSpeciesStates[kSpecies] = {
    "fullInternalityZeroExternality", "halfInternalityHalfExternality",
    "zeroInternalityFullExternality", "negativeInternalityNegativeExternality"};

// Which species a player ate, or destroyed, in this frame.
class Cumulants : public Component {
 public:
  static constexpr const char* kName = "Cumulants";
  enum Deed : uint8_t { kAte = 0, kDestroyed = kSpecies };
  struct Vars {
    bool happened[2 * kSpecies];
  };

  explicit Cumulants(Setup& setup) {
    for (int species = 0; const std::string tag : {"fize", "hihe", "zife", "nine"}) {
      setup.expose("ate_mushroom_" + tag, kAte + species);
      setup.expose("destroyed_mushroom_" + tag, kDestroyed + species);
      names_[species] = setup.name(kSpeciesStates[species]);
      ++species;
    }
    setup.updater({.priority = 900});
  }

  RULE void run(World& world, Piece self, int /*task*/) const { world.vars(this, self) = {}; }
  RULE void read(World& world, Piece self, int variable, double* out) const {
    *out = world.vars(this, self).happened[variable] ? 1 : 0;
  }

  RULE static void note(World& world, Piece avatar, Deed deed, Piece mushroom) {
    const auto flags = world.need<Cumulants>(avatar);
    for (int species = 0; flags && species < kSpecies; ++species) {
      if (flags->names_[species] == world.state_name(mushroom)) {
        flags.vars->happened[deed + species] = true;
      }
    }
  }

 private:
  Name names_[kSpecies] = {};
};

// Keeps the set of bare spots, and sows spores on them.
class MushroomRegrowth : public Component {
 public:
  static constexpr const char* kName = "MushroomRegrowth";
  struct Vars {
    int spots;
    int tally;  // The Lua's count of bare spots. It also falls for those that were never bare.
  };

  explicit MushroomRegrowth(Setup& setup)
      : least_tally_(setup.number("minPotentialMushrooms", 10)),
        player_layer_(setup.layer("upperPhysical")),
        bare_(setup),
        cleared_(setup),
        grown_(setup),
        tokens_(setup.reserve<Token>(setup.objects())) {
    setup.require_scene();
    for (int species = 0; species < kSpecies; ++species) {
      const Value& chances =
          setup.required("mushroomsToProbabilities").table_or_empty(kSpeciesStates[species]);
      std::vector<Offspring> offspring;
      for (const auto& [state, chance] : chances.entries()) {
        offspring.push_back({setup.name(state), chance->number()});
      }
      offspring_[species] = setup.keep(offspring);
    }
    setup.updater({.priority = 500});
  }

  // The set learns of this in the next frame.
  RULE void report(World& world, Piece spot, bool bare) const {
    (bare ? cleared_ : grown_).put(world, spot, true);
  }

  // In the Lua each spot does this for itself. Their order has no effect, but it is drawn.
  RULE void run(World& world, Piece self, int /*task*/) const {
    Vars& own = world.vars(this, self);
    world.random.shuffle(Span<Token>{world.memory(tokens_).data, own.spots});
    grown_.drain(world, [&](Piece spot) {
      if (!cleared_.has(world, spot)) --own.tally;
      bare_.put(world, spot, false);
    });
    cleared_.drain(world, [&](Piece spot) {
      ++own.tally;
      bare_.put(world, spot, true);
    });
  }

  RULE void sow(World& world, Species parent) const {
    if (world.vars(this, kScene).tally < least_tally_) return;
    for (const Offspring& child : offspring_[parent]) {
      if (!world.random.chance(child.chance)) continue;
      const Piece spot = bare_.draw(world);
      if (spot != kNoPiece && world.sharing_cell(spot, player_layer_) == kNoPiece) {
        world.set_state_named(spot, child.state);
      }
    }
  }

 private:
  struct Offspring {
    Name state;
    double chance;
  };

  // Shuffling these makes the draws and moves nothing.
  struct Token {};

  double least_tally_;
  LayerName player_layer_;
  PieceSet bare_;
  PieceSet cleared_;  // These two since it last ran.
  PieceSet grown_;
  Reserved<Token> tokens_;
  Span<const Offspring> offspring_[kSpecies];
};

// A spot on which mushrooms can grow.
class MushroomGrowable : public Component {
 public:
  static constexpr const char* kName = "MushroomGrowable";

  explicit MushroomGrowable(Setup& setup)
      : bare_(setup.state("wait")), regrowth_(setup.scene<MushroomRegrowth>()) {}

  RULE void start(World& world, Piece self) const {
    // An object with two of these is still one spot.
    if (world.find<MushroomGrowable>(self).rules == this) ++world.vars(regrowth_, kScene).spots;
  }

  RULE void on_state(World& world, Piece self, State /*before*/) const {
    regrowth_->report(world, self, world.state(self) == bare_);
  }

 private:
  State bare_;
  const MushroomRegrowth* regrowth_;
};

class MushroomEating : public Component {
 public:
  static constexpr const char* kName = "MushroomEating";

  explicit MushroomEating(Setup& setup)
      : eaten_(setup.state(setup.text("waitState", "wait"))),
        bare_(setup.name("wait")),
        regrowth_(setup.scene<MushroomRegrowth>()),
        ate_(setup.event("eating_mushroom",
                         {"dict", "player_index", number_part(), "mushroom_type", text_part()})) {
    std::vector<Meal> meals;
    for (const Value* state : setup.required("liveStates").list()) {
      meals.push_back(read_meal(setup, *state));
    }
    meals_ = setup.keep(meals);
  }

  RULE void on_enter(World& world, Piece self, Piece other, Name contact) const {
    if (contact != kAvatarContact) return;
    for (const Meal& meal : meals_) {
      if (meal.state == world.state(self)) return eat(world, self, other, meal);
    }
  }

 private:
  static constexpr int kMostSpores = 1000;

  struct Meal {
    State state;
    Species species;
    double share;  // For each player that it pays.
    int spores;
    int digestion;
    Group victims = 0;
    double toll = 0;  // The chance that each victim dies. It is negative if there are none.
    Binomial deaths = {};
  };

  static Meal read_meal(Setup& setup, const Value& state) {
    const std::string& text = state.text();
    int species = 0;
    while (species < kSpecies && text != kSpeciesStates[species]) ++species;
    if (species == kSpecies) state.refuse("must be one of the four kinds of mushroom");
    const int sharers = species == kSelfish ? 1 : setup.players() - (species == kSelfless ? 1 : 0);
    Meal meal{setup.state(text), static_cast<Species>(species),
              setup.required("totalReward").at(text).number() / larger(sharers, 1),
              setup.required("numSporesReleasedWhenEaten").at(text).integer(0, kMostSpores),
              setup.required("digestionTimes").at(text).integer()};
    const Value* blight = setup.required("destroyOnEating").find(text);
    meal.toll = blight == nullptr ? -1 : larger(blight->at("percentToDestroy").number(), 0.0);
    if (blight != nullptr) meal.victims = setup.group(blight->at("typeToDestroy").text());
    if (meal.toll > 0 && meal.toll < 1) meal.deaths = Binomial(meal.toll);
    return meal;
  }

  RULE void eat(World& world, Piece self, Piece eater, const Meal& meal) const {
    const int number = world.number_of(eater);
    if (!world.is_avatar(eater)) return;
    world.emit(ate_, number, world.state_name(self));
    for (int index = 0; index < world.players(); ++index) {
      const Piece avatar = world.avatar(index);
      if (meal.species != (avatar == eater ? kSelfless : kSelfish))
        world.reward(avatar, meal.share);
    }
    for (int spore = 0; spore < meal.spores; ++spore) regrowth_->sow(world, meal.species);
    if (meal.toll >= 0 && world.declared(meal.victims, self) && meal.toll > 0) {
      const Span<Piece> all = world.members(meal.victims);
      const int dead = meal.toll < 1 ? meal.deaths.draw(world.random, all.size) : all.size;
      for (const Piece victim : world.random.sample(all, dead))
        world.set_state_named(victim, bare_);
    }
    Avatar::freeze(world, eater, meal.digestion);
    world.set_state(self, eaten_);
    Cumulants::note(world, eater, Cumulants::kAte, self);
  }

  State eaten_;
  Name bare_;
  const MushroomRegrowth* regrowth_;
  Event ate_;
  Span<const Meal> meals_;
};

struct Destroyable : Fragile {
  explicit Destroyable(Setup& setup) : Fragile(setup, "zapHit") {}

  RULE bool on_hit(World& world, Piece self, Piece shooter, Hit hit) const {
    return take_hit(world, self, hit,
                    [&] { Cumulants::note(world, shooter, Cumulants::kDestroyed, self); });
  }
};

class Perishable : public Component {
 public:
  static constexpr const char* kName = "Perishable";

  explicit Perishable(Setup& setup) : gone_(setup.state_argument("waitState")) {
    for (const auto& [state, delay] : setup.required("delayPerState").entries()) {
      setup.updater({.priority = 3, .states = {setup.state(state)}, .min_age = read_delay(*delay)});
    }
  }

  RULE void run(World& world, Piece self, int /*task*/) const { world.set_state(self, gone_); }

 private:
  State gone_;
};

const bool kRegistered =
    register_level<Perishable, Zapper, GraduatedSanctionsMarking, Cumulants, MushroomEating,
                   MushroomGrowable, MushroomRegrowth, Destroyable, Edible>(
        "externality_mushrooms");

}  // namespace engine::externality_mushrooms
