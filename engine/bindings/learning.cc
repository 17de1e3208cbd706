// Python's view of the trainer's first layer.
#include "bindings/bindings.h"
#include "learning/tile_sums.h"

namespace engine::bindings {
namespace {

template <class Value, size_t kAxes>
using Array = nb::ndarray<Value, nb::ndim<kAxes>, nb::c_contig, nb::device::cpu>;

TileSums checked_sizes(const auto& tiles, const auto& table, const auto& sums) {
  if (table.shape(1) != tiles.shape(1) || sums.shape(0) != tiles.shape(0) ||
      sums.shape(1) != table.shape(2))
    throw std::invalid_argument("The tiles, the table and the sums differ in size.");
  return {tiles.shape(0), tiles.shape(1), tiles.shape(2), table.shape(0), table.shape(2)};
}

template <class Id>
void add_tile_sums(nb::module_& module) {
  using namespace nb::literals;
  using Tiles = Array<const Id, 3>;
  module.def(
      "gather_tile_sums",
      [](const Tiles& tiles, const Array<const float, 3>& table, const Array<float, 2>& sums) {
        checked_sizes(tiles, table, sums).gather(tiles.data(), table.data(), sums.data());
      },
      "tiles"_a.noconvert(), "table"_a.noconvert(), "sums"_a.noconvert(),
      nb::call_guard<nb::gil_scoped_release>());
  module.def(
      "scatter_tile_sums",
      [](const Tiles& tiles, const Array<const float, 2>& sums, const Array<float, 3>& table) {
        checked_sizes(tiles, table, sums).scatter(tiles.data(), sums.data(), table.data());
      },
      "tiles"_a.noconvert(), "sums"_a.noconvert(), "table"_a.noconvert(),
      nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace

void add_learning(nb::module_& module) {
  add_tile_sums<uint8_t>(module);
  add_tile_sums<int16_t>(module);
}

}  // namespace engine::bindings
