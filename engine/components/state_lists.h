// Some of an object's states: those that an argument lists, or those that are named by a number.
#pragma once

#include <cstdlib>

#include "settings/setup.h"

namespace engine {

class StateSet {
 public:
  StateSet(Setup& setup, const std::string& key) {
    std::vector<State> states;
    for (const std::string& text : setup.required(key).texts()) states.push_back(setup.state(text));
    states_ = setup.keep(states);
  }

  RULE bool has(State wanted) const {
    bool found = false;
    for (const State state : states_) found = found || state == wanted;
    return found;
  }

 private:
  Span<const State> states_;
};

// Such as "health1", "health2" and so on.
class NumberedStates {
 public:
  NumberedStates(Setup& setup, const std::string& prefix) {
    std::vector<Entry> entries;
    for (const State state : setup.states()) {
      const std::string text = setup.state_text(state);
      if (!text.starts_with(prefix)) continue;
      const int64_t number = std::strtoll(text.c_str() + prefix.size(), nullptr, 10);
      if (text == prefix + std::to_string(number)) entries.push_back({number, state});
    }
    entries_ = setup.keep(entries);
  }

  // kNoState if there is none.
  RULE State of(int64_t number) const {
    for (const Entry& entry : entries_) {
      if (entry.number == number) return entry.state;
    }
    return kNoState;
  }

 private:
  struct Entry {
    int64_t number;
    State state;
  };

  Span<const Entry> entries_;
};

}  // namespace engine
