#include "settings/value.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <locale>
#include <optional>
#include <sstream>

#include "size_limits.h"

namespace engine {
namespace {

bool all_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

// Any text that reads as a number is one to the Lua, whatever it was in Python.
std::optional<double> as_number(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\n\v\f\r";
  const size_t first = text.find_first_not_of(kSpaces);
  if (first == std::string_view::npos) return {};
  text = text.substr(first, text.find_last_not_of(kSpaces) + 1 - first);
  const double sign = text[0] == '-' ? -1 : 1;
  if (text[0] == '-' || text[0] == '+') text.remove_prefix(1);
  if (all_digits(text) && text.size() < 10) return sign * std::stoi(std::string(text));
  if (text == "inf") return sign * std::numeric_limits<double>::infinity();
  if (text == "nan") return std::numeric_limits<double>::quiet_NaN();
  if (text.empty() || text.find_first_of(".0123456789") != 0 ||
      text.find_first_not_of(".0123456789eE+-") != std::string_view::npos) {
    return {};
  }
  std::istringstream stream{std::string(text)};
  stream.imbue(std::locale::classic());
  double value = 0;
  if (stream >> value && stream.eof()) return sign * value;
  return {};
}

}  // namespace

void check_limit(long long count, long long most, const std::string& what) {
  if (count > most) {
    throw Refusal("the game has " + std::to_string(count) + " " + what + ", and the limit is " +
                  std::to_string(most));
  }
}

Value Value::parse(std::string_view text) {
  Value root;
  while (!text.empty()) {
    const size_t middle = text.find('\x1f');
    const size_t end = text.find('\x1e', middle);
    if (end == std::string_view::npos) throw Refusal("the settings are cut short");
    Value* node = &root;
    int depth = 0;
    for (std::string_view key = text.substr(0, middle); !key.empty();) {
      const size_t dot = std::min(key.find('.'), key.size());
      if (dot > 0) node = &node->child(key.substr(0, dot));
      check_limit(++depth, limit::kSettingsDepth, "levels of nested settings");
      key.remove_prefix(std::min(dot + 1, key.size()));
    }
    if (node == &root || !node->entries_.empty()) node->refuse("has a key that is only dots");
    node->assign(text.substr(middle + 1, end - middle - 1));
    text.remove_prefix(end + 1);
  }
  return root;
}

void Value::assign(std::string_view text) {
  text_ = text;
  const std::optional<double> parsed = as_number(text);
  number_ = parsed.value_or(0);
  type_ = text == "true" || text == "false" ? Type::kFlag : Type::kText;
  if (parsed) type_ = Type::kNumber;
}

Value& Value::child(std::string_view key) {
  if (!is_table()) refuse("is both a value and a table");
  auto found = entries_.find(key);
  if (found == entries_.end()) {
    found = entries_.emplace(key, std::make_unique<Value>()).first;
    found->second->path_ = (path_.empty() ? "" : path_ + ".") + std::string(key);
  }
  return *found->second;
}

void Value::refuse(const std::string& problem) const {
  throw Refusal((path_.empty() ? "a table" : path_) + " " + problem);
}

void Value::expected(const std::string& what) const {
  refuse("must be " + what + ", but is " + (is_table() ? "a table" : "'" + text_ + "'"));
}

double Value::number() const {
  if (!is_number() || std::isnan(number_)) expected("a number");
  return number_;
}

int Value::integer(int low, int high) const {
  if (!is_number() || !(number_ >= low && number_ <= high) || number_ != std::floor(number_)) {
    expected("a whole number from " + std::to_string(low) + " to " + std::to_string(high));
  }
  return static_cast<int>(number_);
}

bool Value::flag() const {
  if (type_ != Type::kFlag) expected("True or False");
  return !is_false();
}

const std::string& Value::text() const {
  if (!is_text()) expected("text");
  return text_;
}

const Value::Entries& Value::entries() const {
  if (!is_table()) expected("a list or a dict");
  return entries_;
}

const Value::Entries& Value::named_entries() const {
  for (const auto& [key, entry] : entries()) {
    Value name;
    name.assign(key);
    if (!name.is_text()) entry->refuse("must be named with text");
  }
  return entries_;
}

std::vector<const Value*> Value::list() const {
  std::vector<const Value*> items;
  for (size_t index = 1; index <= entries().size(); ++index) {
    items.push_back(find(std::to_string(index)));
    if (items.back() == nullptr) refuse("must be a list with no empty entry");
  }
  return items;
}

std::vector<std::string> Value::texts() const {
  std::vector<std::string> items;
  for (const Value* item : list()) items.push_back(item->text());
  return items;
}

std::vector<double> Value::numbers() const {
  std::vector<double> items;
  for (const Value* item : list()) items.push_back(item->number());
  return items;
}

const Value* Value::find(std::string_view key) const {
  const auto found = entries().find(key);
  return found == entries_.end() ? nullptr : found->second.get();
}

const Value& Value::at(std::string_view key) const {
  const Value* found = find(key);
  if (found == nullptr) refuse("lacks '" + std::string(key) + "'");
  return *found;
}

const Value& Value::table_or_empty(std::string_view key) const {
  static const Value empty;
  const Value* found = find(key);
  if (found != nullptr && !found->is_table()) found->expected("a list or a dict");
  return found == nullptr ? empty : *found;
}

bool Value::operator==(const Value& other) const {  // NOLINT(misc-no-recursion)
  if (text_ != other.text_ || entries_.size() != other.entries_.size()) return false;
  auto theirs = other.entries_.begin();
  for (const auto& [key, value] : entries_) {
    if (key != theirs->first || !(*value == *theirs->second)) return false;
    ++theirs;
  }
  return true;
}

const Value* Arguments::optional(const std::string& key) {
  asked_.push_back(key);
  return table_.find(key);
}

const Value& Arguments::required(const std::string& key) {
  asked_.push_back(key);
  return table_.at(key);
}

const Value& Arguments::table(const std::string& key) {
  asked_.push_back(key);
  return table_.table_or_empty(key);
}

double Arguments::number(const std::string& key, double otherwise) {
  return optional(key) == nullptr ? otherwise : number(key);
}

double Arguments::probability(const std::string& key) {
  const double value = number(key);
  if (value < 0 || value > 1) required(key).refuse("must be from 0 to 1");
  return value;
}

double Arguments::probability(const std::string& key, double otherwise) {
  return optional(key) == nullptr ? otherwise : probability(key);
}

int Arguments::integer(const std::string& key, int otherwise) {
  return optional(key) == nullptr ? otherwise : integer(key);
}

bool Arguments::flag(const std::string& key, bool otherwise) {
  return optional(key) == nullptr ? otherwise : flag(key);
}

std::string Arguments::text(const std::string& key, const std::string& otherwise) {
  return optional(key) == nullptr ? otherwise : text(key);
}

int Arguments::one_of(const std::string& key, const std::vector<std::string>& options) {
  const auto found = std::find(options.begin(), options.end(), text(key, options[0]));
  if (found == options.end()) {
    std::string listed;
    for (const std::string& option : options)
      listed += (listed.empty() ? "'" : " or '") + option + "'";
    required(key).refuse("must be " + listed);
  }
  return static_cast<int>(found - options.begin());
}

void Arguments::ignore_rest() {
  for (const auto& entry : table_.entries()) asked_.push_back(entry.first);
}

void Arguments::finish() const {
  for (const auto& [key, value] : table_.entries()) {
    if (std::find(asked_.begin(), asked_.end(), key) == asked_.end()) value->refuse("is unknown");
  }
}

}  // namespace engine
