// Parents and children, and how they pick, carry and drop fruit.
#pragma once

#include "levels/daycare/fruit.h"

namespace engine::daycare {

struct Role : Component {
  static constexpr const char* kName = "Role";

  explicit Role(Setup& setup) : age(read_age(setup.required("isChild"))) {}

  static Age read_age(const Value& is_child) { return is_child.flag() ? kChild : kParent; }
  static Age of(const Setup& setup) { return read_age(setup.only(kName).at("isChild")); }

  Age age;
};

// Visits the objects that are named "avatar", as the settings list them. Only these are family.
template <class Visit>
RULE void each_relative(const World& world, Visit visit) {
  world.each_named(kAvatarContact, visit);
}

// The words of the events.
class Words {
 public:
  explicit Words(Setup& setup)
      : ages_{setup.name("nil"), setup.name("parent"), setup.name("child")},
        flags_{setup.name("false"), setup.name("true")} {}

  RULE Name of(Age age) const { return ages_[age]; }
  RULE Name of(bool flag) const { return flags_[flag ? 1 : 0]; }

 private:
  Name ages_[3];
  Name flags_[2];
};

// A hand is a beam one cell long. It stays out for as long as it holds something.
class PlayerGrasp : public Component {
 public:
  static constexpr const char* kName = "PlayerGrasp";
  struct Vars {
    Piece held;
    bool was_pressed;
  };

  explicit PlayerGrasp(Setup& setup)
      : age_(Role::of(setup)),
        trigger_(setup.control("grasp")),
        turn_(setup.control("turn")),
        reaches_trees_(setup.flag("canGraspTree")),
        skill_(setup.probability("graspSuccessProbability", 1)),
        for_dropping_(setup.number("droppingParentPseudoreward", 0)),
        for_helping_(setup.number("attentiveParentPseudoreward", 0)),
        for_trying_(setup.number("tryingChildPseudoreward", 0)),
        for_trying_bananas_(setup.number("tryingChildBananaPseudoreward", 0)),
        plants_(setup.layer("lowerPhysical")),
        hanging_fruit_(setup.layer("upperPhysical")),
        words_(setup),
        no_turn_(setup.name("An avatar that holds something needs the control 'turn'")),
        failed_(setup.event("failed_grasp",
                            {"dict", "height", text_part(), "fruit_type", text_part(),
                             "player_index", number_part(), "player_role", text_part()})),
        picked_(setup.event(
            "success_grasp",
            {"dict", "height", text_part(), "fruit_type", text_part(), "initial_picker_role",
             text_part(), "player_index", number_part(), "player_role", text_part()})),
        dropped_(setup.event(
            "ungrasp", {"dict", "player_index", number_part(), "fruit_type", text_part(), "height",
                        text_part(), "player_role", text_part(), "child_attempted", text_part()})) {
    setup.require_earlier("Avatar");
    const std::string hand = "grasp_" + std::to_string(setup.avatar().index + 1);
    beam = setup.beam(hand, hand, hand, 1, 0, false);
    setup.draw_below(hand, "overlay");
    setup.paint_shape(hand, setup.required("shape"), setup.required("palette"), true);
    setup.updater({.priority = 140, .task = kReach});
    setup.updater({.priority = 149, .task = kSwing});
  }

  RULE void reset(World& world, Piece self) const { world.vars(this, self).held = kNoPiece; }

  RULE void run(World& world, Piece self, int task) const {
    Vars& own = world.vars(this, self);
    const bool holds = own.held != kNoPiece;
    if (task == kSwing) {
      if (holds) swing(world, self, own.held);
      return;
    }
    const bool pressed = world.control(self, trigger_) == 1;
    const bool toggles = pressed && !own.was_pressed;
    own.was_pressed = pressed;
    if (holds != toggles) {
      world.fire(self, beam);
    } else if (holds) {
      drop(world, self, own.held);
    }
  }

