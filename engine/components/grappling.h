// A beam that holds another avatar still, so that it can be shoved or pulled.
#pragma once

#include "components/avatar.h"
#include "components/observers.h"

namespace engine {

class Grappling : public Component {
 public:
  static constexpr const char* kName = "Grappling";
  struct Vars {
    int helpless_for;
    Piece holder;
    bool is_held;  // In this frame.
  };

  explicit Grappling(Setup& setup)
      : hold_control_(setup.control("hold")),
        shove_control_(setup.control("shove")),
        free_(setup.state_argument("liveState")),
        held_(setup.state_argument("grappledState")),
        holding_(setup.state_argument("grapplingState")),
        hold_(setup.beam("hold", "holdBeamLayer", "holdBeam", kReach, 0)),
        shove_(setup.beam("shove", "shoveBeamLayer", "ShoveBeam", kReach, 0)),
        pull_(setup.beam("pull", "shoveBeamLayer", "ShoveBeam", kReach, 0)) {
    for (int facing = 0; facing < 4; ++facing) {
      setup.paint_side("holdBeam", facing, setup.required("shape").at(std::to_string(facing + 1)),
                       setup.required("palette"));
    }
    setup.updater({.priority = 140, .task = kHold});
    setup.updater({.priority = 135, .task = kShove});
    setup.expose(ReadyToShootObservation::kVariable, 0);
  }

  RULE void update(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    if (runs_out(own.helpless_for)) world.set_state(self, free_);
    if (world.state(self) == holding_) world.set_state(self, free_);
  }

  RULE void run(World& world, Piece self, int task) const {
    Vars& own = world.vars(this, self);
    if (task == kHold) own.is_held = false;
    if (own.helpless_for > 0) return;
    if (task == kHold) {
      if (world.control(self, hold_control_) == 1) reach_out(world, self, hold_);
    } else if (const int push = world.control(self, shove_control_); push == 1 || push == -1) {
      reach_out(world, self, push == 1 ? shove_ : pull_);
    }
  }

  RULE bool on_hit(World& world, Piece self, Piece shooter, Hit hit) const {
    Vars& own = world.vars(this, self);
    if (hit == hold_.hit) {
      own = {kGripFrames, shooter, true};
      Avatar::freeze(world, self, kGripFrames);
      Avatar::freeze(world, shooter, kGripFrames);
      world.set_state(self, held_);
      return true;
    }
    if (!own.is_held || (hit != shove_.hit && hit != pull_.hit)) return false;
    // Whoever shoves, it is the holder's facing that counts.
    world.move(self, world.facing(own.holder) + (hit == pull_.hit ? 2 : 0));
    return true;
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    *out = world.vars(this, self).helpless_for == 0 ? 1 : 0;
  }

 private:
  enum Task : uint8_t { kHold, kShove };
  static constexpr int kReach = 2;
  static constexpr int kGripFrames = 2;

  RULE void reach_out(World& world, Piece self, Beam beam) const {
    world.fire(self, beam);
    world.set_state(self, holding_);
  }

  Control hold_control_;
  Control shove_control_;
  State free_;
  State held_;
  State holding_;
  Beam hold_;
  Beam shove_;
  Beam pull_;
};

}  // namespace engine
