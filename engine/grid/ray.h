// What lies first along a straight line.
#pragma once

#include "grid/world.h"

namespace engine {

// Returns the nearest piece on a layer within `length` steps of `from`, whose own cell does not
// count. A negative length looks backwards. The map's edge ends the ray.
RULE inline Piece first_along(const World& world, Layer layer, Point from, int facing, int length) {
  if (!world.inside(from)) return kNoPiece;
  const Point step = toward(length < 0 ? facing + 2 : facing);
  for (int left = larger(length, -length); left > 0; --left) {
    from = from + step;
    if (!world.inside(from)) break;
    const Piece found = world.column(world.cell_at(from))[layer];
    if (found != kNoPiece) return found;
  }
  return kNoPiece;
}

}  // namespace engine
