// The code of `VectorOps`. A file includes it inside an unnamed namespace, once it has defined
// what nets/lanes_body.h needs, with a `fused` that rounds once, and
//   kColumnVectors   how many vectors of sums `dense` keeps in registers for each row
// No lane ever meets another, so the length of a vector cannot show in a result.

#include "nets/lanes_body.h"

// Lists the inputs that are not zero in some row, after their count. The others add nothing.
void list_used(Input x, uint32_t* used) {
  uint32_t count = 0;
  for (size_t at = 0; at < x.columns; at += kLanes) {
    Ints any = {};
    for (size_t row = 0; row < x.rows; ++row)
      any |= reinterpret_cast<Ints>(load(x[row] + at, x.columns - at));
    for (size_t lane = 0; lane < kLanes && at + lane < x.columns; ++lane) {
      used[count + 1] = static_cast<uint32_t>(at + lane);
      count += any[lane] != 0 ? 1 : 0;
    }
  }
  used[0] = count;
}

// Each sum starts as the bias, and takes one fused product for each input, in their order.
template <size_t kRows, size_t kVectors>
void dense_block(const Dense& layer, Input x, const uint32_t* used, size_t column, Output out) {
  const float* weights[kVectors];
  const float* rows[kRows];
  Floats sums[kRows][kVectors];
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; ++v) {
    const size_t panel = (column + v * kLanes) / Dense::kPanel;
    const size_t lane = (column + v * kLanes) % Dense::kPanel;
    weights[v] = layer.weights[panel * layer.inputs].values + lane;
#pragma GCC unroll 8
    for (size_t r = 0; r < kRows; ++r) sums[r][v] = load(layer.bias[panel].values + lane);
  }
#pragma GCC unroll 8
  for (size_t r = 0; r < kRows; ++r) rows[r] = x[r];

  for (const uint32_t *next = used + 1, *end = next + used[0]; next < end; ++next) {
    const size_t input = *next;
    Floats line[kVectors];
#pragma GCC unroll 8
    for (size_t v = 0; v < kVectors; ++v) line[v] = load(weights[v] + input * Dense::kPanel);
#pragma GCC unroll 8
    for (size_t r = 0; r < kRows; ++r) {
      const Floats value = splat(rows[r][input]);
#pragma GCC unroll 8
      for (size_t v = 0; v < kVectors; ++v) sums[r][v] = fused(value, line[v], sums[r][v]);
    }
  }

#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; ++v) {
    const size_t at = column + v * kLanes;
    if (at >= layer.outputs) break;
#pragma GCC unroll 8
    for (size_t r = 0; r < kRows; ++r) {
      // Adding 0 drops a zero's sign, which is all that a skipped input could have changed.
      const Floats sum = layer.relu ? rectified(sums[r][v]) : sums[r][v] + 0.0F;
      store(sum, out[r] + at, layer.outputs - at);
    }
  }
}

template <size_t kVectors, size_t kRows = VectorOps::kBlockRows>
void dense_rows(const Dense& layer, Input x, const uint32_t* used, size_t column, Output out) {
  if constexpr (kRows > 1) {
    if (x.rows < kRows) return dense_rows<kVectors, kRows - 1>(layer, x, used, column, out);
  }
  dense_block<kRows, kVectors>(layer, x, used, column, out);
}

void dense(const Dense& layer, Input x, Output out, uint32_t* used) {
  constexpr size_t kRows = VectorOps::kBlockRows;
  constexpr size_t kWide = kColumnVectors * kLanes;
  const size_t room = layer.inputs + 1;
  for (size_t row = 0; row < x.rows; row += kRows)
    list_used(x.part(row, std::min(row + kRows, x.rows)), used + row / kRows * room);
  // All rows pass some columns' weights while those are in the cache.
  for (size_t column = 0; column < layer.outputs;) {
    const bool wide = column + kWide <= layer.bias.size() * Dense::kPanel;
    for (size_t row = 0; row < x.rows; row += kRows) {
      const size_t end = std::min(row + kRows, x.rows);
      const uint32_t* listed = used + row / kRows * room;
      if (wide) {
        dense_rows<kColumnVectors>(layer, x.part(row, end), listed, column, out.part(row, end));
      } else {
        dense_rows<Dense::kPanel / kLanes>(layer, x.part(row, end), listed, column,
                                           out.part(row, end));
      }
    }
    column += wide ? kWide : Dense::kPanel;
  }
}

