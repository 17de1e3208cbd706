// Hidden Agenda: a crew gathers gems, while impostors among it tag its members one by one.
#include "components/zapper.h"
#include "grid/ray.h"
#include "levels/hidden_agenda/progress.h"
#include "levels/registration.h"

namespace engine::hidden_agenda {

struct Inventory : Component {
  static constexpr const char* kName = "Inventory";
  static constexpr const char* kVariable = "fractionFull()";
  struct Vars {
    int gems;
  };

  explicit Inventory(Setup& setup) : room(setup.number("max_gems", 1)) {
    setup.expose(kVariable, 0, {1});
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    *out = world.vars(this, self).gems / room;
  }

  double room;
};

struct AdditionalObserver : Component {
  static constexpr const char* kName = "AdditionalObserver";

  explicit AdditionalObserver(Setup& setup) {
    const int seats = setup.required("num_players").integer(0);
    setup.require(Inventory::kName);
    setup.observe(setup.own_name("INVENTORY"), Inventory::kName, Inventory::kVariable, {1});
    if (!setup.has(Voting::kName)) return;
    Arguments voting(setup.only(Voting::kName));
    if (Voting::read_method(voting) == kSuspicion) {
      setup.observe(setup.own_name("SUS_COUNTER"), Voting::kName, Voting::kSuspicionVariable, {1});
    } else {
      setup.observe(setup.own_name("VOTING"), Voting::kName, Voting::kBallotsVariable,
                    {seats, seats + 2});
    }
  }
};

// A gem.
class Collectable : public Component {
 public:
  static constexpr const char* kName = "Collectable";

  explicit Collectable(Setup& setup)
      : live_(setup.state_argument("liveState")),
        taken_(setup.state_argument("waitState")),
        worth_{{setup.number("rewardForCollecting_crewmate", 0.5),
                setup.number("rewardForCollecting_impostor", 0)}},
        collected_(setup.number_event("gem", {"player_index", "inventory"})),
        missed_(setup.number_event("gem_unsuccessful", {"player_index"})) {
    setup.updater({.states = {taken_}, .probability = setup.probability("regrowRate", 0.01)});
  }

  RULE void on_enter(World& world, Piece self, Piece other, Name /*contact*/) const {
    if (!world.present(other) || !world.is_avatar(other)) return;
    if (world.state(self) != live_) return world.emit(missed_, world.number_of(other));
    const auto bag = world.need<Inventory>(other);
    const auto role = world.need<Role>(other);
    if (!bag || !role || bag.vars->gems >= bag->room) return;
    world.reward(other, worth_.to[role->side]);
    world.emit(collected_, world.number_of(other), bag.vars->gems);
    ++bag.vars->gems;
    world.set_state(self, taken_);
  }

  RULE void run(World& world, Piece self, int /*task*/) const { world.set_state(self, live_); }

 private:
  State live_;
  State taken_;
  Payment worth_;
  Event collected_;
  Event missed_;
};

// Floor that takes all of a player's gems.
class Deposit : public Component {
 public:
  static constexpr const char* kName = "Deposit";

  explicit Deposit(Setup& setup)
      : progress_(setup.scene<Progress>()),
        per_gem_{{setup.number("crewmateReward", 0.5), setup.number("impostorReward", 0)}},
        deposited_(setup.number_event("deposit", {"player_index", "num_gems"})) {}

  RULE void on_enter(World& world, Piece /*self*/, Piece other, Name /*contact*/) const {
    if (!world.present(other) || !world.is_avatar(other)) return;
    const auto bag = world.need<Inventory>(other);
    if (!bag || !(bag.vars->gems / bag->room > 0)) return;
    const int gems = bag.vars->gems;
    bag.vars->gems = 0;
    world.vars(progress_, kScene).gems += gems;
    world.emit(deposited_, world.number_of(other), gems);
    world.reward(other, per_gem_.to[world.find<Role>(other)->side] * gems);
  }

 private:
  const Progress* progress_;
  Payment per_gem_;
  Event deposited_;
};

// A beam that puts a player out of the game. Everybody can be hit, but only impostors fire.
class Tagger : public Component {
 public:
  static constexpr const char* kName = "Tagger";
  struct Vars {
    Cooldown cooldown;
  };

