// A game, with all that the host needs around its rules: names, looks and observations.
#pragma once

#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "grid/world.h"
#include "rules/boundary.h"
#include "views/looks.h"

namespace engine {

struct Level;

enum class Dtype : uint8_t { kFloat64, kInt32, kInt64, kUint8 };
using Shape = std::vector<int>;

struct Observation {
  enum class Source : uint8_t { kPicture, kReward, kAllRewards, kVariable, kPlace, kUnavailable };

  std::string name;
  Source source = Source::kUnavailable;
  Dtype dtype = Dtype::kFloat64;
  Shape shape;
  View view;
  Piece piece = 0;
  const Component* component = nullptr;
  int variable = 0;
  int variable_size = 1;
  int first = 0;  // The observation may be one element of the variable.

  size_t elements() const;
};

// An event's payload, part by part.
struct EventPart {
  enum class Type : uint8_t { kConstant, kNumber, kText, kVector };

  Type type = Type::kConstant;
  std::string constant;
  int size = 0;  // How many recorded values it takes.
  Dtype dtype = Dtype::kFloat64;
  Shape shape;

  EventPart(const char* text) : constant(text) {}  // NOLINT(google-explicit-constructor)
  EventPart(Type type, int size, Dtype dtype = Dtype::kFloat64, Shape shape = {})
      : type(type), size(size), dtype(dtype), shape(std::move(shape)) {}
  bool operator==(const EventPart&) const = default;
};

struct EventType {
  std::string name;
  std::vector<EventPart> parts;

  bool operator==(const EventType&) const = default;
};

struct ControlRange {
  int player = 0;
  int control = 0;
  int low = 0;
  int high = 0;
};

// Every sprite that some episode can show. Tile ids are made from this.
struct SpriteCensus {
  std::vector<std::string> names;
  std::vector<std::vector<Image>> versions;  // By pose: each image that was painted there.
  std::vector<std::vector<Sprite>> layers;   // By depth.
};

// What a user's rules bring to a game.
struct Additions {
  std::vector<std::string> actions;
  std::vector<std::string> observations;  // A player's, without the number, or "WORLD.NAME".
  std::vector<std::tuple<std::string, std::string>> event_fields;
};

class CompiledGame {
 public:
  // Throws `Refusal`.
  static std::shared_ptr<CompiledGame> compile(const std::string& level, std::string_view settings,
                                               ForeignTypes rules = {});

  const Level* level = nullptr;
  Game game;
  bool has_frame_limit = false;  // Whether the settings name one.
  std::shared_ptr<const Looks> looks;
  Depths depths;
  SpriteCensus census;
  std::vector<std::string> names;
  std::vector<std::string> controls;
  std::vector<ControlRange> control_ranges;
  std::vector<Observation> observations;
  std::vector<EventType> events;
  Additions additions;

  // Throws std::invalid_argument if there is none that can be read.
  const Observation& observation(const std::string& name) const;
  // Throws std::invalid_argument if the object has no such state.
  State state_named(Piece id, const std::string& name) const;
  std::string describe(const Fault& fault) const;

  // Returns zeroed memory that lives as long as the game.
  void* allocate(size_t bytes);

  template <class T>
  Span<const T> keep(const std::vector<T>& items) {
    auto* copy =
        static_cast<T*>(allocate(items.size() * sizeof(T)));  // NOLINT(bugprone-sizeof-expression)
    std::uninitialized_copy(items.begin(), items.end(), copy);
    return {copy, static_cast<int>(items.size())};
  }

 private:
  std::vector<std::vector<uint64_t>> memory_;
};

}  // namespace engine
