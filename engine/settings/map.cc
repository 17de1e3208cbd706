#include "settings/map.h"

#include <algorithm>
#include <map>

namespace engine {
namespace {

// Lists what one character stands for, as a map of one cell.
// NOLINTNEXTLINE(misc-no-recursion): the settings' depth is limited.
void expand(const Value& entry, Branch branch, const Value& prefabs, CompiledGame& game,
            Map& cell) {
  if (!entry.is_table()) {
    cell.placements.push_back({&prefabs.at(entry.text()), {}, branch});
    return;
  }
  const std::vector<const Value*> items = entry.at("list").list();
  const std::string& type = entry.at("type").text();
  if (type == "all") {
    for (const Value* item : items) expand(*item, branch, prefabs, game, cell);
    return;
  }
  if (type != "choice") entry.refuse("must have the type 'all' or 'choice'");
  // An option is repeated to make it likelier, and needs only one set of objects.
  std::vector<const Value*> distinct;
  std::vector<int> options;
  for (const Value* item : items) {
    const auto same = std::find_if(distinct.begin(), distinct.end(),
                                   [&](const Value* known) { return *known == *item; });
    options.push_back(static_cast<int>(same - distinct.begin()));
    if (same == distinct.end()) distinct.push_back(item);
    check_limit(static_cast<long long>(distinct.size()), 1024, "options in one random choice");
  }
  const Branch first = cell.branches;
  cell.branches += static_cast<int>(distinct.size());
  cell.choices.push_back({branch, first, game.keep(options)});
  for (size_t i = 0; i < distinct.size(); ++i) {
    expand(*distinct[i], first + static_cast<int>(i), prefabs, game, cell);
  }
}

void stamp(const Map& cell, Point position, Map& map) {
  const auto moved = [&](Branch branch) { return branch == 0 ? 0 : branch + map.branches - 1; };
  for (const Placement& each : cell.placements) {
    map.placements.push_back({each.prefab, position, moved(each.branch)});
  }
  for (const MapChoice& each : cell.choices) {
    map.choices.push_back({moved(each.within), moved(each.first), each.options});
  }
  map.branches += cell.branches - 1;
}

std::vector<std::string_view> lines_of(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of('\n'), text.size()));
  std::vector<std::string_view> lines;
  while (text.find_first_not_of('\n') != std::string_view::npos) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
    check_limit(static_cast<long long>(lines.size()), limit::kMapSide, "or more rows in its map");
  }
  return lines;
}

}  // namespace

Map read_map(const Value& text, const Value& legend, const Value& prefabs, CompiledGame& game) {
  const std::vector<std::string_view> lines = lines_of(text.text());
  size_t width = 0;
  for (const std::string_view line : lines) width = std::max(width, line.size());
  if (width * lines.size() < 2) text.refuse("must have at least two cells");
  check_limit(static_cast<long long>(width), limit::kMapSide, "columns in its map");
  check_limit(static_cast<long long>(width) * static_cast<long long>(lines.size()), limit::kCells,
              "cells");

  Map map;
  map.width = static_cast<int>(width);
  map.height = static_cast<int>(lines.size());
  std::map<char, Map> meanings;
  for (int y = 0; y < map.height; ++y) {
    for (int x = 0; x < static_cast<int>(lines[y].size()); ++x) {
      const auto [cell, is_new] = meanings.try_emplace(lines[y][x]);
      const Value* entry = is_new ? legend.find(lines[y].substr(x, 1)) : nullptr;
      if (entry != nullptr) expand(*entry, 0, prefabs, game, cell->second);
      stamp(cell->second, {x, y}, map);
      check_limit(static_cast<long long>(map.placements.size()), limit::kObjects,
                  "or more objects");
      check_limit(map.branches, 2LL * limit::kObjects, "or more options in its map");
    }
  }
  return map;
}

}  // namespace engine