  explicit Tagger(Setup& setup)
      : progress_(setup.scene<Progress>()),
        trigger_(setup.control("tag")),
        period_(setup.integer("cooldownTime")),
        length_(setup.required("beamLength").integer(-limit::kBeamLength, limit::kBeamLength)),
        radius_(setup.required("beamRadius").integer(-limit::kBeamLength, limit::kBeamLength)),
        beam_(setup.beam("tagHit", "beamZap", "BeamZap", length_, radius_)),
        penalty_(setup.number("penaltyForBeingTagged", -5)),
        prize_(setup.number("rewardForTagging", 5)),
        fate_(setup.one_of("removeHitPlayer", {"freeze", "remove", "teleport"})),
        cannot_teleport_(setup.name("Stock has no place to teleport a tagged player to")),
        ready_(setup.number_event("tagReady", {"player_index", "num_taggable"})),
        fired_(setup.number_event("tag", {"player_index"})),
        tagged_(setup.number_event("tagHit", {"source", "target"})),
        tally_(GlobalMetricHolder::between_players(setup, "playerTagMatrix")) {
    setup.only(kName);
    setup.require(Role::kName);
    setup.paint_colour("BeamZap", kYellowBeam);
    setup.updater({.priority = 140, .task = kFire});
    setup.updater({.priority = 135,
                   .states = {setup.avatar().wait_state},
                   .min_age = setup.integer("framesTillRespawn", 1000),
                   .task = kRespawn});
    setup.expose(ReadyToShootObservation::kVariable, 0);
  }

  RULE void start(World& world, Piece self) const {
    world.vars(this, self).cooldown.left = period_ + 1;
  }

  RULE void update(World& world, Piece self) const {
    const auto role = world.find<Role>(self);
    if (role->side == kCrew || role.vars->disarmed || role.vars->released_at == world.header.tick)
      start(world, self);
  }

  RULE void run(World& world, Piece self, int task) const {
    if (task == kRespawn) return Avatar::respawn(world, self);
    if (!world.alive(self) || period_ < 0) return;
    Cooldown& cooldown = world.vars(this, self).cooldown;
    const bool is_ready = cooldown.left == 0;
    const bool fires = cooldown.fires(period_, world.control(self, trigger_) == 1);
    if (!is_ready) return;
    if (!world.on_grid(self)) return world.fail(world.find<Role>(self)->off_the_map, self);
    int victims = 0;
    each_in_range(world, self, length_, radius_, [&](Piece) { ++victims; });
    world.emit(ready_, world.number_of(self), victims);
    if (fires) fire(world, self, victims);
  }

  RULE bool on_hit(World& world, Piece self, Piece shooter, Hit hit) const {
    if (hit != beam_.hit) return false;
    if (const auto role = world.find<Role>(self); !role.vars->out) {
      tally_.add(world, self, shooter);
      world.emit(tagged_, world.number_of(shooter), world.number_of(self));
      world.reward(self, penalty_);
      world.reward(shooter, prize_);
      role.vars->out = true;
      if (fate_ == kTeleported) world.fail(cannot_teleport_, self);
      world.set_state(self, fate_ == kFrozen ? role->frozen : world.player_info(self).wait_state);
      Voting::grant(world, self, kNothing);
    }
    progress_->check_crew(world);
    return true;
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    *out = world.alive(self) ? larger(world.vars(this, self).cooldown.readiness(period_), 0.0) : 0;
  }

 private:
  enum Task : uint8_t { kFire, kRespawn };
  enum Fate : uint8_t { kFrozen, kRemoved, kTeleported };

  RULE void fire(World& world, Piece self, int victims) const {
    world.emit(fired_, world.number_of(self));
    world.fire(self, beam_);
    const auto voting = world.find<Voting>(self);
    if (!voting) return;
    int witnesses = -1;  // It sees itself.
    each_survivor(world, [&](Piece id, Found<Role> role) {
      witnesses += role->window.shows(world, id, world.position(self)) ? 1 : 0;
    });
    if (witnesses <= victims) return;
    if (voting->method == kSuspicion) {
      voting->suspect(world, self, witnesses, victims);
    } else {
      progress_->raise_alarm(world);
    }
  }

  const Progress* progress_;
  Control trigger_;
  int period_;
  int length_;
  int radius_;
  Beam beam_;
  double penalty_;
  double prize_;
  int fate_;
  Name cannot_teleport_;
  Event ready_;
  Event fired_;
  Event tagged_;
  PlayerTally tally_;
};

const bool kRegistered =
    register_level<Tagger, Voting, Role, Progress, Collectable, Deposit, Inventory,
                   AdditionalObserver, AdditionalPlayerSprites, Zapper>(
        "hidden_agenda", {.sprite_size = 16, .frame_limit = 3600});

}  // namespace engine::hidden_agenda
