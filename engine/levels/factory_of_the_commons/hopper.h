// A hopper swallows what is put on its mouth, and is full once that is what its sign asks for.
#pragma once

#include "grid/area.h"
#include "levels/factory_of_the_commons/countdowns.h"
#include "levels/factory_of_the_commons/grasp.h"

namespace engine::factory {

struct Token : Component {
  static constexpr const char* kName = "Token";

  explicit Token(Setup& setup) : sort(setup.name(setup.text("type"))) {}

  Name sort;
};

struct Receiver : Component {
  static constexpr const char* kName = "Receiver";
  struct Vars {
    bool half_full;
    bool full;
  };

  explicit Receiver(Setup& /*setup*/) {}
};

// Closes over a full hopper and opens again. Only one mouth in the world can be at work.
class HopperMouth : public Component {
 public:
  static constexpr const char* kName = "HopperMouth";
  struct Vars {
    int frames_left;
    Piece first_mouth;
    bool is_open;
    bool any_at_work;  // Only the first mouth's counts.
  };

  explicit HopperMouth(Setup& setup)
      : frames_(frames_argument(setup, "framesToProcess", 17)),
        closed_(setup.state_argument("closed")),
        ajar_(setup.state_argument("opening")),
        open_(setup.state_argument("open")),
        beside_(Area::disc(setup, 1)),
        sign_layer_(setup.layer("upperPhysical")) {
    setup.require(Receiver::kName);
  }

  RULE void reset(World& world, Piece self) const {
    Piece first = 0;
    while (!world.find<HopperMouth>(first)) ++first;
    world.vars(this, self).first_mouth = first;
  }

  RULE void update(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    bool& any_at_work = world.find<HopperMouth>(own.first_mouth).vars->any_at_work;
    bool& full = world.find<Receiver>(self).vars->full;
    if (!any_at_work || own.frames_left == kOpensAt) {
      world.set_state(self, open_);
      own.is_open = true;
      any_at_work = false;
    } else if (own.frames_left == kSwallowsAt || own.frames_left == kOpensAt + 1) {
      world.set_state(self, ajar_);
      if (own.frames_left == kSwallowsAt) full = false;
    } else if (own.frames_left == kSwallowsAt - 1) {
      world.set_state(self, closed_);
      own.is_open = false;
    }
    if (own.frames_left > 0) --own.frames_left;
    if (full && !any_at_work && beside_.count(world, world.position(self), sign_layer_) > 0) {
      own.frames_left = frames_;
      any_at_work = true;
    }
  }

 private:
  // In frames left.
  static constexpr int kSwallowsAt = 15;
  static constexpr int kOpensAt = 1;

  int frames_;
  State closed_;
  State ajar_;
  State open_;
  Area beside_;
  LayerName sign_layer_;
};

// The sign beside a mouth. It goes dark for a while when the hopper is full.
class ReceiverIndicator : public Component {
 public:
  static constexpr const char* kName = "ReceiverIndicator";
  struct Vars {
    int dark_for;
  };

  explicit ReceiverIndicator(Setup& setup)
      : wanted(setup.name(setup.text("type"))),
        wants_two_cubes(setup.text("type") == "TwoBlocks"),
        dark_frames_(frames_argument(setup, "framesToTurnOffIndicator", 8)),
        dark_(setup.state_argument("waitState")),
        lit_(setup.state_argument("liveState")),
        half_lit_(setup.state_argument("secondLiveState")),
        beside_(Area::disc(setup, 1)),
        mouth_layer_(setup.layer("lowestPhysical")) {
    setup.text("count");  // No rule reads it.
  }

