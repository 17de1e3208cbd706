// Animations that a machine starts, and that set states in their last few frames.
#pragma once

#include "grid/world.h"
#include "settings/amounts.h"
#include "settings/setup.h"

namespace engine::factory {

class Countdown : public Component {
 public:
  struct Vars {
    int left;  // Negative once it is over. An episode starts at 0, the last frame.
  };

  RULE void update(World& world, Piece self) const { advance(world, self); }

  RULE void begin(World& world, Piece self) const {
    world.vars(this, self).left = frames_;
    world.wake(self);
  }

 protected:
  // `cues` name the arguments with the states for 0, 1, 2 ... frames left. Null sets none.
  Countdown(Setup& setup, int frames, const std::vector<const char*>& cues) : frames_(frames) {
    std::vector<State> states;
    states.reserve(cues.size());
    for (const char* key : cues)
      states.push_back(key == nullptr ? kNoState : setup.state_argument(key));
    cues_ = setup.keep(states);
  }

  // Tells whether this was the last frame.
  RULE bool advance(World& world, Piece self) const {
    int& left = world.vars(this, self).left;
    if (left <= 0) world.sleep(this, self);
    if (left < 0) return false;
    if (left < cues_.size && cues_[left] != kNoState) world.set_state(self, cues_[left]);
    return --left < 0;
  }

 private:
  int frames_;
  Span<const State> cues_;
};

// A product stays hidden while the belt seems to carry it, and then appears where it lands.
class Jump : public Countdown {
 public:
  RULE void send(World& world, Piece self, Point to) const {
    begin(world, self);
    world.set_state(self, hidden_);
    world.teleport(self, to, kSouth);
  }

 protected:
  Jump(Setup& setup, int usual_frames)
      : Countdown(setup, frames_argument(setup, "framesToJump", usual_frames),
                  {nullptr, "drop", "jump"}),
        hidden_(setup.state_argument("waitState")) {}

 private:
  State hidden_;
};

struct ObjectJumpAnimation : Jump {
  static constexpr const char* kName = "ObjectJumpAnimation";

  explicit ObjectJumpAnimation(Setup& setup) : Jump(setup, 8) {}
};

struct SecondObjectJumpAnimation : Jump {
  static constexpr const char* kName = "SecondObjectJumpAnimation";

  explicit SecondObjectJumpAnimation(Setup& setup) : Jump(setup, 11) {}
};

// The picture of one product on the belt.
struct ObjectDispensingAnimation : Countdown {
  static constexpr const char* kName = "ObjectDispensingAnimation";

  explicit ObjectDispensingAnimation(Setup& setup)
      : Countdown(setup, frames_argument(setup, "framesToJump", 6),
                  {"waitState", "frameThree", "frameTwo", "frameOne"}) {}
};

// The same for two, one after the other.
struct DoubleObjectDispensingAnimation : Countdown {
  static constexpr const char* kName = "DoubleObjectDispensingAnimation";

  explicit DoubleObjectDispensingAnimation(Setup& setup)
      : Countdown(setup, frames_argument(setup, "framesToJump", 9),
                  {"waitState", "frameSix", "frameFive", "frameFour", nullptr, "frameThree",
                   "frameTwo", "frameOne"}) {}
};

}  // namespace engine::factory
