// Paint: the floor that takes it, the guns that fire it, and the harm that it does.
//
// A level describes itself to these components in a `Mode`, which has:
//   is_ground(world, piece)                   whether guns and players count that piece as floor
//   paint(world, ground, shooter, hit)        what such a piece does when it is painted
//   pay_for_zap(world, shooter, target)       false if the shooter has no tastes of its own
#pragma once

#include "components/avatar.h"
#include "components/cooldown.h"
#include "components/observers.h"
#include "components/state_lists.h"
#include "components/zapper.h"
#include "levels/paintball/teams.h"
#include "levels/paintball/walls.h"

namespace engine::paintball {

// Floor that takes a team's colour, and then holds the other teams' players fast.
template <class Referee>
class GroundOf : public Component {
 public:
  static constexpr const char* kName = "Ground";

  explicit GroundOf(Setup& setup) : player_layer_(setup.layer("upperPhysical")) {
    std::vector<Coat> coats;
    std::vector<State> painted;
    for (const std::string& team : setup.required("teamNames").texts()) {
      coats.push_back({setup.hit(team), setup.state(team)});
      painted.push_back(coats.back().state);
    }
    coats_ = setup.keep(coats);
    setup.updater({.priority = 175, .states = painted});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    const Piece visitor = world.sharing_cell(self, player_layer_);
    if (visitor == kNoPiece) return;
    if (const auto member = world.need<TeamMemberOf<Referee>>(visitor))
      world.player(visitor).frozen = member->team != world.state_name(self);
  }

  RULE bool on_hit(World& world, Piece self, Piece /*shooter*/, Hit hit) const {
    take_colour(world, self, hit);
    return false;
  }

  // Returns whether the beam is a team's paint.
  RULE bool take_colour(World& world, Piece self, Hit hit) const {
    for (const Coat& coat : coats_) {
      if (coat.hit != hit) continue;
      world.set_state(self, coat.state);
      return true;
    }
    return false;
  }

 private:
  struct Coat {
    Hit hit;
    State state;
  };

  LayerName player_layer_;
  Span<const Coat> coats_;
};

// A gun with two shots: a wide one, and a long one for a player who has stood still.
template <class Mode>
class ColorZapper : public Component {
 public:
  static constexpr const char* kName = "ColorZapper";
  struct Vars {
    Cooldown cooldown;
    Point last_position;
    bool has_stood;
  };

  explicit ColorZapper(Setup& setup)
      : trigger_(setup.control("fireZap")),
        wide_period_(setup.integer("cooldownTime")),
        long_period_(setup.integer("secondaryBeamCooldownTime")),
        wide_(paint_beam(setup, "beamLength", "beamRadius")),
        long_(paint_beam(setup, "secondaryBeamLength", "secondaryBeamRadius")),
        ground_layer_(setup.layer(setup.text("groundLayer", "alternateLogic"))),
        too_soon_(setup.name("A player cannot begin with the long shot")),
        armed_(setup, "aliveStates") {
    setup.raise_layer("beamZap_" + setup.text("team"));
    setup.paint_colour("BeamZap_" + setup.text("team"), read_colour(setup.required("color")));
    setup.updater({.priority = 140});
    setup.expose(ReadyToShootObservation::kVariable, 0);
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    if (!armed_.has(world.state(self))) return;
    Vars& own = world.vars(this, self);
    const Point here = world.position(self);
    const bool moved =
        own.has_stood && (here.x != own.last_position.x || here.y != own.last_position.y);
    const int shot = world.control(self, trigger_);
    if (own.cooldown.fires(wide_period_, shot == kWide || (shot == kLong && !moved))) {
      if (shot == kWide) {
        fire_wide(world, self);
      } else {
        if (!own.has_stood) world.fail(too_soon_, self);
        own.cooldown.left = long_period_;
        world.fire(self, long_);
      }
    }
    own.last_position = here;
    own.has_stood = true;
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    *out = world.vars(this, self).cooldown.readiness(wide_period_);
  }

 private:
  enum Shot : uint8_t { kWide = 1, kLong = 2 };

  static Beam paint_beam(Setup& setup, const std::string& length, const std::string& radius) {
    const std::string& team = setup.text("team");
    return setup.beam(team, "beamZap_" + team, "BeamZap_" + team, setup.integer(length),
                      setup.integer(radius), false);
  }

