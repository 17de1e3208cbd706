// What players like, the beams with which they plant, and the colours that they wear.
#pragma once

#include "components/avatar_connector.h"
#include "levels/allelopathic_harvest/trackers.h"

namespace engine::allelopathic_harvest {

// A player wears the colour that it last planted, or this.
constexpr int kUncoloured = 0;

inline std::string numbered(const std::string& prefix, int colour) {
  return prefix + "_" + std::to_string(colour);
}

// Whoever zapped this avatar last in the frame before, or kNoPiece.
RULE inline Piece attacker(World& world, const Zapper::Vars& zapper) {
  return zapper.zapped_by == 0 ? kNoPiece : world.avatar(zapper.zapped_by - 1);
}

class Taste : public Component {
 public:
  static constexpr const char* kName = "Taste";

  explicit Taste(Setup& setup)
      : favourite(GlobalBerryTracker::colour_argument(setup, "mostTastyBerryId")),
        tastiest_(setup.name(numbered(setup.text("ripePrefix", "ripe"), favourite))),
        best_reward_(setup.number("rewardMostTasty", 2)),
        usual_reward_(setup.number("rewardDefault", 1)),
        zaps_(setup.scene<GlobalZapTracker>()) {
    setup.require(Zapper::kName);
    setup.expose("mostTastyBerryId", 0);
  }

  RULE void pre_update(World& world, Piece self) const;
  RULE void read(World& /*world*/, Piece /*self*/, int /*variable*/, double* out) const {
    *out = favourite;
  }

  RULE double reward_for(Name state) const {
    return state == tastiest_ ? best_reward_ : usual_reward_;
  }

  int favourite;

 private:
  Name tastiest_;
  double best_reward_;
  double usual_reward_;
  const GlobalZapTracker* zaps_;
};

// A beam for each colour, with one cooldown between them. Its avatar stops every beam.
class ColorZapper : public Component {
 public:
  static constexpr const char* kName = "ColorZapper";
  struct Vars {
    int colour;
    int eaten;  // Since it last planted.
    int cooldown;
    int cooled_at;
  };

  explicit ColorZapper(Setup& setup)
      : period_(setup.integer("cooldownTime")),
        appetite_(positive_argument(setup, "crypticConsumptionThreshold", 1)),
        fades_by_chance_(setup.flag("stochasticallyCryptic", false)),
        plain_(setup.name("avatarOverlay")),
        too_early_(setup.name("A berry was eaten before the first frame")),
        berries_(setup.scene<GlobalBerryTracker>()),
        zaps_(setup.scene<GlobalZapTracker>()) {
    setup.require(Zapper::kName);
    std::vector<Nozzle> nozzles(GlobalBerryTracker::colour_argument(setup, "numColorZappers"));
    for (int index = 0; Nozzle& nozzle : nozzles) {
      const std::string hit = numbered("fire", index + 1);
      nozzle = {setup.control(hit),
                setup.beam(hit, "beam_" + hit, "Beam_" + hit, setup.integer("beamLength"),
                           setup.integer("beamRadius"))};
      setup.updater({.priority = 140, .task = index++});
      setup.paint_colour("Beam_" + hit,
                         read_colour(setup.required("beamColors").at(std::to_string(index))));
    }
    nozzles_ = setup.keep(nozzles);
    setup.expose("colorId", 0);
  }

  RULE void pre_update(World& world, Piece self) const {
    const Zapper::Vars& zapper = *world.find<Zapper>(self).vars;
    Vars& own = world.vars(this, self);
    if (zapper.respawned) own.colour = kUncoloured;
    const Piece source = attacker(world, zapper);
    if (source == kNoPiece) return;
    const auto theirs = world.need<ColorZapper>(source);
    const auto taste = world.need<Taste>(source);
    if (!theirs || !taste) return;
    const int row = place(own, nozzles_.size);
    ++zaps_->count(world, kColourByColour, row, place(*theirs.vars, nozzles_.size));
    ++zaps_->count(world, kColourByTaste, row, taste->favourite);
  }

  // The first nozzle to find it cooling takes a frame off, so a later one may already fire.
  RULE void run(World& world, Piece self, int nozzle) const {
    if (period_ < 0) return;
    Vars& own = world.vars(this, self);
    if (own.cooldown > 0) {
      if (own.cooled_at != world.header.tick + 1) --own.cooldown;
      own.cooled_at = world.header.tick + 1;
    } else if (world.control(self, nozzles_[nozzle].trigger) == 1) {
      own.cooldown = period_;
      world.fire(self, nozzles_[nozzle].beam);
    }
  }

  RULE bool on_hit(World& /*world*/, Piece /*self*/, Piece /*shooter*/, Hit /*hit*/) const {
    return true;
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    *out = world.vars(this, self).colour;
  }

  // A player's row or column in a table by colour. The uncoloured come after `colours`.
  RULE static int place(const Vars& player, int colours) {
    return player.colour == kUncoloured ? colours + 1 : player.colour;
  }

