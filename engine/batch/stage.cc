#include "batch/stage.h"

#include <stdexcept>

namespace engine {
namespace {

Stage::EventLayout lay_out(const EventType& type, const std::vector<Counted>& counted) {
  Stage::EventLayout layout;
  const EventPart* previous = nullptr;
  for (const EventPart& part : type.parts) {
    for (const Counted& each : counted) {
      if (part.type == EventPart::Type::kNumber && previous != nullptr && each.event == type.name &&
          each.field == previous->constant) {
        layout.tallies.push_back({layout.values, each.counter});
      }
    }
    layout.values += part.size;
    previous = &part;
  }
  return layout;
}

}  // namespace

size_t observation_bytes(const CompiledGame& compiled, const Observation& observation,
                         const CellForm* form) {
  if (observation.source == Observation::Source::kPicture && form != nullptr) {
    const auto size = static_cast<size_t>(compiled.looks->size);
    return observation.elements() / (3 * size * size) * form->cell_bytes();
  }
  if (observation.dtype == Dtype::kUint8) return observation.elements();
  return observation.elements() * (observation.dtype == Dtype::kInt32 ? 4 : 8);
}

Stage::Stage(std::shared_ptr<const CompiledGame> game, const BatchConfig& config)
    : compiled(std::move(game)) {
  if (compiled->game.players.size != config.players) {
    throw std::invalid_argument(
        "This seed's game has another number of players than the first one.");
  }
  for (const std::map<std::string, int>& action : config.actions) {
    auto& values = controls.emplace_back();
    for (const ControlRange& range : compiled->control_ranges) {
      const std::string& name = compiled->controls[range.control];
      const auto value = action.find(name);
      if (value == action.end() || value->second < range.low || value->second > range.high) {
        throw std::invalid_argument("An action has no valid value for the control '" + name + "'.");
      }
      values[range.control] = static_cast<int8_t>(value->second);
    }
  }
  for (const Output& output : config.outputs) {
    watched.emplace_back();
    if (output.watched) watched.back().emplace(*compiled, *output.watched);
    std::vector<const Observation*>& parts = sources.emplace_back();
    for (const std::string& name : output.observations) {
      parts.push_back(&compiled->observation(name));
      if (observation_bytes(*compiled, *parts.back(), output.form.get()) != output.part_bytes) {
        throw std::invalid_argument(
            "The observation '" + name +
            "' of this seed's game has another shape than the first game's. A "
            "config must give the same shapes for every seed.");
      }
    }
  }
  for (const EventType& type : compiled->events) events.push_back(lay_out(type, config.counted));
}

}  // namespace engine
