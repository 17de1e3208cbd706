// Coop Mining: one player can mine iron, but gold takes two who strike at about the same time.
#include "levels/registration.h"

namespace engine::coop_mining {

// Grows ore of each sort at its own rate, wherever nobody stands.
class OreGrowth : public Component {
 public:
  static constexpr const char* kName = "FixedRateRegrow";

  explicit OreGrowth(Setup& setup) : standing_(setup.layer("upperPhysical")) {
    const std::vector<std::string> sorts = setup.required("liveStates").texts();
    const std::vector<double> rates = setup.required("liveRates").numbers();
    if (sorts.size() < rates.size()) setup.refuse("has more liveRates than liveStates");
    for (size_t i = 0; i < rates.size(); ++i) {
      setup.updater({.priority = 200,
                     .states = {setup.state_argument("waitState")},
                     .probability = rates[i],
                     .task = setup.state(sorts[i])});
    }
  }

  RULE void run(World& world, Piece self, int grown) const {
    if (world.sharing_cell(self, standing_) == kNoPiece)
      world.set_state(self, static_cast<State>(grown));
  }

 private:
  LayerName standing_;
};

// What a player did in this frame, by sort of ore. A sort's number is how many miners it takes.
class MiningTracker : public Component {
 public:
  static constexpr const char* kName = "MiningTracker";
  // The rows of its table. Each player has one from `kExtractedWith` on.
  enum Row : uint8_t { kMined, kExtracted, kExtractedWith };

  explicit MiningTracker(Setup& setup)
      : players_(setup.required("numPlayers").integer(1, kLongest)),
        sorts_(setup.required("numOreTypes").integer(1, kLongest)),
        counts_(setup.reserve<int>((kExtractedWith + players_) * sorts_)),
        too_small_(setup.name("The MiningTracker has too few players or ore types")) {
    setup.avatar();
    setup.expose("playerMined", kMined, {sorts_}, Dtype::kInt32);
    setup.expose("playerExtracted", kExtracted, {sorts_}, Dtype::kInt32);
    setup.expose("coExtracted", kExtractedWith, {players_, sorts_}, Dtype::kInt32);
  }

  RULE void pre_update(World& world, Piece /*self*/) const {
    memset(world.memory(counts_).data, 0, counts_.size * sizeof(int));
  }

  RULE void read(World& world, Piece /*self*/, int row, double* out) const {
    const int size = row == kExtractedWith ? players_ * sorts_ : sorts_;
    for (int i = 0; i < size; ++i) out[i] = world.memory(counts_)[row * sorts_ + i];
  }

  RULE static void count(World& world, Piece avatar, int row, int sort) {
    const auto own = world.find<MiningTracker>(avatar);
    if (sort > own->sorts_ || row >= kExtractedWith + own->players_)
      return world.fail(own->too_small_, avatar);
    ++world.memory(own->counts_)[row * own->sorts_ + sort - 1];
  }

 private:
  static constexpr int kLongest = 256;

  int players_;
  int sorts_;
  Reserved<int> counts_;
  Name too_small_;
};

class MineBeam : public Component {
 public:
  static constexpr const char* kName = "MineBeam";
  struct Vars {
    double cooldown;
  };

  explicit MineBeam(Setup& setup)
      : trigger_(setup.control("mine")),
        period_(setup.number("cooldownTime")),
        beam_(setup.beam("mine", "beamMine", "beamMine", setup.integer("beamLength"),
                         setup.integer("beamRadius"), false)),
        deeds_{read_deed(setup, "mining", "roleRewardForMining"),
               read_deed(setup, "extraction", "roleRewardForExtracting")},
        paired_(setup.number_event("extraction_pair", {"player_a", "player_b", "ore_type"})),
        unpriced_(setup.name("A miner's role has no reward for this type of ore")) {
    setup.require(MiningTracker::kName);
    setup.raise_layer("beamMine");
    setup.paint_colour("beamMine", {255, 202, 202, 255});
    setup.expose(ReadyToShootObservation::kVariable, 0);
  }

