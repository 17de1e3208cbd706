// Coins: two players collect coins, and taking the other's colour costs the other.
#include "components/edible.h"
#include "components/zapper.h"
#include "levels/registration.h"

namespace engine::coins {

// Arrays of two are indexed by these.
enum Outcome : uint8_t { kMatch, kMismatch };

struct PlayerCoinType : Component {
  static constexpr const char* kName = "PlayerCoinType";

  explicit PlayerCoinType(Setup& setup) : colour(setup.name(setup.text("coinType"))) {}

  Name colour;
};

// Flags that say, for one frame, which kind of coin was taken.
struct OutcomeFlags : Component {
  struct Vars {
    bool happened[2];
  };

  RULE void pre_update(World& world, Piece self) const { world.vars(this, self) = {}; }
  RULE void read(World& world, Piece self, int outcome, double* out) const {
    *out = world.vars(this, self).happened[outcome] ? 1 : 0;
  }
};

// Scales what a player's coins pay to itself and to the other.
struct Role : OutcomeFlags {
  static constexpr const char* kName = "Role";

  explicit Role(Setup& setup)
      : own_factor{setup.number("multiplyRewardSelfForMatch", 1),
                   setup.number("multiplyRewardSelfForMismatch", 1)},
        other_factor{setup.number("multiplyRewardOtherForMatch", 1),
                     setup.number("multiplyRewardOtherForMismatch", 1)} {
    setup.expose("cumulantCollectedMatch", kMatch);
    setup.expose("cumulantCollectedMismatch", kMismatch);
  }

  double own_factor[2];
  double other_factor[2];
};

struct PartnerTracker : OutcomeFlags {
  static constexpr const char* kName = "PartnerTracker";

  explicit PartnerTracker(Setup& setup) {
    if (setup.players() != 2) setup.refuse("needs exactly two players");
    partner = 1 - setup.avatar().index;
    setup.expose("partnerCollectedMatch", kMatch);
    setup.expose("partnerCollectedMismatch", kMismatch);
  }

  RULE void post_start(World& world, Piece /*self*/) const {
    world.need<PartnerTracker>(world.avatar(partner));
  }

  int partner = 0;
};

struct GlobalCoinCollectionTracker : Component {
  static constexpr const char* kName = "GlobalCoinCollectionTracker";
  struct Vars {
    bool taken[2][2];  // In this frame: by whom, and whose colour.
    int totals[2];
  };
  enum Variable : uint8_t { kTaken, kTotals };

  explicit GlobalCoinCollectionTracker(Setup& setup) {
    setup.required("numPlayers").integer(2, 2);
    if (setup.players() != 2) setup.refuse("needs exactly two players");
    setup.expose("coinsCollected", kTaken, {2, 2}, Dtype::kInt32);
    setup.expose("cumulativeCoinsCollected", kTotals, {2}, Dtype::kInt32);
  }

  RULE void pre_update(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    memset(own.taken, 0, sizeof(own.taken));
  }

  RULE void read(World& world, Piece self, int variable, double* out) const {
    const Vars& own = world.vars(this, self);
    if (variable == kTotals) {
      for (const int total : own.totals) *out++ = total;
    } else {
      for (int i = 0; i < 4; ++i) out[i] = own.taken[i / 2][i % 2] ? 1 : 0;
    }
  }
};

class Coin : public Component {
 public:
  static constexpr const char* kName = "Coin";

  explicit Coin(Setup& setup)
      : taken_(setup.state_argument("waitState")),
        own_reward_{setup.number("rewardSelfForMatch"), setup.number("rewardSelfForMismatch")},
        other_reward_{setup.number("rewardOtherForMatch"), setup.number("rewardOtherForMismatch")},
        can_end_(setup.flag("terminateEpisode", false)),
        enough_(setup.number("coinsToTerminateEpisode", -1)),
        tracker_(setup.scene<GlobalCoinCollectionTracker>()),
        consumed_(
            setup.event("coin_consumed", {"dict", "player_index", number_part(), "player_coin_type",
                                          text_part(), "coin_type", text_part()})) {}

  RULE void on_enter(World& world, Piece self, Piece other, Name contact) const {
    if (contact != kAvatarContact || world.state(self) == taken_) return;
    const auto role = world.need<Role>(other);
    const auto type = world.need<PlayerCoinType>(other);
    const int taker = world.index_of(other);
    const Piece partner = world.avatar(1 - taker);
    const auto news = world.need<PartnerTracker>(partner);
    if (!role || !type || !news) return;

    const Outcome outcome = type->colour == world.state_name(self) ? kMatch : kMismatch;
    world.reward(other, own_reward_[outcome] * role->own_factor[outcome]);
    world.reward(partner, other_reward_[outcome] * role->other_factor[outcome]);
    role.vars->happened[outcome] = news.vars->happened[outcome] = true;
    world.emit(consumed_, taker + 1, type->colour, world.state_name(self));
    world.set_state(self, taken_);

    GlobalCoinCollectionTracker::Vars& tally = world.vars(tracker_, kScene);
    tally.taken[taker][taker ^ outcome] = true;
    ++tally.totals[taker];
    if (can_end_ && tally.totals[taker] >= enough_) world.end_episode();
  }

 private:
  State taken_;
  double own_reward_[2];
  double other_reward_[2];
  bool can_end_;
  double enough_;
  const GlobalCoinCollectionTracker* tracker_;
  Event consumed_;
};

class ChoiceCoinRegrow : public Component {
 public:
  static constexpr const char* kName = "ChoiceCoinRegrow";

  explicit ChoiceCoinRegrow(Setup& setup)
      : colours_{setup.state_argument("liveStateA"), setup.state_argument("liveStateB")} {
    setup.updater({.states = {setup.state_argument("waitState")},
                   .probability = setup.probability("regrowRate")});
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    world.set_state(self, colours_[world.random.below(2)]);
  }

 private:
  State colours_[2];
};

const bool kRegistered =
    register_level<Coin, ChoiceCoinRegrow, Role, PartnerTracker, PlayerCoinType,
                   GlobalCoinCollectionTracker, Zapper, Edible>("coins");

}  // namespace engine::coins
