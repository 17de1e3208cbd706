// What the kernel's operations read and write.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace engine::nets {

// The caller's memory. Its rows may lie any distance apart.
template <class Value>
struct Matrix {
  Value* data = nullptr;
  size_t rows = 0;
  size_t columns = 0;
  ptrdiff_t stride = 0;

  Value* operator[](size_t row) const { return data + static_cast<ptrdiff_t>(row) * stride; }
  Matrix part(size_t first, size_t end) const {
    return {(*this)[first], end - first, columns, stride};
  }
};

using Input = Matrix<const float>;
using Output = Matrix<float>;

// A linear layer. Its weights are kept in panels of 16 outputs, in the order in which they are
// read.
struct Dense {
  static constexpr size_t kPanel = 16;

  struct alignas(64) Line {
    float values[kPanel];
  };

  // `matrix` is (inputs, outputs). Throws std::invalid_argument unless every number is finite.
  Dense(Input matrix, const float* offsets, bool with_relu);

  size_t inputs;
  size_t outputs;
  bool relu;
  std::vector<Line> bias;     // By panel.
  std::vector<Line> weights;  // By panel, then input.
};

// A convolution over cells, as a table: what each picture adds at each place in a window.
struct Windows {
  const float* table = nullptr;  // (pictures, window_rows, window_columns, channels)
  const float* bias = nullptr;
  size_t pictures = 0;
  size_t window_rows = 0;
  size_t window_columns = 0;
  size_t channels = 0;
  size_t stride = 1;
  size_t view_rows = 0;
  size_t view_columns = 0;

  size_t out_rows() const { return (view_rows - window_rows) / stride + 1; }
  size_t out_columns() const { return (view_columns - window_columns) / stride + 1; }
};

}  // namespace engine::nets
