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

#include "settings/compiled.h"

namespace engine::bindings {

namespace nb = nanobind;

const char* dtype_name(Dtype dtype);
void add_games(nb::module_& module);
void add_learning(nb::module_& module);

}  // namespace engine::bindings
