// King of the Hill: a team is paid in each frame in which it holds the hill, at the other's cost.
#include "components/edible.h"
#include "components/role.h"
#include "components/zapper.h"
#include "levels/paintball/paint.h"
#include "levels/registration.h"

namespace engine::paintball::king_of_the_hill {

class HillManager;
using TeamMember = TeamMemberOf<HillManager>;
using Ground = GroundOf<HillManager>;

// A team takes the hill by painting most of it, and holds it while at least half stays its colour.
class HillManager : public Component {
 public:
  static constexpr const char* kName = "HillManager";
  enum Side : uint8_t { kNobody, kRed, kBlue, kSides };
  struct Vars {
    int squares;
    Side holder;
  };

  explicit HillManager(Setup& setup)
      : percent_to_take_(setup.number("percentToCapture")),
        rent_(setup.number("rewardPerStepInControl")),
        names_{setup.name("uncontrolled"), setup.name("red"), setup.name("blue")},
        painted_{setup.group("hill_clean"), setup.group("hill_red"), setup.group("hill_blue")},
        unmanned_(setup.name("There is no player in the team")),
        taken_(setup.event("hill_captured", {"dict", "team", text_part()})),
        squares_(setup.reserve<Piece>(setup.objects())) {
    if (percent_to_take_ < 51 || percent_to_take_ > 100)
      setup.required("percentToCapture").refuse("must be from 51 to 100");
    setup.require_scene();
    setup.updater({.priority = 5});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    Side& holder = world.vars(this, self).holder;
    // A tie goes to blue, then to red.
    Side leader = kNobody;
    int most = 0;
    for (int side = kBlue; side >= kNobody; --side) {
      if (world.members(painted_[side]).size <= most) continue;
      most = world.members(painted_[side]).size;
      leader = static_cast<Side>(side);
    }
    if (leader != holder && percent(world, leader) >= percent_to_take_) {
      const Span<Piece> squares = world.memory(squares_);
      for (int i = 0; i < world.vars(this, self).squares; ++i)
        world.set_state_named(squares[i], names_[leader]);
      world.emit(taken_, names_[leader]);
      holder = leader;
    }
    if (percent(world, holder) < 50) holder = kNobody;
    if (holder == kNobody) return;
    pay(world, holder, rent_);
    pay(world, holder == kRed ? kBlue : kRed, -rent_);
  }

  RULE void add_square(World& world, Piece square) const {
    world.memory(squares_)[world.vars(this, kScene).squares++] = square;
  }

  RULE bool is_held(World& world) const { return world.vars(this, kScene).holder != kNobody; }
  RULE Name standing(World& world) const { return names_[world.vars(this, kScene).holder]; }

 private:
  RULE double percent(World& world, Side side) const {
    const double painted = world.members(painted_[side]).size;
    return painted / world.vars(this, kScene).squares * 100;
  }

  RULE void pay(World& world, Side side, double amount) const;

  double percent_to_take_;
  double rent_;
  Name names_[kSides];
  Group painted_[kSides];
  Name unmanned_;
  Event taken_;
  Reserved<Piece> squares_;
};

// What else a player is paid for.
class Taste : public Component {
 public:
  static constexpr const char* kName = "Taste";
  struct Vars {
    int idle_for;  // Frames since painting the hill last counted.
  };

  explicit Taste(Setup& setup)
      : ignores_rent(setup.flag("zeroMainReward", false)),
        liking_(
            setup.one_of("mode", {"none", "control_hill", "paint_hill", "zap_while_in_control"})),
        wage_(setup.number("rewardAmount", 0)),
        pause_(amount_argument(setup, "minFramesBetweenHillRewards", 0)),
        manager_(setup.scene<HillManager>()),
        coloured_(setup.event("hill_square_colored",
                              {"dict", "player_index", number_part(), "team", text_part()})) {
    setup.avatar();
    setup.updater({.priority = 300});
  }

