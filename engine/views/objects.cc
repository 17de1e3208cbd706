#include "views/objects.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

namespace engine {

std::vector<Piece> pieces_of_kind(const CompiledGame& compiled, const std::string& kind) {
  const Game& game = compiled.game;
  std::vector<Piece> pieces;
  if (kind == "avatar") {
    for (const PlayerInfo& who : game.players) pieces.push_back(who.piece);
    return pieces;
  }
  const auto name = std::ranges::find(compiled.names, kind) - compiled.names.begin();
  for (const Piece id : game.object_order) {
    const Site& site = game.sites[id];
    if (site.player < 0 && game.kinds[site.kind].name == name) pieces.push_back(id);
  }
  return pieces;
}

ObjectList::ObjectList(const CompiledGame& compiled, const ObjectKind& kind)
    : pieces_(pieces_of_kind(compiled, kind.name)),
      state_numbers_(compiled.game.states.size, -1),
      most_(kind.most) {
  const Game& game = compiled.game;
  std::vector<bool> numbered(game.kinds.size);
  for (const Piece id : pieces_) {
    const Kind& own = game.kinds[game.sites[id].kind];
    if (numbered[game.sites[id].kind]) continue;
    numbered[game.sites[id].kind] = true;
    for (int state = own.first_state; state < own.first_state + own.state_count; ++state) {
      const auto found = std::ranges::find(kind.states, compiled.names[game.states[state].name]);
      if (found == kind.states.end()) {
        throw std::invalid_argument("In this seed's game, '" + kind.name +
                                    "' has a state that it lacks in the first one.");
      }
      state_numbers_[state] = static_cast<int32_t>(found - kind.states.begin());
    }
  }
}

size_t ObjectList::bytes(ObjectField field, int most) {
  if (field == ObjectField::kMask) return most;
  return most * sizeof(int32_t) * (field == ObjectField::kPosition ? 2 : 1);
}

template <class T, class Value>
void ObjectList::write_each(const World& world, T padding, uint8_t* out, Value value) const {
  const uint8_t* const end = out + most_ * sizeof(T);
  // Copies, since a write of bytes could change anything that is reached through a pointer.
  const PieceState* const states = &world.piece(0);
  for (const Piece id : Span<const Piece>{pieces_.data(), static_cast<int>(pieces_.size())}) {
    if (states[id].state == kNoState) continue;
    if (out == end)
      throw std::runtime_error(
          "This seed's game has more objects of a kind than the first one can hold.");
    const T own = value(states[id]);
    std::memcpy(out, &own, sizeof(T));
    out += sizeof(T);
  }
  for (; out != end; out += sizeof(T)) std::memcpy(out, &padding, sizeof(T));
}

void ObjectList::write(const World& world, ObjectField field, uint8_t* out) const {
  using Pair = std::array<int32_t, 2>;
  const int32_t* const numbers = state_numbers_.data();
  switch (field) {
    case ObjectField::kPosition:
      return write_each(world, Pair{-1, -1}, out,
                        [](const PieceState& each) { return Pair{each.x, each.y}; });
    case ObjectField::kOrientation:
      return write_each(world, int32_t{-1}, out,
                        [](const PieceState& each) { return each.facing; });
    case ObjectField::kState:
      return write_each(world, int32_t{-1}, out,
                        [=](const PieceState& each) { return numbers[each.state]; });
    case ObjectField::kMask:
      return write_each(world, uint8_t{0}, out, [](const PieceState&) { return uint8_t{1}; });
  }
}

}  // namespace engine
