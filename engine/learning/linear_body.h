// Linear layers. A file includes it inside an unnamed namespace, after nets/lanes_body.h.

constexpr size_t kTileRows = 6;  // With a line of columns, so many rows of sums fill the registers.
constexpr size_t kBlockRows = 8 * kTileRows;
constexpr size_t kHalfLine = kLine / 2;

inline size_t rounded_up(size_t count, size_t unit) { return (count + unit - 1) / unit * unit; }

// A matrix with room for whole tiles. What lies beyond its own numbers is never copied out.
class Padded {
 public:
  // An odd number of lines keeps the rows from sharing the cache's sets.
  Padded(size_t rows, size_t columns)
      : stride_((rounded_up(columns + kTileRows, kLine) / kLine | 1) * kLine),
        lines_(rounded_up(rows, kTileRows) * stride_ / kLine) {}

  size_t stride() const { return stride_; }
  float* operator[](size_t row) { return reinterpret_cast<float*>(lines_.data()) + row * stride_; }

 private:
  size_t stride_;
  std::vector<Line> lines_;
};

// The left factor is read by row and depth, and the right one by line of columns and depth.
struct Factor {
  const float* data;
  size_t outer_stride;
  size_t depth_stride;
};

inline Factor lines_of(const std::vector<Line>& lines, size_t depth) {
  return {reinterpret_cast<const float*>(lines.data()), depth * kLine, kLine};
}

template <size_t kColumns>
void multiply_tile(Factor left, Factor right, size_t depth, Input start, float* out,
                   size_t stride) {
  constexpr size_t kVectors = kColumns / kLanes;
  Floats sums[kTileRows][kVectors];
#pragma GCC unroll 8
  for (size_t r = 0; r < kTileRows; ++r) {
#pragma GCC unroll 8
    for (size_t v = 0; v < kVectors; ++v)
      sums[r][v] = start.data != nullptr ? load(start[r] + v * kLanes) : Floats{};
  }
  for (; depth > 0; --depth, left.data += left.depth_stride, right.data += right.depth_stride) {
    Floats line[kVectors];
#pragma GCC unroll 8
    for (size_t v = 0; v < kVectors; ++v) line[v] = load(right.data + v * kLanes);
#pragma GCC unroll 8
    for (size_t r = 0; r < kTileRows; ++r) {
      const Floats value = splat(left.data[r * left.outer_stride]);
#pragma GCC unroll 8
      for (size_t v = 0; v < kVectors; ++v) sums[r][v] = fused(value, line[v], sums[r][v]);
    }
  }
#pragma GCC unroll 8
  for (size_t r = 0; r < kTileRows; ++r) {
#pragma GCC unroll 8
    for (size_t v = 0; v < kVectors; ++v) store(sums[r][v], out + r * stride + v * kLanes);
  }
}

// Writes `start + left * right`. The size is that of `start`, which is zero if it has no data.
void multiply(Factor left, Factor right, size_t depth, Input start, Padded& out) {
  for (size_t column = 0; column < start.columns; column += kLine) {
    const auto tile =
        start.columns - column > kHalfLine ? multiply_tile<kLine> : multiply_tile<kHalfLine>;
    Factor rows = left;
    for (size_t row = 0; row < start.rows; row += kTileRows) {
      Input first = start;
      if (start.data != nullptr) first.data = start[row] + column;
      tile(rows, right, depth, first, out[row] + column, out.stride());
      rows.data += kTileRows * left.outer_stride;
    }
    right.data += right.outer_stride;
  }
}

// Writes `each(from)`, or `each(from, other)`.
template <class Each, class... Others>
[[gnu::always_inline]] inline void map_row(float* to, size_t count, Each each, Others... from) {
  size_t at = 0;
  for (; at + kLanes <= count; at += kLanes) store(each(load(from + at)...), to + at);
  for (; at < count; ++at) to[at] = each(splat(from[at])...)[0];
}

struct Same {
  [[gnu::always_inline]] Floats operator()(Floats x) const { return x; }
};
struct Rectified {
  [[gnu::always_inline]] Floats operator()(Floats x) const { return rectified(x); }
};
struct Sum {
  [[gnu::always_inline]] Floats operator()(Floats x, Floats y) const { return x + y; }
};
// The gradient that a ReLU passes back, given its output.
struct Passed {
  [[gnu::always_inline]] Floats operator()(Floats by_out, Floats out) const {
    return out <= 0.0F ? Floats{} : by_out;
  }
};

// Room for a block of rows on each side of a layer.
struct Block {
  explicit Block(const Linear& layer) : x(kBlockRows, layer.inputs), y(kBlockRows, layer.outputs) {}

