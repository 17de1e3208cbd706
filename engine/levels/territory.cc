// Territory: players paint walls, which then pay them, and may knock those of others down.
#include "components/edible.h"
#include "components/graduated_sanctions.h"
#include "levels/registration.h"

namespace engine::territory {

class Destructable : public Component {
 public:
  static constexpr const char* kName = "Destructable";

  explicit Destructable(Setup& setup)
      : zap_(setup.hit("zapHit")), gone_(setup.state("destroyed")) {}

  RULE bool on_hit(World& world, Piece self, Piece /*shooter*/, Hit hit) const {
    if (hit == zap_) world.set_state(self, gone_);
    return false;
  }

 private:
  Hit zap_;
  State gone_;
};

// Each player has its own two beams, so that they show in its colour.
inline std::string brush_hit(int index) { return "directionHit" + std::to_string(index + 1); }
inline std::string claim_hit(int index) { return "claimBeam_" + std::to_string(index + 1); }

// Paints the cell ahead, in every frame.
class Paintbrush : public Component {
 public:
  static constexpr const char* kName = "Paintbrush";

  explicit Paintbrush(Setup& setup) {
    setup.avatar();
    const int index = setup.player_argument("playerIndex");
    const std::string sprite = "brush" + std::to_string(index + 1);
    beam_ = setup.beam(brush_hit(index), "directionIndicatorLayer", sprite, 1, 0, false);
    for (int facing = 0; facing < 4; ++facing) {
      setup.paint_side(sprite, facing, setup.required("shape").at(std::to_string(facing + 1)),
                       setup.required("palette"));
    }
    setup.updater({.priority = 130});
  }

  RULE void run(World& world, Piece self, int /*task*/) const { world.fire(self, beam_); }

 private:
  Beam beam_;
};

// Paints from a distance, on command.
class ResourceClaimer : public Component {
 public:
  static constexpr const char* kName = "ResourceClaimer";
  using Vars = Cooldown;

  explicit ResourceClaimer(Setup& setup)
      : trigger_(setup.control("fireClaim")), period_(setup.integer("beamWait")) {
    const int index = setup.player_argument("playerIndex");
    const std::string sprite = "claimBeamSprite_" + std::to_string(index + 1);
    beam_ = setup.beam(claim_hit(index), "superDirectionIndicatorLayer", sprite,
                       setup.integer("beamLength"), setup.integer("beamRadius"), false);
    setup.paint_colour(sprite, read_colour(setup.required("color")));
    setup.updater({});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    if (world.vars(this, self).fires(period_, world.control(self, trigger_) == 1)) {
      world.fire(self, beam_);
    }
  }

 private:
  Control trigger_;
  int period_;
  Beam beam_;
};

// Whether a player is paid for holding walls, for claiming them, or for both.
class Taste : public Component {
 public:
  static constexpr const char* kName = "Taste";

  explicit Taste(Setup& setup)
      : role_(setup.one_of("role", {"none", "rewarded_per_claim", "rewarded_per_claim_only"})),
        wage_(setup.number("rewardAmount", 0)),
        first_wage_(wage_ * setup.number("firstClaimRewardMultiplier", 1)) {}

  RULE static void pay_for_claim(World& world, Piece avatar, bool first) {
    const auto taste = world.find<Taste>(avatar);
    if (!taste || taste->role_ == kHolding) return;
    world.reward(avatar, first ? taste->first_wage_ : taste->wage_);
  }

  RULE static void pay_rent(World& world, Piece avatar, double rent) {
    const auto taste = world.find<Taste>(avatar);
    if (!taste || taste->role_ != kClaiming) world.reward(avatar, rent);
  }

 private:
  enum Calling : uint8_t { kHolding, kBoth, kClaiming };

  int role_;
  double wage_;
  double first_wage_;
};

// Shows dry paint on the wall in its cell, once that has begun to pay. It sleeps between changes.
class RewardIndicator : public Component {
 public:
  static constexpr const char* kName = "RewardIndicator";
  struct Vars {
    Piece wall;
    Piece next;  // Another that watches the same wall.
  };

