// A compiled game, wired to a batch's actions and outputs.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "settings/compiled.h"
#include "views/cell_form.h"
#include "views/objects.h"

namespace engine {

// One array that the caller gets. Its parts are observations, or each player's count of a counter,
// or it is one field of some objects.
struct Output {
  std::vector<std::string> observations;
  std::shared_ptr<const CellForm> form;  // Of pictures; pixels if it is null.
  int counter = -1;
  int parts = 0;
  size_t part_bytes = 0;
  std::optional<ObjectKind> watched = {};
  ObjectField field = ObjectField::kMask;
};

// Counts, for each player, the events in which that player's number follows `field`.
struct Counted {
  std::string event;
  std::string field;
  int counter = 0;
};

// What all rows of a batch have in common.
struct BatchConfig {
  int rows = 1;
  int players = 1;
  int threads = 1;
  int64_t frame_skip = 1;
  int64_t max_frames = 0;                           // 0 for no limit.
  std::vector<std::map<std::string, int>> actions;  // Each action's value of each control.
  std::vector<Output> outputs;
  bool gathers_events = false;  // Keeps the events of all of a step's frames.
  std::vector<Counted> counted;
};

size_t observation_bytes(const CompiledGame& compiled, const Observation& observation,
                         const CellForm* form);

struct Stage {
  // Throws std::invalid_argument if the game does not fit the batch.
  Stage(std::shared_ptr<const CompiledGame> game, const BatchConfig& config);

  struct Tally {
    int value = 0;  // Which of the event's recorded values.
    int counter = 0;
  };

  struct EventLayout {
    int values = 0;
    std::vector<Tally> tallies;
  };

  std::shared_ptr<const CompiledGame> compiled;
  std::vector<std::array<int8_t, limit::kControls>> controls;  // By action.
  std::vector<std::vector<const Observation*>> sources;        // By output, then part.
  std::vector<std::optional<ObjectList>> watched;              // By output.
  std::vector<EventLayout> events;                             // By type.
  size_t looks = 0;  // Which of a lane's palettes draws it.
};

}  // namespace engine
