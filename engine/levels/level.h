// A level is a list of components. Each level's file registers its own.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "grid/component.h"

namespace engine {

class Setup;

struct ComponentType {
  const char* name;
  unsigned hooks;
  uint32_t vars_size;
  Component* (*build)(Setup& setup);
};

// What a level's init.lua adds to the settings.
struct LevelOptions {
  int sprite_size = 8;
  int frame_limit = 1000;
  bool torus = false;
  // More layers to draw, added in turn: each just below the layer named second, or else on top.
  std::vector<std::pair<std::string, std::string>> layers = {};
};

struct Level {
  LevelOptions options;
  std::vector<ComponentType> components;
  void (*start_episode)(const Game& game, std::byte* world, uint32_t seed);
  void (*play_frame)(const Game& game, std::byte* world);
  void (*settle)(const Game& game, std::byte* world);
  void (*read)(const Game& game, std::byte* world, const Component* component, Piece piece,
               int variable, double* out);
};

inline std::map<std::string, Level>& levels() {
  static std::map<std::string, Level> registered;
  return registered;
}

}  // namespace engine
