// One episode in play: a view of a flat block of memory, and all that a component may do to it.
#pragma once

#include "grid/component.h"
#include "random/generator.h"

namespace engine {

struct PieceState {
  int32_t since;  // The tick at which its state was last set.
  State state;
  Cell cell;
  int16_t x;
  int16_t y;
  Piece next;  // Joined pieces form a ring, and move as one.
  uint8_t facing;
  Layer layer;
};

struct Player {
  double reward;
  double owed;  // For what an edit of the world earned.
  int8_t controls[limit::kControls];
  int frozen_for;
  int removed_in;
  bool frozen;
  uint8_t link_count;
  Piece links[limit::kLinks];  // In ascending order.
};

// A cell that shows a beam until the next frame.
struct Mark {
  Cell cell;
  Hit hit;
  uint8_t facing;
};

struct Change {
  enum Verb : uint8_t {
    kSetState,
    kTurn,
    kFace,
    kMove,
    kMoveRelative,
    kTeleport,
    kTeleportToGroup,
    kFire,
    kJoin,
    kPart,
  };
  Piece piece;
  Verb verb;
  uint8_t small;
  int16_t a;
  int16_t b;
};

enum class Arrival : uint8_t { kLikeTarget, kKeepFacing, kRandomFacing };

// The first thing that went wrong in an episode. It ends the episode.
struct Fault {
  bool happened;
  Piece piece;
  Name what;
  Name detail;
};

// Of a frame's event values, the `length` before `end` came `times` more times just there.
struct Echo {
  int32_t end;
  int32_t length;
  int32_t times;
};

struct Header {
  int32_t frame;  // Steps taken.
  int32_t tick;   // Grid updates done: one more than `frame`, since a reset does one.
  int32_t changes;
  int32_t marks;
  int32_t event_values;
  Echo echo;
  bool events_lost;  // In this frame. Only someone who reads them need know.
  bool ended;
  Fault fault;
  Generator random;
};

// A component of some object, with that object's variables. It is false if there is none.
template <class C>
struct Found {
  const C* rules = nullptr;
  typename C::Vars* vars = nullptr;

  RULE explicit operator bool() const { return rules != nullptr; }
  RULE const C* operator->() const { return rules; }
};

class World {
 public:
  RULE World(const Game& game, std::byte* block)
      : game(game),
        header(*reinterpret_cast<Header*>(block)),
        random(header.random),
        block_(block),
        pieces_(at<PieceState>(game.layout.pieces)),
        grid_(at<Piece>(game.layout.grid)) {}

  const Game& game;
  Header& header;
  Generator& random;

  // Objects and their components.

  RULE const PieceState& piece(Piece id) const { return pieces_[id]; }
  RULE bool exists(Piece id) const { return pieces_[id].state != kNoState; }
  RULE State state(Piece id) const { return pieces_[id].state; }
  RULE const StateInfo& info(Piece id) const { return game.states[pieces_[id].state]; }
  RULE Name state_name(Piece id) const { return info(id).name; }
  RULE const Kind& kind(Piece id) const { return game.kinds[game.sites[id].kind]; }
  RULE Point position(Piece id) const { return {pieces_[id].x, pieces_[id].y}; }
  RULE int facing(Piece id) const { return pieces_[id].facing; }
  RULE bool on_grid(Piece id) const { return pieces_[id].layer != kNoLayer; }
  RULE int age(Piece id) const { return header.tick - pieces_[id].since; }

  template <class C>
  RULE typename C::Vars& vars(const C* component, Piece id) const {
    return *at<typename C::Vars>(game.sites[id].vars_at + component->vars_offset);
  }

  template <class T>
  RULE Span<T> memory(Reserved<T> reserved) const {
    return {at<T>(reserved.at), reserved.size};
  }

  // The object's first component of that type, if it has one.
  template <class C>
  RULE Found<C> find(Piece id) const {
    if (id == kNoPiece) return {};
    const Kind& own = kind(id);
    for (int at = own.search_from[kKeyOf<C> % Kind::kBuckets]; at < own.components.size; ++at) {
      const Component* component = own.components[at];
      if (component->key != kKeyOf<C>) continue;
      const auto* found = static_cast<const C*>(component);
      return {found, &vars(found, id)};
    }
    return {};
  }

