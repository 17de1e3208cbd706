#include "nets/tile_sums.h"

#include <span>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "vectors.h"

namespace engine {
namespace {

using Floats = float __attribute__((vector_size(32), aligned(4), may_alias));
using Rows = std::span<const size_t>;
constexpr size_t kLanes = sizeof(Floats) / sizeof(float);
constexpr size_t kRegisters = 8;  // A part of a sum stays in these while the rows pass.
constexpr size_t kPart = kLanes * kRegisters;

// Returns where the rows of one view's sprites start.
template <class Id>
Rows list_rows(const TileSums& sizes, const Id* view, std::vector<size_t>& rows) {
  size_t count = 0;
  for (size_t cell = 0; cell < sizes.cells; ++cell, view += sizes.depth) {
    for (size_t layer = 0; layer < sizes.depth && view[layer] != 0; ++layer) {
      const size_t id = static_cast<std::make_unsigned_t<Id>>(view[layer]);
      if (id >= sizes.ids) throw std::invalid_argument("The tiles hold an id beyond the table.");
      rows[count++] = (id * sizes.cells + cell) * sizes.width;
    }
  }
  return {rows.data(), count};
}

[[gnu::always_inline]] inline void add_up(Rows rows, const float* table, float* sum, size_t width) {
  size_t at = 0;
  for (; at + kPart <= width; at += kPart) {
    Floats part[kRegisters] = {};
    for (const size_t row : rows) {
      const auto* from = reinterpret_cast<const Floats*>(table + row + at);
#pragma GCC unroll 8
      for (size_t i = 0; i < kRegisters; ++i) part[i] += from[i];
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < kRegisters; ++i) reinterpret_cast<Floats*>(sum + at)[i] = part[i];
  }
  for (; at < width; ++at) {
    sum[at] = 0;
    for (const size_t row : rows) sum[at] += table[row + at];
  }
}

WIDE_VECTORS void add_up_wide(Rows rows, const float* table, float* sum, size_t width) {
  add_up(rows, table, sum, width);
}

}  // namespace

template <class Id>
void TileSums::gather(const Id* tiles, const float* table, float* sums) const {
  std::vector<size_t> room(cells * depth);
  for (size_t view = 0; view < views; ++view, sums += width) {
    const Rows rows = list_rows(*this, tiles + view * room.size(), room);
    has_wide_vectors() ? add_up_wide(rows, table, sums, width) : add_up(rows, table, sums, width);
  }
}

template void TileSums::gather(const uint8_t*, const float*, float*) const;
template void TileSums::gather(const int16_t*, const float*, float*) const;

}  // namespace engine
