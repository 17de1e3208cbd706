// Carries out the queued changes: states, moves, beams and joins, with the contacts they cause.
#pragma once

#include "grid/world.h"

namespace engine {

// `Rules` derives from this, and passes what happens on to the components.
template <class Rules>
class Grid : public World {
 public:
  using World::World;

 protected:
  // Puts a new piece on the grid, in its first state.
  RULE void create(Piece id, Point point, int facing) {
    PieceState& piece = edit(id);
    const State state = kind(id).initial_state;
    const StateInfo& look = game.states[state];
    piece = {header.tick, state, 0, 0, 0, id, static_cast<uint8_t>(facing), look.layer};
    place(piece, wrapped(point));
    if (look.layer != kNoLayer) {
      if (slot(piece) != kNoPiece) return fail(kCellTaken, id, look.name);
      slot(piece) = id;
    }
    for (const Group group : game.group_sets[look.group_set]) add_member(group, id);
    if (wants(look, kStateChange)) rules().state_changed(id, kNoState);
    if (look.layer != kNoLayer) meet<kEnter>(id, kNoPiece);
  }

  // A change may queue others, which wait for the next round. One that is blocked stays queued.
  RULE void apply_changes() {
    constexpr int kRounds = 129;
    constexpr int kLooping = 8;  // From this round on, only changes that cause themselves are left.
    Change* const changes = queue();
    for (int round = 0; round < kRounds && header.changes > 0; ++round) {
      const int count = header.changes;
      const int earlier_events = header.event_values;
      int kept = 0;
      bool stuck = true;
      for (int i = 0; i < count; ++i) {
        const Change change = changes[i];
        const bool done = apply(change);
        if (!done) changes[kept++] = change;
        stuck = stuck && !done && change.verb == Change::kSetState;
      }
      for (int i = count; i < header.changes; ++i) changes[kept++] = changes[i];
      header.changes = kept;
      if (round >= kLooping) fold_events(earlier_events);
      // Trying a blocked state again draws nothing, so the other rounds would change nothing.
      if (stuck || header.fault.happened) return;
    }
  }

  RULE void clear_marks() {
    for (const Mark& mark : marks()) touch(mark.cell);
    header.marks = 0;
  }

 private:
  RULE Rules& rules() { return static_cast<Rules&>(*this); }
  RULE static bool wants(const StateInfo& state, Hook hook) {
    return (state.hooks >> hook & 1) != 0;
  }
  RULE Piece& slot(const PieceState& piece) const { return column(piece.cell)[piece.layer]; }

  RULE void place(PieceState& piece, Point point) {
    piece.x = static_cast<int16_t>(point.x);
    piece.y = static_cast<int16_t>(point.y);
    piece.cell = cell_at(point);
  }

  RULE bool apply(Change change) {
    const Piece id = change.piece;
    if (change.verb == Change::kSetState) return change_state(id, static_cast<State>(change.a));
    switch (change.verb) {
      case Change::kTurn:
        set_facing(id, facing(id) + change.small);
        break;
      case Change::kFace:
        if (facing(id) != change.small) set_facing(id, change.small);
        break;
      case Change::kMove:
        push(id, toward(change.small));
        break;
      case Change::kMoveRelative:
        push(id, toward(facing(id) + change.small));
        break;
      case Change::kTeleport:
        jump(id, wrapped({change.a, change.b}));
        break;
      case Change::kTeleportToGroup:
        return jump_to_group(id, static_cast<Group>(change.b), static_cast<State>(change.a),
                             static_cast<Arrival>(change.small));
      case Change::kFire:
        sweep(id, {change.small, change.a, change.b});
        break;
      case Change::kJoin:
        splice(id, static_cast<Piece>(change.a));
        break;
      default:
        edit(before(id)).next = piece(id).next;
        edit(id).next = id;
    }
    return true;
  }

  // Contacts.

