// The engine's DensityRegrow (engine/levels/commons_harvest.cc), written as a user's rule.
#include <algorithm>
#include <cmath>

#include "rules.h"

using namespace rules;

class Regrow : public Component {
 public:
  static constexpr const char* kName = "DensityRegrowRule";
  struct Vars {
    int neighbours;
    Piece ground;
    bool counting;
  };

  explicit Regrow(Setup& setup)
      : live_(setup.state(setup.text("liveState"))),
        waiting_layer_(setup.layer("logic")),
        live_layer_(setup.layer("lowerPhysical")),
        ground_layer_(setup.layer("background")),
        green_(setup.name("grass")),
        dry_(setup.name("dessicated")) {
    const double radius = setup.number("radius");
    const std::vector<double> rates = setup.numbers("regrowthProbabilities");
    std::vector<State> waits;
    for (size_t count = 0; count <= static_cast<size_t>(M_PI * radius * radius + 1); ++count) {
      waits.push_back(setup.state(setup.text("waitState") + "_" + std::to_string(count)));
      setup.updater({.priority = 10,
                     .states = {waits.back()},
                     .probability = rates[std::min(count, rates.size() - 1)],
                     .group = "waits_" + std::to_string(count)});
    }
    waits_ = setup.keep(waits);
    std::vector<Point> disc;
    const auto reach = static_cast<int>(radius);
    for (int y = -reach; y <= reach; ++y) {
      for (int x = -reach; x <= reach; ++x) {
        if (x * x + y * y <= reach * reach) disc.push_back({x, y});
      }
    }
    disc_ = setup.keep(disc);
  }

  void start(World& world, Piece self) const {
    tell_neighbours(world, self, 1);
    world.vars(this, self).counting = true;
    world.vars(this, self).ground = world.piece_at(world.position(self), ground_layer_);
  }

  void update(World& world, Piece self) const {
    if (!world.on_layer(self, waiting_layer_)) return;
    const Vars& own = world.vars(this, self);
    world.set_state(self, waits_[own.neighbours]);
    world.set_state_named(own.ground, own.neighbours == 0 ? dry_ : green_);
  }

  void run(World& world, Piece self, int /*task*/) const { world.set_state(self, live_); }

  void on_state(World& world, Piece self, State before) const {
    const bool live = world.state(self) == live_;
    if ((!live && before != live_) || !world.vars(this, self).counting) return;
    tell_neighbours(world, self, live ? 1 : -1);
    if (live || !world.on_layer(self, waiting_layer_)) return;
    world.vars(this, self).neighbours =
        static_cast<int>(std::ranges::count_if(disc_, [&](Point offset) {
          return world.piece_at(world.position(self) + offset, live_layer_) != kNoPiece;
        }));
  }

 private:
  void tell_neighbours(World& world, Piece self, int change) const {
    for (const Point offset : disc_) {
      const Piece other = world.piece_at(world.position(self) + offset, waiting_layer_);
      if (other != kNoPiece && other != self) world.find<Regrow>(other).vars().neighbours += change;
    }
  }

  State live_;
  Layer waiting_layer_;
  Layer live_layer_;
  Layer ground_layer_;
  Name green_;
  Name dry_;
  List<const State> waits_;
  List<const Point> disc_;
};

REGISTER_RULES(Regrow);