  explicit RewardIndicator(Setup& setup)
      : blank_(setup.state("inactive")),
        wall_layer_(setup.layer("upperPhysical")),
        passive_(setup.is_passive()),
        no_look_(setup.name("There is no state of dry paint for a resource in the state")) {
    std::vector<Look> looks;
    for (const State state : setup.states()) {
      const std::string text = setup.state_text(state);
      if (text.starts_with("dry_")) looks.push_back({setup.name(text.substr(4)), state});
    }
    looks_ = setup.keep(looks);
  }

  RULE void post_start(World& world, Piece self) const;
  RULE void update(World& world, Piece self) const;

  RULE void on_state(World& world, Piece self, State before) const {
    if (world.state(self) != before) world.wake(self);
  }

 private:
  struct Look {
    Name wall_state;
    State state;
  };

  State blank_;
  LayerName wall_layer_;
  bool passive_;
  Name no_look_;
  Span<const Look> looks_;
};

// A wall that can be claimed. Its update sleeps unless it is damaged.
class Resource : public Component {
 public:
  static constexpr const char* kName = "Resource";
  struct Vars {
    int damage;
    int zapped_at;
    Piece owner;
    Piece texture;
    Piece cracks;
    Piece indicator;
    bool pays;
    bool was_claimed;
    bool destroyed;
  };

  explicit Resource(Setup& setup)
      : health_(setup.positive("initialHealth")),
        gone_(setup.state_argument("destroyedState")),
        rent_(setup.number("reward")),
        repair_delay_(amount_argument(setup, "delayTillSelfRepair", 15)),
        repair_chance_(setup.probability("selfRepairProbability", 0.1)),
        zap_(setup.hit("zapHit")),
        texture_layer_(setup.layer("lowerPhysical")),
        cracks_layer_(setup.layer("superDirectionIndicatorLayer")),
        no_texture_(setup.name("destroyed")),
        cracked_(setup.name("damaged")),
        whole_(setup.name("inactive")),
        claimed_(setup.number_event("claimed_resource", {"player_index"})),
        destroyed_(setup.number_event("destroyed_resource", {"player_index"})) {
    std::vector<State> painted;
    for (int index = 0; index < setup.players(); ++index) {
      painted.push_back(setup.state("claimed_by_" + std::to_string(index + 1)));
      paints_[setup.hit(brush_hit(index))] = paints_[setup.hit(claim_hit(index))] = true;
    }
    painted_ = setup.keep(painted);
    setup.updater({.probability = setup.number("rewardRate"),
                   .min_age = read_delay(setup.required("rewardDelay")),
                   .group = "claimedResources",
                   .task = kPay});
    setup.updater({.priority = 2, .min_age = 5, .group = "claimedResources", .task = kRelease});
  }

  RULE void reset(World& world, Piece self) const {
    world.vars(this, self).owner = world.vars(this, self).indicator = kNoPiece;
  }

  RULE void post_start(World& world, Piece self) const {
    world.vars(this, self).texture = world.sharing_cell(self, texture_layer_);
    world.vars(this, self).cracks = world.sharing_cell(self, cracks_layer_);
  }

  RULE void update(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    if (own.damage == 0) return world.sleep(this, self);
    world.set_state_named(own.cracks, cracked_);
    if (world.header.tick - own.zapped_at < repair_delay_) return;
    if (world.random.chance(repair_chance_) && --own.damage == 0) {
      world.set_state_named(own.cracks, whole_);
    }
  }

  RULE void run(World& world, Piece self, int task) const {
    if (task == kPay) return pay(world, self);
    const Piece owner = world.vars(this, self).owner;
    if (owner == kNoPiece || world.waiting(owner)) release(world, self);
  }

  RULE bool on_hit(World& world, Piece self, Piece shooter, Hit hit) const {
    if (paints_[hit]) claim(world, self, shooter);
    return hit == zap_ && withstands(world, self, shooter);
  }