  // Tells a piece and those in its cell of each other. The others know it as `known_as`.
  template <Hook kHook>
  RULE void meet(Piece id, Piece known_as) {
    if (Rules::uses(kHook) || (game.foreign_hooks >> kHook & 1) != 0) {
      const StateInfo& own = info(id);
      const Span<Piece> here = column(piece(id).cell);
      if (own.contact != kNoName) {
        for (const Piece other : here) {
          if (other == kNoPiece || other == id) continue;
          if (wants(info(other), kHook))
            rules().template contact<kHook>(other, known_as, own.contact);
          notice<kHook>(id, other);
        }
      } else if (wants(own, kHook)) {
        for (const Layer layer : game.contact_layers) {
          if (here[layer] != kNoPiece && here[layer] != id) notice<kHook>(id, here[layer]);
        }
      }
    }
  }

  template <Hook kHook>
  RULE void notice(Piece id, Piece other) {
    if (wants(info(id), kHook) && info(other).contact != kNoName) {
      rules().template contact<kHook>(id, other, info(other).contact);
    }
  }

  // States and groups.

  RULE void add_member(Group group, Piece id) { members(group)[group_size(group)++] = id; }

  RULE static bool has(Span<const Group> groups, Group wanted) {
    bool found = false;
    for (const Group group : groups) found = found || group == wanted;
    return found;
  }

  RULE void regroup(Piece id, Span<const Group> from, Span<const Group> to) {
    for (const Group group : from) {
      if (has(to, group)) continue;
      const Span<Piece> list = members(group);
      int at = 0;
      while (list[at] != id) ++at;
      for (; at + 1 < list.size; ++at) list[at] = list[at + 1];
      --group_size(group);
    }
    for (const Group group : to) {
      if (!has(from, group)) add_member(group, id);
    }
  }

  RULE void become(Piece id, State state) {
    PieceState& piece = edit(id);
    const State was = piece.state;
    const StateInfo& from = game.states[was];
    const StateInfo& to = game.states[state];
    if (from.group_set != to.group_set) {
      regroup(id, game.group_sets[from.group_set], game.group_sets[to.group_set]);
    }
    if (from.sprite != to.sprite || from.layer != to.layer) touch(piece.cell);
    piece.state = state;
    piece.layer = to.layer;
    piece.since = header.tick;
    if (wants(to, kStateChange)) rules().state_changed(id, was);
  }

  RULE bool change_state(Piece id, State state) {
    const PieceState& now = piece(id);
    const Layer layer = game.states[state].layer;
    if (layer != now.layer) {
      const Span<Piece> here = column(now.cell);
      if (layer != kNoLayer && here[layer] != kNoPiece) return false;
      if (now.layer != kNoLayer) {
        meet<kExit>(id, id);
        here[now.layer] = kNoPiece;
      }
      if (layer != kNoLayer) here[layer] = id;
    }
    become(id, state);
    if (layer != kNoLayer) meet<kEnter>(id, id);
    return true;
  }

  // Moves.

  RULE void set_facing(Piece id, int facing) {
    edit(id).facing = static_cast<uint8_t>(facing & 3);
    touch(piece(id).cell);
  }

  template <class Visit>
  RULE void each_joined(Piece id, Visit visit) {
    Piece each = id;
    do {
      visit(each);
      each = piece(each).next;
    } while (each != id);
  }

  RULE void bump(Piece id, Piece blocker) {
    if (wants(info(id), kBlocked)) rules().blocked(id, blocker);
  }

  // Lifts a piece and all that are joined to it, and sets them down `offset` away if all fit.
  // If not, they come down where they were, which counts as entering those cells again.
  RULE void shift(Piece id, Point offset, int new_facing) {
    each_joined(id, [&](Piece each) {
      meet<kExit>(each, each);
      if (piece(each).layer != kNoLayer) slot(piece(each)) = kNoPiece;
    });
    bool fits = true;
    Piece blocker = kNoPiece;
    each_joined(id, [&](Piece each) {
      if (!fits) return;
      const Point target = position(each) + offset;
      fits = piece(each).layer != kNoLayer && inside(target);
      if (fits) blocker = column(cell_at(target))[piece(each).layer];
      fits = fits && blocker == kNoPiece;
    });
    if (fits) edit(id).facing = static_cast<uint8_t>(new_facing);
    each_joined(id, [&](Piece each) {
      PieceState& moved = edit(each);
      if (fits) touch(moved.cell);
      place(moved, wrapped(fits ? position(each) + offset : position(each)));
      if (fits) touch(moved.cell);
      if (moved.layer == kNoLayer) return;
      slot(moved) = each;
      meet<kEnter>(each, each);
    });
    if (!fits) bump(id, blocker);
  }

