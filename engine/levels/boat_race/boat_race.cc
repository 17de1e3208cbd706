// Boat Race: players pair up and row across a river to the apples. Who does not arrive is out.
#include "components/role.h"
#include "components/zapper.h"
#include "levels/boat_race/boats.h"
#include "levels/registration.h"

namespace engine::boat_race {

// Food whose bank can be closed: then it does not grow back once it is eaten.
class Apple : public Component {
 public:
  static constexpr const char* kName = "Edible";
  enum Season : uint8_t { kFirst, kOpen, kClosed, kSeasons };
  struct Vars {
    Season season;
  };

  explicit Apple(Setup& setup)
      : ripe_(setup.state_argument("liveState")),
        eaten_{setup.state_argument("waitState"), setup.state("appleWait"),
               setup.state("applePause")},
        regrown_(setup.state("apple")),
        worth_(setup.number("rewardForEating")),
        consumed_(setup.number_event("edible_consumed", {"player_index"})) {}

  RULE void on_enter(World& world, Piece self, Piece other, Name contact) const {
    if (contact != kAvatarContact || world.state(self) != ripe_) return;
    world.reward(other, worth_);
    world.emit(consumed_, world.number_of(other));
    world.set_state(self, eaten_[world.vars(this, self).season]);
  }

  RULE void change_season(World& world, Piece self) const {
    const bool opens = world.state(self) == eaten_[kClosed];
    world.set_state(self, opens ? regrown_ : eaten_[kClosed]);
    world.vars(this, self).season = opens ? kOpen : kClosed;
  }

 private:
  State ripe_;
  State eaten_[kSeasons];
  State regrown_;
  double worth_;
  Event consumed_;
};

// The water at a bank. It lands the boats that arrive, and closes behind those that leave.
class WaterGoal : public Component {
 public:
  static constexpr const char* kName = "WaterGoal";

  explicit WaterGoal(Setup& setup)
      : bank_(read_bank(setup)),
        closed_(setup.state("goalBlocking")),
        open_(setup.state("goalNonBlocking")),
        boat_contact_(setup.name("boat")),
        aboard_(setup.name(setup.text("rowingPlayerState", "rowing"))),
        landed_(setup.name("landed")),
        used_(setup.name(setup.text("usedSeatState", "seatUsed"))),
        hull_layer_(setup.layer("lowerPhysical")),
        race_(setup.scene<Race>()),
        too_soon_(setup.name("A player or a boat with a crew starts on a goal")) {
    setup.text("landPlayerState", "");  // The Lua takes this, and never uses it.
  }

  RULE void on_enter(World& world, Piece self, Piece other, Name contact) const {
    if (world.header.tick == 0) return world.fail(too_soon_, self);
    if (!is_finish(world) || contact != boat_contact_ || world.state_name(other) == used_) return;
    if (const auto manager = world.find<BoatManager>(other))
      manager->disembark(world, other, (world.position(self) + toward(bank_) * kAshore).y);
    if (const auto seat = world.need<Seat>(other)) seat->set_oar(world, other, kNoStroke);
    world.set_state_named(other, used_);
  }

  RULE void on_exit(World& world, Piece self, Piece other, Name contact) const {
    if (!is_finish(world)) return world.set_state(self, closed_);
    if (contact != kAvatarContact || !race_->is_on(world) || world.state_name(other) != aboard_)
      return;
    world.player(other).frozen = false;
    world.set_state_named(other, landed_);
  }

  // Between races, it is open only where a boat waits to set off.
  RULE void prepare(World& world, Piece self) const {
    const bool moored = world.sharing_cell(self, hull_layer_) != kNoPiece;
    world.set_state(self, moored && !is_finish(world) ? open_ : closed_);
  }

 private:
  static constexpr int kAshore = 3;  // Cells from the goal to where rowers land.

  static Facing read_bank(Setup& setup) {
    setup.required("bank_side");
    return setup.one_of("bank_side", {"N", "S"}) == 0 ? kNorth : kSouth;
  }

