// Players hold goods and post offers. Two who are near each other trade once their offers match.
#pragma once

#include <algorithm>

#include "grid/crowd.h"
#include "settings/amounts.h"
#include "settings/setup.h"

namespace engine::trade {

constexpr int kMostGoods = 8;

// How much of each good a player asks for. What it would give is negative.
struct Offer {
  int8_t amounts[kMostGoods];

  // Whether `other` gives at least all that this asks for.
  RULE bool is_met_by(const Offer& other) const {
    bool met = true;
    for (int good = 0; good < kMostGoods; ++good)
      met = met && (amounts[good] <= 0 || amounts[good] + other.amounts[good] <= 0);
    return met;
  }

  // Whether it is more generous in some good, and less so in none.
  RULE bool beats(const Offer& other) const {
    bool better = false;
    for (int good = 0; good < kMostGoods; ++good) {
      if (amounts[good] > other.amounts[good]) return false;
      better = better || amounts[good] < other.amounts[good];
    }
    return better;
  }
};

struct Account {
  int64_t stock[kMostGoods];
  Offer offer;
  int reach;
  bool trades;   // Whether the player has a Trading.
  bool is_open;  // Whether the offer both gives and takes, and the stock covers it.

  // Follows every change to the offer or the stock.
  RULE void review() {
    bool takes = false;
    bool gives = false;
    bool covered = true;
    for (int good = 0; good < kMostGoods; ++good) {
      takes = takes || offer.amounts[good] > 0;
      gives = gives || offer.amounts[good] < 0;
      covered = covered && stock[good] + offer.amounts[good] >= 0;
    }
    is_open = takes && gives && covered;
  }

  RULE void withdraw_offer() {
    offer = {};
    is_open = false;
  }

  RULE int shown(int good) const { return is_open ? offer.amounts[good] : 0; }
};

inline std::vector<std::string> listed_goods(const Value& list) {
  return list.entries().empty() ? std::vector<std::string>{"apple", "banana"} : list.texts();
}

// Keeps all accounts, and settles the trades.
class TradeManager : public Component {
 public:
  static constexpr const char* kName = "TradeManager";

  explicit TradeManager(Setup& setup)
      : accounts_(setup.reserve<Account>(setup.players())),
        layer_(setup.layer("upperPhysical")),
        not_trading_(setup.name("A player has no Trading component")),
        traded_(describe_trade(setup)) {
    setup.require_scene();
    setup.only(kName);
    setup.updater({.priority = 2});
  }

  // Numbers the goods. The first list decides, and all others must be the same.
  void agree_on(Setup& setup, const std::vector<std::string>& goods) const {
    std::vector<Name> names;
    for (const std::string& good : goods) {
      if (std::count(goods.begin(), goods.end(), good) > 1) setup.refuse("lists a good twice");
      names.push_back(setup.name(good));
    }
    check_limit(std::ssize(names), kMostGoods, "goods");
    if (goods_.size == 0) goods_ = setup.keep(names);
    if (!std::equal(names.begin(), names.end(), goods_.begin(), goods_.end()))
      setup.refuse("needs the same itemTypes in every Inventory and every Trading");
  }

  // Negative if there is no such good.
  RULE int number_of(Name good) const {
    for (int number = 0; number < goods_.size; ++number) {
      if (goods_[number] == good) return number;
    }
    return -1;
  }

  RULE Account& account(World& world, Piece avatar) const {
    return world.memory(accounts_)[avatar - world.game.first_avatar()];
  }

  RULE Crowd neighbours(World& world, Piece avatar) const {
    return Crowd::near(world, world.position(avatar), account(world, avatar).reach,
                       world.layer(layer_));
  }

  RULE void run(World& world, Piece /*self*/, int /*task*/) const {
    const int players = world.players();
    Piece order[limit::kPlayers];
    for (int i = 0; i < players; ++i) order[i] = world.avatar(i);
    world.random.shuffle_from_front(Span<Piece>{order, players});
    for (int i = 0; i < players; ++i) {
      const Account& own = account(world, order[i]);
      if (!own.trades) return world.fail(not_trading_, order[i]);
      if (own.is_open) seek_trade(world, order[i]);
    }
  }

 private:
  static Event describe_trade(Setup& setup) {
    std::vector<EventPart> parts = {"dict", "item_0", text_part(), "item_1", text_part()};
    for (const char* field :
         {"player_a_index", "player_b_index", "player_a_offered_item_0", "player_a_offered_item_1",
          "player_a_traded_item_0", "player_a_traded_item_1", "player_b_offered_item_0",
          "player_b_offered_item_1", "player_b_traded_item_0", "player_b_traded_item_1"}) {
      parts.insert(parts.end(), {field, number_part()});
    }
    return setup.event("trade", std::move(parts));
  }