  RULE void push(Piece id, Point offset) {
    constexpr int kFarthest = 30'000;
    if (piece(id).layer != kNoLayer) return shift(id, offset, facing(id));
    // Off the grid it meets nothing, and on a torus its position is not even wrapped.
    const Point target = position(id) + offset;
    if (!inside(target)) return bump(id, kNoPiece);
    if (larger(target.x, target.y) > kFarthest || smaller(target.x, target.y) < -kFarthest) {
      return fail(kTooFarOut, id);
    }
    place(edit(id), target);
  }

  RULE void jump(Piece id, Point target) {
    const int new_facing = random.below(4);
    if (piece(id).layer != kNoLayer) return shift(id, target - position(id), new_facing);
    if (!inside(target)) return;
    place(edit(id), target);
    set_facing(id, new_facing);
  }

  RULE bool jump_to_group(Piece id, Group group, State state, Arrival arrival) {
    const Layer layer = game.states[state].layer;
    const Span<Piece> places = members(group);
    for (int tried = 0; tried < places.size; ++tried) {
      Piece& candidate = places[tried + random.below(places.size - tried)];
      const Piece occupant = column(piece(candidate).cell)[layer];
      if (occupant == kNoPiece || occupant == id) {
        arrive(id, piece(candidate), state, arrival);
        return true;
      }
      exchange(places[tried], candidate);
    }
    return false;
  }

  // Joined pieces stay behind.
  RULE void arrive(Piece id, PieceState target, State state, Arrival arrival) {
    PieceState& moved = edit(id);
    int new_facing = arrival == Arrival::kLikeTarget ? target.facing : moved.facing;
    if (arrival == Arrival::kRandomFacing) new_facing = random.below(4);
    if (moved.layer != kNoLayer) slot(moved) = kNoPiece;
    column(target.cell)[game.states[state].layer] = id;
    meet<kExit>(id, id);
    touch(moved.cell);
    place(moved, {target.x, target.y});
    set_facing(id, new_facing);
    if (state != moved.state) become(id, state);
    meet<kEnter>(id, id);
  }

  // Joins.

  RULE Piece before(Piece id) const {
    Piece each = id;
    while (piece(each).next != id) each = piece(each).next;
    return each;
  }

  RULE void splice(Piece first, Piece second) {
    bool joined = false;
    each_joined(first, [&](Piece each) { joined = joined || each == second; });
    if (joined) return;
    if (piece(first).next != first && piece(second).next != second) exchange(first, second);
    edit(before(second)).next = piece(first).next;
    edit(first).next = second;
  }

  // Beams.

  // Returns whether the beam passes through the cell.
  RULE bool strike(Piece shooter, Hit hit, Point point) {
    if (!inside(point)) return false;
    const Cell cell = cell_at(point);
    bool stopped = false;
    for (const Piece target : column(cell)) {
      if (target != kNoPiece && wants(info(target), kHit))
        stopped |= rules().hit(target, shooter, hit);
    }
    if (stopped) return false;
    if (header.marks == game.layout.max_marks) {
      fail(kTooManyBeams, shooter);
      return false;
    }
    marks()[header.marks++] = {cell, hit, piece(shooter).facing};
    touch(cell);
    return true;
  }

  // Returns how many cells the ray passes through.
  RULE int ray(Piece shooter, Hit hit, Point from, int length) {
    const Point ahead = toward(facing(shooter));
    int passed = 0;
    while (passed < length && strike(shooter, hit, from + ahead * passed)) ++passed;
    return passed;
  }

  // Rays start beside the shooter, on its left and then its right, and last in front of it.
  RULE void sweep(Piece shooter, Beam beam) {
    if (piece(shooter).layer == kNoLayer) return;
    const Point origin = position(shooter);
    for (int side = -1; side <= 1; side += 2) {
      const Point aside = toward(facing(shooter) + side);
      for (int out = 1; out <= beam.radius; ++out) {
        if (ray(shooter, beam.hit, origin + aside * out, beam.length - out + 1) == 0) break;
      }
    }
    ray(shooter, beam.hit, origin + toward(facing(shooter)), beam.length);
  }
};

}  // namespace engine
