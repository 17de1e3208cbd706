// Readers for kinds of number that several components take.
#pragma once

#include <optional>
#include <string>

#include "settings/value.h"

namespace engine {

// A number that is not negative.
inline double amount_argument(Arguments& arguments, const std::string& key,
                              std::optional<double> otherwise = {}) {
  const double amount = otherwise ? arguments.number(key, *otherwise) : arguments.number(key);
  if (amount < 0) arguments.required(key).refuse("must not be negative");
  return amount;
}

// A number above 0.
inline double positive_argument(Arguments& arguments, const std::string& key,
                                std::optional<double> otherwise = {}) {
  const double amount = otherwise ? arguments.number(key, *otherwise) : arguments.number(key);
  if (amount <= 0) arguments.required(key).refuse("must be above 0");
  return amount;
}

// An updater's `min_age`. dmlab2d drops a fraction, and configs write 1e6 for "never".
inline int read_delay(const Value& frames) {
  const bool fits = frames.number() > -Value::kLargest && frames.number() < Value::kLargest;
  return fits ? static_cast<int>(frames.number()) : frames.integer();
}

inline int frames_argument(Arguments& arguments, const std::string& key, int otherwise) {
  return arguments.optional(key) == nullptr ? otherwise : arguments.positive(key);
}

// Reads a number below 10,000 that is written as the Lua would write it.
inline std::optional<int> small_whole_number(const std::string& text) {
  if (text.empty() || text.size() > 4 || text.find_first_not_of("0123456789") != std::string::npos)
    return {};
  const int number = std::stoi(text);
  return std::to_string(number) == text ? std::optional(number) : std::nullopt;
}

}  // namespace engine
