// The rectangle of cells that an avatar sees. Walls hide nothing.
#pragma once

#include "grid/world.h"
#include "settings/setup.h"

namespace engine {

class Window {
 public:
  struct Corners {
    Point low;
    Point high;

    RULE bool hold(const World& world, Point point) const {
      // On a torus, this is the first copy of the point that is not before the corner.
      const Point copy = low + world.wrapped(point - low);
      return low.x <= copy.x && copy.x <= high.x && low.y <= copy.y && copy.y <= high.y;
    }
  };

  explicit Window(View::Reach reach) : reach_(reach) {}
  explicit Window(const Setup& setup) : reach_(setup.avatar().sight) {}

  RULE Corners corners(const World& world, Piece viewer) const {
    const Point ahead = toward(world.facing(viewer));
    const Point right = toward(world.facing(viewer) + 1);
    const Point near = world.position(viewer) - ahead * reach_.backward - right * reach_.left;
    const Point far = world.position(viewer) + ahead * reach_.forward + right * reach_.right;
    return {{smaller(near.x, far.x), smaller(near.y, far.y)},
            {larger(near.x, far.x), larger(near.y, far.y)}};
  }

  RULE bool shows(const World& world, Piece viewer, Point point) const {
    return corners(world, viewer).hold(world, point);
  }

 private:
  View::Reach reach_;
};

}  // namespace engine
