// A beam that takes other players off the map for a while.
#pragma once

#include "components/avatar.h"
#include "components/cooldown.h"
#include "components/global_metric_holder.h"
#include "components/observers.h"
#include "settings/amounts.h"

namespace engine {

inline Colour colour_argument(Setup& setup, const std::string& key, Colour otherwise) {
  const Value* given = setup.optional(key);
  return given == nullptr ? otherwise : read_colour(*given);
}

constexpr Colour kYellowBeam = {252, 252, 106, 255};

class Zapper : public Component {
 public:
  static constexpr const char* kName = "Zapper";
  static constexpr const char* kTally = "playerZapMatrix";
  struct Vars {
    Cooldown cooldown;
    int players_zapped;  // In this frame.
    int jammed_for;
    bool jammed;
    bool respawned;     // In this frame.
    uint8_t zapped_by;  // In this frame: the number of the last player to do so, or 0.
  };

  explicit Zapper(Setup& setup)
      : length(setup.required("beamLength").integer(-limit::kBeamLength)),
        radius(setup.required("beamRadius").integer(-limit::kBeamLength, limit::kBeamLength)),
        trigger_(setup.control("fireZap")),
        period_(setup.integer("cooldownTime")),
        beam_(setup.beam("zapHit", "beamZap", "BeamZap", length, radius)),
        penalty_(setup.number("penaltyForBeingZapped")),
        prize_(setup.number("rewardForZapping")),
        removes_(setup.flag("removeHitPlayer", true)),
        zapped_(setup.number_event("zap", {"source", "target"})),
        tally_(GlobalMetricHolder::between_players(setup, kTally)) {
    setup.paint_colour("BeamZap", colour_argument(setup, "beamColor", kYellowBeam));
    setup.updater({.priority = 140, .task = kFire});
    setup.updater({.priority = 135,
                   .states = {setup.avatar().wait_state},
                   .min_age = read_delay(setup.required("framesTillRespawn")),
                   .task = kRespawn});
    setup.expose(ReadyToShootObservation::kVariable, kReadiness);
    setup.expose("num_others_player_zapped_this_step", kPlayersZapped);
  }

  RULE void update(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    own.players_zapped = 0;
    own.respawned = false;
    own.zapped_by = 0;
    if (own.jammed) own.cooldown.left = period_ + 1;
    if (runs_out(own.jammed_for)) own.jammed = false;
  }

  RULE void run(World& world, Piece self, int task) const {
    Vars& own = world.vars(this, self);
    if (task == kRespawn) {
      Avatar::respawn(world, self);
      own.respawned = true;
    } else if (world.alive(self) &&
               own.cooldown.fires(period_, world.control(self, trigger_) == 1)) {
      world.fire(self, beam_);
    }
  }

  RULE bool on_hit(World& world, Piece self, Piece shooter, Hit hit) const {
    if (hit != beam_.hit) return false;
    tally_.add(world, self, shooter);
    world.vars(this, self).zapped_by = static_cast<uint8_t>(world.number_of(shooter));
    world.emit(zapped_, world.number_of(shooter), world.number_of(self));
    world.reward(self, penalty_);
    world.reward(shooter, prize_);
    if (removes_) world.set_state(self, world.player_info(self).wait_state);
    if (const auto theirs = world.find<Zapper>(shooter)) ++theirs.vars->players_zapped;
    return true;
  }

  RULE void read(World& world, Piece self, int variable, double* out) const {
    const Vars& own = world.vars(this, self);
    if (variable == kPlayersZapped) {
      *out = own.players_zapped;
    } else {
      *out = world.alive(self) ? larger(own.cooldown.readiness(period_), 0.0) : 0;
    }
  }

  // Keeps an avatar from firing. Unless `frames` is positive, that lasts until it is jammed again.
  RULE static void jam(World& world, Piece avatar, int frames) {
    if (const auto zapper = world.need<Zapper>(avatar)) {
      zapper.vars->jammed = true;
      zapper.vars->jammed_for = frames;
    }
  }

  // As the settings give them.
  int length;
  int radius;

 private:
  enum Task : uint8_t { kFire, kRespawn };
  enum Variable : uint8_t { kReadiness, kPlayersZapped };

  Control trigger_;
  int period_;
  Beam beam_;
  double penalty_;
  double prize_;
  bool removes_;
  Event zapped_;
  PlayerTally tally_;
};

}  // namespace engine