  RULE void run(World& world, Piece self, int /*task*/) const { ++world.vars(this, self).idle_for; }

  RULE void paint_hill(World& world, Piece self, Name old_colour) const {
    const auto member = world.need<TeamMember>(self);
    if (!member) return;
    if (int& idle_for = world.vars(this, self).idle_for; idle_for > pause_) {
      if (liking_ == kPainting || (liking_ == kContesting && !manager_->is_held(world)))
        world.reward(self, wage_);
      idle_for = 0;
    }
    if (member->team != old_colour) world.emit(coloured_, world.number_of(self), member->team);
  }

  RULE void zap(World& world, Piece self) const {
    const auto member = world.need<TeamMember>(self);
    if (member && liking_ == kDefending && member->team == manager_->standing(world))
      world.reward(self, wage_);
  }

  bool ignores_rent;

 private:
  enum Liking : uint8_t { kNothing, kContesting, kPainting, kDefending };

  int liking_;
  double wage_;
  double pause_;
  const HillManager* manager_;
  Event coloured_;
};

RULE void HillManager::pay(World& world, Side side, double amount) const {
  bool manned = false;
  for (const PlayerInfo& who : world.game.players) {
    const auto member = world.find<TeamMember>(who.piece);
    if (!member || member->team != names_[side]) continue;
    manned = true;
    const auto taste = world.find<Taste>(who.piece);
    if (!taste || !taste->ignores_rent) world.reward(who.piece, amount);
  }
  if (!manned) world.fail(unmanned_, kScene, names_[side]);
}

// Whether the settings call it "Ground". This comes first, since its updater takes the name.
struct GroundNaming {
  explicit GroundNaming(Setup& setup) {
    setup.require_once();
    is_ground = setup.goes_by(Ground::kName);
  }

  bool is_ground;
};

class GroundOrHill : public GroundNaming, public Ground {
 public:
  static constexpr const char* kName = "GroundOrHill";

  explicit GroundOrHill(Setup& setup)
      : GroundNaming(setup),
        Ground(setup),
        is_hill_(setup.flag("isHill", false)),
        manager_(setup.scene<HillManager>()) {
    if (setup.has(Ground::kName)) setup.refuse("cannot be beside a Ground");
  }

  RULE void start(World& world, Piece self) const {
    if (is_hill_) manager_->add_square(world, self);
  }

  RULE bool on_hit(World& world, Piece self, Piece shooter, Hit hit) const {
    if (!take_colour(world, self, hit) || !is_hill_) return false;
    if (const auto taste = world.find<Taste>(shooter))
      taste->paint_hill(world, shooter, world.state_name(self));
    return false;
  }

 private:
  bool is_hill_;
  const HillManager* manager_;
};

struct Mode {
  RULE static bool is_ground(World& world, Piece piece) {
    const auto square = world.find<GroundOrHill>(piece);
    return square ? square->is_ground : bool{world.find<Ground>(piece)};
  }

  RULE static void paint(World& world, Piece ground, Piece shooter, Hit hit) {
    if (const auto square = world.find<GroundOrHill>(ground)) {
      square->on_hit(world, ground, shooter, hit);
    } else {
      world.find<Ground>(ground)->take_colour(world, ground, hit);
    }
  }

  RULE static bool pay_for_zap(World& world, Piece shooter, Piece /*target*/) {
    const auto taste = world.find<Taste>(shooter);
    if (taste) taste->zap(world, shooter);
    return bool{taste};
  }
};

const bool kRegistered =
    register_level<GroundOrHill, ControlIndicatorOf<HillManager>, ColorZapper<Mode>,
                   ZappedByColor<Mode>, Taste, AllBeamBlocker, Destroyable, HillManager, TeamMember,
                   Ground, Zapper, Edible, Role, RoleBasedRewardTile>(
        "paintball__king_of_the_hill");

}  // namespace engine::paintball::king_of_the_hill
