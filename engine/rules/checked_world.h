// What a user's rule is given in play: the engine's world, with every argument checked.
#pragma once

#include "grid/world.h"
#include "rules/foreign.h"
#include "rules/handles.h"

namespace rules {

// The episode's generator. Draw from nothing else, or a seed will not repeat.
class Random {
 public:
  explicit Random(engine::Generator& generator) : generator_(generator) {}

  double uniform() { return generator_.uniform(); }
  bool chance(double probability) { return generator_.chance(probability); }
  int below(int count) {
    detail::require(count > 0, engine::kBadIndex);
    return generator_.below(count);
  }

 private:
  engine::Generator& generator_;
};

// A rule of some object, with that object's variables. It is false if there is none.
template <class C>
class Found {
 public:
  Found() = default;
  Found(const C* rule, typename C::Vars* vars) : rule_(rule), vars_(vars) {}

  explicit operator bool() const { return rule_ != nullptr; }
  const C* operator->() const {
    detail::require(rule_ != nullptr, engine::kOthersVars);
    return rule_;
  }
  typename C::Vars& vars() const {
    detail::require(rule_ != nullptr, engine::kOthersVars);
    return *vars_;
  }

 private:
  const C* rule_ = nullptr;
  typename C::Vars* vars_ = nullptr;
};

class World {
 public:
  explicit World(engine::World& world) : random(world.random), world_(world) {}
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  Random random;

  int frame() const { return world_.header.frame; }
  int width() const { return world_.game.width; }
  int height() const { return world_.game.height; }

  // Objects.

  Name kind(Piece id) const { return made<Name>(world_.kind(piece(id)).name); }
  State state(Piece id) const { return made<State>(world_.state(piece(id))); }
  Name state_name(Piece id) const { return made<Name>(world_.state_name(piece(id))); }
  int age(Piece id) const { return world_.age(piece(id)); }
  Point position(Piece id) const { return world_.position(piece(id)); }
  int facing(Piece id) const { return world_.facing(piece(id)); }
  bool on_layer(Piece id, Layer layer) const { return world_.on_layer(piece(id), {index(layer)}); }
  Piece piece_at(Point point, Layer layer) const {
    return given(world_.piece_at(point, {index(layer)}));
  }

  List<const engine::Piece> members(Group group) const {
    const auto number = static_cast<engine::Group>(index(group));
    detail::require(world_.game.groups[number].declared, engine::kUnknownGroup);
    return List<const engine::Piece>({world_.members(number).data, world_.members(number).size});
  }

  template <class C>
  typename C::Vars& vars(const C* rule, Piece id) const {
    detail::require(rule != nullptr, engine::kOthersVars);
    const engine::ForeignComponent& own = *static_cast<const Component*>(rule);
    const engine::Site& site = world_.game.sites[piece(id)];
    detail::require(site.kind == own.kind, engine::kOthersVars);
    const engine::Reserved<typename C::Vars> place{site.vars_at + own.stand_in->vars_offset, 1};
    return world_.memory(place)[0];
  }

  // The object's rule of that type. kNoPiece has none.
  template <class C>
  Found<C> find(Piece id) const {
    if (id == kNoPiece) return {};
    for (const engine::Component* each : world_.kind(piece(id)).components) {
      if (each->key != engine::kKeyOf<engine::Foreign>) continue;
      const engine::ForeignComponent& own = static_cast<const engine::Foreign*>(each)->own();
      if (own.foreign != &detail::Hooks<C>::kType) continue;
      const auto* rule = static_cast<const C*>(static_cast<const Component*>(&own));
      return {rule, &vars(rule, id)};
    }
    return {};
  }

  // Players. An index counts from 0, and a number, as events have it, from 1.

  int players() const { return world_.players(); }
  Piece avatar(int index) const {
    detail::require(index >= 0 && index < players(), engine::kBadPlayer);
    return world_.avatar(index);
  }
  bool is_avatar(Piece id) const { return id != kNoPiece && world_.is_avatar(piece(id)); }
  int index_of(Piece id) const { return world_.index_of(player(id)); }
  int number_of(Piece id) const { return index_of(id) + 1; }
  bool alive(Piece id) const { return world_.alive(player(id)); }
  int control(Piece id, Control control) const {
    return world_.control(player(id), {index(control)});
  }
  void reward(Piece id, double amount) { world_.reward(player(id), amount); }

  // Changes. They are queued, and happen in order after the frame's updaters have run.

  void set_state(Piece id, State state) {
    const auto number = static_cast<engine::State>(index(state));
    const bool own = world_.game.states[number].kind == world_.game.sites[piece(id)].kind;
    detail::require(own, engine::kOthersState);
    world_.set_state(piece(id), number);
  }
  void set_state_named(Piece id, Name state) { world_.set_state_named(piece(id), index(state)); }
  void move(Piece id, int facing) { world_.move(piece(id), facing); }
  void turn(Piece id, int quarters) { world_.turn(piece(id), quarters); }
  void teleport(Piece id, Point to, int facing) {
    detail::require(world_.inside(to), engine::kOffTheMap);
    world_.teleport(piece(id), world_.wrapped(to), facing);
  }
  void fire(Piece id, const Beam& beam) {
    index(beam.hit_);
    world_.fire(piece(id), beam.shape_);
  }
  void remove(Piece avatar) {
    world_.set_state(piece(avatar), world_.player_info(player(avatar)).wait_state);
  }
  void respawn(Piece avatar) {
    const engine::PlayerInfo& who = world_.player_info(player(avatar));
    world_.teleport_to_group(who.piece, who.spawn_group, who.alive_state);
  }

  // The episode.

  template <class... Values>
  void emit(Event event, Values... values) {
    const engine::Event own{index(event)};
    detail::require(event.extra_ == static_cast<int>(sizeof...(values)), engine::kBadEventValues);
    world_.emit(own, static_cast<double>(values)...);
  }
  void end_episode() { world_.end_episode(); }
  // Raises in Python, with this message, once the frame is over.
  void fail(Name message, Piece id) { world_.fail(index(message), piece(id)); }

 private:
  template <class C>
  friend struct detail::Hooks;

  static Piece given(engine::Piece id) { return id == engine::kNoPiece ? kNoPiece : id; }

  engine::Piece piece(Piece id) const {
    const auto own = static_cast<engine::Piece>(id);
    detail::require(id >= 0 && id < world_.game.sites.size && world_.exists(own),
                    engine::kBadPiece);
    return own;
  }

  engine::Piece player(Piece id) const {
    detail::require(world_.is_avatar(piece(id)), engine::kNoAvatar);
    return static_cast<engine::Piece>(id);
  }

  template <class H>
  int index(H handle) const {
    detail::require(handle.stamp_ == world_.game.stamp, engine::kStaleHandle);
    return handle.index_;
  }

  template <class H>
  H made(int index) const {
    return {index, world_.game.stamp};
  }

  engine::World& world_;
};

}  // namespace rules
