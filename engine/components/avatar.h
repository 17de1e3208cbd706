// A player's piece: it moves, can be frozen or removed, and carries other objects along.
#pragma once

#include "components/cooldown.h"
#include "grid/world.h"
#include "settings/setup.h"

namespace engine {

class Avatar : public Component {
 public:
  static constexpr const char* kName = "Avatar";

  explicit Avatar(Setup& setup)
      : move_(setup.control("move")),
        turn_(setup.control("turn")),
        absolute_(setup.avatar().absolute_moves),
        defaults_(setup.keep(setup.avatar().defaults)),
        started_(setup.event("AvatarStarted", {"str", "success"})) {
    setup.ignore_rest();  // The compiler has read them.
    setup.updater({.priority = 150, .probability = setup.avatar().speed});
  }

  RULE void start(World& world, Piece self) const {
    Player& player = world.player(self);
    for (int i = 0; i < defaults_.size; ++i) player.controls[i] = defaults_[i];
    world.emit(started_);
  }

  RULE void pre_update(World& world, Piece self) const {
    Player& player = world.player(self);
    player.reward = player.owed;
    player.owed = 0;
  }

  RULE void update(World& world, Piece self) const {
    Player& player = world.player(self);
    if (runs_out(player.frozen_for)) player.frozen = false;
    if (runs_out(player.removed_in)) world.set_state(self, world.player_info(self).wait_state);
  }

  RULE void run(World& world, Piece self, int /*task*/) const {
    const Player& player = world.player(self);
    if (player.frozen) return;
    if (const int turn = world.control(self, turn_); turn != 0) {
      steer(world, self, turn);
      for (int i = 0; i < player.link_count; ++i) steer(world, player.links[i], turn);
    }
    const int move = world.control(self, move_);
    if (move == 0 || !is_direction(world, self, move)) return;
    if (absolute_) {
      world.move(self, move - 1);
    } else {
      world.move_relative(self, move - 1);
    }
  }

  RULE void on_state(World& world, Piece self, State before) const {
    if (before == world.player_info(self).wait_state && world.alive(self)) {
      // A freeze that was running out now lasts until something lifts it.
      world.player(self).frozen_for = 0;
      world.player(self).removed_in = 0;
    }
  }

  // Whether it has just come back to the map, or left it.
  RULE static bool came_or_went(World& world, Piece self, State before) {
    if (before == kNoState) return false;
    if (before == world.player_info(self).wait_state && world.alive(self)) return true;
    return world.game.states[before].alive && world.waiting(self);
  }

  RULE static void freeze(World& world, Piece avatar, int frames) {
    if (frames <= 0) return;
    world.player(avatar).frozen = true;
    world.player(avatar).frozen_for = frames;
  }

  // Queues its return to the map.
  RULE static void respawn(World& world, Piece avatar) {
    const PlayerInfo& who = world.player_info(avatar);
    world.teleport_to_group(avatar, who.spawn_group, who.alive_state);
  }

  // Makes an object move and turn with the avatar.
  RULE static void attach(World& world, Piece avatar, Piece object) {
    Player& player = world.player(avatar);
    const int at = place_of(player, object);
    if (at < player.link_count && player.links[at] == object) return;
    if (player.link_count == limit::kLinks) return world.fail(kTooManyLinks, avatar);
    for (int i = player.link_count++; i > at; --i) player.links[i] = player.links[i - 1];
    player.links[at] = object;
    world.join(avatar, object);
  }

  RULE static void detach(World& world, Piece avatar, Piece object) {
    Player& player = world.player(avatar);
    const int at = place_of(player, object);
    if (at == player.link_count || player.links[at] != object) return;
    --player.link_count;
    for (int i = at; i < player.link_count; ++i) player.links[i] = player.links[i + 1];
    world.part(object);
  }

  // Brings an object to the avatar, in a new state, and attaches it.
  RULE static void fetch(World& world, Piece avatar, Piece object, State state) {
    detach(world, avatar, object);
    world.set_state(object, state);
    world.teleport(object, world.position(avatar), world.facing(avatar));
    attach(world, avatar, object);
  }

 private:
  RULE static int place_of(const Player& player, Piece object) {
    int at = 0;
    while (at < player.link_count && player.links[at] < object) ++at;
    return at;
  }

  RULE static bool is_direction(World& world, Piece self, int value) {
    if (value < 1 || value > 4) world.fail(kBadDirection, self);
    return value >= 1 && value <= 4;
  }

  RULE void steer(World& world, Piece piece, int turn) const {
    if (!absolute_) return world.turn(piece, turn);
    if (is_direction(world, piece, turn)) world.face(piece, turn - 1);
  }

  Control move_;
  Control turn_;
  bool absolute_;
  Span<const int8_t> defaults_;
  Event started_;
};

}  // namespace engine
