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

// Visits an avatar once for each ray that meets it first. This is stock's estimate of whom a shot
// would hit: the rays only resemble the beam's. The shooter must be on a layer.
template <class Visit>
RULE void each_in_range(const World& world, Piece shooter, int length, int radius, Visit visit) {
  const Point origin = world.position(shooter);
  const int ahead = world.facing(shooter);
  const auto cast = [&](Point from, int facing, int steps) {
    const Piece met = first_along(world, world.piece(shooter).layer, from, facing, steps);
    if (world.is_avatar(met)) visit(met);
  };
  for (int aside = -radius; aside <= radius; ++aside)
    cast(origin + toward(ahead + 1) * aside, ahead, length - larger(aside, -aside));
  cast(origin, ahead - 1, radius);
  cast(origin, ahead + 1, radius);
}

}  // namespace engine
