// A set of pieces in each world, with a bit for every piece.
#pragma once

#include "grid/world.h"
#include "settings/setup.h"

namespace engine {

class PieceSet {
 public:
  explicit PieceSet(Setup& setup)
      : words_(setup.reserve<uint64_t>(setup.objects() / 64 + 1)), size_(setup.reserve<int>(1)) {}

  RULE bool has(const World& world, Piece id) const {
    return (world.memory(words_)[id / 64] >> (id % 64) & 1) != 0;
  }

  RULE void put(World& world, Piece id, bool inside) const {
    if (has(world, id) == inside) return;
    world.memory(words_)[id / 64] ^= uint64_t{1} << (id % 64);
    size(world) += inside ? 1 : -1;
  }

  // Returns a random member. An empty set draws nothing, and gives kNoPiece.
  RULE Piece draw(World& world) const {
    if (size(world) == 0) return kNoPiece;
    const Span<uint64_t> words = world.memory(words_);
    int skipped = world.random.below(size(world));
    int index = 0;
    while (skipped >= count_bits(words[index])) skipped -= count_bits(words[index++]);
    uint64_t word = words[index];
    for (; skipped > 0; --skipped) word &= word - 1;
    return static_cast<Piece>(64 * index + lowest_bit(word));
  }

  // Takes out each member, and visits it.
  template <class Visit>
  RULE void drain(World& world, Visit visit) const {
    for (int index = 0; size(world) > 0; ++index) {
      for (uint64_t& word = world.memory(words_)[index]; word != 0; word &= word - 1) {
        --size(world);
        visit(static_cast<Piece>(64 * index + lowest_bit(word)));
      }
    }
  }

 private:
  RULE int& size(const World& world) const { return world.memory(size_)[0]; }

  Reserved<uint64_t> words_;
  Reserved<int> size_;
};

}  // namespace engine
