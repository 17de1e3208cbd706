// What a user's rule holds of a game. Each knows its game, so that a stale one is refused.
#pragma once

#include "rules/boundary.h"

namespace rules {

using engine::Point;
using engine::toward;

using Piece = int;
constexpr Piece kNoPiece = -1;
constexpr Piece kScene = engine::kScene;

class Setup;
class World;

namespace detail {

// Ends the hook that is running, and the episode.
struct Misused {
  engine::Misuse what;
};

inline void require(bool holds, engine::Misuse otherwise) {
  if (!holds) [[unlikely]] {
    throw Misused{otherwise};  // NOLINT(hicpp-exception-baseclass)
  }
}

template <class Tag>
class Handle {
 public:
  Handle() = default;
  bool operator==(const Handle&) const = default;

 private:
  friend Setup;
  friend World;
  Handle(int index, uint32_t stamp, int extra = 0) : index_(index), stamp_(stamp), extra_(extra) {}

  int index_ = 0;
  uint32_t stamp_ = 0;
  int extra_ = 0;
};

template <class C>
struct Hooks;

}  // namespace detail

using State = detail::Handle<struct StateTag>;
using Name = detail::Handle<struct NameTag>;
using Layer = detail::Handle<struct LayerTag>;
using Group = detail::Handle<struct GroupTag>;
using Hit = detail::Handle<struct HitTag>;
using Control = detail::Handle<struct ControlTag>;
using Event = detail::Handle<struct EventTag>;

class Beam {
 public:
  Hit hit() const { return hit_; }

 private:
  friend Setup;
  friend World;
  Hit hit_;
  engine::Beam shape_;
};

// Items that the engine keeps. Every index is checked.
template <class T>
class List {
 public:
  List() = default;

  int size() const { return items_.size; }
  T* begin() const { return items_.begin(); }
  T* end() const { return items_.end(); }
  T& operator[](int index) const {
    detail::require(index >= 0 && index < items_.size, engine::kBadIndex);
    return items_[index];
  }

 private:
  friend Setup;
  friend World;
  template <class C>
  friend struct detail::Hooks;
  explicit List(engine::Span<T> items) : items_(items) {}

  engine::Span<T> items_;
};

// The base of a rule. Its members are the same for all objects of a kind. What changes in play
// belongs in a nested `Vars`, of which each object has its own, zero at a reset.
class Component : private engine::ForeignComponent {
 public:
  struct Vars {};

 private:
  friend World;
  template <class C>
  friend struct detail::Hooks;
};

}  // namespace rules
