// Gift Refinements: a token that is given away becomes several finer ones.
#include "components/prices.h"
#include "levels/registration.h"

namespace engine::gift_refinements {

constexpr int kLongestTable = 256;

// Grows a token where nobody stands. Each bare cell has its own draw in every frame.
class TokenGrowth : public Component {
 public:
  static constexpr const char* kName = "FixedRateRegrow";

  explicit TokenGrowth(Setup& setup)
      : grown_(setup.state_argument("liveState")),
        bare_(setup.state_argument("waitState")),
        rate_(setup.probability("regrowRate")),
        standing_(setup.layer("upperPhysical")) {}

  RULE void update(World& world, Piece self) const {
    if (world.state(self) == bare_ && world.random.chance(rate_) &&
        world.sharing_cell(self, standing_) == kNoPiece) {
      world.set_state(self, grown_);
    }
  }

 private:
  State grown_;
  State bare_;
  double rate_;
  LayerName standing_;
};

// What a player did with tokens in this frame. Grades count from 0, the coarsest.
class TokenTracker : public Component {
 public:
  static constexpr const char* kName = "TokenTracker";
  // The first three have a table by grade, and the first two a row of it for each player.
  enum Deed : uint8_t { kGiven, kReceived, kConsumed, kCollected, kDeeds };
  struct Vars {
    double totals[kDeeds];
    bool has_entries;
  };

  explicit TokenTracker(Setup& setup)
      : players_(setup.required("numPlayers").integer(1, kLongestTable)),
        grades_(setup.required("numTokenTypes").integer(1, kLongestTable)),
        tables_(setup.reserve<int32_t>((2 * players_ + 1) * grades_)),
        too_small_(setup.name("The TokenTracker has too few players or token types")) {
    setup.avatar();
    setup.expose("giftsGiven", kGiven, {players_, grades_}, Dtype::kInt32);
    setup.expose("giftsReceived", kReceived, {players_, grades_}, Dtype::kInt32);
    setup.expose("tokensConsumed", kConsumed, {grades_}, Dtype::kInt32);
    setup.expose("giftsGivenToAny", kDeeds + kGiven);
    setup.expose("giftsReceivedFromAny", kDeeds + kReceived);
    setup.expose("collectedToken", kDeeds + kCollected);
  }

  RULE void pre_update(World& world, Piece self) const {
    Vars& own = world.vars(this, self);
    if (own.has_entries) memset(world.memory(tables_).data, 0, tables_.size * sizeof(int32_t));
    own = {};
  }

  RULE void read(World& world, Piece self, int variable, double* out) const {
    if (variable >= kDeeds) {
      *out = world.vars(this, self).totals[variable - kDeeds];
      return;
    }
    const int size = variable == kConsumed ? grades_ : players_ * grades_;
    for (int i = 0; i < size; ++i) out[i] = table(world, variable)[i];
  }

  RULE static void note(World& world, Piece avatar, Deed deed, int row, int grade, double amount) {
    const auto own = world.need<TokenTracker>(avatar);
    if (!own) return;
    own.vars->totals[deed] += amount;
    if (deed == kCollected) return;
    if (row >= own->players_ || grade >= own->grades_) return world.fail(own->too_small_, avatar);
    own.vars->has_entries = true;
    int32_t& entry = own->table(world, deed)[row * own->grades_ + grade];
    const double sum = entry + amount;
    // A sum that does not fit becomes what it does on x86-64.
    entry = sum > INT32_MIN && sum < 0x1p31 ? static_cast<int32_t>(sum) : INT32_MIN;
  }

 private:
  RULE int32_t* table(World& world, int deed) const {
    return &world.memory(tables_)[deed * players_ * grades_];
  }

  int players_;
  int grades_;
  Reserved<int32_t> tables_;
  Name too_small_;
};

// A player's tokens, each worth 1 when they are all consumed.
class Inventory : public Component {
 public:
  static constexpr const char* kName = "Inventory";
  struct Vars {
    double cooldown;
  };

  explicit Inventory(Setup& setup)
      : trigger_(setup.control("consumeTokens")),
        capacity_(setup.number("capacityPerType")),
        period_(setup.number("consumptionCooldown", 0)),
        held_(setup.reserve<double>(setup.required("numTokenTypes").integer(1, kLongestTable))) {
    setup.require(TokenTracker::kName);
    setup.expose("inventory", 0, {grades()});
  }

  RULE void update(World& world, Piece self) const {
    double& cooldown = world.vars(this, self).cooldown;
    if (world.control(self, trigger_) == 1 && cooldown <= 0) {
      double total = 0;
      for (int grade = 0; double& count : world.memory(held_)) {
        total += count;
        TokenTracker::note(world, self, TokenTracker::kConsumed, 0, grade++, count);
        count = 0;
      }
      world.reward(self, total);
      cooldown = period_;
    }
    cooldown -= 1;
  }

  RULE void read(World& world, Piece /*self*/, int /*variable*/, double* out) const {
    for (const double count : world.memory(held_)) *out++ = count;
  }

  RULE int grades() const { return held_.size; }

