// Sets of avatars, and the search for those near a point.
#pragma once

#include "grid/world.h"
#include "settings/value.h"

namespace engine {

// Its members come in the order of their pieces, as those of the Lua's queries do.
class Crowd {
 public:
  struct Cursor {
    uint64_t left;
    int first;

    RULE Piece operator*() const { return static_cast<Piece>(first + lowest_bit(left)); }
    RULE void operator++() { left &= left - 1; }
    RULE bool operator!=(Cursor other) const { return left != other.left; }
  };

  RULE explicit Crowd(const World& world) : first_(world.game.first_avatar()) {}

  // As dmlab2d's queries do, this drops a radius's fraction.
  static int reach(const Value& radius) {
    if (radius.number() <= 0) radius.refuse("must be above 0");
    return static_cast<int>(smaller(radius.number(), 2.0 * limit::kMapSide));
  }

  // The avatars on one layer of a disc. There are fewer of them to look at than cells.
  RULE static Crowd near(const World& world, Point centre, int reach, Layer layer) {
    Crowd found(world);
    if (layer == kNoLayer) return found;
    const Game& game = world.game;
    centre = world.wrapped(centre);
    for (int i = 0; i < world.players(); ++i) {
      const PieceState& other = world.piece(static_cast<Piece>(found.first_ + i));
      const int x = gap(other.x, centre.x, game.width, game.torus);
      const int y = gap(other.y, centre.y, game.height, game.torus);
      const bool inside = other.layer == layer && x * x + y * y <= reach * reach;
      found.members_ |= static_cast<uint64_t>(inside) << i;
    }
    return found;
  }

  RULE Cursor begin() const { return {members_, first_}; }
  RULE Cursor end() const { return {0, first_}; }
  RULE int size() const { return count_bits(members_); }
  RULE bool has(Piece avatar) const { return (members_ & bit(avatar)) != 0; }
  RULE void add(Piece avatar) { members_ |= bit(avatar); }
  RULE void remove(Piece avatar) { members_ &= ~bit(avatar); }

 private:
  RULE static int gap(int a, int b, int size, bool wraps) {
    const int apart = larger(a - b, b - a);
    return wraps ? smaller(apart, size - apart) : apart;
  }

  RULE uint64_t bit(Piece avatar) const { return uint64_t{1} << (avatar - first_); }

  uint64_t members_ = 0;
  int first_;
};

}  // namespace engine
