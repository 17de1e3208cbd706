// Allelopathic Harvest: berries ripen faster the more there are of their colour.
#include <cmath>

#include "components/graduated_sanctions.h"
#include "components/nearby_players.h"
#include "levels/allelopathic_harvest/players.h"
#include "levels/registration.h"

namespace engine::allelopathic_harvest {

// A bush's colour. It keeps the scene's counts, which change as soon as a state is queued.
class Berry : public Component {
 public:
  static constexpr const char* kName = "Berry";
  struct Vars {
    int colour;
  };

  explicit Berry(Setup& setup)
      : tracker(setup.scene<GlobalBerryTracker>()),
        first_colour_(GlobalBerryTracker::colour_argument(setup, "colorId")),
        not_unripe_(setup.name("A berry cannot ripen from the state")) {
    setup.require_once();  // Regrowth takes it that there are no more berries than objects.
    std::vector<Stages> stages(tracker->colours + 1);
    for (int colour = 1; colour <= tracker->colours; ++colour) {
      stages[colour] = {setup.state(numbered(setup.text("unripePrefix", "unripe"), colour)),
                        setup.state(numbered(setup.text("ripePrefix", "unripe"), colour))};
    }
    stages_ = setup.keep(stages);
  }

  RULE void reset(World& world, Piece self) const { colour(world, self) = first_colour_; }
  RULE void start(World& world, Piece /*self*/) const {
    ++tracker->count(world, kUnripe, first_colour_);
  }

  RULE int& colour(World& world, Piece self) const { return world.vars(this, self).colour; }
  RULE bool is_ripe(World& world, Piece self) const {
    return world.state(self) == stages_[colour(world, self)].ripe;
  }

  RULE void ripen(World& world, Piece self) const {
    const Stages& own = stages_[colour(world, self)];
    if (world.state(self) != own.unripe) world.fail(not_unripe_, self, world.state_name(self));
    world.set_state(self, own.ripe);
    count_ripened(world, self, 1);
  }

  RULE void pick(World& world, Piece self) const {
    world.set_state(self, stages_[colour(world, self)].unripe);
    count_ripened(world, self, -1);
  }

  RULE void recolour(World& world, Piece self, int to) const {
    const int from = colour(world, self);
    colour(world, self) = to;
    const BerryTable table = is_ripe(world, self) ? kRipe : kUnripe;
    ++tracker->count(world, table, to);
    --tracker->count(world, table, from);
  }

  const GlobalBerryTracker* tracker;

 private:
  struct Stages {
    State unripe;
    State ripe;
  };

  RULE void count_ripened(World& world, Piece self, int change) const {
    tracker->count(world, kRipe, colour(world, self)) += change;
    tracker->count(world, kUnripe, colour(world, self)) -= change;
  }

  int first_colour_;
  Name not_unripe_;
  Span<const Stages> stages_;  // By colour.
};

// Gives a bush a chance to ripen in every frame, once it has been left alone for a while.
class Regrowth : public Component {
 public:
  static constexpr const char* kName = "Regrowth";
  struct Vars {
    int first_chance;  // A tick.
  };

  explicit Regrowth(Setup& setup)
      : pause_(static_cast<int>(std::ceil(
            larger(smaller(setup.number("minimumTimeToRipen", 5), 1.0 * Value::kLargest), 0.0)))),
        base_rate_(setup.number("baseRate", 0.0000025)),
        cubic_rate_(setup.number("cubicRate", 0.000009)),
        linear_(setup.flag("linearGrowth", false)) {
    setup.require(Berry::kName);
    double best = 0;
    for (int berries = 0; berries <= setup.objects(); ++berries)
      best = larger(chance(berries), best);
    if (best < 0.5) last_lucky_ = static_cast<uint64_t>(best * 0x1p64);
  }

  RULE void on_state(World& world, Piece self, State /*before*/) const { restart(world, self); }
  RULE void restart(World& world, Piece self) const {
    world.vars(this, self).first_chance = larger(world.header.tick, 1) + pause_ - 1;
  }

  RULE void update(World& world, Piece self) const {
    if (world.header.tick < world.vars(this, self).first_chance) return;
    if (const uint64_t word = world.random.bits(); word <= last_lucky_) [[unlikely]] {
      try_to_ripen(world, self, Generator::fraction(word));
    }
  }

 private:
  RULE double chance(double berries) const {
    const double linear = berries * base_rate_;
    return linear_ ? linear : linear + berries * berries * berries * base_rate_ * cubic_rate_;
  }

  [[gnu::noinline]] RULE void try_to_ripen(World& world, Piece self, double draw) const {
    const auto berry = world.find<Berry>(self);
    const int alike = berry->tracker->berries(world, berry.vars->colour);
    if (draw < chance(alike) && !berry->is_ripe(world, self)) berry->ripen(world, self);
  }