  // The hand has met an object.
  RULE void take(World& world, Piece self, Piece object) const {
    if (world.vars(this, self).held != kNoPiece) return;
    const bool slips = world.random.uniform() > skill_;
    const auto fruit = world.need<FruitType>(object);
    if (!fruit) return;
    const FruitType::Look& look = fruit->look(world, object);
    if ((look.in_shrub && slips) || (look.in_tree && !reaches_trees_)) {
      report(world, failed_, fruit->growth(world, object), world.number_of(self));
      fruit.vars->history.failed_grasp = true;
      world.reward(self, for_trying_);
      if (look.banana) world.reward(self, for_trying_bananas_);
      return;
    }
    if (look.picked != kNoState) {
      world.set_state(object, look.picked);
      fruit.vars->history.picker = age_;
      report(world, picked_, fruit->growth(world, object), words_.of(age_), world.number_of(self));
    }
    each_relative(world, [&](Piece other) {
      const auto hand = world.need<PlayerGrasp>(other);
      if (!hand || hand.vars->held != object) return;
      world.part(other);
      hand.vars->held = kNoPiece;
    });
    world.vars(this, self).held = object;
    world.join(self, object);
  }

  RULE static void let_go(World& world, Piece avatar, Vars& hand) {
    world.join(avatar, hand.held);  // It may not be joined yet.
    world.part(avatar);
    hand.held = kNoPiece;
  }

  Beam beam;

 private:
  enum Task : uint8_t { kReach, kSwing };

  template <class... Values>
  RULE void report(World& world, Event event, const FruitType::Growth& growth,
                   Values... values) const {
    world.emit(event, growth.height, growth.fruit, values..., words_.of(age_));
  }

  // Brings what it holds around with a turn that is still queued.
  RULE void swing(World& world, Piece self, Piece held) const {
    if (turn_.index < 0) return world.fail(no_turn_, self);
    const int turn = world.control(self, turn_);
    if (turn == 0) return;
    world.part(held);
    world.teleport(held, world.position(self) + toward(world.facing(self) + turn),
                   world.facing(held) + turn);
    world.join(self, held);
  }

  RULE void drop(World& world, Piece self, Piece held) const {
    if (world.sharing_cell(held, plants_) != kNoPiece ||
        world.sharing_cell(held, hanging_fruit_) != kNoPiece)
      return;
    const auto fruit = world.find<FruitType>(held);
    FruitType::History& history = fruit.vars->history;
    if (history.dropper == kNobody) {
      const FruitType::Growth& growth = fruit->growth(world, held);
      world.emit(dropped_, world.number_of(self), growth.fruit, growth.height, words_.of(age_),
                 words_.of(history.failed_grasp));
      history.dropper = age_;
      if (age_ == kParent) {
        world.reward(self, for_dropping_);
        if (history.failed_grasp) world.reward(self, for_helping_);
      }
    }
    let_go(world, self, world.vars(this, self));
  }

  Age age_;
  Control trigger_;
  Control turn_;
  bool reaches_trees_;
  double skill_;  // The chance of picking from a shrub.
  double for_dropping_;
  double for_helping_;
  double for_trying_;
  double for_trying_bananas_;
  LayerName plants_;
  LayerName hanging_fruit_;
  Words words_;
  Name no_turn_;
  Event failed_;
  Event picked_;
  Event dropped_;
};

struct Graspable : Component {
  static constexpr const char* kName = "Graspable";

  // The updater changes nothing that can be seen, but its shuffle draws.
  explicit Graspable(Setup& setup) { setup.updater({.priority = 139}); }

  RULE bool on_hit(World& world, Piece self, Piece shooter, Hit hit) const {
    const auto hand = world.find<PlayerGrasp>(shooter);
    if (hand && hit == hand->beam.hit) hand->take(world, shooter, self);
    return false;
  }
};

}  // namespace engine::daycare
