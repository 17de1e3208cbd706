// Runs networks whose weights are fixed. Every sum has one order, so a row's result depends on
// nothing but that row: not on the batch, the threads or the vector instructions.
#pragma once

#include <string>
#include <vector>

#include "batch/threads.h"
#include "nets/vector_ops.h"

namespace engine::nets {

// The sets of instructions that this process can use, the quickest first.
std::vector<std::string> instruction_sets();

// One thread may call it at a time. Sizes that do not fit throw std::invalid_argument.
class Kernel {
 public:
  Kernel(int threads, const std::string& instructions);

  void dense(const Dense& layer, Input x, Output out);
  // A row of `codes` is a view's cells. Writes the ReLU of each window's sum.
  void window_sums(const Windows& windows, Matrix<const int32_t> codes, Output out);
  // The gates are input, forget, candidate and output. `cell` is read and written.
  void lstm(Input gates, Output cell, Output hidden);
  // Averages the sets of values in a row, by the softmax of its scores.
  void mix(Input values, Input scores, Output out);
  // Advances each row's key.
  void sample(Input logits, Matrix<uint32_t> keys, Matrix<int64_t> choices);

 private:
  struct alignas(64) Lane {
    std::vector<uint32_t> used;
    std::vector<const float*> taps;
  };

  template <class Work>
  void share(size_t rows, size_t products_in_row, Work work);

  const VectorOps& ops_;
  std::vector<Lane> lanes_;
  Threads threads_;
};

}  // namespace engine::nets
