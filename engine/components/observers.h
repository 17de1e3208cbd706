// Components that turn other components' variables into observations.
#pragma once

#include "grid/world.h"
#include "settings/setup.h"

namespace engine {

inline Dtype read_dtype(const Value& type) {
  const std::string& text = type.text();
  if (text == "Doubles" || text == "tensor.DoubleTensor") return Dtype::kFloat64;
  if (text == "Int32s" || text == "tensor.Int32Tensor") return Dtype::kInt32;
  if (text == "Int64s" || text == "tensor.Int64Tensor") return Dtype::kInt64;
  if (text == "Bytes" || text == "tensor.ByteTensor") return Dtype::kUint8;
  type.refuse("must name a numeric type");
}

inline Shape read_shape(const Value& metric) {
  Shape shape;
  for (const Value* length : metric.table_or_empty("shape").list())
    shape.push_back(length->integer(0, 1 << 16));
  return shape;
}

inline void observe_metric(Setup& setup, const std::string& name, const Value& metric,
                           std::optional<int> index) {
  setup.observe(name, metric.at("component").text(), metric.at("variable").text(),
                read_shape(metric), read_dtype(metric.at("type")), index);
}

struct GlobalMetricReporter : Component {
  static constexpr const char* kName = "GlobalMetricReporter";

  explicit GlobalMetricReporter(Setup& setup) {
    for (const Value* metric : setup.required("metrics").list()) {
      observe_metric(setup, "WORLD." + metric->at("name").text(), *metric, {});
    }
  }
};

struct AvatarMetricReporter : Component {
  static constexpr const char* kName = "AvatarMetricReporter";

  explicit AvatarMetricReporter(Setup& setup) {
    for (const Value* metric : setup.required("metrics").list()) {
      std::optional<int> index;
      if (const Value* given = metric->find("index")) index = given->integer(1) - 1;
      observe_metric(setup, setup.own_name(metric->at("name").text()), *metric, index);
    }
  }
};

struct ReadyToShootObservation : Component {
  static constexpr const char* kName = "ReadyToShootObservation";
  // What a component with a beam exposes for this one.
  static constexpr const char* kVariable = "readyToShoot()";

  explicit ReadyToShootObservation(Setup& setup) {
    const std::string source = setup.text("zapperComponent", "Zapper");
    setup.require(source);
    setup.observe(setup.own_name("READY_TO_SHOOT"), source, kVariable);
  }
};

struct LocationObserver : Component {
  static constexpr const char* kName = "LocationObserver";
  enum Variable : uint8_t { kPosition, kFacing };

  explicit LocationObserver(Setup& setup) {
    const auto observe = [&](const std::string& name, Variable variable, const Shape& shape) {
      if (setup.flag("objectIsAvatar"))
        return setup.observe_own(name, variable, shape, Dtype::kInt32);
      const std::string object = setup.object_id() + "_" + setup.state_text(setup.initial_state());
      setup.expose("own " + name, variable, shape, Dtype::kInt32);
      setup.observe("WORLD." + name + "_PTID_" + object, kName, "own " + name, shape,
                    Dtype::kInt32);
    };
    observe("POSITION", kPosition, {2});
    if (setup.flag("alsoReportOrientation", false)) observe("ORIENTATION", kFacing, {});
  }

  RULE void read(World& world, Piece self, int variable, double* out) const {
    out[0] = variable == kFacing ? world.facing(self) : world.position(self).x;
    if (variable == kPosition) out[1] = world.position(self).y;
  }
};

}  // namespace engine