  int pause_;
  double base_rate_;
  double cubic_rate_;
  bool linear_;
  uint64_t last_lucky_ = UINT64_MAX;  // No higher word wins, however many berries there are.
};

// A player eats once from a bush that it stands on, however often that ripens.
class Edible : public Component {
 public:
  static constexpr const char* kName = "Edible";
  struct Vars {
    bool visited;
  };

  explicit Edible(Setup& setup)
      : fades_colour_(setup.flag("eatingSetsColorToNewborn", false)),
        ate_(setup.number_event("eating", {"player_index", "berry_color"})) {
    setup.require(Berry::kName);
  }

  RULE void on_enter(World& world, Piece self, Piece other, Name contact) const {
    bool& visited = world.vars(this, self).visited;
    const auto berry = world.find<Berry>(self);
    if (contact != kAvatarContact || visited || !berry->is_ripe(world, self)) return;
    visited = true;
    const auto taste = world.need<Taste>(other);
    if (!taste) return;
    world.reward(other, taste->reward_for(world.state_name(self)));
    berry->pick(world, self);
    if (fades_colour_) {
      if (const auto wearer = world.need<ColorZapper>(other)) wearer->ate(world, other);
    }
    ++berry->tracker->count(world, kEatenByPlayer, berry.vars->colour, world.number_of(other));
    world.emit(ate_, world.number_of(other), berry.vars->colour);
  }

  RULE void on_exit(World& world, Piece self, Piece /*other*/, Name /*contact*/) const {
    world.vars(this, self).visited = false;
  }

 private:
  bool fades_colour_;
  Event ate_;
};

// The first planting beam of a frame gives an unripe bush its colour.
class Coloring : public Component {
 public:
  static constexpr const char* kName = "Coloring";
  struct Vars {
    int hit_at;
  };

  explicit Coloring(Setup& setup)
      : always_dyes_(setup.flag("anyUnripeColoringColorsAvatar", false)),
        replanted_(
            setup.number_event("replanting", {"player_index", "source_berry", "target_berry"})) {
    setup.require(Berry::kName);
    setup.text("ripePrefix", "ripe");  // The Lua takes it, and does nothing with it.
    std::vector<Seed> seeds(GlobalBerryTracker::colour_argument(setup, "numColors"));
    for (int colour = 0; Seed& seed : seeds) {
      ++colour;
      seed = {colour, setup.hit(numbered(setup.text("hitPrefix", "fire"), colour)),
              setup.state(numbered(setup.text("unripePrefix", "unripe"), colour)),
              setup.name(numbered(setup.text("coloredPlayerPrefix", "coloredPlayer"), colour))};
    }
    seeds_ = setup.keep(seeds);
  }

  RULE bool on_hit(World& world, Piece self, Piece shooter, Hit hit) const {
    for (const Seed& seed : seeds_) {
      if (seed.hit != hit) continue;
      int& hit_at = world.vars(this, self).hit_at;
      if (hit_at != world.header.tick) sow(world, self, shooter, seed);
      hit_at = world.header.tick;
      return true;
    }
    return false;
  }

 private:
  struct Seed {
    int colour;
    Hit hit;
    State bush;
    Name player_look;
  };

  RULE void sow(World& world, Piece self, Piece player, const Seed& seed) const {
    const auto berry = world.find<Berry>(self);
    if (berry->is_ripe(world, self)) return;
    const auto wearer = world.need<ColorZapper>(player);
    if (!wearer) return;
    const int old_colour = berry.vars->colour;
    if (seed.colour != old_colour) {
      berry->recolour(world, self, seed.colour);
      world.set_state(self, seed.bush);
      if (const auto regrowth = world.need<Regrowth>(self)) regrowth->restart(world, self);
      if (const auto wage = world.find<RewardForColoring>(player)) {
        wage->planted(world, player, seed.colour, self);
      }
      world.emit(replanted_, world.number_of(player), old_colour, seed.colour);
      const auto note = [&](BerryTable table, int column) {
        ++berry->tracker->count(world, table, seed.colour, column);
      };
      note(kPlantedByPlayer, world.number_of(player));
      note(kPlantedByColour, ColorZapper::place(*wearer.vars, seeds_.size));
      if (const auto taste = world.need<Taste>(player)) note(kPlantedByTaste, taste->favourite);
    }
    if (always_dyes_ || seed.colour != old_colour) {
      wearer->planted(world, player, seed.colour, seed.player_look);
    }
  }

  bool always_dyes_;
  Event replanted_;
  Span<const Seed> seeds_;
};

const bool kRegistered =
    register_level<Regrowth, ColorZapper, Zapper, GraduatedSanctionsMarking, Taste, Edible,
                   Coloring, Berry, RewardForColoring, RewardForZapping, GlobalBerryTracker,
                   GlobalZapTracker, AvatarIdsInViewObservation, AvatarIdsInRangeToZapObservation>(
        "allelopathic_harvest");

}  // namespace engine::allelopathic_harvest
