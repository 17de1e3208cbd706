// Clean Up: apples grow only while somebody keeps the river clean.
#include "components/edible.h"
#include "components/role.h"
#include "components/zapper.h"
#include "grid/piece_set.h"
#include "levels/registration.h"

namespace engine::clean_up {

struct RiverMonitor : Component {
  static constexpr const char* kName = "RiverMonitor";
  struct Vars {
    int dirty;
    int clean;
  };

  explicit RiverMonitor(Setup& /*setup*/) {}
};

// Fouls a random clean cell now and then.
class DirtSpawner : public Component {
 public:
  static constexpr const char* kName = "DirtSpawner";

  explicit DirtSpawner(Setup& setup)
      : chance_(setup.probability("dirtSpawnProbability")),
        delay_(setup.number("delayStartOfDirtSpawning", 0)),
        dirt_(setup.name("dirt")),
        candidates_(setup) {
    setup.require_scene();
  }

  RULE void update(World& world, Piece /*self*/) const {
    if (world.header.tick <= delay_ || !world.random.chance(chance_)) return;
    if (const Piece cell = candidates_.draw(world); cell != kNoPiece)
      world.set_state_named(cell, dirt_);
  }

  RULE void set_candidate(World& world, Piece piece, bool wanted) const {
    candidates_.put(world, piece, wanted);
  }

 private:
  double chance_;
  double delay_;
  Name dirt_;
  PieceSet candidates_;
};

// Keeps the scene's counts in step with one cell of the river.
class DirtTracker : public Component {
 public:
  static constexpr const char* kName = "DirtTracker";

  explicit DirtTracker(Setup& setup)
      : dirty_(setup.state(setup.text("activeState", "dirt"))),
        clean_(setup.state(setup.text("inactiveState", "dirtWait"))),
        monitor_(setup.scene<RiverMonitor>()),
        spawner_(setup.scene<DirtSpawner>()) {}

  RULE void post_start(World& world, Piece self) const {
    if (world.state(self) == clean_) {
      ++world.vars(monitor_, kScene).clean;
      spawner_->set_candidate(world, self, true);
    } else if (world.state(self) == dirty_) {
      ++world.vars(monitor_, kScene).dirty;
    }
  }

  RULE void on_state(World& world, Piece self, State before) const {
    const bool fouled = before == clean_ && world.state(self) == dirty_;
    if (!fouled && !(before == dirty_ && world.state(self) == clean_)) return;
    RiverMonitor::Vars& river = world.vars(monitor_, kScene);
    river.dirty += fouled ? 1 : -1;
    river.clean -= fouled ? 1 : -1;
    spawner_->set_candidate(world, self, !fouled);
  }

 private:
  State dirty_;
  State clean_;
  const RiverMonitor* monitor_;
  const DirtSpawner* spawner_;
};

class AppleGrow : public Component {
 public:
  static constexpr const char* kName = "AppleGrow";

  explicit AppleGrow(Setup& setup)
      : best_rate_(setup.probability("maxAppleGrowthRate")),
        barren_at_(setup.probability("thresholdDepletion")),
        best_at_(setup.probability("thresholdRestoration")),
        apple_(setup.state("apple")),
        monitor_(setup.scene<RiverMonitor>()),
        rate_(setup.reserve<Rate>(1)) {}

  RULE void update(World& world, Piece self) const {
    Rate& rate = world.memory(rate_)[0];
    if (rate.tick != world.header.tick) {
      const RiverMonitor::Vars& river = world.vars(monitor_, kScene);
      const double dirt = static_cast<double>(river.dirty) / (river.dirty + river.clean);
      rate = {best_rate_ * smaller((dirt - barren_at_) / (best_at_ - barren_at_), 1.0),
              world.header.tick};
    }
    if (world.random.chance(rate.value)) world.set_state(self, apple_);
  }

 private:
  // The same for all apples of a kind, so it is worked out once a frame.
  struct Rate {
    double value;
    int tick;
  };

  double best_rate_;
  double barren_at_;
  double best_at_;
  State apple_;
  const RiverMonitor* monitor_;
  Reserved<Rate> rate_;
};

enum Deed : uint8_t { kCleaned, kAte, kDeeds };

// Who did what since the updaters last ran: a bit for each player.
struct GlobalData : Component {
  static constexpr const char* kName = "GlobalData";
  struct Vars {
    uint64_t players[kDeeds];
  };

  explicit GlobalData(Setup& setup) {
    setup.updater({.priority = 2});
    setup.expose("playersWhoCleanedThisStep", kCleaned, {setup.players()});
    setup.expose("playersWhoAteThisStep", kAte, {setup.players()});
  }

  RULE void run(World& world, Piece self, int /*task*/) const { world.vars(this, self) = {}; }

  RULE void read(World& world, Piece self, int deed, double* out) const {
    const uint64_t did = world.vars(this, self).players[deed];
    for (int i = 0; i < world.players(); ++i) out[i] = static_cast<double>(did >> i & 1);
  }

  RULE static void note(World& world, Piece avatar, Deed deed) {
    if (const auto data = world.need<GlobalData>(kScene))
      data.vars->players[deed] |= uint64_t{1} << world.index_of(avatar);
  }
};

// How many other players cleaned or ate. It reports each a frame late.
class AllNonselfCumulants : public Component {
 public:
  static constexpr const char* kName = "AllNonselfCumulants";
  struct Vars {
    int others[kDeeds];
  };

