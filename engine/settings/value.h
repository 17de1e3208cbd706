// Melting Pot's settings as the tree that its Lua sees.
#pragma once

#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace engine {

// Settings that this engine does not play. The message says why, in the user's terms.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Refuses `count` of something if that is more than the engine's limit.
void check_limit(long long count, long long most, const std::string& what);

class Value {
 public:
  using Entries = std::map<std::string, std::unique_ptr<Value>, std::less<>>;

  // Reads "dotted.key\x1fvalue\x1e" records, as Python flattens the settings.
  static Value parse(std::string_view text);

  bool is_table() const { return type_ == Type::kTable; }
  bool is_text() const { return type_ == Type::kText; }
  bool is_number() const { return type_ == Type::kNumber; }
  bool is_false() const { return type_ == Type::kFlag && text_ == "false"; }

  // Each of these refuses a value of another type.
  double number() const;
  int integer(int low = -kLargest, int high = kLargest) const;
  bool flag() const;
  const std::string& text() const;
  const Entries& entries() const;
  // The Lua sorts keys that read as numbers or flags apart from text, so this refuses those.
  const Entries& named_entries() const;
  std::vector<const Value*> list() const;
  std::vector<std::string> texts() const;
  std::vector<double> numbers() const;

  const Value* find(std::string_view key) const;
  const Value& at(std::string_view key) const;
  // An empty list or dict leaves no trace in the settings, so it is the same as none.
  const Value& table_or_empty(std::string_view key) const;

  bool operator==(const Value& other) const;

  [[noreturn]] void refuse(const std::string& problem) const;

  static constexpr int kLargest = 1'000'000'000;

 private:
  enum class Type : unsigned char { kTable, kNumber, kText, kFlag };

  void assign(std::string_view text);
  Value& child(std::string_view key);
  [[noreturn]] void expected(const std::string& what) const;

  Type type_ = Type::kTable;
  double number_ = 0;
  std::string text_;
  std::string path_;
  Entries entries_;
};

// A table whose every entry must be asked for.
class Arguments {
 public:
  explicit Arguments(const Value& table) : table_(table) {}

  const Value* optional(const std::string& key);
  const Value& required(const std::string& key);
  const Value& table(const std::string& key);  // Empty if it is missing.

  double number(const std::string& key) { return required(key).number(); }
  double number(const std::string& key, double otherwise);
  double probability(const std::string& key);
  double probability(const std::string& key, double otherwise);
  int integer(const std::string& key) { return required(key).integer(); }
  int integer(const std::string& key, int otherwise);
  int positive(const std::string& key) { return required(key).integer(1); }
  bool flag(const std::string& key) { return required(key).flag(); }
  bool flag(const std::string& key, bool otherwise);
  const std::string& text(const std::string& key) { return required(key).text(); }
  std::string text(const std::string& key, const std::string& otherwise);
  // Returns the place of the text in `options`. The first is the default.
  int one_of(const std::string& key, const std::vector<std::string>& options);

  // Marks every entry as read.
  void ignore_rest();
  // Refuses an entry that nobody asked for.
  void finish() const;
  [[noreturn]] void refuse(const std::string& problem) const { table_.refuse(problem); }

 private:
  const Value& table_;
  std::vector<std::string> asked_;
};

}  // namespace engine
