// What a player knows of its goods, its hunger, and the offers around it.
#pragma once

#include <cmath>
#include <numbers>

#include "components/periodic_need.h"
#include "levels/trade/market.h"

namespace engine::trade {

// Reports a number for each good, in an order of its own.
class GoodsObserver : public Component {
 protected:
  explicit GoodsObserver(Setup& setup) : market_(setup.scene<TradeManager>()) {
    std::vector<int> order;
    for (const std::string& good : listed_goods(setup.table("order")))
      order.push_back(Inventory::number_of(setup, good));
    check_limit(std::ssize(order), kMostGoods, "goods in one observation");
    order_ = setup.keep(order);
  }

  RULE void write_offer(World& world, Piece avatar, double* out) const {
    for (const int good : order_) *out++ = market_->account(world, avatar).shown(good);
  }

  const TradeManager* market_;
  Span<const int> order_;
};

struct InventoryObserver : GoodsObserver {
  static constexpr const char* kName = "InventoryObserver";

  explicit InventoryObserver(Setup& setup) : GoodsObserver(setup) {
    const Value& held = setup.only(Inventory::kName).table_or_empty("itemTypes");
    if (order_.size != std::ssize(listed_goods(held)))
      setup.refuse("must list as many goods as the Inventory holds");
    setup.observe_own("INVENTORY", 0, {order_.size}, Dtype::kInt64);
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    for (const int good : order_)
      *out++ = static_cast<double>(market_->account(world, self).stock[good]);
  }
};

struct MyOfferObserver : GoodsObserver {
  static constexpr const char* kName = "MyOfferObserver";

  explicit MyOfferObserver(Setup& setup) : GoodsObserver(setup) {
    setup.require(Trading::kName);
    setup.observe_own("MY_OFFER", 0, {order_.size}, Dtype::kInt64);
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    write_offer(world, self, out);
  }
};

// A row for each neighbour, then zeros: there are about as many rows as cells within reach.
class AllOffersObserver : public GoodsObserver {
 public:
  static constexpr const char* kName = "AllOffersObserver";

  explicit AllOffersObserver(Setup& setup)
      : GoodsObserver(setup),
        overfull_(setup.name("A player has more neighbours than OFFERS has rows")) {
    const Value& given = setup.only(Trading::kName).at("radius");
    check_limit(Crowd::reach(given), limit::kRadius, "cells in the radius of a trade");
    const double radius = given.number();
    const int rows = static_cast<int>(std::ceil(std::numbers::pi * radius * radius));
    size_ = rows * order_.size;
    setup.observe_own("OFFERS", 0,
                      setup.flag("flatten", false) ? Shape{size_} : Shape{rows, order_.size},
                      Dtype::kInt64);
  }

  RULE void read(World& world, Piece self, int /*variable*/, double* out) const {
    int written = 0;
    for (const Piece other : market_->neighbours(world, self)) {
      if (other == self) continue;
      // A player who is off the map can have a neighbour in every cell, its own too.
      if (written == size_) return world.fail(overfull_, self);
      write_offer(world, other, out + written);
      written += order_.size;
    }
    for (; written < size_; ++written) out[written] = 0;
  }

 private:
  Name overfull_;
  int size_;
};

struct HungerObserver : Component {
  static constexpr const char* kName = "HungerObserver";

  explicit HungerObserver(Setup& setup) {
    setup.one_of("needComponent", {PeriodicNeed::kName});
    setup.require(PeriodicNeed::kName);
    setup.observe(setup.own_name("HUNGER"), PeriodicNeed::kName, PeriodicNeed::kUrgency);
  }
};

}  // namespace engine::trade
