// Commons Harvest: apples grow back faster where more are left.
#include <cmath>

#include "components/edible.h"
#include "components/role.h"
#include "components/zapper.h"
#include "grid/area.h"
#include "levels/registration.h"

namespace engine::commons_harvest {

// The Lua keeps the counts here. In this engine each apple holds its own.
struct Neighborhoods : Component {
  static constexpr const char* kName = "Neighborhoods";

  explicit Neighborhoods(Setup& /*setup*/) {}
};

// An eaten apple waits in a state that names its number of live neighbours.
class DensityRegrow : public Component {
 public:
  static constexpr const char* kName = "DensityRegrow";
  struct Vars {
    int neighbours;
    Piece ground;
    bool counting;
  };

  explicit DensityRegrow(Setup& setup)
      : live_(setup.state_argument("liveState")),
        waiting_layer_(setup.layer("logic")),
        live_layer_(setup.layer("lowerPhysical")),
        player_layer_(setup.layer("upperPhysical")),
        ground_layer_(setup.layer("background")),
        green_(setup.name("grass")),
        dry_(setup.name("dessicated")),
        miscount_(setup.name("The count of an apple's neighbours has no state, or is negative")),
        grows_under_players_(setup.flag("canRegrowIfOccupied", true)) {
    setup.scene<Neighborhoods>();
    setup.require_once();  // In the Lua, two would share one count.
    const double radius = setup.number("radius");
    if (radius < 0 || radius > 16) setup.required("radius").refuse("must be from 0 to 16");
    disc_ = Area::disc(setup, radius);
    const std::vector<double> rates = setup.required("regrowthProbabilities").numbers();
    const auto counts = static_cast<size_t>(M_PI * (radius * radius) + 1) + 1;
    for (size_t count = 0; count < counts; ++count) {
      const std::string suffix = std::to_string(count);
      setup.updater({.priority = 10,
                     .states = {setup.state("appleWait_" + suffix)},
                     .probability = rates[std::min(count, rates.size() - 1)],
                     .group = "waits_" + suffix});
    }
    std::vector<State> waits(setup.states().size());
    for (size_t count = 0; count < waits.size(); ++count) {
      waits[count] = setup.state(setup.text("waitState") + "_" + std::to_string(count));
    }
    waits_ = setup.keep(waits);
  }

  RULE void post_start(World& world, Piece self) const {
    tell_neighbours(world, self, 1);
    world.vars(this, self).counting = true;
    world.vars(this, self).ground = world.sharing_cell(self, ground_layer_);
  }

  RULE void update(World& world, Piece self) const {
    if (!world.on_layer(self, waiting_layer_) || world.state(self) == live_) return;
    const Vars& own = world.vars(this, self);
    if (own.neighbours < 0 || own.neighbours >= waits_.size) return world.fail(miscount_, self);
    world.set_state(self, waits_[own.neighbours]);
    world.set_state_named(own.ground, own.neighbours == 0 ? dry_ : green_);
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    if (grows_under_players_ || world.sharing_cell(self, player_layer_) == kNoPiece)
      world.set_state(self, live_);
  }

  RULE void on_state(World& world, Piece self, State before) const {
    const bool live = world.state(self) == live_;
    if ((!live && before != live_) || !world.vars(this, self).counting) return;
    tell_neighbours(world, self, live ? 1 : -1);
    if (live || !world.on_layer(self, waiting_layer_)) return;
    world.vars(this, self).neighbours = disc_.count(world, world.position(self), live_layer_);
  }

 private:
  RULE void tell_neighbours(World& world, Piece self, int change) const {
    disc_.each(world, world.position(self), waiting_layer_, [&](Piece other) {
      if (other == self) return;
      const auto apple = world.need<DensityRegrow>(other);
      if (apple) apple.vars->neighbours += change;
      if (apple && change < 0 && apple.vars->neighbours < 0) world.fail(miscount_, other);
    });
  }

  State live_;
  LayerName waiting_layer_;
  LayerName live_layer_;
  LayerName player_layer_;
  LayerName ground_layer_;
  Name green_;
  Name dry_;
  Name miscount_;
  bool grows_under_players_;
  Area disc_;
  Span<const State> waits_;
};

const bool kRegistered =
    register_level<DensityRegrow, Zapper, Edible, Neighborhoods, Role, RoleBasedRewardTile>(
        "commons_harvest");

}  // namespace engine::commons_harvest
