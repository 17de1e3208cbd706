// The objects of one kind, as arrays.
#pragma once

#include <string>
#include <vector>

#include "settings/compiled.h"

namespace engine {

// As Python has worked it out for all of a batch's games.
struct ObjectKind {
  std::string name;  // "avatar" stands for the players, whatever their objects are called.
  std::vector<std::string> states;
  int most = 0;
};

enum class ObjectField : uint8_t { kPosition, kOrientation, kState, kMask };

// All that some episode has, in the order of the settings. Avatars are in the players' order.
std::vector<Piece> pieces_of_kind(const CompiledGame& compiled, const std::string& kind);

class ObjectList {
 public:
  ObjectList(const CompiledGame& compiled, const ObjectKind& kind);

  static size_t bytes(ObjectField field, int most);
  // Entries beyond the episode's objects get -1, and a mask of 0.
  void write(const World& world, ObjectField field, uint8_t* out) const;

 private:
  template <class T, class Value>
  void write_each(const World& world, T padding, uint8_t* out, Value value) const;

  std::vector<Piece> pieces_;
  std::vector<int32_t> state_numbers_;  // By the game's state.
  size_t most_;
};

}  // namespace engine