  RULE void update(World& world, Piece self) const {
    int& dark_for = world.vars(this, self).dark_for;
    const Point here = world.position(self);
    for (Piece mouth = beside_.next(world, here, mouth_layer_); mouth != kNoPiece;
         mouth = beside_.next(world, here, mouth_layer_, mouth)) {
      const auto hopper = world.find<Receiver>(mouth);
      if (!hopper) continue;
      if (wants_two_cubes && hopper.vars->half_full) {
        world.set_state(self, half_lit_);
      } else {
        world.set_state(self, hopper.vars->full ? dark_ : lit_);
        if (hopper.vars->full) dark_for = dark_frames_;
      }
    }
    if (dark_for == 0) return;
    --dark_for;
    world.set_state(self, dark_);
  }

  Name wanted;
  bool wants_two_cubes;

 private:
  int dark_frames_;
  State dark_;
  State lit_;
  State half_lit_;
  Area beside_;
  LayerName mouth_layer_;
};

// An object that falls into an open mouth, even while it is carried.
class Receivable : public Component {
 public:
  static constexpr const char* kName = "Receivable";
  struct Vars {
    bool falling;
    bool swallowed;
  };

  explicit Receivable(Setup& setup)
      : gone_(setup.state_argument("waitState")),
        live_(setup.state_argument("liveState")),
        cube_(setup.name("BlueCube")),
        beside_(Area::disc(setup, 1)),
        mouth_layer_(setup.layer("lowestPhysical")),
        sign_layer_(setup.layer("upperPhysical")) {
    setup.only(kName);
    setup.require(Graspable::kName);
    setup.require(Fall::kName);
    setup.updater({.priority = 141});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    Vars& own = world.vars(this, self);
    const Piece hopper = world.sharing_cell(self, mouth_layer_);
    if (!own.swallowed && !own.falling && is_open_hopper(world, hopper)) {
      feed(world, self, hopper);
      world.find<Fall>(self)->begin(world, self);
      own.falling = true;
    }
    if (world.state(self) == live_) own.swallowed = false;
  }

  RULE void land(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    if (!own.falling) return;
    own = {.falling = false, .swallowed = true};
    world.find<Graspable>(self)->release(world, self);
    world.set_state(self, gone_);
  }

  // The part of ReceiverDropAnimation that this starts.
  struct Fall : Countdown {
    static constexpr const char* kName = "ReceiverDropAnimation";
    using Countdown::Countdown;
  };

 private:
  RULE static bool is_open_hopper(World& world, Piece piece) {
    if (!world.find<Receiver>(piece)) return false;
    const auto mouth = world.need<HopperMouth>(piece);
    return mouth && mouth.vars->is_open;
  }

  RULE void feed(World& world, Piece self, Piece hopper) const {
    Receiver::Vars& contents = *world.find<Receiver>(hopper).vars;
    const Point here = world.position(self);
    for (Piece piece = beside_.next(world, here, sign_layer_); piece != kNoPiece;
         piece = beside_.next(world, here, sign_layer_, piece)) {
      const auto sign = world.find<ReceiverIndicator>(piece);
      if (!sign) continue;
      const auto token = world.need<Token>(self);
      if (!token) return;
      const bool one_of_two = sign->wants_two_cubes && token->sort == cube_;
      if (!one_of_two && token->sort != sign->wanted) continue;
      contents.half_full = one_of_two && !contents.half_full;
      if (!contents.half_full) contents.full = true;
      // Stock 2.4.1 aborts here, on a state of nil. Up to 2.3.1, that meant the current state.
      world.set_state(hopper, world.state(hopper));
    }
  }

  State gone_;
  State live_;
  Name cube_;
  Area beside_;
  LayerName mouth_layer_;
  LayerName sign_layer_;
};

struct ReceiverDropAnimation : Receivable::Fall {
  explicit ReceiverDropAnimation(Setup& setup)
      : Fall(setup, frames_argument(setup, "framesToDrop", 2), {nullptr, "dropTwo", "dropOne"}) {
    setup.require(Receivable::kName);
  }

  RULE void update(World& world, Piece self) const {
    if (advance(world, self)) world.find<Receivable>(self)->land(world, self);
  }
};

}  // namespace engine::factory
