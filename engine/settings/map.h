// Reads the map: which objects it may create, and the draws that choose among them.
#pragma once

#include <string>
#include <vector>

#include "settings/compiled.h"
#include "settings/value.h"

namespace engine {

struct Placement {
  const Value* prefab = nullptr;
  Point position;
  Branch branch = 0;
};

struct Map {
  int width = 0;
  int height = 0;
  int branches = 1;
  std::vector<Placement> placements;  // In the order of creation.
  std::vector<MapChoice> choices;     // In the order of their draws.
};

Map read_map(const Value& text, const Value& legend, const Value& prefabs, CompiledGame& game);

}  // namespace engine