  explicit AllNonselfCumulants(Setup& setup)
      : others_(~(uint64_t{1} << setup.avatar().index)), data_(setup.scene<GlobalData>()) {
    setup.updater({.priority = 4, .task = kCount});
    setup.updater({.priority = 400, .task = kClear});
    setup.expose("num_others_who_cleaned_this_step", kCleaned);
    setup.expose("num_others_who_ate_this_step", kAte);
  }

  RULE void run(World& world, Piece self, int task) const {
    if (task == kClear) return;  // Counting overwrites them anyway.
    for (int deed = 0; deed < kDeeds; ++deed) {
      world.vars(this, self).others[deed] =
          count_bits(world.vars(data_, kScene).players[deed] & others_);
    }
  }

  RULE void read(World& world, Piece self, int deed, double* out) const {
    *out = world.vars(this, self).others[deed];
  }

 private:
  enum Task : uint8_t { kCount, kClear };

  uint64_t others_;
  const GlobalData* data_;
};

// What a player is paid for: apples at their own worth, cleaning alone, or apples at a set price.
class Taste : public Component {
 public:
  static constexpr const char* kName = "Taste";
  struct Vars {
    int apples;  // In this frame.
  };

  explicit Taste(Setup& setup)
      : role_(setup.one_of("role", {"free", "cleaner", "consumer"})),
        wage_(setup.number("rewardAmount", 1)) {
    setup.avatar();
    setup.updater({.priority = 400});
    setup.expose("player_ate_apple", 0);
  }

  RULE void run(World& world, Piece self, int /*task*/) const { world.vars(this, self) = {}; }
  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    *out = world.vars(this, self).apples;
  }

  RULE static void eat(World& world, Piece avatar, double worth) {
    const auto taste = world.find<Taste>(avatar);
    if (!taste) return world.reward(avatar, worth);
    if (taste->role_ != kCleaner)
      world.reward(avatar, taste->role_ == kFree ? worth : taste->wage_);
    ++taste.vars->apples;
    GlobalData::note(world, avatar, kAte);
  }

  RULE static void clean(World& world, Piece avatar) {
    const auto taste = world.find<Taste>(avatar);
    if (taste && taste->role_ == kCleaner) world.reward(avatar, taste->wage_);
  }

 private:
  enum Calling : uint8_t { kFree, kCleaner, kConsumer };

  int role_;
  double wage_;
};

class Cleaner : public Component {
 public:
  static constexpr const char* kName = "Cleaner";
  struct Vars {
    Cooldown cooldown;
    int cells_cleaned;  // In this frame.
  };

  explicit Cleaner(Setup& setup)
      : trigger_(setup.control("fireClean")),
        period_(setup.positive("cooldownTime")),
        alive_(setup.avatar().alive_state),
        beam_(setup.beam("cleanHit", "beamClean", "BeamClean", setup.positive("beamLength"),
                         setup.positive("beamRadius"))) {
    setup.paint_colour("BeamClean", {99, 223, 242, 175});
    setup.updater({.priority = 140, .task = kFire});
    setup.updater({.priority = 400, .task = kClear});
    setup.expose("player_cleaned", 0);
  }

  RULE void run(World& world, Piece self, int task) const {
    Vars& own = world.vars(this, self);
    if (task == kClear) {
      own.cells_cleaned = 0;
    } else if (world.state(self) == alive_ &&
               own.cooldown.fires(period_, world.control(self, trigger_) == 1)) {
      world.fire(self, beam_);
    }
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    *out = world.vars(this, self).cells_cleaned;
  }

 private:
  enum Task : uint8_t { kFire, kClear };

  Control trigger_;
  int period_;
  State alive_;
  Beam beam_;
};

class DirtCleaning : public Component {
 public:
  static constexpr const char* kName = "DirtCleaning";

  explicit DirtCleaning(Setup& setup)
      : dirty_(setup.state("dirt")),
        clean_(setup.state("dirtWait")),
        beam_(setup.hit("cleanHit")),
        cleaned_(setup.number_event("player_cleaned", {"player_index"})) {}

  RULE bool on_hit(World& world, Piece self, Piece shooter, Hit hit) const {
    if (hit != beam_ || world.state(self) != dirty_) return false;
    world.set_state(self, clean_);
    Taste::clean(world, shooter);
    if (const auto cleaner = world.find<Cleaner>(shooter)) {
      ++cleaner.vars->cells_cleaned;
      GlobalData::note(world, shooter, kCleaned);
    }
    world.emit(cleaned_, world.number_of(shooter));
    return true;
  }

 private:
  State dirty_;
  State clean_;
  Hit beam_;
  Event cleaned_;
};

const bool kRegistered =
    register_level<AppleGrow, Zapper, Cleaner, Taste, AllNonselfCumulants, EdibleFor<Taste>,
                   DirtCleaning, DirtTracker, DirtSpawner, RiverMonitor, GlobalData, Role,
                   RoleBasedRewardTile>("clean_up");

}  // namespace engine::clean_up