  // The same, and a fault if it has none.
  template <class C>
  RULE Found<C> need(Piece id) {
    const Found<C> found = find<C>(id);
    if (!found && present(id)) fail(kLacksComponent, id, static_cast<Name>(kKeyOf<C>));
    return found;
  }

  // Tells whether there is such an object; a fault if not.
  RULE bool present(Piece id) {
    if (id == kNoPiece) fail(kNoSuchObject, id);
    return id != kNoPiece;
  }

  // Skips the component's `update` of this object, until something wakes the object.
  RULE void sleep(const Component* component, Piece id) const {
    for (int call = game.sites[id].first_update; is_update_of(id, call); ++call) {
      if (game.updates[call].component == component)
        awake()[call / 64] &= ~(uint64_t{1} << (call % 64));
    }
  }

  // For use in `run`: this updater passes over the object too, but still shuffles it.
  RULE void rest(Piece id) const { resting()[id] = running_; }

  // Ends any `sleep` and `rest`. Not for use within `update`, where it may take a frame.
  RULE void wake(Piece id) const {
    resting()[id] = 0;
    for (int call = game.sites[id].first_update; is_update_of(id, call); ++call) {
      awake()[call / 64] |= uint64_t{1} << (call % 64);
    }
  }

  // Players. An index counts from 0.

  RULE int players() const { return game.players.size; }
  RULE bool is_avatar(Piece id) const { return id != kNoPiece && game.sites[id].player >= 0; }
  RULE Piece avatar(int index) const { return game.players[index].piece; }

  // A fault, and the first player, if it is no avatar.
  RULE int index_of(Piece id) {
    if (is_avatar(id)) return game.sites[id].player;
    if (present(id)) fail(kNotAnAvatar, id);
    return 0;
  }

  // The number by which events name it.
  RULE int number_of(Piece id) { return index_of(id) + 1; }
  RULE Player& player_at(int index) const { return at<Player>(game.layout.players)[index]; }
  RULE Player& player(Piece id) { return player_at(index_of(id)); }
  RULE const PlayerInfo& player_info(Piece id) { return game.players[index_of(id)]; }
  RULE bool alive(Piece id) const { return info(id).alive; }
  RULE bool waiting(Piece id) { return state(id) == player_info(id).wait_state; }

  RULE int control(Piece id, Control control) {
    return control.index < 0 ? 0 : player(id).controls[control.index];
  }

  // The Lua does not even look at the amount for a player who is not paid now.
  RULE bool is_paid(Piece id) {
    const PlayerInfo& who = player_info(id);
    return who.paid_while_waiting || state(who.piece) != who.wait_state;
  }

  RULE void reward(Piece id, double amount) {
    if (is_paid(id)) player(id).reward += amount;
  }

  // Queries.

  RULE bool inside(Point point) const {
    return game.torus || (static_cast<unsigned>(point.x) < static_cast<unsigned>(game.width) &&
                          static_cast<unsigned>(point.y) < static_cast<unsigned>(game.height));
  }

  RULE Point wrapped(Point point) const {
    if (!game.torus) return point;
    return {wrap(point.x, game.width), wrap(point.y, game.height)};
  }

  // The point must be inside.
  RULE Cell cell_at(Point point) const {
    point = wrapped(point);
    return static_cast<Cell>(point.y * game.width + point.x);
  }

  RULE Layer layer(LayerName name) const { return game.named_layers[name.index]; }
  RULE bool on_layer(Piece id, LayerName name) const {
    return on_grid(id) && pieces_[id].layer == layer(name);
  }
  RULE Span<Piece> column(Cell cell) const {
    return {grid_ + static_cast<ptrdiff_t>(cell) * game.layer_count, game.layer_count};
  }

  RULE Piece piece_at(Point point, LayerName name) const {
    return inside(point) ? piece_in(cell_at(point), layer(name)) : kNoPiece;
  }