  RULE void update(World& world, Piece self) const {
    double& cooldown = world.vars(this, self).cooldown;
    if (cooldown > 0) cooldown -= 1;
    if (world.control(self, trigger_) == 1 && readiness(world, self) >= 1) {
      cooldown = period_;
      world.fire(self, beam_);
    }
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    *out = readiness(world, self);
  }

  RULE static void struck(World& world, Piece miner, int sort) {
    world.find<MineBeam>(miner)->credit(world, miner, MiningTracker::kMined, sort);
  }

  // `team` has a bit for each player.
  RULE static void extracted(World& world, uint64_t team, int sort) {
    for (uint64_t rest = team; rest != 0; rest &= rest - 1) {
      const int player = lowest_bit(rest);
      const Piece miner = world.avatar(player);
      const auto beam = world.find<MineBeam>(miner);
      beam->credit(world, miner, MiningTracker::kExtracted, sort);
      for (uint64_t others = team ^ uint64_t{1} << player; others != 0; others &= others - 1) {
        const int partner = lowest_bit(others);
        world.emit(beam->paired_, player + 1, partner + 1, sort);
        MiningTracker::count(world, miner, MiningTracker::kExtractedWith + partner, sort);
      }
    }
  }

 private:
  struct Deed {
    Event event;
    Span<const double> wages;  // By sort.
  };

  static Deed read_deed(Setup& setup, const std::string& event, const std::string& key) {
    return {setup.number_event(event, {"player", "ore_type"}),
            setup.keep(setup.required(key).table_or_empty(setup.text("agentRole")).numbers())};
  }

  // With a period of 0 this is NaN, and the beam never fires.
  RULE double readiness(World& world, Piece self) const {
    return 1 - world.vars(this, self).cooldown / period_;
  }

  RULE void credit(World& world, Piece self, MiningTracker::Row row, int sort) const {
    const Deed& deed = deeds_[row];
    if (sort <= deed.wages.size) {
      world.reward(self, deed.wages[sort - 1]);
    } else if (world.is_paid(self)) {
      return world.fail(unpriced_, self);
    }
    world.emit(deed.event, world.number_of(self), sort);
    MiningTracker::count(world, self, row, sort);
  }

  Control trigger_;
  double period_;
  Beam beam_;
  Deed deeds_[2];
  Event paired_;
  Name unpriced_;
};

// One sort of ore. It comes out when enough players have struck it, with no long pause between.
class Ore : public Component {
 public:
  static constexpr const char* kName = "Ore";
  struct Vars {
    uint64_t team;  // A bit for each player who has struck it.
    int frames_left;
  };

  explicit Ore(Setup& setup)
      : raw_(setup.state_argument("rawState")),
        cracked_(setup.state_argument("partialState")),
        gone_(setup.state_argument("waitState")),
        beam_(setup.hit("mine")),
        team_size_(setup.positive("minNumMiners")),
        window_(setup.integer("miningWindow")) {
    if (setup.initial_state() != gone_) setup.refuse("must start in its waitState");
  }

  RULE void update(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    if (own.frames_left <= 0) return world.sleep(this, self);
    if (--own.frames_left == 0) heal(world, self);
  }

  RULE bool on_hit(World& world, Piece self, Piece miner, Hit hit) const {
    if (hit != beam_ || (world.state(self) != raw_ && world.state(self) != cracked_)) return false;
    Vars& own = world.vars(this, self);
    own = {own.team | uint64_t{1} << world.index_of(miner), window_};
    world.wake(self);
    world.set_state(self, cracked_);
    MineBeam::struck(world, miner, team_size_);
    if (count_bits(own.team) == team_size_) {
      MineBeam::extracted(world, own.team, team_size_);
      heal(world, self);
      world.set_state(self, gone_);
    }
    return true;
  }

 private:
  RULE void heal(World& world, Piece self) const {
    world.vars(this, self) = {};
    if (world.state(self) != gone_) world.set_state(self, raw_);
  }

  State raw_;
  State cracked_;
  State gone_;
  Hit beam_;
  int team_size_;
  int window_;
};

const bool kRegistered = register_level<Ore, OreGrowth, MineBeam, MiningTracker>("coop_mining");

}  // namespace engine::coop_mining
