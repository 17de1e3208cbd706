// A game, actions to play in it, and the digest that they lead to. test/support/scripts.py writes
// these files.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "settings/compiled.h"

namespace engine::test {

struct Script {
  static Script read(const std::string& path);

  std::string level;
  uint32_t digest = 0;
  std::vector<std::string> observations;
  std::vector<std::map<std::string, int>> action_set;
  std::vector<std::vector<int64_t>> actions;  // By frame, then player.
  std::string settings;
};

struct PlayOptions {
  int rows = 1;
  int threads = 1;
  size_t frames = SIZE_MAX;
  bool tiles = false;
  Generator* edits = nullptr;  // If given, it draws an edit of the first row every few frames.
};

// Returns each row's digest. Row 0 plays seed 0. A row that ends or fails is reset.
std::vector<uint32_t> play(const Script& script, const std::shared_ptr<const CompiledGame>& game,
                           const PlayOptions& options);

// Compiles and plays `count` damaged copies of the settings, and returns how many played.
int fuzz(const Script& script, int first_seed, int count);

}  // namespace engine::test
