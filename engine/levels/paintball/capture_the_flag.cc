// Capture the Flag: a team scores by bringing another's flag to its own, while that is at home.
#include <algorithm>

#include "components/edible.h"
#include "components/role.h"
#include "components/zapper.h"
#include "levels/paintball/paint.h"
#include "levels/registration.h"

namespace engine::paintball::capture_the_flag {

constexpr int kMostTeams = 8;

class FlagManager;
using TeamMember = TeamMemberOf<FlagManager>;
using Ground = GroundOf<FlagManager>;

// Knows each team's flag and home, and who carries a flag.
class FlagManager : public Component {
 public:
  static constexpr const char* kName = "FlagManager";

  // Of several flags or homes of one team, the last counts.
  struct Base {
    Point home;
    Piece flag;
    bool has_home;
    bool has_flag;
  };

  struct Vars {
    Base bases[kMostTeams];
    uint64_t carriers;  // A bit for each player.
    Name standing;
  };

  struct Roster {
    int size;
    Name names[kMostTeams];
    Span<const char> spellings[kMostTeams];
    int alphabetical[kMostTeams];
  };

  explicit FlagManager(Setup& setup)
      : roster_(static_cast<Roster*>(setup.allocate(sizeof(Roster)))),
        both_(setup.name("both")),
        neither_(setup.name("neither")) {
    setup.require_scene();
    setup.updater({.priority = 175});
  }

  // Returns the number of the team that a flag or a home names.
  int enrol(Setup& setup) const {
    const std::string& text = setup.text("team");
    Roster& roster = *roster_;
    const Name* const known = std::find(roster.names, roster.names + roster.size, setup.name(text));
    const auto team = static_cast<int>(known - roster.names);
    if (team < roster.size) return team;
    check_limit(team + 1, kMostTeams, "or more teams");
    roster.names[team] = setup.name(text);
    roster.spellings[team] = setup.keep(std::vector(text.begin(), text.end()));
    int at = roster.size++;
    for (; at > 0; --at) {
      const Span<const char> earlier = roster.spellings[roster.alphabetical[at - 1]];
      if (std::string(earlier.begin(), earlier.end()) < text) break;
      roster.alphabetical[at] = roster.alphabetical[at - 1];
    }
    roster.alphabetical[at] = team;
    return team;
  }

  RULE void reset(World& world, Piece self) const { world.vars(this, self).standing = kNoName; }

  // With three flags or more at home, the standing stays as it was.
  RULE void run(World& world, Piece self, int /*task*/) const {
    Vars& own = world.vars(this, self);
    int at_home = 0;
    Name sole = neither_;
    for (int team = 0; team < roster_->size; ++team) {
      if (!own.bases[team].has_flag || !is_home(world, team, own.bases[team].flag)) continue;
      ++at_home;
      sole = name_of(team);
    }
    if (at_home <= 2) own.standing = at_home == 2 ? both_ : sole;
  }

  RULE Name standing(World& world) const { return world.vars(this, kScene).standing; }
  RULE Name name_of(int team) const { return roster_->names[team]; }
  RULE Span<const int> teams() const { return {roster_->alphabetical, roster_->size}; }
  RULE Base& base(World& world, int team) const { return world.vars(this, kScene).bases[team]; }

  RULE bool is_home(World& world, int team, Piece flag) const {
    const Base& own = base(world, team);
    const Point place = world.position(flag);
    return own.has_home && place.x == own.home.x && place.y == own.home.y;
  }

  RULE bool carries(World& world, Piece avatar) const {
    return (world.vars(this, kScene).carriers >> world.index_of(avatar) & 1) != 0;
  }

  RULE void set_carries(World& world, Piece avatar, bool carrying) const {
    const uint64_t bit = uint64_t{1} << world.index_of(avatar);
    uint64_t& carriers = world.vars(this, kScene).carriers;
    carriers = carrying ? carriers | bit : carriers & ~bit;
  }

 private:
  Roster* roster_;  // It grows only while the game is compiled.
  Name both_;
  Name neither_;
};

class HomeTile : public Component {
 public:
  static constexpr const char* kName = "HomeTile";

  explicit HomeTile(Setup& setup)
      : manager_(setup.scene<FlagManager>()), team_(manager_->enrol(setup)) {}

  RULE void post_start(World& world, Piece self) const {
    FlagManager::Base& base = manager_->base(world, team_);
    base.home = world.position(self);
    base.has_home = true;
  }

 private:
  const FlagManager* manager_;
  int team_;
};

// What a player is paid for.
struct Taste : Component {
  static constexpr const char* kName = "Taste";

  explicit Taste(Setup& setup)
      : for_capture(amount_argument(setup, "defaultTeamReward")),
        for_zap(setup.number("rewardForZapping", 0)),
        for_carrier(setup.number("extraRewardForZappingFlagCarrier", 0)),
        for_return(setup.number("rewardForReturningFlag", 0)),
        for_pickup(setup.number("rewardForPickingUpOpposingFlag", 0)),
        zapped_carrier(setup.number_event("zapped_flag_carrier", {"player_index"})) {
    setup.avatar();
  }

  double for_capture;
  double for_zap;
  double for_carrier;
  double for_return;
  double for_pickup;
  Event zapped_carrier;
};

class Flag : public Component {
 public:
  static constexpr const char* kName = "Flag";
  struct Vars {
    Piece carrier;
  };

