#include "views/places.h"

#include <cstring>

#include "grid/window.h"

namespace engine {
namespace {

enum Place : uint8_t { kPosition, kOrientation, kOnMap, kVisiblePlayers };

bool on_map(const World& world, Piece piece) {
  return world.on_grid(piece) && world.position(piece).x >= 0 && world.position(piece).y >= 0;
}

}  // namespace

void add_places(CompiledGame& compiled) {
  for (const Observation& picture : std::vector(compiled.observations)) {
    if (picture.source != Observation::Source::kPicture || picture.view.follows == kNoPiece)
      continue;
    const auto add = [&](const char* name, Place place, Dtype dtype, Shape shape) {
      compiled.observations.push_back(
          {.name = picture.name.substr(0, picture.name.find('.')) + ".EXT." + name,
           .source = Observation::Source::kPlace,
           .dtype = dtype,
           .shape = std::move(shape),
           .view = picture.view,
           .variable = place});
    };
    add("POSITION", kPosition, Dtype::kInt32, {2});
    add("ORIENTATION", kOrientation, Dtype::kInt32, {});
    add("ON_MAP", kOnMap, Dtype::kUint8, {});
    add("VISIBLE_PLAYERS", kVisiblePlayers, Dtype::kUint8, {compiled.game.players.size});
  }
}

void write_place(const World& world, const Observation& observation, uint8_t* out) {
  const Piece self = observation.view.follows;
  const int32_t pose[] = {world.position(self).x, world.position(self).y, world.facing(self)};
  const bool present = on_map(world, self);
  if (observation.variable == kPosition) {
    std::memcpy(out, pose, 2 * sizeof(int32_t));
  } else if (observation.variable == kOrientation) {
    std::memcpy(out, pose + 2, sizeof(int32_t));
  } else if (observation.variable == kOnMap) {
    *out = static_cast<uint8_t>(present);
  } else {
    const Window::Corners seen = Window(observation.view.sight).corners(world, self);
    for (int index = 0; index < world.players(); ++index) {
      const Piece other = world.avatar(index);
      out[index] = static_cast<uint8_t>(present && on_map(world, other) &&
                                        seen.hold(world, world.position(other)));
    }
  }
}

}  // namespace engine
