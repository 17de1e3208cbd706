#include "learning/layers.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "nets/kernel.h"

namespace engine::learning {

const LayerOps& ops() {
#ifdef __x86_64__
  static const bool wide = nets::instruction_sets().size() > 1;
  if (wide) return kAvx2LayerOps;
#endif
  return kPortableLayerOps;
}

Members::Members(std::span<const int64_t> members, size_t count)
    : size_(members.size()), rows_(count) {
  for (uint32_t row = 0; row < members.size(); ++row) {
    if (static_cast<uint64_t>(members[row]) >= count)
      throw std::invalid_argument("A row's member is beyond the population.");
    rows_[members[row]].push_back(row);
  }
}

Members::Members(size_t first, size_t end) : size_(end), rows_(1) {
  rows_[0].resize(end - first);
  std::iota(rows_[0].begin(), rows_[0].end(), first);
}

void Linear::load(Input weight, const float* offsets) {
  inputs = weight.columns;
  outputs = weight.rows;
  bias.resize((outputs + kLine - 1) / kLine);
  forward.resize(bias.size() * inputs);
  backward.resize((inputs + kLine - 1) / kLine * outputs);
  for (size_t output = 0; output < outputs; ++output) {
    const float* const own = weight[output];
    bias[output / kLine].values[output % kLine] = offsets != nullptr ? offsets[output] : 0;
    Line* const panel = &forward[output / kLine * inputs];
    for (size_t input = 0; input < weight.columns; ++input)
      panel[input].values[output % kLine] = own[input];
    for (size_t input = 0; input < inputs; input += kLine) {
      std::copy_n(own + input, std::min(kLine, inputs - input),
                  backward[input / kLine * outputs + output].values);
    }
  }
}

void CellLinear::load(Input weight, const float* offsets, size_t cell_features, bool by_feature) {
  features = cell_features;
  places = weight.columns / features;
  outputs = weight.rows;
  features_first = by_feature;
  bias.resize((outputs + kWide - 1) / kWide);
  tails.resize(bias.size() * weight.columns);
  for (size_t part = 0; part < bias.size(); ++part) {
    const Input own = weight.part(part * kWide, std::min(outputs, (part + 1) * kWide));
    std::copy_n(offsets + part * kWide, own.rows, bias[part].values);
    Part* const first = &tails[part * weight.columns];
    for (size_t place = places; place-- > 0;) {
      Part* const sums = first + place * features;
      for (size_t f = 0; f < features; ++f) {
        sums[f] = place + 1 < places ? sums[features + f] : Part{};
        const float* column = own.data + input(place, f);
#pragma GCC unroll 8
        for (size_t row = 0; row < own.rows; ++row, column += own.stride)
          sums[f].values[row] += *column;
      }
    }
  }
  forget();
}

void CellLinear::forget() {
  slots.clear();
  edges.clear();
}

}  // namespace engine::learning
