// Python's view of the networks' kernels.
#include "bindings/arrays.h"
#include "nets/kernel.h"
#include "nets/sampling.h"
#include "nets/tile_sums.h"

namespace engine::bindings {
namespace {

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
}

// Lets go of the GIL while it works.
class PythonKernel {
 public:
  PythonKernel(int threads, const std::optional<std::string>& instructions)
      : kernel_(threads, instructions.value_or(nets::instruction_sets().front())) {}

  void dense(const nets::Dense& layer, const Rows<const float>& x, const Rows<float>& out) {
    run([&] { kernel_.dense(layer, matrix(x), matrix(out)); });
  }

  void window_sums(const Array<const int32_t, 3>& codes, const Array<const float, 4>& table,
                   const Array<const float, 1>& bias, size_t stride, const Rows<float>& out) {
    if (bias.size() != table.shape(3)) throw std::invalid_argument("Each channel needs a bias.");
    const nets::Windows windows{table.data(),   bias.data(),    table.shape(0),
                                table.shape(1), table.shape(2), table.shape(3),
                                stride,         codes.shape(1), codes.shape(2)};
    const size_t cells = codes.shape(1) * codes.shape(2);
    run([&] {
      kernel_.window_sums(windows,
                          {codes.data(), codes.shape(0), cells, static_cast<ptrdiff_t>(cells)},
                          matrix(out));
    });
  }

  void lstm(const Rows<const float>& gates, const Rows<float>& cell, const Rows<float>& hidden) {
    run([&] { kernel_.lstm(matrix(gates), matrix(cell), matrix(hidden)); });
  }

  void mix(const Rows<const float>& values, const Rows<const float>& scores,
           const Rows<float>& out) {
    run([&] { kernel_.mix(matrix(values), matrix(scores), matrix(out)); });
  }

  void sample(const Rows<const float>& logits, const Rows<uint32_t>& keys,
              const Array<int64_t, 1>& choices) {
    run([&] {
      kernel_.sample(matrix(logits), matrix(keys), {choices.data(), choices.size(), 1, 1});
    });
  }

 private:
  template <class Call>
  void run(Call call) {
    const Turn turn(user_);
    const nb::gil_scoped_release no_gil;
    call();
  }

  nets::Kernel kernel_;
  std::atomic<long> user_ = 0;
};

void add_kernel(nb::module_& module) {
  using namespace nb::literals;
  module.def("instruction_sets", nets::instruction_sets);
  module.def("next_key", [](uint32_t first, uint32_t second) {
    uint32_t key[] = {first, second};
    nets::advance_key(key);
    return std::tuple(key[0], key[1]);
  });
  nb::class_<nets::Dense>(module, "Dense")
      .def(
          "__init__",
          [](nets::Dense* layer, const Rows<const float>& weights,
             const Array<const float, 1>& bias, bool relu) {
            if (bias.size() != weights.shape(1))
              throw std::invalid_argument("Each output needs a bias.");
            new (layer) nets::Dense(matrix(weights), bias.data(), relu);
          },
          "weights"_a, "bias"_a, "relu"_a)
      .def_ro("inputs", &nets::Dense::inputs)
      .def_ro("outputs", &nets::Dense::outputs);
  // An array that needed converting would be a copy, and what is written to it would be lost.
  nb::class_<PythonKernel>(module, "Kernel")
      .def(nb::init<int, const std::optional<std::string>&>(), "threads"_a,
           "instructions"_a.none() = nb::none())
      .def("dense", &PythonKernel::dense, "layer"_a, "x"_a.noconvert(), "out"_a.noconvert())
      .def("window_sums", &PythonKernel::window_sums, "codes"_a.noconvert(), "table"_a.noconvert(),
           "bias"_a.noconvert(), "stride"_a, "out"_a.noconvert())
      .def("lstm", &PythonKernel::lstm, "gates"_a.noconvert(), "cell"_a.noconvert(),
           "hidden"_a.noconvert())
      .def("mix", &PythonKernel::mix, "values"_a.noconvert(), "scores"_a.noconvert(),
           "out"_a.noconvert())
      .def("sample", &PythonKernel::sample, "logits"_a.noconvert(), "keys"_a.noconvert(),
           "choices"_a.noconvert());
}

}  // namespace

void add_nets(nb::module_& module) {
  add_kernel(module);
  add_tile_sums<uint8_t>(module);
  add_tile_sums<int16_t>(module);
}

}  // namespace engine::bindings
