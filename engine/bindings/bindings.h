// The extension module's parts. Only this folder knows Python.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <atomic>

#include "batch/threads.h"
#include "settings/compiled.h"

namespace engine::bindings {

namespace nb = nanobind;

// Keeps a second Python thread out. A forked child does not wait for its parent's thread.
class Turn {
 public:
  explicit Turn(std::atomic<long>& user) : user_(user) {
    const long process = process_id();
    if (user_.exchange(process) == process) {
      throw std::runtime_error(
          "The env is in use by another thread. Give each thread its own env.");
    }
  }
  ~Turn() { user_ = 0; }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  std::atomic<long>& user_;
};

const char* dtype_name(Dtype dtype);
void add_games(nb::module_& module);
void add_learning(nb::module_& module);
void add_nets(nb::module_& module);

}  // namespace engine::bindings
