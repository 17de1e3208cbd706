// An avatar takes hold of the object in front of it, and carries it there.
#pragma once

#include <set>

#include "components/avatar.h"
#include "components/state_lists.h"

namespace engine::factory {

// The part of AvatarGrasp that the object in it needs.
struct Hand : Component {
  static constexpr const char* kName = "AvatarGrasp";
  struct Vars {
    Piece load;
  };
};

class Graspable : public Component {
 public:
  static constexpr const char* kName = "Graspable";
  struct Vars {
    Piece carrier;
  };

  explicit Graspable(Setup& setup)
      : graspable_(setup, "graspableStates"), slippery_(setup, "disconnectStates") {
    setup.updater({.priority = 139});  // Only its shuffle can be observed.
  }

  RULE void reset(World& world, Piece self) const { world.vars(this, self).carrier = kNoPiece; }

  RULE void run(World& world, Piece self, int /*task*/) const { world.rest(self); }

  RULE void on_state(World& world, Piece self, State /*before*/) const {
    if (slippery_.has(world.state(self))) release(world, self);
  }

  RULE void pick_up(World& world, Piece self, Piece avatar) const {
    if (!graspable_.has(world.state(self))) return;
    world.vars(this, self).carrier = avatar;
    world.find<Hand>(avatar).vars->load = self;
    Avatar::attach(world, avatar, self);
  }

  RULE void release(World& world, Piece self) const {
    Piece& carrier = world.vars(this, self).carrier;
    if (carrier == kNoPiece) return;
    world.find<Hand>(carrier).vars->load = kNoPiece;
    Avatar::detach(world, carrier, self);
    carrier = kNoPiece;
  }

 private:
  StateSet graspable_;
  StateSet slippery_;
};

class AvatarGrasp : public Hand {
 public:
  explicit AvatarGrasp(Setup& setup)
      : trigger_(setup.control(setup.text("graspAction"))),
        turn_(setup.control("turn")),
        off_the_map_(setup.name("An avatar reaches past the edge of the map")) {
    setup.only(kName);
    setup.require_earlier(Avatar::kName);
    if (turn_.index < 0) setup.refuse("needs the control 'turn'");
    const std::string number = std::to_string(setup.avatar().index + 1);
    const std::string hand = "hand_" + number;
    const std::string grasp = "grasp_" + number;  // Never fired, but part of the game.
    hand_ = setup.beam(hand, hand, hand, 1, 0, false);
    setup.beam(grasp, grasp, grasp, 0, 0, false);
    setup.draw_below(hand, "overlay");
    setup.draw_below(grasp, "overlay");
    setup.paint_shape(hand, setup.required("shape"), setup.required("palette"), true);
    read_layers(setup);
    setup.updater({.priority = 140, .task = kGrasp});
    setup.updater({.priority = 149, .task = kSwing});
  }

  RULE void reset(World& world, Piece self) const { world.vars(this, self).load = kNoPiece; }

  RULE void run(World& world, Piece self, int task) const {
    const Piece load = world.vars(this, self).load;
    if (task == kSwing) return swing(world, self, load);
    const bool pressed = world.control(self, trigger_) == 1;
    if (load == kNoPiece && !pressed) return;
    const Piece ahead = within_reach(world, self);
    if (load == kNoPiece) {
      if (ahead != kNoPiece) world.find<Graspable>(ahead)->pick_up(world, ahead, self);
      return;
    }
    if (ahead != kNoPiece) world.fire(self, hand_);
    if (pressed) world.find<Graspable>(load)->release(world, load);
  }

 private:
  enum Task : uint8_t { kGrasp, kSwing };

  void read_layers(Setup& setup) {
    // On a layer that the game lacks the Lua raises, and only these are sure to exist.
    const std::set<std::string> certain = {
        "logic",      "alternateLogic", "background",    "lowestPhysical", "lowerPhysical",
        "appleLayer", "midPhysical",    "upperPhysical", "overlay",        "superOverlay"};
    std::vector<LayerName> layers;
    for (const std::string& text : setup.required("precedenceOrder").texts()) {
      if (!certain.contains(text)) setup.refuse("grasps on '" + text + "', no layer of the level");
      layers.push_back(setup.layer(text));
    }
    layers_ = setup.keep(layers);
  }

  // The first graspable object ahead, unless another avatar carries it.
  RULE Piece within_reach(World& world, Piece self) const {
    const Point ahead = world.position(self) + toward(world.facing(self));
    if (!world.inside(ahead)) world.fail(off_the_map_, self);
    for (const LayerName layer : layers_) {
      const Piece found = world.piece_at(ahead, layer);
      if (const auto object = world.find<Graspable>(found)) {
        const Piece carrier = object.vars->carrier;
        return carrier == kNoPiece || carrier == self ? found : kNoPiece;
      }
    }
    return kNoPiece;
  }

  // It goes by the control, so the load swings round even if the avatar is too tired to turn.
  RULE void swing(World& world, Piece self, Piece load) const {
    const int turn = world.control(self, turn_);
    if (load == kNoPiece || turn == 0) return;
    Avatar::detach(world, self, load);
    world.teleport(load, world.position(self) + toward(world.facing(self) + turn),
                   world.facing(load) + turn);
    Avatar::attach(world, self, load);
  }

  Control trigger_;
  Control turn_;
  Name off_the_map_;
  Beam hand_;
  Span<const LayerName> layers_;
};

}  // namespace engine::factory
