// Python's view of compiled games, and of the forms that cells are written in.
#include "bindings/bindings.h"
#include "levels/level.h"
#include "rules/foreign.h"
#include "settings/compiled.h"
#include "views/atlas.h"
#include "views/codebook.h"
#include "views/thumbnail.h"

namespace engine::bindings {
namespace {

// The address comes from a library of rules that is never unloaded, or is 0.
ForeignTypes types_at(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return address == 0 ? ForeignTypes{} : *reinterpret_cast<const ForeignTypes*>(address);
}

nb::dict list_observations(const CompiledGame& game) {
  nb::dict specs;
  for (const Observation& each : game.observations) {
    specs[each.name.c_str()] = nb::none();
    if (each.source == Observation::Source::kUnavailable) continue;
    specs[each.name.c_str()] =
        nb::make_tuple(nb::tuple(nb::cast(each.shape)), dtype_name(each.dtype));
  }
  return specs;
}

nb::list list_controls(const CompiledGame& game) {
  nb::list controls;
  for (const ControlRange& range : game.control_ranges) {
    controls.append(
        nb::make_tuple(range.player, game.controls[range.control], range.low, range.high));
  }
  return controls;
}

nb::tuple list_sprites(const CompiledGame& game) {
  nb::list versions;
  for (const std::vector<Image>& images : game.census.versions) {
    nb::list painted;
    for (const Image& image : images) painted.append(nb::bytes(image.data(), image.size()));
    versions.append(painted);
  }
  return nb::make_tuple(game.looks->size, game.census.names, versions, game.census.layers,
                        game.looks->maps);
}

void make_atlas(
    Atlas* place,
    const nb::ndarray<const uint8_t, nb::ndim<4>, nb::c_contig, nb::device::cpu>& pixels, int depth,
    bool substitutes) {
  std::vector<Image> sprites;
  for (size_t id = 0; id < pixels.shape(0); ++id) {
    const size_t size = pixels.size() / pixels.shape(0);
    sprites.emplace_back(pixels.data() + id * size, pixels.data() + (id + 1) * size);
  }
  if (pixels.shape(3) != 4) throw std::invalid_argument("An atlas's sprites must be RGBA.");
  new (place) Atlas(std::move(sprites), depth, substitutes);
}

}  // namespace

const char* dtype_name(Dtype dtype) {
  constexpr std::array kNames = {"float64", "int32", "int64", "uint8"};
  return kNames[static_cast<size_t>(dtype)];
}

void add_games(nb::module_& module) {
  const nb::exception<Refusal> refusal(module, "Refusal", PyExc_ValueError);
  module.def("levels", [] {
    std::vector<std::string> names;
    for (const auto& level : levels()) names.push_back(level.first);
    return names;
  });
  module.def("components", [](const std::string& level) {
    std::vector<std::string> names;
    for (const ComponentType& type : levels().at(level).components) {
      if (std::string(type.name) != Foreign::kName) names.emplace_back(type.name);
    }
    return names;
  });
  module.def("rule_names", [](uintptr_t rules) {
    std::vector<std::string> names;
    for (const ForeignType* type : types_at(rules)) names.emplace_back(type->name);
    return names;
  });
  module.def(
      "compile",
      [](const std::string& level, std::string_view settings, uintptr_t rules) {
        return CompiledGame::compile(level, settings, types_at(rules));
      },
      nb::call_guard<nb::gil_scoped_release>());
  nb::class_<CompiledGame>(module, "Game", nb::is_weak_referenceable())
      .def_prop_ro("sprite_size", [](const CompiledGame& game) { return game.looks->size; })
      .def_prop_ro("world_bytes", [](const CompiledGame& game) { return game.game.layout.scratch; })
      .def("observations", list_observations)
      .def("eye",
           [](const CompiledGame& game, const std::string& picture) {
             const View::Reach frame = game.observation(picture).view.frame;
             return std::tuple(frame.forward, frame.left);
           })
      .def("controls", list_controls)
      .def("additions",
           [](const CompiledGame& game) {
             const auto& [actions, observations, event_fields] = game.additions;
             return std::tuple(actions, observations, event_fields);
           })
      .def("sprites", list_sprites);
  const nb::class_<CellForm> form(module, "CellForm");
  nb::class_<Codebook, CellForm>(module, "Codebook")
      .def(nb::init<int>())
      .def("pictures", [](const Codebook& codebook, size_t first) {
        const std::vector<uint8_t> pixels = codebook.pictures(first);
        return nb::bytes(pixels.data(), pixels.size());
      });
  nb::class_<Thumbnail, CellForm>(module, "Thumbnail").def(nb::init<int, int>());
  nb::class_<Atlas, CellForm>(module, "Atlas").def("__init__", make_atlas);
}

}  // namespace engine::bindings
