// A linear layer over tiles. A view shows few sprites, so it is a sum of a few rows of a table.
#pragma once

#include <cstddef>
#include <cstdint>

namespace engine {

// The tiles are (views, cells, depth), the table (ids, cells, width), and the sums (views, width).
struct TileSums {
  size_t views, cells, depth, ids, width;

  // Each sum is that of the table's rows for the view's sprites, in the order of the tiles.
  template <class Id>
  void gather(const Id* tiles, const float* table, float* sums) const;
};

}  // namespace engine
