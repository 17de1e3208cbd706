// The layers of networks in training, forward and backward. Each row of a batch belongs to one
// member of a population, which has its own weights.
#pragma once

#include <span>
#include <vector>

#include "learning/views.h"
#include "nets/matrix.h"

namespace engine::learning {

using nets::Input;
using nets::Matrix;
using nets::Output;
using Rows = std::span<const uint32_t>;

// Sixteen numbers, as a whole line of the cache.
using Line = nets::Dense::Line;
constexpr size_t kLine = nets::Dense::kPanel;

// Sorts the rows of a batch by member.
class Members {
 public:
  Members(std::span<const int64_t> members, size_t count);
  // Rows from `first` to `end`, of one member.
  Members(size_t first, size_t end);

  size_t count() const { return rows_.size(); }
  size_t size() const { return size_; }
  Rows rows(size_t member) const { return rows_[member]; }

 private:
  size_t size_;
  std::vector<std::vector<uint32_t>> rows_;
};

// A copy of a linear layer, in the orders in which it is read.
struct Linear {
  // `weight` is (outputs, inputs). `offsets` may be null, for zeros.
  void load(Input weight, const float* offsets);

  size_t inputs = 0;
  size_t outputs = 0;
  std::vector<Line> bias;
  std::vector<Line> forward;   // By 16 outputs, then input.
  std::vector<Line> backward;  // By 16 inputs, then output.
};

// A copy of a linear layer whose inputs are the features of each of a view's cells.
struct CellLinear {
  static constexpr size_t kWide = 64;  // So many outputs stay in registers.

  struct alignas(64) Part {
    float values[kWide];
  };

  // The inputs are by place and then feature, or the other way round if `by_feature`.
  void load(Input weight, const float* offsets, size_t cell_features, bool by_feature);
  // Empties the table. It must be called when the views or their cells' features change.
  void forget();

  size_t input(size_t place, size_t feature) const {
    return features_first ? feature * places + place : place * features + feature;
  }

  size_t features = 0;
  size_t places = 0;
  size_t outputs = 0;
  bool features_first = false;
  std::vector<Part> bias;
  // By part, place and feature: the sum of the weights from that place to the last.
  std::vector<Part> tails;
  // What each edge adds is worked out when a view first has it, and is kept in a slot.
  std::vector<uint32_t> slots;
  std::vector<uint32_t> edges;  // By slot.
  std::vector<Part> table;      // By slot, then part.
};

// Where a layer's gradient is written, in torch's layout. A member with no rows needs none.
struct Gradient {
  float* weight = nullptr;
  float* bias = nullptr;
};

using Layers = std::span<const Linear>;
using Gradients = std::span<const Gradient>;

// A layer's input is `x` and then `extra`, which gets no gradient and may have no columns.
struct LinearCall {
  Layers layers;
  const Members& members;
  Input x;
  Input extra;
  bool relu;
};

// For some of a batch's rows. A ReLU follows.
struct CellCall {
  CellLinear& layer;
  const Views& views;
  const float* features;  // By code.
  Rows rows;
  const int64_t* view_of_row;
};

// Rows are (worlds, steps, players). A memory is the output and then the cell.
struct LstmCall {
  Layers layers;  // From the last output to the gates.
  const Members& members;
  size_t steps;
  size_t players;
  const bool* starts;  // (worlds, steps): whether the memory is blanked before a step.
  // The input's share of the gates, in torch's order. Forward turns them into their activations.
  Output gates;
  Output before;  // Each row's memory, which forward writes.
  Output after;
};

// The layers' arithmetic, which is compiled once for each set of vector instructions.
struct LayerOps {
  void (*linear)(const LinearCall& call, Output out);
  // `by_x` may have no columns. With `adds`, it is added to.
  void (*linear_backward)(const LinearCall& call, Input out, Input by_out, Output by_x, bool adds,
                          Gradients gradients);
  void (*cells)(const CellCall& call, Output out);
  void (*cells_backward)(const CellCall& call, Input out, Input by_out, float* by_features,
                         Gradient gradient);
  // `first` is (worlds, players): the memory before the first step.
  void (*lstm)(const LstmCall& call, Input first);
  void (*lstm_backward)(const LstmCall& call, Input by_output, Output by_gates,
                        Gradients gradients);
  // Writes each row's probabilities, and the logarithm of the sum that they were divided by.
  void (*softmax)(Input logits, Output shares, float* log_totals);
};

extern const LayerOps kPortableLayerOps;
#ifdef __x86_64__
extern const LayerOps kAvx2LayerOps;
#endif

// Those that this process can use. They check no size.
const LayerOps& ops();

}  // namespace engine::learning