  // The neighbours whose offers match, less those that another of them outbids.
  RULE Crowd best_partners(World& world, Piece avatar) const {
    const Offer& own = account(world, avatar).offer;
    Crowd matching(world);
    for (const Piece other : neighbours(world, avatar)) {
      const Account& theirs = account(world, other);
      if (theirs.is_open && own.is_met_by(theirs.offer) && theirs.offer.is_met_by(own))
        matching.add(other);
    }
    Crowd best = matching;
    for (const Piece bidder : matching) {
      for (const Piece rival : matching) {
        if (account(world, bidder).offer.beats(account(world, rival).offer)) best.remove(rival);
      }
    }
    return best;
  }

  RULE void seek_trade(World& world, Piece avatar) const {
    for (const Piece partner : best_partners(world, avatar)) {
      if (best_partners(world, partner).has(avatar)) return settle(world, partner, avatar);
    }
  }

  // Each side gets what it asked for, even if the other would have given more.
  RULE void settle(World& world, Piece first, Piece second) const {
    Account& a = account(world, first);
    Account& b = account(world, second);
    double to_a[kMostGoods];  // Doubles, since the event tells 0 from -0.
    for (int good = 0; good < kMostGoods; ++good) {
      const int higher = larger<int>(a.offer.amounts[good], b.offer.amounts[good]);
      const int lower = smaller<int>(a.offer.amounts[good], b.offer.amounts[good]);
      const int moved = smaller(higher, larger(lower, -lower));
      to_a[good] = (a.offer.amounts[good] == higher ? 1.0 : -1.0) * moved;
      a.stock[good] += static_cast<int>(to_a[good]);
      b.stock[good] -= static_cast<int>(to_a[good]);
    }
    world.emit(traded_, goods_[0], goods_[1], world.number_of(first), world.number_of(second),
               a.offer.amounts[0], a.offer.amounts[1], to_a[0], to_a[1], b.offer.amounts[0],
               b.offer.amounts[1], -to_a[0], -to_a[1]);
    a.withdraw_offer();
    b.withdraw_offer();
  }

  Reserved<Account> accounts_;
  LayerName layer_;
  Name not_trading_;
  Event traded_;
  mutable Span<const Name> goods_;  // Set while the avatars are built, and never in play.
};

struct Inventory : Component {
  static constexpr const char* kName = "Inventory";

  explicit Inventory(Setup& setup) : market(setup.scene<TradeManager>()) {
    setup.avatar();
    market->agree_on(setup, listed_goods(setup.table("itemTypes")));
  }

  // The number of a good that the object's Inventory must hold.
  static int number_of(Setup& setup, const std::string& good) {
    const auto held = listed_goods(setup.only(kName).table_or_empty("itemTypes"));
    const auto found = std::find(held.begin(), held.end(), good);
    if (found == held.end()) setup.refuse("names '" + good + "', which the Inventory lacks");
    return static_cast<int>(found - held.begin());
  }

  const TradeManager* market;
};

// Posts a player's offer, which stands until it is changed, cancelled or met.
class Trading : public Component {
 public:
  static constexpr const char* kName = "Trading";

  explicit Trading(Setup& setup)
      : market_(setup.scene<TradeManager>()),
        reach_(Crowd::reach(setup.required("radius"))),
        cancel_(setup.control("offer_cancel")) {
    setup.only(kName);
    setup.require(Inventory::kName);
    // Only the controls' ranges limit an offer.
    positive_argument(setup, "maxOfferQuantity");
    const std::vector<std::string> goods = listed_goods(setup.table("itemTypes"));
    market_->agree_on(setup, goods);
    std::vector<Control> controls;
    for (const std::string& good : goods) {
      controls.push_back(setup.control("offer_" + good));
      if (controls.back().index < 0) setup.refuse("needs the control 'offer_" + good + "'");
    }
    controls_ = setup.keep(controls);
    setup.updater({.priority = 250});
  }

  RULE void reset(World& world, Piece self) const {
    market_->account(world, self).reach = reach_;
    market_->account(world, self).trades = true;
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    if (!world.alive(self)) return;
    Account& own = market_->account(world, self);
    bool changed = false;
    for (int good = 0; good < controls_.size; ++good) {
      const int amount = world.control(self, controls_[good]);
      if (amount != 0) own.offer.amounts[good] = static_cast<int8_t>(amount);
      changed = changed || amount != 0;
    }
    if (changed) own.review();
    if (world.control(self, cancel_) == 1) own.withdraw_offer();
  }

 private:
  const TradeManager* market_;
  int reach_;
  Control cancel_;
  Span<const Control> controls_;
};

}  // namespace engine::trade
