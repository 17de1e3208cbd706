#include "bindings/targets.h"

namespace engine::bindings {
namespace {

constexpr size_t kCacheBytes = size_t{4} << 20;

}  // namespace

HeldArrays::~HeldArrays() {
  for (Py_buffer& view : views_) PyBuffer_Release(&view);
}

const Py_buffer& HeldArrays::hold(nb::handle array, int flags) {
  Py_buffer& view = views_.emplace_back();
  if (PyObject_GetBuffer(array.ptr(), &view, flags) != 0) throw nb::python_error();
  return view;
}

Target HeldArrays::rows_of(nb::handle array, size_t rows, size_t row_bytes) {
  const Py_buffer& view = hold(array, PyBUF_STRIDED);
  bool fits = view.ndim > 0 && static_cast<size_t>(view.shape[0]) == rows &&
              static_cast<size_t>(view.len) == rows * row_bytes;
  Py_ssize_t stride = view.itemsize;
  for (int axis = view.ndim - 1; fits && axis > 0; stride *= view.shape[axis--])
    fits = view.shape[axis] == 1 || view.strides[axis] == stride;
  if (!fits)
    throw std::invalid_argument("An output has the wrong size, or its rows are not contiguous.");
  return {static_cast<uint8_t*>(view.buf), view.strides[0]};
}

std::vector<Target> HeldArrays::targets(nb::handle outs, nb::handle places,
                                        const BatchConfig& config) {
  std::vector<size_t> firsts = {0};
  for (const Output& output : config.outputs) firsts.push_back(firsts.back() + output.parts);
  std::vector<Target> found;
  found.reserve(nb::len(outs) * firsts.back());
  for (const nb::handle out : outs) {
    const size_t start = found.size();
    found.resize(start + firsts.back());
    size_t bytes = 0;
    for (const auto [key, given] : nb::cast<nb::dict>(out)) {
      const auto place = nb::cast<size_t>(places[key]);
      const Output& output = config.outputs.at(place);
      Target* const parts = found.data() + start + firsts[place];
      bytes += output.parts * output.part_bytes * config.rows;
      if (!nb::isinstance<nb::list>(given)) {
        const Target whole = rows_of(given, config.rows, output.parts * output.part_bytes);
        for (int part = 0; part < output.parts; ++part)
          parts[part] = {whole.first_row + part * output.part_bytes, whole.row_stride};
      } else if (nb::len(given) == static_cast<size_t>(output.parts)) {
        for (int part = 0; part < output.parts; ++part)
          parts[part] = rows_of(given[part], config.rows, output.part_bytes);
      } else {
        throw std::invalid_argument("An output needs one array, or one for each player.");
      }
    }
    for (size_t at = start; at < found.size(); ++at)
      found[at].cold = start > 0 || bytes > kCacheBytes;
  }
  return found;
}

}  // namespace engine::bindings
