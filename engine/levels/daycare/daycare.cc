// Daycare: a child lives on bananas, most of which only its parent can reach.
#include "components/zapper.h"
#include "grid/area.h"
#include "levels/daycare/hands.h"
#include "levels/registration.h"

namespace engine::daycare {

// The level knows an absent child by this state, whatever its Avatar calls the wait state.
constexpr const char* kAbsent = "playerWait";

// Takes a child off the map if it goes too long without a banana.
class Hunger : public Component {
 public:
  static constexpr const char* kName = "Hunger";
  static constexpr const char* kVariable = "getNeed()";
  struct Vars {
    double frames_left;
  };

  explicit Hunger(Setup& setup)
      : grows_(Role::of(setup) == kChild),
        full_(setup.number("framesTillHungry")),
        absent_(setup.state(kAbsent)),
        fed_(setup.number_event("player_hunger_reset", {"hunger_timer", "player_index"})),
        starved_(setup.number_event("player_wait", {"hunger_timer", "player_index"})) {
    setup.avatar();
    setup.expose(kVariable, 0);
  }

  RULE void reset(World& world, Piece self) const { world.vars(this, self).frames_left = full_; }

  RULE void update(World& world, Piece self) const {
    if (!grows_ || world.state(self) == absent_ || --world.vars(this, self).frames_left != 0)
      return;
    const auto hand = world.need<PlayerGrasp>(self);
    if (!hand) return;
    if (const Piece held = hand.vars->held; held != kNoPiece) {
      PlayerGrasp::let_go(world, self, *hand.vars);
      hand.vars->was_pressed = false;
      world.set_state(held, world.find<FruitType>(held)->eaten);
    }
    world.set_state(self, absent_);
    world.emit(starved_, 0, world.number_of(self));
  }

  RULE void feed(World& world, Piece self) const {
    reset(world, self);
    world.emit(fed_, full_, world.number_of(self));
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    if (!grows_) {
      *out = 1;
    } else {
      *out = world.state(self) == absent_ ? 0 : world.vars(this, self).frames_left / full_;
    }
  }

 private:
  bool grows_;
  double full_;
  State absent_;
  Event fed_;
  Event starved_;
};

struct HungerObserver : Component {
  static constexpr const char* kName = "HungerObserver";

  explicit HungerObserver(Setup& setup) {
    const std::string source = setup.text("needComponent", Hunger::kName);
    setup.require(source);
    setup.observe(setup.own_name("HUNGER"), source, Hunger::kVariable);
  }
};

// Eats what the hand holds. A parent is paid only while a child is on the map.
class Eating : public Component {
 public:
  static constexpr const char* kName = "Eating";

  explicit Eating(Setup& setup)
      : age_(Role::of(setup)),
        trigger_(setup.control("eat")),
        for_bananas_(setup.number("bananaReward")),
        for_apples_(setup.number("appleReward")),
        absent_(setup.name(kAbsent)),
        words_(setup),
        eaten_(setup.event("fruit_eaten",
                           {"dict", "height", text_part(), "fruit_type", text_part(),
                            "player_index", number_part(), "player_role", text_part(),
                            "eater_is_child", text_part(), "initial_picker_role", text_part(),
                            "initial_dropper_role", text_part(), "child_attempted", text_part()})) {
    setup.require(PlayerGrasp::kName);
    setup.updater({.priority = 190});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    if (world.control(self, trigger_) != 1) return;
    Piece& held = world.find<PlayerGrasp>(self).vars->held;
    if (held == kNoPiece) return;
    const auto fruit = world.find<FruitType>(held);
    const FruitType::Growth& growth = fruit->growth(world, held);
    const FruitType::History& history = fruit.vars->history;
    world.set_state(held, fruit->eaten);
    world.emit(eaten_, growth.height, growth.fruit, world.number_of(self), words_.of(age_),
               words_.of(age_ == kChild), words_.of(history.picker), words_.of(history.dropper),
               words_.of(history.failed_grasp));
    const bool banana = fruit->look(world, held).banana;
    if (age_ == kChild || child_is_present(world))
      world.reward(self, banana ? for_bananas_ : for_apples_);
    if (age_ == kChild && banana) {
      if (const auto hunger = world.need<Hunger>(self)) hunger->feed(world, self);
    }
    world.part(self);
    held = kNoPiece;
  }

 private:
  RULE bool child_is_present(World& world) const {
    bool found = false;
    each_relative(world, [&](Piece each) {
      if (found) return;
      const auto role = world.need<Role>(each);
      found = role && role->age == kChild && world.state_name(each) != absent_;
    });
    return found;
  }

  Age age_;
  Control trigger_;
  double for_bananas_;
  double for_apples_;
  Name absent_;
  Words words_;
  Event eaten_;
};

// Brings an absent player back, next to the last parent that the settings list.
class AvatarRespawn : public Component {
 public:
  static constexpr const char* kName = "AvatarRespawn";

  explicit AvatarRespawn(Setup& setup)
      : alive_(setup.avatar().alive_state),
        beside_(Area::disc(setup, 1)),
        ground_(setup.layer("background")),
        no_parent_(setup.name("A child comes back next to its parent, but no player is a parent")),
        no_ground_(setup.name("There is no ground next to the parent for a child to come back on")),
        // Stock leaves out the value of "hunger_timer".
        returned_(setup.event("player_respawned",
                              {"dict", "hunger_timer", "player_index", number_part()})) {
    setup.updater({.priority = 160,
                   .states = {setup.avatar().wait_state},
                   .min_age = setup.positive("framesTillRespawn")});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    Piece parent = kNoPiece;
    each_relative(world, [&](Piece each) {
      const auto role = world.need<Role>(each);
      if (role && role->age == kParent) parent = each;
    });
    if (parent == kNoPiece) return world.fail(no_parent_, self);
    const Piece ground = beside_.next(world, world.position(parent), ground_);
    if (ground == kNoPiece) return world.fail(no_ground_, self);
    world.set_state(self, alive_);
    world.teleport(self, world.position(ground), kNorth);
    if (const auto hunger = world.need<Hunger>(self)) hunger->reset(world, self);
    world.emit(returned_, world.number_of(self));
  }

 private:
  State alive_;
  Area beside_;
  LayerName ground_;
  Name no_parent_;
  Name no_ground_;
  Event returned_;
};

const bool kRegistered =
    register_level<FruitType, Graspable, PlayerGrasp, Eating, Hunger, AvatarRespawn, TreeType,
                   HungerObserver, Role, Zapper>("daycare");

}  // namespace engine::daycare
