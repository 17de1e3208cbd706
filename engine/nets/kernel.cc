#include "nets/kernel.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "nets/sampling.h"
#include "vectors.h"

namespace engine::nets {
namespace {

// About 40 us of work. Less is done before another thread has woken.
constexpr size_t kProductsWorthThreads = size_t{1} << 21;

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

float finite(float weight) {
  require(std::isfinite(weight), "A layer has a weight that is infinite or NaN.");
  return weight;
}

const VectorOps& ops_in(const std::string& instructions) {
  const std::vector<std::string> usable = instruction_sets();
  require(std::ranges::count(usable, instructions) > 0, "This process lacks those instructions.");
#ifdef __x86_64__
  if (instructions == "avx512") return kAvx512Ops;
  if (instructions == "avx2") return kAvx2Ops;
#endif
  return kPortableOps;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> sets;
#ifdef __x86_64__
  if (has_wide_vectors() && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
      sets.emplace_back("avx512");
    sets.emplace_back("avx2");
  }
#endif
  sets.emplace_back("portable");
  return sets;
}

Dense::Dense(Input matrix, const float* offsets, bool with_relu)
    : inputs(matrix.rows),
      outputs(matrix.columns),
      relu(with_relu),
      bias((outputs + kPanel - 1) / kPanel),
      weights(bias.size() * inputs) {
  require(inputs > 0 && outputs > 0, "A layer needs inputs and outputs.");
  for (size_t output = 0; output < outputs; ++output)
    bias[output / kPanel].values[output % kPanel] = finite(offsets[output]);
  for (size_t input = 0; input < inputs; ++input) {
    for (size_t output = 0; output < outputs; ++output)
      weights[output / kPanel * inputs + input].values[output % kPanel] =
          finite(matrix[input][output]);
  }
}

Kernel::Kernel(int threads, const std::string& instructions)
    : ops_(ops_in(instructions)),
      lanes_(std::max(threads, 1)),
      threads_(static_cast<int>(lanes_.size())) {}

// Calls `work(lane, first, end)` for stretches of the rows.
template <class Work>
void Kernel::share(size_t rows, size_t products_in_row, Work work) {
  constexpr size_t kBlock = VectorOps::kBlockRows;
  const size_t blocks = (rows + kBlock - 1) / kBlock;
  const bool alone =
      lanes_.size() == 1 || blocks < 2 || rows * products_in_row < kProductsWorthThreads;
  const size_t count = alone ? 1 : lanes_.size();
  const auto run_lane = [&](size_t number, bool /*on_caller*/) {
    const size_t end = std::min(rows, (number + 1) * blocks / count * kBlock);
    for (size_t row = number * blocks / count * kBlock; row < end; row += VectorOps::kMostRows)
      work(lanes_[number], row, std::min(end, row + VectorOps::kMostRows));
  };
  if (alone) return run_lane(0, true);
  threads_.run(run_lane, [] {});
}

void Kernel::dense(const Dense& layer, Input x, Output out) {
  require(x.columns == layer.inputs && out.columns == layer.outputs && x.rows == out.rows,
          "The arrays do not fit the layer.");
  const size_t room = VectorOps::kMostRows / VectorOps::kBlockRows * (layer.inputs + 1);
  for (Lane& lane : lanes_) lane.used.resize(std::max(lane.used.size(), room));
  share(x.rows, layer.inputs * layer.outputs, [&](Lane& lane, size_t first, size_t end) {
    ops_.dense(layer, x.part(first, end), out.part(first, end), lane.used.data());
  });
}

void Kernel::window_sums(const Windows& windows, Matrix<const int32_t> codes, Output out) {
  require(windows.stride > 0 && windows.window_rows <= windows.view_rows &&
              windows.window_columns <= windows.view_columns &&
              codes.columns == windows.view_rows * windows.view_columns && codes.rows == out.rows &&
              out.columns == windows.out_rows() * windows.out_columns() * windows.channels,
          "The arrays do not fit the table.");
  uint32_t largest = 0;
  for (size_t row = 0; row < codes.rows; ++row) {
    for (size_t cell = 0; cell < codes.columns; ++cell)
      largest = std::max(largest, static_cast<uint32_t>(codes[row][cell]));
  }
  require(codes.rows == 0 || largest < windows.pictures, "A code is beyond the table.");
  for (Lane& lane : lanes_) lane.taps.resize(codes.columns);
  const size_t loads = out.columns * windows.window_rows * windows.window_columns;
  share(codes.rows, 2 * loads, [&](Lane& lane, size_t first, size_t end) {
    ops_.window_sums(windows, codes.part(first, end), out.part(first, end), lane.taps.data());
  });
}

void Kernel::lstm(Input gates, Output cell, Output hidden) {
  require(gates.columns == 4 * cell.columns && hidden.columns == cell.columns &&
              gates.rows == cell.rows && hidden.rows == cell.rows,
          "An LSTM needs four gates for each number of its cell and of its output.");
  share(gates.rows, 32 * gates.columns, [&](Lane&, size_t first, size_t end) {
    ops_.lstm(gates.part(first, end), cell.part(first, end), hidden.part(first, end));
  });
}

void Kernel::mix(Input values, Input scores, Output out) {
  require(scores.columns > 0 && values.columns == scores.columns * out.columns &&
              values.rows == out.rows && scores.rows == out.rows,
          "Each score needs a set of values as long as the result.");
  share(out.rows, 32 * values.columns, [&](Lane&, size_t first, size_t end) {
    ops_.mix(values.part(first, end), scores.part(first, end), out.part(first, end));
  });
}

void Kernel::sample(Input logits, Matrix<uint32_t> keys, Matrix<int64_t> choices) {
  require(logits.columns > 0 && keys.columns == 2 && choices.columns == 1 &&
              keys.rows == logits.rows && choices.rows == logits.rows,
          "Each row of logits needs a key of two words, and room for its choice.");
  share(logits.rows, 1024 * logits.columns, [&](Lane&, size_t first, size_t end) {
    for (size_t row = first; row < end; ++row)
      *choices[row] = nets::sample(logits[row], logits.columns, keys[row]);
  });
}

}  // namespace engine::nets