  void read(Rows rows, Input first, Input extra = {}) {
    for (size_t i = 0; i < rows.size(); ++i) {
      map_row(x[i], first.columns, Same{}, first[rows[i]]);
      if (extra.columns > 0) map_row(x[i] + first.columns, extra.columns, Same{}, extra[rows[i]]);
    }
  }

  void forward(const Linear& layer, size_t rows) {
    const Input bias{layer.bias[0].values, rows, layer.outputs, 0};
    multiply({x[0], x.stride(), 1}, lines_of(layer.forward, layer.inputs), layer.inputs, bias, y);
  }

  // Takes `y` as a gradient, and makes that of the first columns of `x`.
  void backward(const Linear& layer, size_t rows, size_t columns) {
    multiply({y[0], y.stride(), 1}, lines_of(layer.backward, layer.outputs), layer.outputs,
             {nullptr, rows, columns, 0}, x);
  }

  Padded x;
  Padded y;
};

inline Rows block_of(Rows rows, size_t first) {
  return rows.subspan(first, std::min(kBlockRows, rows.size() - first));
}

void linear(const LinearCall& call, Output out) {
  Block block(call.layers[0]);
  for (size_t member = 0; member < call.layers.size(); ++member) {
    for (size_t first = 0; first < call.members.rows(member).size(); first += kBlockRows) {
      const Rows rows = block_of(call.members.rows(member), first);
      block.read(rows, call.x, call.extra);
      block.forward(call.layers[member], rows.size());
      for (size_t i = 0; i < rows.size(); ++i) {
        call.relu ? map_row(out[rows[i]], out.columns, Rectified{}, block.y[i])
                  : map_row(out[rows[i]], out.columns, Same{}, block.y[i]);
      }
    }
  }
}

void linear_backward(const LinearCall& call, Input out, Input by_out, Output by_x, bool adds,
                     Gradients gradients) {
  const size_t inputs = call.layers[0].inputs;
  const size_t outputs = by_out.columns;
  Block block(call.layers[0]);
  Padded sums(outputs, inputs + 1);  // A bias is the weight of an input that is always 1.
  for (size_t member = 0; member < call.layers.size(); ++member) {
    const Rows own = call.members.rows(member);
    for (size_t first = 0; first < own.size(); first += kBlockRows) {
      const Rows rows = block_of(own, first);
      block.read(rows, call.x, call.extra);
      for (size_t i = 0; i < rows.size(); ++i) {
        block.x[i][inputs] = 1;
        call.relu ? map_row(block.y[i], outputs, Passed{}, by_out[rows[i]], out[rows[i]])
                  : map_row(block.y[i], outputs, Same{}, by_out[rows[i]]);
      }
      const auto stride = static_cast<ptrdiff_t>(sums.stride());
      multiply({block.y[0], 1, block.y.stride()}, {block.x[0], kLine, block.x.stride()},
               rows.size(), {first > 0 ? sums[0] : nullptr, outputs, inputs + 1, stride}, sums);
      block.backward(call.layers[member], rows.size(), by_x.columns);
      for (size_t i = 0; i < rows.size() && by_x.columns > 0; ++i) {
        adds ? map_row(by_x[rows[i]], by_x.columns, Sum{}, block.x[i], by_x[rows[i]])
             : map_row(by_x[rows[i]], by_x.columns, Same{}, block.x[i]);
      }
    }
    for (size_t output = 0; output < outputs && !own.empty(); ++output) {
      const auto [weight, bias] = gradients[member];
      map_row(weight + output * inputs, inputs, Same{}, sums[output]);
      if (bias != nullptr) bias[output] = sums[output][inputs];
    }
  }
}

void softmax(Input logits, Output shares, float* log_totals) {
  std::vector<Line> columns(logits.columns);
  // Each lane has a row.
  for (size_t first = 0; first < logits.rows; first += kLanes) {
    const size_t count = std::min(kLanes, logits.rows - first);
    for (size_t lane = 0; lane < count; ++lane) {
      for (size_t i = 0; i < logits.columns; ++i) columns[i].values[lane] = logits[first + lane][i];
    }
    Floats best = load(columns[0].values);
    for (const Line& each : columns) best = load(each.values) > best ? load(each.values) : best;
    Floats total = {};
    for (Line& each : columns) {
      // 1 / e^-x, since e^x - 1 says little of a small e^x.
      const Floats share = 1.0F / (1.0F + exp_less_one(best - load(each.values)));
      store(share, each.values);
      total += share;
    }
    for (Line& each : columns) store(load(each.values) / total, each.values);
    for (size_t lane = 0; lane < count; ++lane) {
      for (size_t i = 0; i < logits.columns; ++i) shares[first + lane][i] = columns[i].values[lane];
      log_totals[first + lane] = best[lane] + std::log(total[lane]);
    }
  }
}