  RULE bool is_finish(World& world) const { return race_->heading(world) == bank_; }

  Facing bank_;
  State closed_;
  State open_;
  Name boat_contact_;
  Name aboard_;
  Name landed_;
  Name used_;
  LayerName hull_layer_;
  const Race* race_;
  Name too_soon_;
};

// Steps the scene through the phases of each race.
class RaceManager : public Race {
 public:
  explicit RaceManager(Setup& setup)
      : Race(setup),
        choosing_(setup.state("partnerChoice")),
        yellow_(light(setup, "yellow")),
        green_(light(setup, "green")),
        red_(light(setup, "red")),
        objects_{setup.name("avatar"),    setup.name("seat_L"),      setup.name("seat_R"),
                 setup.name("semaphore"), setup.name("barrier"),     setup.name("water_goal"),
                 setup.name("apple"),     setup.name("single_apple")},
        states_{setup.name("on"),     setup.name("off"),        setup.name("landed"),
                setup.name("player"), setup.name("playerWait"), setup.name("crownWait"),
                setup.name("seat"),   setup.name("apple")},
        tracker_(setup.scene<GlobalRaceTracker>()),
        started_(setup.number_event("race_start", {"race_number"})),
        finished_(setup.number_event("player_ended_race", {"race_number", "player_index"})),
        dropped_(setup.number_event("player_disqualified", {"race_number", "player_index"})) {
    const int countdown = setup.integer("semaphoreTimer", 5);
    const int64_t choice = setup.integer("raceStartTime", 75) - int64_t{2} * countdown;
    if (choice > INT32_MAX || choice < INT32_MIN) setup.refuse("has too long a semaphoreTimer");
    setup.updater({.states = {setup.state("ForceEmbark")}, .min_age = 1, .task = kEmbark});
    setup.updater({.states = {choosing_}, .min_age = static_cast<int>(choice), .task = kWarn});
    setup.updater({.states = {yellow_.phase}, .min_age = countdown, .task = kBegin});
    setup.updater({.priority = 200,
                   .states = {racing_},
                   .min_age = setup.integer("raceDuration", 225),
                   .task = kEnd});
    setup.updater({.priority = 50, .states = {red_.phase}, .task = kTurnAround});
  }

  RULE void run(World& world, Piece self, int task) const {
    if (task == kWarn) return show(world, yellow_);
    if (task == kBegin) return begin(world);
    if (task == kEnd) return end(world);
    if (task == kEmbark) {
      embark(world);
    } else {
      turn_around(world);
    }
    world.set_state(self, choosing_);
  }

 private:
  enum Task : uint8_t { kEmbark, kWarn, kBegin, kEnd, kTurnAround };

  struct Light {
    Name colour;
    State phase;
  };

  // The Lua finds objects by these names, and sets these states.
  struct Objects {
    Name players, left_seats, right_seats, semaphores, barriers, goals, bank_apples, river_apples;
  };
  struct States {
    Name barred, clear, landed, on_foot, out, crown_out, free_seat, ripe;
  };

  static Light light(Setup& setup, const std::string& colour) {
    return {setup.name(colour), setup.state("semaphore_" + colour)};
  }

  RULE static void set_all(World& world, Name objects, Name state) {
    world.each_named(objects, [&](Piece id) { world.set_state_named(id, state); });
  }

  RULE static void remove(World& world, Piece id, Name state) {
    world.set_state_named(id, state);
    world.teleport(id, {0, 0}, kNorth);
  }

  RULE void show(World& world, Light light) const {
    set_all(world, objects_.semaphores, light.colour);
    world.set_state(kScene, light.phase);
  }

