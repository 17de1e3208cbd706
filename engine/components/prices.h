// An argument that gives an amount for each of some names.
#pragma once

#include "settings/setup.h"

namespace engine {

class Prices {
 public:
  enum class Others : uint8_t { kRefused, kSkipped };  // Entries that are no numbers.

  Prices(Setup& setup, const std::string& key, Others others = Others::kRefused) {
    std::vector<Entry> entries;
    for (const auto& [name, amount] : setup.required(key).entries()) {
      if (others == Others::kRefused || amount->is_number())
        entries.push_back({setup.name(name), amount->number()});
    }
    entries_ = setup.keep(entries);
  }

  // Null if it is not listed.
  RULE const double* of(Name name) const {
    for (const Entry& entry : entries_) {
      if (entry.name == name) return &entry.amount;
    }
    return nullptr;
  }

 private:
  struct Entry {
    Name name;
    double amount;
  };

  Span<const Entry> entries_;
};

}  // namespace engine