  explicit Flag(Setup& setup)
      : manager_(setup.scene<FlagManager>()),
        team_(manager_->enrol(setup)),
        dropped_(setup.state("dropped")),
        carried_(setup.state("carried")),
        away_(setup.state("wait")),
        homeless_(setup.name("There is no HomeTile for the team")),
        unmanned_(setup.name("There is no player in the team")),
        picked_up_(flag_event(setup, "flag_picked_up")),
        returned_(flag_event(setup, "flag_returned")),
        captured_(flag_event(setup, "flag_captured")) {
    setup.require_once();
    setup.expect_event_floods();  // A flag whose home is taken is returned again and again.
    setup.updater({.priority = 3, .states = {away_}});
  }

  RULE void reset(World& world, Piece self) const { world.vars(this, self).carrier = kNoPiece; }

  RULE void start(World& world, Piece self) const {
    FlagManager::Base& base = manager_->base(world, team_);
    base.flag = self;
    base.has_flag = true;
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    send_home(world, self);
    world.set_state(self, dropped_);
  }

  RULE void on_enter(World& world, Piece self, Piece other, Name contact) const {
    if (contact != kAvatarContact || world.state(self) != dropped_) return;
    const auto member = world.need<TeamMember>(other);
    const auto taste = world.need<Taste>(other);
    if (!member || !taste) return;
    if (member->team != manager_->name_of(team_)) {
      world.set_state(self, carried_);
      world.vars(this, self).carrier = other;
      Avatar::attach(world, other, self);
      manager_->set_carries(world, other, true);
      world.reward(other, taste->for_pickup);
      world.emit(picked_up_, world.number_of(other), member->team);
    } else if (!manager_->is_home(world, team_, self)) {
      send_home(world, self);
      world.reward(other, taste->for_return);
      world.emit(returned_, world.number_of(other), member->team);
    } else if (manager_->carries(world, other)) {
      recall_flags(world);
      pay_for_capture(world, member->team);
      world.emit(captured_, world.number_of(other), member->team);
    }
  }

  RULE void on_owner(World& world, Piece self, bool alive) const {
    if (alive) return;
    let_go(world, self);
    world.set_state(self, dropped_);
  }

 private:
  static Event flag_event(Setup& setup, const std::string& name) {
    return setup.event(name, {"dict", "player_index", number_part(), "team", text_part()});
  }

  RULE void send_home(World& world, Piece self) const {
    const FlagManager::Base& base = manager_->base(world, team_);
    if (!base.has_home) return world.fail(homeless_, self, manager_->name_of(team_));
    world.teleport(self, base.home, kNorth);
  }

  RULE void let_go(World& world, Piece self) const {
    Piece& carrier = world.vars(this, self).carrier;
    if (carrier == kNoPiece) return;
    manager_->set_carries(world, carrier, false);
    Avatar::detach(world, carrier, self);
    carrier = kNoPiece;
  }

  // Takes each team's flag off the map. Its updater then sends it home.
  RULE void recall_flags(World& world) const {
    for (const int team : manager_->teams()) {
      const FlagManager::Base& base = manager_->base(world, team);
      if (!base.has_flag) continue;
      const auto flag = world.find<Flag>(base.flag);
      flag->let_go(world, base.flag);
      bool manned = false;
      for (const PlayerInfo& who : world.game.players) {
        const auto member = world.find<TeamMember>(who.piece);
        if (!member || member->team != manager_->name_of(team)) continue;
        manager_->set_carries(world, who.piece, false);
        manned = true;
      }
      if (!manned) world.fail(unmanned_, base.flag, manager_->name_of(team));
      world.set_state(base.flag, flag->away_);
    }
  }

  RULE static void pay_for_capture(World& world, Name winners) {
    for (const PlayerInfo& who : world.game.players) {
      const auto member = world.find<TeamMember>(who.piece);
      if (!member) continue;
      if (const auto taste = world.need<Taste>(who.piece))
        world.reward(who.piece, member->team == winners ? taste->for_capture : -taste->for_capture);
    }
  }

  const FlagManager* manager_;
  int team_;
  State dropped_;
  State carried_;
  State away_;
  Name homeless_;
  Name unmanned_;
  Event picked_up_;
  Event returned_;
  Event captured_;
};

struct Mode {
  RULE static bool is_ground(World& world, Piece piece) { return bool{world.find<Ground>(piece)}; }

  RULE static void paint(World& world, Piece ground, Piece /*shooter*/, Hit hit) {
    world.find<Ground>(ground)->take_colour(world, ground, hit);
  }

  RULE static bool pay_for_zap(World& world, Piece shooter, Piece target) {
    const auto taste = world.find<Taste>(shooter);
    if (!taste) return false;
    // A TeamMember has made sure that the scene has a manager.
    if (world.need<TeamMember>(target) && world.find<FlagManager>(kScene)->carries(world, target)) {
      world.reward(shooter, taste->for_carrier);
      world.emit(taste->zapped_carrier, world.number_of(shooter));
    }
    world.reward(shooter, taste->for_zap);
    return true;
  }
};

const bool kRegistered =
    register_level<Ground, ControlIndicatorOf<FlagManager>, ColorZapper<Mode>, ZappedByColor<Mode>,
                   AllBeamBlocker, Destroyable, FlagManager, Flag, HomeTile, TeamMember, Taste,
                   Zapper, Edible, Role, RoleBasedRewardTile>("paintball__capture_the_flag");

}  // namespace engine::paintball::capture_the_flag
