// What the constructor of a user's rule is given.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "rules/handles.h"

namespace rules {

using Colour = std::array<uint8_t, 4>;

// In each frame, updaters run by falling priority. One visits the objects that are in one of its
// states, in a random order and each with its probability, and calls `run` with its task.
struct Updater {
  int priority = 100;
  std::vector<State> states = {};  // All, if it is empty.
  double probability = 1;
  int min_age = 0;         // Frames since the state was set.
  std::string group = {};  // If given, it draws from this group's members.
  int task = 0;
};

class Setup {
 public:
  explicit Setup(engine::ForeignSetup& engine) : engine_(engine) {}

  int players() const { return engine_.players(); }
  [[noreturn]] void refuse(const std::string& problem) {
    engine_.refuse(problem.c_str());
    throw Refused{};  // NOLINT(hicpp-exception-baseclass)
  }

  // The component's settings. One that nothing reads is refused.

  double number(const std::string& key) { return checked(engine_.number(key.c_str())); }
  int integer(const std::string& key) { return checked(engine_.integer(key.c_str())); }
  bool flag(const std::string& key) { return checked(engine_.flag(key.c_str())); }
  std::string text(const std::string& key) { return checked(engine_.text(key.c_str())); }
  double number(const std::string& key, double otherwise) {
    return has(key) ? number(key) : otherwise;
  }
  int integer(const std::string& key, int otherwise) { return has(key) ? integer(key) : otherwise; }
  bool flag(const std::string& key, bool otherwise) { return has(key) ? flag(key) : otherwise; }
  std::string text(const std::string& key, const std::string& otherwise) {
    return has(key) ? text(key) : otherwise;
  }

  std::vector<double> numbers(const std::string& key) {
    std::vector<double> values(checked(engine_.count(key.c_str())));
    for (int index = 0; double& value : values) value = checked(engine_.item(key.c_str(), index++));
    return values;
  }

  // Returns a copy that lives as long as the game, for a member: a rule holds no std::vector.
  template <class T>
  List<const T> keep(const std::vector<T>& items) {
    static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= 8, "A game is flat.");
    auto* copy = static_cast<T*>(checked(engine_.allocate(items.size() * sizeof(T))));
    std::uninitialized_copy(items.begin(), items.end(), copy);
    return List<const T>({copy, static_cast<int>(items.size())});
  }

  // Things that the game has.

  Name name(const std::string& text) { return handle<Name>(engine_.name(text.c_str())); }
  State state(const std::string& text) { return handle<State>(engine_.state(text.c_str())); }
  Layer layer(const std::string& text) { return handle<Layer>(engine_.layer(text.c_str())); }
  Group group(const std::string& text) { return handle<Group>(engine_.group(text.c_str())); }
  Hit hit(const std::string& text) { return handle<Hit>(engine_.hit(text.c_str())); }
  Control control(const std::string& text) {
    return handle<Control>(engine_.control(text.c_str()));
  }

  // Things that a rule adds.

  Control action(const std::string& text) { return handle<Control>(engine_.action(text.c_str())); }

  Beam beam(const std::string& hit, int length, int radius, Colour colour) {
    Beam beam;
    engine_.beam(hit.c_str(), length, radius, colour.data(), &beam.shape_);
    beam.hit_ = handle<Hit>(beam.shape_.hit);
    return beam;
  }

  Event event(const std::string& text, const std::vector<const char*>& fields) {
    const auto count = static_cast<int>(fields.size());
    return {checked(engine_.event(text.c_str(), {fields.data(), count})), engine_.stamp(), count};
  }

  // One number, or a vector if `size` is given. `read` gets the variable.
  void observe(const std::string& text, int variable = 0, int size = 0) {
    engine_.observe(text.c_str(), variable, size);
    checked(0);
  }

  void updater(const Updater& updater) {
    std::vector<int> states;
    states.reserve(updater.states.size());
    for (const State state : updater.states)
      states.push_back(state.stamp_ == engine_.stamp() ? state.index_ : -1);
    engine_.updater({updater.priority,
                     {states.data(), static_cast<int>(states.size())},
                     updater.probability,
                     updater.min_age,
                     updater.group.c_str(),
                     updater.task});
    checked(0);
  }

 private:
  struct Refused {};

  bool has(const std::string& key) { return checked(engine_.has(key.c_str())); }

  template <class T>
  T checked(T result) const {
    if (engine_.failed()) throw Refused{};  // NOLINT(hicpp-exception-baseclass)
    return result;
  }

  template <class H>
  H handle(int index) const {
    return {checked(index), engine_.stamp()};
  }

  engine::ForeignSetup& engine_;
};

}  // namespace rules