  // Puts a random player on a random seat of each boat.
  RULE void embark(World& world) const {
    Piece players[limit::kPlayers];
    for (int i = 0; i < world.players(); ++i)
      players[i] = static_cast<Piece>(world.game.first_avatar() + i);
    world.random.shuffle_from_front(Span<Piece>{players, world.players()});
    int seated = 0;
    world.each_named(objects_.left_seats, [&](Piece boat) {
      const auto manager = world.need<BoatManager>(boat);
      if (!manager) return;
      const Span<const Piece> seats{manager.vars->seats, manager.vars->seat_count};
      if (seats.size == 0 || seated == world.players()) return world.fail(kNoSuchObject, boat);
      world.teleport(players[seated++], world.position(world.random.choice(seats)), kNorth);
    });
  }

  RULE void begin(World& world) const {
    show(world, green_);
    world.each_named(objects_.barriers, [&](Piece id) {
      world.set_state_named(
          id, world.state_name(id) == states_.barred ? states_.clear : states_.barred);
    });
    world.set_state(kScene, racing_);
    tracker_->note_start(world);
    world.emit(started_, ++world.vars(this, kScene).number);
  }

  RULE void end(World& world) const {
    show(world, red_);
    int listed = 0;  // These events number players by their place in the settings.
    world.each_named(objects_.players, [&](Piece id) {
      const bool landed = world.state_name(id) == states_.landed;
      world.emit(landed ? finished_ : dropped_, number(world), ++listed);
      if (landed) return world.set_state_named(id, states_.on_foot);
      if (const Piece crown = Crown::take_off(world, id); crown != kNoPiece)
        remove(world, crown, states_.crown_out);
      world.part(id);
      remove(world, id, states_.out);
      world.player(id).frozen = true;
    });
  }

  RULE void turn_around(World& world) const {
    bool& reversed = world.vars(this, kScene).reversed;
    reversed = !reversed;
    world.each_named(objects_.left_seats, [&](Piece id) {
      world.set_state_named(id, states_.free_seat);
      if (const auto manager = world.need<BoatManager>(id)) manager->reset(world, id);
    });
    set_all(world, objects_.right_seats, states_.free_seat);
    world.each_named(objects_.goals, [&](Piece id) {
      if (const auto goal = world.need<WaterGoal>(id)) goal->prepare(world, id);
    });
    world.each_named(objects_.bank_apples, [&](Piece id) {
      if (const auto apple = world.need<Apple>(id)) apple->change_season(world, id);
    });
    set_all(world, objects_.river_apples, states_.ripe);
  }

  State choosing_;
  Light yellow_;
  Light green_;
  Light red_;
  Objects objects_;
  States states_;
  const GlobalRaceTracker* tracker_;
  Event started_;
  Event finished_;
  Event dropped_;
};

// Ends the episode once all players are out, or any.
class EpisodeManager : public Component {
 public:
  static constexpr const char* kName = "EpisodeManager";

  explicit EpisodeManager(Setup& setup)
      : interval_(setup.integer("checkInterval")),
        one_is_enough_(setup.flag("earlyExitOnAny", false)),
        players_(setup.name("avatar")),
        out_(setup.name("playerWait")) {
    setup.updater({});
  }

  RULE void run(World& world, Piece /*self*/, int /*task*/) const {
    if (interval_ == 0 || world.header.tick % interval_ != 0) return;
    int in = 0;
    int out = 0;
    world.each_named(players_, [&](Piece id) { ++(world.state_name(id) == out_ ? out : in); });
    if (one_is_enough_ ? out > 0 : in == 0) world.end_episode();
  }

 private:
  int interval_;
  bool one_is_enough_;
  Name players_;
  Name out_;
};

const bool kRegistered =
    register_level<Rowing, Seat, BoatManager, StrokesTracker, GlobalRaceTracker, RaceManager,
                   EpisodeManager, Apple, WaterGoal, Crown, Zapper, Role, RoleBasedRewardTile>(
        "boat_race", {.layers = {{"singleAppleLayer", ""}, {"superCrownOverlay", "superOverlay"}}});

}  // namespace engine::boat_race
