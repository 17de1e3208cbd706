// Observations of where players are, which every game has.
#pragma once

#include "settings/compiled.h"

namespace engine {

// Adds them for each picture that follows a player.
void add_places(CompiledGame& compiled);

void write_place(const World& world, const Observation& observation, uint8_t* out);

}  // namespace engine
