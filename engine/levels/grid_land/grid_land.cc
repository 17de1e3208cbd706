// Chemistry: players carry molecules in a vesicle, and are paid for the reactions that happen in
// it.
#include "components/cooldown.h"
#include "components/prices.h"
#include "levels/grid_land/molecule.h"
#include "levels/registration.h"

namespace engine::grid_land {

RULE inline bool is_in(const World& world, Piece piece, Group wanted) {
  bool found = false;
  for (const Group group : world.game.group_sets[world.info(piece).group_set])
    found |= group == wanted;
  return found;
}

class ReactionsToRewards : public Component {
 public:
  static constexpr const char* kName = "ReactionsToRewards";

  explicit ReactionsToRewards(Setup& setup)
      : wages_(setup, "rewardingReactions", Prices::Others::kSkipped) {}

  RULE void pay(World& world, Piece self, Name reaction) const {
    if (const double* wage = wages_.of(reaction)) world.reward(self, *wage);
  }

 private:
  Prices wages_;
};

// Swaps what is in the vesicle with the molecule underfoot.
class IOBeam : public Component {
 public:
  static constexpr const char* kName = "IOBeam";
  struct Vars {
    Cooldown cooldown;
    bool jammed;  // In this frame.
  };

  explicit IOBeam(Setup& setup)
      : trigger_(setup.control("ioAction")),
        period_(setup.integer("cooldownTime")),
        ground_(setup.layer("lowerPhysical")),
        immovable_(setup.group("immovables")) {
    setup.updater({.priority = 7});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    Vars& own = world.vars(this, self);
    if (own.cooldown.fires(period_, world.control(self, trigger_) == 1 && !own.jammed))
      swap(world, self);
    own.jammed = false;
  }

 private:
  RULE void swap(World& world, Piece self) const;

  Control trigger_;
  int period_;
  LayerName ground_;
  Group immovable_;
};

// The molecule that an avatar carries. An immovable one pins the avatar down.
class AvatarVesicle : public Component {
 public:
  static constexpr const char* kName = "AvatarVesicle";

  explicit AvatarVesicle(Setup& setup)
      : player_(setup.player_argument("playerIndex")),
        empty_(setup.state_argument("initialState")),
        immovable_(setup.group("immovables")),
        reacted_(setup.event(
            "vesicle_reaction",
            {"dict", "player_index", number_part(), "vesicle_name", text_part(), "reaction_name",
             text_part(), "reactant_compound", text_part(), "product_compound", text_part()})) {
    setup.text("preInitState");
    setup.text("waitState");
    setup.require(Product::kName);
  }

  RULE void post_start(World& world, Piece self) const {
    Avatar::fetch(world, world.avatar(player_), self, empty_);
  }

  RULE void update(World& world, Piece self) const {
    const Piece avatar = world.avatar(player_);
    if (const Product::Vars& latest = *world.find<Product>(self).vars; latest.just_made) {
      if (const auto wages = world.need<ReactionsToRewards>(avatar))
        wages->pay(world, avatar, latest.reaction);
      world.emit(reacted_, player_ + 1, world.kind(self).name, latest.reaction, latest.reactant,
                 world.state_name(self));
    }
    const bool pinned = is_in(world, self, immovable_);
    world.player_at(player_).frozen = pinned;
    if (!pinned) return;
    if (const auto beam = world.need<IOBeam>(avatar)) beam.vars->jammed = true;
  }

  // Calls `visit` with each of an avatar's vesicles, and whether it is empty.
  template <class Visit>
  RULE static void each(World& world, Piece avatar, Visit visit) {
    const Player& player = world.player(avatar);
    for (int i = 0; i < player.link_count; ++i) {
      const Piece link = player.links[i];
      if (const auto vesicle = world.find<AvatarVesicle>(link))
        visit(link, world.state(link) == vesicle->empty_);
    }
  }

 private:
  int player_;
  State empty_;
  Group immovable_;
  Event reacted_;
};

RULE inline void IOBeam::swap(World& world, Piece self) const {
  const Piece below = world.sharing_cell(self, ground_);
  if (!world.need<Surroundings>(below) || is_in(world, below, immovable_)) return;
  Piece vesicle = kNoPiece;
  AvatarVesicle::each(world, self, [&](Piece each, bool) { vesicle = smaller(vesicle, each); });
  const auto carried = world.need<Product>(vesicle);
  const auto lying = world.need<Product>(below);
  if (!carried || !lying) return;
  if (carried->busy(world, vesicle) || lying->busy(world, below) || world.age(below) < 2) return;
  world.set_state_named(vesicle, world.state_name(below));
  world.set_state_named(below, world.state_name(vesicle));
  world.need<Reactant>(below);
}

// Makes an avatar look full or empty.
class VesicleManager : public Component {
 public:
  static constexpr const char* kName = "VesicleManager";

  explicit VesicleManager(Setup& setup)
      : looks_{setup.state(setup.required("cytoavatarStates").at("empty").text()),
               setup.state(setup.required("cytoavatarStates").at("holdingOne").text())},
        empty_(setup.name("empty")),
        overfull_(setup.name("An avatar holds more than one molecule")) {
    setup.avatar();
    setup.required("orderedVesicles").entries();
  }

  RULE void update(World& world, Piece self) const {
    int held = 0;
    AvatarVesicle::each(world, self, [&](Piece vesicle, bool is_empty) {
      if (world.header.frame == 0) world.set_state_named(vesicle, empty_);
      held += is_empty ? 0 : 1;
    });
    if (held > 1) return world.fail(overfull_, self);
    world.set_state(self, looks_[held]);
  }

 private:
  State looks_[2];
  Name empty_;
  Name overfull_;
};

const bool kRegistered =
    register_level<Reactant, Product, AvatarVesicle, VesicleManager, IOBeam, Surroundings,
                   ReactionsToRewards, ReactionAlgebra, GlobalMetricTracker>("grid_land",
                                                                             {.torus = true});

}  // namespace engine::grid_land
