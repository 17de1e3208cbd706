// Damages settings at random. The result must be a game that plays, or a refusal.
#include <algorithm>
#include <iostream>

#include "settings/value.h"
#include "test/script.h"

namespace engine::test {
namespace {

struct Record {
  std::string key;
  std::string value;
};

using Records = std::vector<Record>;

constexpr std::array kOddValues = {"0",   "1",    "-1",    "2",          "3",     "17",    "0.5",
                                   "255", "4096", "65536", "1000000000", "-1e9",  "1e300", "1e-300",
                                   "inf", "-inf", "nan",   "true",       "false", "",      "text"};

Records split(const std::string& text) {
  Records records;
  for (size_t at = 0; at < text.size(); at = text.find('\x1e', at) + 1) {
    const size_t middle = text.find('\x1f', at);
    records.push_back({text.substr(at, middle - at),
                       text.substr(middle + 1, text.find('\x1e', at) - middle - 1)});
  }
  return records;
}

// What a key sets, wherever it is. Each kind is as likely to be damaged, however many keys it has.
std::string kind_of(std::string key) {
  if (const size_t at = key.find(".components."); at != std::string::npos) key.erase(0, at);
  std::erase_if(key, [](char c) { return c >= '0' && c <= '9'; });
  return key.substr(
      0, std::min({key.find("alettes"), key.find("charPrefabMap"), key.find("priteMap")}));
}

void damage(Records& records, Generator& random) {
  const auto any = [&](auto& list) -> auto& {
    return list[random.below(static_cast<int>(list.size()))];
  };
  std::map<std::string, std::vector<Record*>> by_kind;
  for (Record& record : records) by_kind[kind_of(record.key)].push_back(&record);
  auto& alike = std::next(by_kind.begin(), random.below(static_cast<int>(by_kind.size())))->second;
  Record& target = *any(alike);
  std::string stem = target.key;
  for (int cuts = random.below(4); cuts > 0 && stem.find('.') != std::string::npos; --cuts) {
    stem.resize(stem.rfind('.'));
  }
  switch (random.below(8)) {
    case 0:
      std::erase_if(records, [&](const Record& each) { return each.key.starts_with(stem); });
      break;
    case 1:
      target.value = any(records).value;
      break;
    case 2:
      std::swap(target.value, any(alike)->value);
      break;
    case 3: {
      const std::string value = any(kOddValues);
      for (Record* each : alike) each->value = value;
      break;
    }
    case 4:
      for (Record& each : records) {
        if (each.key != "simulation.map" || each.value.empty()) continue;
        for (int edits = 1 << random.below(9); edits > 0; --edits) {
          const char symbol = any(each.value);
          any(each.value) = symbol;
        }
        if (random.chance(0.3))
          each.value.resize(random.below(static_cast<int>(each.value.size())));
      }
      break;
    case 5: {  // Puts a component on another object, where it may be out of place.
      const std::string from = target.key.substr(0, target.key.find(".kwargs")) + ".";
      const std::string& other = any(records).key;
      const std::string to = other.substr(0, other.find(".kwargs")) + ".";
      if (from == to) break;
      std::erase_if(records, [&](const Record& each) { return each.key.starts_with(to); });
      for (const Record& each : Records(records)) {
        if (each.key.starts_with(from))
          records.push_back({to + each.key.substr(from.size()), each.value});
      }
      break;
    }
    default:
      target.value = any(kOddValues);
  }
}

}  // namespace

int fuzz(const Script& script, int first_seed, int count) {
  const Records whole = split(script.settings);
  int played = 0;
  for (int seed = first_seed; seed < first_seed + count; ++seed) {
    std::cerr << "seed " << seed << '\n';  // The last one printed is the one that crashed.
    Generator random{};
    random.seed(seed);
    Records records = whole;
    for (int left = 1 + random.below(2); left > 0 && !records.empty(); --left)
      damage(records, random);
    std::string text;
    for (const auto& [key, value] : records) (((text += key) += '\x1f') += value) += '\x1e';
    try {
      const auto game = CompiledGame::compile(script.level, text);
      play(script, game, {.frames = 40, .tiles = game->looks->size <= 16, .edits = &random});
      ++played;
    } catch (const Refusal&) {                // NOLINT(bugprone-empty-catch)
    } catch (const std::invalid_argument&) {  // NOLINT(bugprone-empty-catch)
      // The script's actions or observations no longer fit the game.
    }
  }
  return played;
}

}  // namespace engine::test