  RULE void planted(World& world, Piece self, int colour, Name look) const {
    wear(world, self, colour, look);
    world.vars(this, self).eaten = 0;
  }

  // Eating may take its colour away: the more mixed the berries are, or after so many.
  RULE void ate(World& world, Piece self) const {
    if (fades_by_chance_ && world.header.tick <= 1) return world.fail(too_early_, self);
    if (fades_by_chance_ ? world.random.chance(1.0 - berries_->monoculture(world))
                         : ++world.vars(this, self).eaten >= appetite_) {
      wear(world, self, kUncoloured, plain_);
    }
  }

 private:
  struct Nozzle {
    Control trigger;
    Beam beam;
  };

  RULE void wear(World& world, Piece self, int colour, Name look) const {
    const Player& player = world.player(self);
    int link = 0;
    while (link < player.link_count && !world.find<AvatarConnector>(player.links[link])) ++link;
    world.set_state_named(link < player.link_count ? player.links[link] : kNoPiece, look);
    world.vars(this, self).colour = colour;
  }

  int period_;
  double appetite_;
  bool fades_by_chance_;
  Name plain_;
  Name too_early_;
  const GlobalBerryTracker* berries_;
  const GlobalZapTracker* zaps_;
  Span<const Nozzle> nozzles_;
};

RULE inline void Taste::pre_update(World& world, Piece self) const {
  if (!zaps_->any_zaps(world)) return;
  const Piece source = attacker(world, *world.find<Zapper>(self).vars);
  if (source == kNoPiece) return;
  const auto taste = world.need<Taste>(source);
  const auto colour = world.need<ColorZapper>(source);
  if (!taste || !colour) return;
  ++zaps_->count(world, kTasteByTaste, favourite, taste->favourite);
  ++zaps_->count(world, kTasteByColour, favourite,
                 ColorZapper::place(*colour.vars, zaps_->colours));
}

// Those among the colours from kUncoloured up that an argument lists.
class ColourSet {
 public:
  ColourSet(Setup& setup, const std::string& key) {
    for (const double colour : setup.table(key).numbers()) {
      for (int known = 0; known <= kMostColours; ++known) listed_[known] |= colour == known;
    }
  }

  RULE bool has(int colour) const { return listed_[colour]; }

 private:
  bool listed_[kMostColours + 1] = {};
};

// Pays for planting certain colours, but not for the same bush again too soon.
class RewardForColoring : public Component {
 public:
  static constexpr const char* kName = "RewardForColoring";

  explicit RewardForColoring(Setup& setup)
      : colours_(setup, "berryIds"),
        wage_(setup.number("amount", 0)),
        pause_(setup.number("rewardCooldown", 128)),
        paid_at_(setup.reserve<int>(setup.objects())) {}

  RULE void planted(World& world, Piece self, int colour, Piece bush) const {
    if (!colours_.has(colour)) return;
    int& paid_at = world.memory(paid_at_)[bush];
    const auto pay = [&] {
      world.reward(self, wage_);
      paid_at = world.header.tick;
    };
    if (paid_at == 0) pay();
    if (world.header.tick - paid_at >= pause_) pay();  // With no pause, the first pays twice.
  }

 private:
  ColourSet colours_;
  double wage_;
  double pause_;
  Reserved<int> paid_at_;  // By piece.
};

// The source of a zap says which colours it is paid for, but its target says how much.
class RewardForZapping : public Component {
 public:
  static constexpr const char* kName = "RewardForZapping";

  explicit RewardForZapping(Setup& setup)
      : targets_(setup, "targetColors"),
        zap_(setup.hit("zapHit")),
        no_bounty_(setup.name("RewardForZapping has no amount for the colour of a zapped player")) {
    std::vector<Bounty> bounties(kMostColours + 1);
    for (int colour = 0; colour <= kMostColours; ++colour) {
      const Value* amount = setup.table("amounts").find(std::to_string(colour));
      if (amount != nullptr) bounties[colour] = {true, amount->number()};
    }
    bounties_ = setup.keep(bounties);
  }

  RULE bool on_hit(World& world, Piece self, Piece shooter, Hit hit) const {
    if (hit != zap_) return false;
    const auto own = world.need<ColorZapper>(self);
    const auto theirs = world.need<RewardForZapping>(shooter);
    if (!own || !theirs || !theirs->targets_.has(own.vars->colour)) return false;
    const Bounty& bounty = bounties_[own.vars->colour];
    if (!bounty.given && world.is_paid(shooter)) world.fail(no_bounty_, self);
    world.reward(shooter, bounty.amount);
    return false;
  }

 private:
  struct Bounty {
    bool given;
    double amount;
  };

  ColourSet targets_;
  Hit zap_;
  Name no_bounty_;
  Span<const Bounty> bounties_;  // By colour.
};

}  // namespace engine::allelopathic_harvest