  RULE void on_state(World& world, Piece self, State /*before*/) const {
    if (world.vars(this, self).pays) wake_indicators(world, world.vars(this, self));
  }

 private:
  enum Task : uint8_t { kPay, kRelease };

  RULE static void wake_indicators(World& world, const Vars& own) {
    for (Piece each = own.indicator; each != kNoPiece;) {
      world.wake(each);
      each = world.find<RewardIndicator>(each).vars->next;
    }
  }

  RULE static void set_paying(World& world, Vars& own, bool pays) {
    if (own.pays != pays) wake_indicators(world, own);
    own.pays = pays;
  }

  [[gnu::noinline]] RULE void pay(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    if (world.state(self) == gone_ || !world.present(own.owner)) return;
    Taste::pay_rent(world, own.owner, rent_);
    set_paying(world, own, true);
  }

  // Its owner has left the map.
  [[gnu::noinline]] RULE void release(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    if (!world.present(own.owner) || own.destroyed) return;
    world.set_state(self, world.kind(self).initial_state);
    set_paying(world, own, false);
    own.owner = kNoPiece;
  }

  RULE void claim(World& world, Piece self, Piece painter) const {
    Vars& own = world.vars(this, self);
    own.owner = painter;
    const State painted = painted_[world.index_of(painter)];
    if (world.state(self) == painted || own.destroyed) return;
    world.set_state(self, painted);
    set_paying(world, own, false);
    Taste::pay_for_claim(world, painter, !own.was_claimed);
    own.was_claimed = true;
    world.emit(claimed_, world.number_of(painter));
  }

  RULE bool withstands(World& world, Piece self, Piece shooter) const {
    Vars& own = world.vars(this, self);
    own.zapped_at = world.header.tick;
    if (++own.damage < health_) {
      world.wake(self);
      return true;
    }
    own.damage = 0;
    own.destroyed = true;
    set_paying(world, own, false);
    world.set_state(self, gone_);
    world.set_state_named(own.texture, no_texture_);
    world.set_state_named(own.cracks, whole_);
    world.emit(destroyed_, world.number_of(shooter));
    return false;
  }

  int health_;
  State gone_;
  double rent_;
  double repair_delay_;
  double repair_chance_;
  Hit zap_;
  LayerName texture_layer_;
  LayerName cracks_layer_;
  Name no_texture_;
  Name cracked_;
  Name whole_;
  Event claimed_;
  Event destroyed_;
  Span<const State> painted_;        // By player.
  bool paints_[UINT8_MAX + 1] = {};  // By kind of beam.
};

RULE inline void RewardIndicator::post_start(World& world, Piece self) const {
  Vars& own = world.vars(this, self);
  own.wall = world.sharing_cell(self, wall_layer_);
  const auto wall = world.need<Resource>(own.wall);
  // Were there two of these on one object, the list would loop.
  if (!wall || wall.vars->indicator == self) return;
  own.next = wall.vars->indicator;
  wall.vars->indicator = self;
}

RULE inline void RewardIndicator::update(World& world, Piece self) const {
  const Vars& own = world.vars(this, self);
  State wanted = blank_;
  if (const auto wall = world.need<Resource>(own.wall); wall && wall.vars->pays) {
    wanted = kNoState;
    for (const Look& look : looks_) {
      if (look.wall_state == world.state_name(own.wall)) wanted = look.state;
    }
    if (wanted == kNoState) return world.fail(no_look_, self, world.state_name(own.wall));
  }
  if (world.state(self) == wanted && passive_) world.sleep(this, self);
  world.set_state(self, wanted);
}

const bool kRegistered =
    register_level<Resource, Paintbrush, ResourceClaimer, Zapper, GraduatedSanctionsMarking,
                   AllBeamBlocker, RewardIndicator, Taste, Destructable, Edible>(
        "territory",
        {.sprite_size = 16,
         .frame_limit = 3600,
         .layers = {{"directionIndicatorLayer", ""}, {"superDirectionIndicatorLayer", ""}}});

}  // namespace engine::territory
