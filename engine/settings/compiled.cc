#include "settings/compiled.h"

#include <stdexcept>

#include "levels/level.h"

namespace engine {

size_t Observation::elements() const {
  size_t count = 1;
  for (const int length : shape) count *= static_cast<size_t>(length);
  return count;
}

const Observation& CompiledGame::observation(const std::string& name) const {
  for (const Observation& each : observations) {
    if (each.name == name && each.source != Observation::Source::kUnavailable) return each;
  }
  throw std::invalid_argument("The native engine has no observation '" + name + "' in this game.");
}

State CompiledGame::state_named(Piece id, const std::string& name) const {
  const Kind& kind = game.kinds[game.sites[id].kind];
  for (int state = kind.first_state; state < kind.first_state + kind.state_count; ++state) {
    if (names[game.states[state].name] == name) return static_cast<State>(state);
  }
  throw std::invalid_argument("One of the objects has no state '" + name + "'.");
}

std::string CompiledGame::describe(const Fault& fault) const {
  std::string text = names[fault.what];
  if (fault.what == kLacksComponent) {
    for (const ComponentType& type : level->components) {
      if (static_cast<Name>(hash_name(type.name)) == fault.detail)
        text += std::string(" ") + type.name;
    }
  } else if (fault.detail != kNoName) {
    text += " '" + names[fault.detail] + "'";
  }
  if (fault.piece == kNoPiece) return text + ".";
  return text + " (in the object '" + names[game.kinds[game.sites[fault.piece].kind].name] + "').";
}

void* CompiledGame::allocate(size_t bytes) { return memory_.emplace_back(bytes / 8 + 1).data(); }

}  // namespace engine