  // The piece on that layer in the cell of `id`.
  RULE Piece sharing_cell(Piece id, LayerName name) const {
    return piece_in(pieces_[id].cell, layer(name));
  }

  // Visits the objects of one name, as the settings list them.
  template <class Visit>
  RULE void each_named(Name name, Visit visit) const {
    for (const Piece id : game.object_order) {
      if (kind(id).name == name && exists(id)) visit(id);
    }
  }

  // A group's members, in the order that shuffles have left them in.
  RULE Span<Piece> members(Group group) const {
    return {at<Piece>(game.groups[group].members_at), group_size(group)};
  }

  // Tells whether any state of this episode's objects lists the group; a fault if not.
  RULE bool declared(Group group, Piece asker) {
    bool found = game.groups[group].declared;
    if (found && game.choices.size > 0 && group_size(group) == 0) found = was_drawn(group);
    if (!found) fail(kLacksGroup, asker, game.groups[group].name);
    return found;
  }

  // Changes, all queued.

  RULE void set_state(Piece id, State state) {
    if (state >= kLackingState) [[unlikely]] {
      fail(kLacksState, id,
           state == kNoState ? kNoName : game.lacking_states[state - kLackingState]);
    } else {
      enqueue({id, Change::kSetState, 0, static_cast<int16_t>(state), 0});
    }
  }

  // For an object of a kind that was not known when the component was set up.
  RULE void set_state_named(Piece id, Name name) {
    if (!present(id)) return;
    const Kind& own = kind(id);
    for (int state = own.first_state; state < own.first_state + own.state_count; ++state) {
      if (game.states[state].name == name) return set_state(id, static_cast<State>(state));
    }
    fail(kLacksState, id, name);
  }

  RULE void turn(Piece id, int quarters) { enqueue({id, Change::kTurn, quarter(quarters), 0, 0}); }
  RULE void face(Piece id, int facing) { enqueue({id, Change::kFace, quarter(facing), 0, 0}); }
  RULE void move(Piece id, int facing) { enqueue({id, Change::kMove, quarter(facing), 0, 0}); }
  RULE void move_relative(Piece id, int facing) {
    enqueue({id, Change::kMoveRelative, quarter(facing), 0, 0});
  }

  // The piece arrives with a random facing.
  RULE void teleport(Piece id, Point to) {
    enqueue({id, Change::kTeleport, 0, static_cast<int16_t>(to.x), static_cast<int16_t>(to.y)});
  }

  RULE void teleport(Piece id, Point to, int facing) {
    teleport(id, to);
    face(id, facing);
  }

  // Moves it to a random member of the group, in a new state, as soon as one has room.
  RULE void teleport_to_group(Piece id, Group group, State state,
                              Arrival arrival = Arrival::kRandomFacing) {
    if (!declared(group, id)) return;
    if (state >= kLackingState) return set_state(id, state);
    if (game.states[state].layer == kNoLayer) return fail(kNeedsLayer, id, game.states[state].name);
    enqueue({id, Change::kTeleportToGroup, static_cast<uint8_t>(arrival),
             static_cast<int16_t>(state), static_cast<int16_t>(group)});
  }

  RULE void fire(Piece id, Beam beam) {
    enqueue({id, Change::kFire, beam.hit, beam.length, smaller(beam.radius, beam.length)});
  }

  RULE void join(Piece id, Piece other) {
    enqueue({id, Change::kJoin, 0, static_cast<int16_t>(other), 0});
  }
  RULE void part(Piece id) { enqueue({id, Change::kPart, 0, 0, 0}); }

  // Whether a state that was set is still waiting for a free cell.
  RULE bool awaits(Piece id, State state) const {
    bool found = false;
    for (const Change& change : Span<const Change>{queue(), header.changes})
      found =
          found || (change.piece == id && change.verb == Change::kSetState && change.a == state);
    return found;
  }

  // The episode.

  RULE void end_episode() { header.ended = true; }

  RULE void fail(Name what, Piece id, Name detail = kNoName) {
    if (!header.fault.happened) header.fault = {true, id, what, detail};
  }

