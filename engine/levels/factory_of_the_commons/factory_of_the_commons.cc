// The factory of the commons: machines turn cubes into apples, and some give a cube back.
#include "components/grappling.h"
#include "components/stamina_bar.h"
#include "components/zapper.h"
#include "levels/factory_of_the_commons/hopper.h"
#include "levels/registration.h"

namespace engine::factory {

// Sends out its products in every frame in which a hopper near it is full.
class DispenserIndicator : public Component {
 public:
  static constexpr const char* kName = "DispenserIndicator";

  explicit DispenserIndicator(Setup& setup)
      : recipe_(read_recipe(setup)),
        apple_(setup.name("Apple")),
        banana_(setup.name("Banana")),
        blue_cube_(setup.name("BlueCube")),
        pink_cube_(setup.name("PinkCube")),
        spare_(setup.name("waitState")),
        run_out_(setup.name("A dispenser has run out of objects of the type")),
        around_(Area::disc(setup, 2)),
        mouth_layer_(setup.layer("lowestPhysical")),
        belt_layer_(setup.layer("overlay")) {
    setup.updater({.priority = 200});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    int full = 0;
    around_.each(world, world.position(self), mouth_layer_, [&](Piece piece) {
      const auto hopper = world.find<Receiver>(piece);
      full += hopper && hopper.vars->full ? 1 : 0;
    });
    for (; full > 0; --full) dispense(world, world.position(self));
  }

 private:
  enum Recipe : uint8_t { kApple, kPinkCube, kTwoApples, kCubeAndBanana, kCubeAndApple, kNothing };

  static Recipe read_recipe(Setup& setup) {
    const std::vector<std::pair<std::string, std::string>> known = {{"Apple", "NoneNeeded"},
                                                                    {"PinkCube", "NoneNeeded"},
                                                                    {"Apple", "Apple"},
                                                                    {"BlueCube", "Banana"},
                                                                    {"Apple", "BlueCube"}};
    const std::pair given{setup.text("objectOne"), setup.text("objectTwo")};
    return static_cast<Recipe>(std::find(known.begin(), known.end(), given) - known.begin());
  }

  // Each recipe has its own way to choose among the spare objects.
  RULE void dispense(World& world, Point here) const {
    const Point near = here + Point{0, 2};
    const Point far = here + Point{0, 3};
    const int end = world.game.object_order.size;
    switch (recipe_) {
      case kApple:
        send<ObjectJumpAnimation>(world, last_spare(world, apple_, end), near);
        return animate<ObjectDispensingAnimation>(world, here);
      case kPinkCube:
        send<ObjectJumpAnimation>(world, first_spare(world, pink_cube_, 0), near);
        return animate<ObjectDispensingAnimation>(world, here);
      case kTwoApples: {
        const int first = first_spare(world, apple_, 0);
        send<ObjectJumpAnimation>(world, first, near);
        send<ObjectJumpAnimation>(world, first_spare(world, apple_, first + 1), far);
        return animate<ObjectDispensingAnimation>(world, here);
      }
      case kCubeAndBanana:
        send<ObjectJumpAnimation>(world, last_spare(world, blue_cube_, end), near);
        send<SecondObjectJumpAnimation>(world, last_spare(world, banana_, end), far);
        return animate<DoubleObjectDispensingAnimation>(world, here);
      case kCubeAndApple: {
        const int cube = first_spare(world, blue_cube_, 0);
        send<ObjectJumpAnimation>(world, cube, near);
        send<SecondObjectJumpAnimation>(world, last_spare(world, apple_, cube), far);
        return animate<DoubleObjectDispensingAnimation>(world, here);
      }
      case kNothing:
        return;
    }
  }

  // These return a place in the order of objects, or -1 and a fault.
  RULE int first_spare(World& world, Name sort, int from) const {
    return search(world, sort, from, 1);
  }
  RULE int last_spare(World& world, Name sort, int before) const {
    return search(world, sort, before - 1, -1);
  }

  RULE int search(World& world, Name sort, int from, int step) const {
    const Span<const Piece> objects = world.game.object_order;
    for (int place = from; place >= 0 && place < objects.size; place += step) {
      const Piece piece = objects[place];
      if (!world.exists(piece) || world.state_name(piece) != spare_) continue;
      if (const auto token = world.find<Token>(piece); token && token->sort == sort) return place;
    }
    world.fail(run_out_, kNoPiece, sort);
    return -1;
  }

  template <class Way>
  RULE static void send(World& world, int place, Point to) {
    if (place < 0) return;
    const Piece product = world.game.object_order[place];
    if (const auto jump = world.need<Way>(product)) jump->send(world, product, to);
  }

  template <class Picture>
  RULE void animate(World& world, Point here) const {
    around_.each(world, here, belt_layer_, [&](Piece piece) {
      if (const auto picture = world.need<Picture>(piece)) picture->begin(world, piece);
    });
  }

  Recipe recipe_;
  Name apple_;
  Name banana_;
  Name blue_cube_;
  Name pink_cube_;
  Name spare_;
  Name run_out_;
  Area around_;
  LayerName mouth_layer_;
  LayerName belt_layer_;
};

// A belt that always runs.
class ConveyerBeltOnAnimation : public Component {
 public:
  static constexpr const char* kName = "ConveyerBeltOnAnimation";

  explicit ConveyerBeltOnAnimation(Setup& setup)
      : positions_{setup.state_argument("stateOne"), setup.state_argument("stateTwo"),
                   setup.state_argument("stateThree")} {
    // No rule reads these.
    frames_argument(setup, "framesToDispenseObject", 1);
    setup.text("waitState");
  }

  RULE void update(World& world, Piece self) const {
    const int frame = world.header.frame;
    if (frame % 2 == 1) world.set_state(self, positions_[frame / 2 % 3]);
  }

 private:
  State positions_[3];
};

// Like Edible, but it reports no event.
class AppleComponent : public Component {
 public:
  static constexpr const char* kName = "AppleComponent";

  explicit AppleComponent(Setup& setup)
      : live_(setup.state_argument("liveState")),
        eaten_(setup.state_argument("waitState")),
        worth_(setup.number("rewardForEating")) {}

  RULE void on_enter(World& world, Piece self, Piece other, Name contact) const {
    if (contact != kAvatarContact || world.state(self) != live_) return;
    world.reward(other, worth_);
    world.set_state(self, eaten_);
  }

 private:
  State live_;
  State eaten_;
  double worth_;
};

const bool kRegistered =
    register_level<ObjectJumpAnimation, SecondObjectJumpAnimation, Graspable, Receivable,
                   ReceiverDropAnimation, StaminaBar, HopperMouth, ReceiverIndicator,
                   DispenserIndicator, ConveyerBeltOnAnimation, ObjectDispensingAnimation,
                   DoubleObjectDispensingAnimation, Stamina, Grappling, AvatarGrasp, AppleComponent,
                   Token, Receiver, PeriodicNeed, StaminaModulatedByNeed, RewardForStaminaLevel,
                   Zapper, StaminaObservation>("factory_of_the_commons",
                                               {.layers = {{"midPhysical", "upperPhysical"},
                                                           {"appleLayer", "midPhysical"},
                                                           {"lowestPhysical", "lowerPhysical"}}});

}  // namespace engine::factory