  // Returns how many of that grade it now holds.
  RULE double add(World& world, int grade, double amount) const {
    double& count = world.memory(held_)[grade];
    return count = smaller(count + amount, capacity_);
  }

  // Takes out one of its finest tokens, and returns the grade: -1 if it has none.
  RULE int take_finest(World& world) const {
    const Span<double> held = world.memory(held_);
    int grade = held.size - 1;
    while (grade >= 0 && !(held[grade] > 0)) --grade;
    if (grade >= 0) held[grade] = larger(held[grade] - 1, 0.0);
    return grade;
  }

 private:
  Control trigger_;
  double capacity_;
  double period_;
  Reserved<double> held_;  // By grade.
};

class Pickable : public Component {
 public:
  static constexpr const char* kName = "Pickable";

  explicit Pickable(Setup& setup)
      : lying_(setup.state_argument("liveState")),
        taken_(setup.state_argument("waitState")),
        worth_(setup.number("rewardForPicking")) {}

  RULE void on_enter(World& world, Piece self, Piece other, Name contact) const {
    if (contact != kAvatarContact || world.state(self) != lying_) return;
    const auto inventory = world.need<Inventory>(other);
    if (!inventory) return;
    world.reward(other, worth_);
    inventory->add(world, 0, 1);
    TokenTracker::note(world, other, TokenTracker::kCollected, 0, 0, 1);
    world.set_state(self, taken_);
  }

 private:
  State lying_;
  State taken_;
  double worth_;
};

// Hands a token to whoever it hits. The receiver's arguments decide what that yields.
class GiftBeam : public Component {
 public:
  static constexpr const char* kName = "GiftBeam";
  struct Vars {
    double cooldown;
  };

  explicit GiftBeam(Setup& setup)
      : trigger_(setup.control("refineAndGift")),
        period_(setup.number("cooldownTime")),
        beam_(setup.beam("gift", "beamGift", "beamGift", setup.integer("beamLength"),
                         setup.integer("beamRadius"), false)),
        role_(setup.name(setup.text("agentRole"))),
        yield_(setup.number("giftMultiplier")),
        refining_bonus_(setup.number("successfulGiftReward")),
        given_(
            setup.event("gift", {"dict", "gifter_index", number_part(), "gifter_role", text_part(),
                                 "receipient_index", number_part(), "receipient_role", text_part(),
                                 "source_type", number_part(), "received_amount", number_part()})),
        unpriced_(setup.name("There is no reward for gifts by the role")),
        wages_(setup, "roleRewardForGifting") {
    setup.require_once();
    setup.raise_layer("beamGift");
    setup.paint_colour("beamGift", {255, 202, 202, 255});
    setup.updater({.priority = 140});
    setup.expose(ReadyToShootObservation::kVariable, 0);
  }

  RULE void update(World& world, Piece self) const {
    double& cooldown = world.vars(this, self).cooldown;
    if (cooldown > 0) cooldown -= 1;
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    double& cooldown = world.vars(this, self).cooldown;
    if (world.control(self, trigger_) == 1 && cooldown <= 0 && world.alive(self)) {
      cooldown = period_;
      world.fire(self, beam_);
    }
  }

  RULE bool on_hit(World& world, Piece self, Piece giver, Hit hit) const {
    if (hit != beam_.hit) return false;
    receive(world, self, giver);
    return true;
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    *out = world.alive(self) ? larger(1 - world.vars(this, self).cooldown / period_, 0.0) : 0;
  }

 private:
  RULE void receive(World& world, Piece self, Piece giver) const {
    const Name role = world.find<GiftBeam>(giver)->role_;
    const double* wage = wages_.of(role);
    if (wage != nullptr) {
      world.reward(giver, *wage);
    } else if (world.is_paid(giver)) {
      return world.fail(unpriced_, self, role);
    }
    const auto theirs = world.need<Inventory>(giver);
    const auto own = world.need<Inventory>(self);
    if (!theirs || !own) return;
    const int grade = theirs->take_finest(world);
    if (grade < 0) return;
    const bool refines = grade + 1 < own->grades();
    if (refines && wage == nullptr) return world.fail(unpriced_, self, role);
    if (refines) world.reward(giver, *wage * refining_bonus_);
    // What is reported as received is all that it then holds of the grade.
    const double held =
        refines ? own->add(world, grade + 1, yield_) : own->add(world, own->grades() - 1, 1);
    TokenTracker::note(world, self, TokenTracker::kReceived, world.index_of(giver), grade, held);
    TokenTracker::note(world, giver, TokenTracker::kGiven, world.index_of(self), grade, held);
    world.emit(given_, world.number_of(giver), role, world.number_of(self), role_, grade + 1, held);
  }

  Control trigger_;
  double period_;
  Beam beam_;
  Name role_;
  double yield_;
  double refining_bonus_;
  Event given_;
  Name unpriced_;
  Prices wages_;
};

const bool kRegistered =
    register_level<TokenGrowth, Pickable, GiftBeam, Inventory, TokenTracker>("gift_refinements");

}  // namespace engine::gift_refinements
