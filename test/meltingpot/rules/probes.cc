// Rules that use every hook, and that misuse all that they are given.
#include <stdexcept>

#include "rules.h"

using namespace rules;

class Misuser : public Component {
 public:
  static constexpr const char* kName = "Misuser";

  explicit Misuser(Setup& setup)
      : mistake_(setup.integer("mistake")),
        layer_(setup.layer("upperPhysical")),
        nowhere_(setup.group("nowhere")),
        event_(setup.event("oops", {"source"})),
        message_(setup.name("It gives up")),
        list_(setup.keep(std::vector{1, 2})) {
    static const State first_games = setup.state("playerWait");
    stale_ = first_games;
  }

  void update(World& world, Piece self) const {
    if (world.frame() < 2) return;
    const Piece wall = world.piece_at({0, 0}, layer_);
    switch (mistake_) {
      case 1:
        return world.reward(world.piece_at({1, -5}, layer_), 1);
      case 2:
        return world.reward(65536 + self, 1);
      case 3:
        return world.reward(world.avatar(world.players()), 1);
      case 4:
        return world.reward(wall, 1);
      case 5:
        return world.set_state(self, State());
      case 6:
        return world.set_state(self, stale_);
      case 7:
        return world.set_state(wall, world.state(self));
      case 8:
        return void(world.vars(this, wall));
      case 9:
        return void(world.find<Misuser>(wall)->mistake_);
      case 10:
        return void(list_[2]);
      case 11:
        return void(world.random.below(0));
      case 12:
        return world.teleport(self, {70000, 1}, 0);
      case 13:
        return void(world.members(nowhere_));
      case 14:
        return world.emit(event_, 1, 2);
      case 15:
        throw std::runtime_error("no");
      case 16:
        return world.fail(message_, self);
      case 17:
        return world.fire(self, Beam());
      case 18:
        return world.set_state_named(self, message_);
      default:
        return;
    }
  }

 private:
  int mistake_;
  Layer layer_;
  Group nowhere_;
  Event event_;
  Name message_;
  List<const int> list_;
  State stale_;
};

// Asks of its setup whatever its settings name.
class Asker : public Component {
 public:
  static constexpr const char* kName = "Asker";

  explicit Asker(Setup& setup) {
    const std::string what = setup.text("what");
    const std::string name = setup.text("of", "");
    if (what == "state") setup.state(name);
    if (what == "layer") setup.layer(name);
    if (what == "hit") setup.hit(name);
    if (what == "control") setup.control(name);
    if (what == "action") setup.action(name);
    if (what == "observe") setup.observe(name);
    if (what == "updater") setup.updater({});
    if (what == "refuse") setup.refuse("will not");
    if (what == "throw") throw std::runtime_error("cannot");
  }
};

// Counts the calls of its hooks, and pays a drawn reward.
class Tally : public Component {
 public:
  static constexpr const char* kName = "Tally";
  enum Hook : uint8_t { kStart, kUpdate, kRun, kEnter, kExit, kHit, kState, kHooks };
  struct Vars {
    int calls[kHooks];
  };

  explicit Tally(Setup& setup) : zap_(setup.hit("zapHit")) {
    setup.updater({});
    if (setup.flag("shows", false)) setup.observe("CALLS", 0, kHooks);
  }

  void start(World& world, Piece /*self*/) const { count(world, kStart); }
  void update(World& world, Piece self) const {
    count(world, kUpdate);
    if (world.is_avatar(self)) world.reward(self, world.random.uniform());
  }
  void run(World& world, Piece /*self*/, int /*task*/) const { count(world, kRun); }
  void on_enter(World& world, Piece /*self*/, Piece /*other*/, Name /*contact*/) const {
    count(world, kEnter);
  }
  void on_exit(World& world, Piece /*self*/, Piece /*other*/, Name /*contact*/) const {
    count(world, kExit);
  }
  bool on_hit(World& world, Piece /*self*/, Piece /*shooter*/, Hit hit) const {
    if (hit == zap_) count(world, kHit);
    return false;
  }
  void on_state(World& world, Piece /*self*/, State /*before*/) const { count(world, kState); }

  void read(World& world, Piece self, int /*variable*/, List<double> out) const {
    for (int hook = 0; hook < kHooks; ++hook) out[hook] = world.vars(this, self).calls[hook];
  }

 private:
  static void count(World& world, Hook hook) {
    if (const auto scene = world.find<Tally>(kScene)) ++scene.vars().calls[hook];
  }

  Hit zap_;
};

REGISTER_RULES(Misuser, Asker, Tally);