  // Reports an event. Each value is a number, a name, or a Span of numbers.
  template <class... Values>
  RULE void emit(Event event, const Values&... values) {
    record(event.index);
    (record(values), ...);
  }

  // Visits this frame's events, in stretches. Each event is its index, then its values.
  template <class Visit>
  RULE void each_event_stretch(Visit visit) const {
    const double* values = at<double>(game.layout.events);
    const auto [end, length, times] = header.echo;
    visit(Span<const double>{values, end});
    for (int i = 0; i < times; ++i) visit(Span<const double>{values + end - length, length});
    visit(Span<const double>{values + end, header.event_values - end});
  }

  // For drawing.

  RULE Span<Mark> marks() const { return {at<Mark>(game.layout.marks), header.marks}; }

  // A bit for each cell that may look different. Whoever draws the world clears them.
  RULE Span<uint64_t> changed_cells() const {
    return {at<uint64_t>(game.layout.changed_cells), (game.cells() + 63) / 64};
  }

 protected:
  template <class T>
  RULE T* at(uint32_t offset) const {
    return reinterpret_cast<T*>(block_ + offset);
  }

  RULE PieceState& edit(Piece id) const { return pieces_[id]; }
  RULE int& group_size(Group group) const { return at<int>(game.layout.group_sizes)[group]; }
  RULE uint64_t* awake() const { return at<uint64_t>(game.layout.awake); }
  RULE uint16_t* resting() const { return at<uint16_t>(game.layout.resting); }
  RULE Change* queue() const { return at<Change>(game.layout.queue); }
  RULE void touch(Cell cell) const { changed_cells()[cell / 64] |= uint64_t{1} << (cell % 64); }

  // Takes back the event values from `start` on, if they only repeat those before them.
  RULE void fold_events(int start) const {
    Echo& echo = header.echo;
    const int length = header.event_values - start;
    if (length == 0 || length > start || header.events_lost) return;
    if (echo.times > 0 && (echo.end != start || echo.length != length)) return;
    const auto* latest = reinterpret_cast<const std::byte*>(at<double>(game.layout.events) + start);
    const ptrdiff_t bytes = ptrdiff_t{length} * ptrdiff_t{sizeof(double)};
    for (ptrdiff_t i = 0; i < bytes; ++i) {
      if (latest[i] != latest[i - bytes]) return;
    }
    echo = {start, length, echo.times + 1};
    header.event_values = start;
  }

  uint16_t running_ = 0;  // The updater, counted from 1.

 private:
  RULE static int wrap(int value, int size) {
    if (static_cast<unsigned>(value) < static_cast<unsigned>(size)) return value;
    return (value % size + size) % size;
  }

  RULE bool is_update_of(Piece id, int call) const {
    return call < game.updates.size && game.updates[call].piece == id;
  }

  RULE static uint8_t quarter(int value) { return static_cast<uint8_t>(value & 3); }

  // The map's random choices may have left out every object that can join the group.
  RULE bool was_drawn(Group group) const {
    for (const Piece id : game.object_order) {
      if (!exists(id)) continue;
      const Kind& own = kind(id);
      for (int state = own.first_state; state < own.first_state + own.state_count; ++state) {
        for (const Group listed : game.group_sets[game.states[state].group_set]) {
          if (listed == group) return true;
        }
      }
    }
    return false;
  }

  RULE Piece piece_in(Cell cell, Layer layer) const {
    return layer == kNoLayer ? kNoPiece : column(cell)[layer];
  }

  RULE void enqueue(Change change) {
    if (header.changes == game.layout.max_changes) [[unlikely]] {
      return fail(kTooManyChanges, change.piece);
    }
    queue()[header.changes++] = change;
  }

  RULE void record(double value) {
    header.events_lost = header.event_values == game.layout.max_event_values;
    if (!header.events_lost) at<double>(game.layout.events)[header.event_values++] = value;
  }

  template <class T>
  RULE void record(Span<T> values) {
    for (const double value : values) record(value);
  }

  std::byte* block_;
  PieceState* pieces_;
  Piece* grid_;
};

}  // namespace engine