// Each sum starts as the bias, and takes the window's cells line by line.
template <size_t kVectors>
[[gnu::always_inline]] inline void sum_window(const Windows& windows, const float* const* corner,
                                              size_t channel, size_t count, float* out) {
  Floats sums[kVectors];
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; ++v) sums[v] = load(windows.bias + channel + v * kLanes, count);
  size_t offset = channel;
  for (size_t y = 0; y < windows.window_rows; ++y, corner += windows.view_columns) {
    for (size_t x = 0; x < windows.window_columns; ++x, offset += windows.channels) {
#pragma GCC unroll 8
      for (size_t v = 0; v < kVectors; ++v) sums[v] += load(corner[x] + offset + v * kLanes, count);
    }
  }
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; ++v)
    store(rectified(sums[v]), out + channel + v * kLanes, count);
}

void window_sums(const Windows& given, Matrix<const int32_t> codes, Output out,
                 const float** taps) {
  constexpr size_t kWide = 32;
  const Windows windows = given;  // A copy cannot be changed by the stores.
  const size_t picture_size = windows.window_rows * windows.window_columns * windows.channels;
  const size_t rows = windows.out_rows();
  const size_t columns = windows.out_columns();
  for (size_t view = 0; view < codes.rows; ++view) {
    for (size_t cell = 0; cell < codes.columns; ++cell)
      taps[cell] = windows.table + codes[view][cell] * picture_size;
    float* to = out[view];
    for (size_t y = 0; y < rows; ++y) {
      for (size_t x = 0; x < columns; ++x, to += windows.channels) {
        const float* const* corner = taps + (y * windows.view_columns + x) * windows.stride;
        size_t channel = 0;
        for (; channel + kWide <= windows.channels; channel += kWide)
          sum_window<kWide / kLanes>(windows, corner, channel, kLanes, to);
        for (; channel < windows.channels; channel += kLanes)
          sum_window<1>(windows, corner, channel, windows.channels - channel, to);
      }
    }
  }
}

[[gnu::always_inline]] inline void lstm_units(const float* gates, size_t width, size_t count,
                                              float* cell, float* hidden) {
  const Floats fresh =
      sigmoid(load(gates, count)) * hyperbolic_tangent(load(gates + 2 * width, count));
  const Floats kept = fused(sigmoid(load(gates + width, count)), load(cell, count), fresh);
  store(kept, cell, count);
  store(sigmoid(load(gates + 3 * width, count)) * hyperbolic_tangent(kept), hidden, count);
}

void lstm(Input gates, Output cell, Output hidden) {
  const size_t width = cell.columns;
  for (size_t row = 0; row < gates.rows; ++row) {
    size_t at = 0;
    for (; at + kLanes <= width; at += kLanes)
      lstm_units(gates[row] + at, width, kLanes, cell[row] + at, hidden[row] + at);
    if (at < width)
      lstm_units(gates[row] + at, width, width - at, cell[row] + at, hidden[row] + at);
  }
}

void mix(Input values, Input scores, Output out) {
  for (size_t row = 0; row < out.rows; ++row) {
    const float* const score = scores[row];
    const float best = *std::max_element(score, score + scores.columns);
    float total = 0;
    std::fill_n(out[row], out.columns, 0.0F);
    for (size_t at = 0; at < scores.columns; at += kLanes) {
      // 1 / e^-x, since e^x - 1 says little of a small e^x.
      const Floats shares =
          1.0F / (1.0F + exp_less_one(best - load(score + at, scores.columns - at)));
      for (size_t lane = 0; lane < kLanes && at + lane < scores.columns; ++lane) {
        const float* const set = values[row] + (at + lane) * out.columns;
        for (size_t i = 0; i < out.columns; ++i) out[row][i] += shares[lane] * set[i];
        total += shares[lane];
      }
    }
    for (size_t i = 0; i < out.columns; ++i) out[row][i] /= total;
  }
}
