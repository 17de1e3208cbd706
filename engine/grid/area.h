// The cells around a point, and the pieces in them.
#pragma once

#include <cstdlib>
#include <set>

#include "grid/world.h"
#include "settings/setup.h"

namespace engine {

class Area {
 public:
  // As dmlab2d's queries do, these drop a radius's fraction.
  static Area disc(Setup& setup, double radius) {
    return {setup, radius, [](int x, int y, int reach) { return x * x + y * y <= reach * reach; }};
  }

  static Area diamond(Setup& setup, double radius) {
    return {setup, radius,
            [](int x, int y, int reach) { return std::abs(x) + std::abs(y) <= reach; }};
  }

  Area() = default;

  // Visits the pieces on one layer, in no particular order.
  template <class Visit>
  RULE void each(const World& world, Point centre, LayerName layer, Visit visit) const {
    for (const Point offset : offsets_) {
      const Piece found = world.piece_at(centre + offset, layer);
      if (found != kNoPiece) visit(found);
    }
  }

  // Returns the oldest piece that is younger than `previous`: the Lua visits them in this order.
  RULE Piece next(const World& world, Point centre, LayerName layer, int previous = -1) const {
    Piece oldest = kNoPiece;
    each(world, centre, layer, [&](Piece found) {
      if (found > previous) oldest = smaller(oldest, found);
    });
    return oldest;
  }

  RULE int count(const World& world, Point centre, LayerName layer) const {
    int found = 0;
    each(world, centre, layer, [&](Piece) { ++found; });
    return found;
  }

 private:
  Area(Setup& setup, double radius, bool (*holds)(int, int, int)) {
    if (!(radius <= limit::kRadius)) {
      setup.refuse("has a radius above the limit of " + std::to_string(limit::kRadius));
    }
    if (radius <= -1) setup.refuse("has a negative radius");  // The Lua's query would raise.
    const int reach = static_cast<int>(radius);
    std::vector<Point> offsets;
    std::set<std::pair<int, int>> cells;  // On a small torus, two offsets can be one cell.
    for (int y = -reach; y <= reach; ++y) {
      for (int x = -reach; x <= reach; ++x) {
        if (!holds(x, y, reach)) continue;
        const bool is_new =
            cells.emplace((x + reach) % setup.width(), (y + reach) % setup.height()).second;
        if (is_new || !setup.torus()) offsets.push_back({x, y});
      }
    }
    offsets_ = setup.keep(offsets);
  }

  Span<const Point> offsets_;
};

}  // namespace engine
