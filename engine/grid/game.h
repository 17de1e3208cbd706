// A compiled game: everything that the rules read and never change. All rows share one.
#pragma once

#include "portable.h"
#include "random/binomial.h"
#include "size_limits.h"

namespace engine {

using Piece = uint16_t;  // An object, numbered in the order of creation: avatars come last.
using State = uint16_t;  // One state of one kind of object.
using Cell = uint16_t;
using Group = uint16_t;
using Layer = uint8_t;  // Only layers that can hold a piece are numbered.
using Hit = uint8_t;    // A kind of beam.
using Sprite = uint16_t;
using Branch = int32_t;  // One outcome of one of the map's random choices; 0 is "always".
using Name = int32_t;    // A string from the settings.

constexpr Piece kScene = 0;
constexpr Piece kNoPiece = 0xFFFF;
constexpr Layer kNoLayer = 0xFF;
constexpr Sprite kNoSprite = 0xFFFF;
constexpr Name kNoName = -1;
// States from here on were named by a component, but their object lacks them.
constexpr State kLackingState = 0x8000;
constexpr State kNoState = 0xFFFF;

enum Facing : uint8_t { kNorth, kEast, kSouth, kWest };

struct Point {
  int x = 0;
  int y = 0;

  RULE Point operator+(Point other) const { return {x + other.x, y + other.y}; }
  RULE Point operator-(Point other) const { return {x - other.x, y - other.y}; }
  RULE bool operator==(Point other) const { return x == other.x && y == other.y; }
  RULE Point operator*(int times) const { return {x * times, y * times}; }
};

// One step in a direction, which is taken modulo 4.
RULE inline Point toward(int facing) {
  facing &= 3;
  return {facing % 2 == 1 ? 2 - facing : 0, facing % 2 == 0 ? facing - 1 : 0};
}

// Names that every game has, with these numbers.
enum BuiltinName : Name {
  kAvatarContact,
  kLacksState,
  kLacksComponent,
  kLacksGroup,
  kCellTaken,
  kTooFewSpawnPoints,
  kNoSuchObject,
  kNotAnAvatar,
  kBadDirection,
  kNeedsLayer,
  kTooManyChanges,
  kTooManyBeams,
  kTooManyLinks,
  kTooFarOut,
};

// When a component is called. `Component` says what each means.
enum Hook : uint8_t {
  kReset,
  kStart,
  kPostStart,
  kPreUpdate,
  kUpdate,
  kEnter,
  kExit,
  kHit,
  kBlocked,
  kStateChange,
  kOwnerChange,
  kHooks,
};

struct Component;

// What all objects built from one prefab share.
struct Kind {
  static constexpr int kBuckets = 64;

  Name name = kNoName;
  State first_state = 0;
  State state_count = 0;
  State initial_state = 0;
  Span<const Component* const> components;
  // By a key modulo `kBuckets`: no earlier one of `components` has that key.
  uint8_t search_from[kBuckets] = {};
  Span<const Component* const> hooked[kHooks];
  Span<const int> schedules;  // Its say in the updaters: indices of `Game::schedules`.
};

struct StateInfo {
  Name name = kNoName;
  Name contact = kNoName;
  uint16_t kind = 0;
  uint16_t hooks = 0;  // Bits: the hooks for which its kind has a component.
  Sprite sprite = kNoSprite;
  uint16_t group_set = 0;  // States with the same groups have the same number.
  Layer layer = kNoLayer;
  bool alive = false;  // For an avatar.
};

// One object that the settings may create.
struct Site {
  uint16_t kind = 0;
  int16_t x = 0;
  int16_t y = 0;
  uint8_t facing = kNorth;
  int8_t player = -1;
  Branch branch = 0;
  uint32_t vars_at = 0;  // Where in a world its components' variables begin.
  int first_update = 0;  // Where in `Game::updates` its calls begin.
};

// A draw that is made while the map is built, if the branch `within` was taken.
struct MapChoice {
  Branch within = 0;
  Branch first = 0;
  Span<const int> options;  // For each value of the draw, its branch's distance from `first`.
};

// How often an updater runs. Kinds may disagree: the first object of an episode decides.
struct Schedule {
  int updater = 0;
  Group group = 0;
  int min_age = 0;
  double probability = 1;
  Binomial count;
};

// The part of a component that an updater runs.
struct Task {
  const Component* component = nullptr;
  int argument = 0;
};

struct Call {
  const Component* component = nullptr;
  Piece piece = 0;
};

struct GroupInfo {
  Name name = kNoName;
  bool declared = false;  // Whether any state lists it.
  uint32_t members_at = 0;
};

struct PlayerInfo {
  Piece piece = 0;
  State alive_state = 0;
  State wait_state = 0;
  Group first_spawn_group = 0;
  Group spawn_group = 0;
  bool paid_while_waiting = false;
  bool faces_at_random = true;
};

// Where the parts of a world lie in its block, and how much they hold.
struct Layout {
  uint32_t players = 0;
  uint32_t group_sizes = 0;
  uint32_t resting = 0;
  uint32_t schedules = 0;  // From here to `branches`, a reset sets every bit.
  uint32_t awake = 0;
  uint32_t changed_cells = 0;
  uint32_t pieces = 0;
  uint32_t grid = 0;
  uint32_t branches = 0;
  uint32_t scratch = 0;  // What follows needs no clearing.
  uint32_t marks = 0;
  uint32_t events = 0;
  uint32_t queue = 0;
  uint32_t size = 0;
  int max_marks = 0;
  int max_event_values = 0;
  int max_changes = 0;
};

struct Game {
  int width = 0;
  int height = 0;
  int layer_count = 0;
  bool torus = false;
  bool avatars_have_contact = true;  // In every state on a layer, so that none enters unnoticed.
  double frame_limit = 0;
  uint32_t stamp = 0;          // A hash of the settings, which is never 0.
  unsigned foreign_hooks = 0;  // Bits: those that a user's rules have.
  Layout layout;

  Span<const StateInfo> states;
  Span<const Name> lacking_states;
  Span<const Kind> kinds;
  Span<const Site> sites;
  Span<const MapChoice> choices;
  Span<const GroupInfo> groups;
  Span<const Span<const Group>> group_sets;
  Span<const Layer> named_layers;    // Indexed by a `LayerName`.
  Span<const Layer> contact_layers;  // Those that can hold a piece with a contact.
  Span<const PlayerInfo> players;
  Span<const Group> spawn_order;

  int updater_count = 0;
  Span<const Schedule> schedules;
  Span<const uint16_t> task_of;  // By updater, then state: an index of `tasks`, or 0.
  Span<const Task> tasks;

  Span<const Piece> object_order;  // As the settings list them.
  Span<const Call> pre_updates;
  Span<const Call> updates;

  RULE int cells() const { return width * height; }
  RULE int first_avatar() const { return sites.size - players.size; }
};

// Handles that a component gets while it is set up.
struct LayerName {
  int index = 0;
};

struct Control {
  int index = -1;  // Negative if the avatar has no such control.
};

struct Event {
  int index = 0;
};

struct Beam {
  Hit hit = 0;
  int16_t length = 0;
  int16_t radius = 0;
};

// Memory in each world that belongs to a whole kind, not to one object.
template <class T>
struct Reserved {
  uint32_t at = 0;
  int size = 0;
};

}  // namespace engine