  // It also paints the shooter's own cell, which frees a player who is stuck.
  RULE void fire_wide(World& world, Piece self) const {
    world.fire(self, wide_);
    const Piece below = world.sharing_cell(self, ground_layer_);
    if (Mode::is_ground(world, below)) Mode::paint(world, below, self, wide_.hit);
  }

  Control trigger_;
  int wide_period_;
  int long_period_;
  Beam wide_;
  Beam long_;
  LayerName ground_layer_;
  Name too_soon_;
  StateSet armed_;
};

// A player's health. Other teams' paint lowers it, and it recovers up to what the floor allows.
template <class Mode>
class ZappedByColor : public Component {
 public:
  static constexpr const char* kName = "ZappedByColor";
  struct Vars {
    int64_t health;
    int64_t shown;
  };

  explicit ZappedByColor(Setup& setup)
      : team_(setup.name(setup.text("team"))),
        own_paint_(setup.hit(setup.text("team"))),
        paints_(setup, "allTeamNames"),
        penalty_(setup.number("penaltyForBeingZapped")),
        prize_(setup.number("rewardForZapping")),
        most_on_bare_(setup.positive("maxHealthOnGround")),
        most_on_own_(setup.positive("maxHealthOnOwnColor")),
        most_on_other_(setup.positive("maxHealthOnEnemyColor")),
        ground_layer_(setup.layer(setup.text("groundLayer", "alternateLogic"))),
        no_look_(setup.name("There is no state for the player's health")),
        zapped_(setup.number_event("zap", {"source", "target"})),
        tally_(GlobalMetricHolder::between_players(setup, Zapper::kTally)),
        looks_(setup, "health") {
    std::vector<Name> teams;
    for (const std::string& team : setup.required("allTeamNames").texts())
      teams.push_back(setup.name(team));
    teams_ = setup.keep(teams);
    setup.updater({.priority = 135,
                   .states = {setup.avatar().wait_state},
                   .min_age = setup.integer("framesTillRespawn"),
                   .task = kRespawn});
    setup.updater({.priority = 2,
                   .probability = setup.probability("healthRegenerationRate"),
                   .task = kRecover});
    setup.updater({.priority = 1, .task = kShow});
  }

  RULE void reset(World& world, Piece self) const {
    world.vars(this, self) = {most_on_bare_, most_on_bare_};
  }

  RULE void run(World& world, Piece self, int task) const {
    Vars& own = world.vars(this, self);
    if (task == kShow) {
      if (own.health != own.shown && !world.waiting(self)) show(world, self, own.health);
      own.shown = own.health;
    } else if (task == kRecover) {
      if (own.health < most_here(world, self)) ++own.health;
    } else {
      Avatar::respawn(world, self);
      own.health = most_on_bare_;
      world.player(self).frozen = false;
    }
  }

  // Only the hit that takes a player out stops the beam.
  RULE bool on_hit(World& world, Piece self, Piece shooter, Hit hit) const {
    if (hit == own_paint_ || !paints_.has(hit) || --world.vars(this, self).health > 0) return false;
    tally_.add(world, self, shooter);
    world.emit(zapped_, world.number_of(shooter), world.number_of(self));
    world.reward(self, penalty_);
    if (!Mode::pay_for_zap(world, shooter, self)) world.reward(shooter, prize_);
    world.set_state(self, world.player_info(self).wait_state);
    return true;
  }

 private:
  enum Task : uint8_t { kRespawn, kRecover, kShow };

  RULE void show(World& world, Piece self, int64_t health) const {
    const State look = looks_.of(health);
    if (look == kNoState) return world.fail(no_look_, self);
    world.set_state(self, look);
  }

  RULE int most_here(World& world, Piece self) const {
    const Piece below = world.sharing_cell(self, ground_layer_);
    if (!Mode::is_ground(world, below)) return most_on_bare_;
    for (const Name team : teams_) {
      if (team == world.state_name(below)) return team == team_ ? most_on_own_ : most_on_other_;
    }
    return most_on_bare_;
  }

  Name team_;
  Hit own_paint_;
  HitSet paints_;
  double penalty_;
  double prize_;
  int most_on_bare_;
  int most_on_own_;
  int most_on_other_;
  LayerName ground_layer_;
  Name no_look_;
  Event zapped_;
  PlayerTally tally_;
  NumberedStates looks_;
  Span<const Name> teams_;
};

}  // namespace engine::paintball
