// Where a call's outputs go, worked out once for all its rows.
#pragma once

#include <span>
#include <vector>

#include "batch/stage.h"

namespace engine {

// Where one part of an output goes; nowhere if `first_row` is null.
struct Target {
  uint8_t* first_row = nullptr;
  ptrdiff_t row_stride = 0;
  bool cold = false;  // Whether it will have left the cache before it is read.

  uint8_t* of_row(int row) const { return first_row + row_stride * row; }
};

// Some parts of one output that lie side by side in each of its targets.
struct Delivery {
  size_t output = 0;
  int first_part = 0;
  int end_part = 0;
  size_t bytes = 0;
  std::span<const Target> targets;
};

class Deliveries {
 public:
  // `sets` is any number of sets, each with a target for each part of each output.
  void plan(const std::vector<Output>& outputs, const std::vector<Target>& sets);
  const std::vector<Delivery>& all() const { return all_; }

 private:
  std::vector<Delivery> all_;
  std::vector<Target> targets_;
};

}  // namespace engine
