#include "test/script.h"

#include <fstream>
#include <set>
#include <sstream>

#include "batch/batch.h"
#include "views/atlas.h"

namespace engine::test {
namespace {

// CRC-32, as zlib computes it.
uint32_t crc(uint32_t sum, const void* data, size_t bytes) {
  static const auto table = [] {
    std::array<uint32_t, 256> entries{};
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t& entry = entries[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) entry = entry >> 1 ^ (entry % 2 == 1 ? 0xEDB88320 : 0);
    }
    return entries;
  }();
  sum = ~sum;
  for (size_t i = 0; i < bytes; ++i) {
    sum = table[(sum ^ static_cast<const uint8_t*>(data)[i]) & 0xFF] ^ sum >> 8;
  }
  return ~sum;
}

std::shared_ptr<const Atlas> atlas_of(const CompiledGame& game) {
  std::set<Image> images = {plain_image({0, 0, 0, 0}, game.looks->size)};
  for (const Image& image : game.looks->images) {
    if (!image.empty()) images.insert(image);
  }
  return std::make_shared<Atlas>(std::vector(images.begin(), images.end()), game.looks->layers,
                                 false);
}

constexpr size_t kCopyEvery = 16;

// Copies every episode out and in again, which must change nothing.
void move_through_copies(Batch& batch) {
  std::vector<std::string> copies(batch.config().rows);
  const auto playing = std::make_unique<bool[]>(copies.size());
  for (int row = 0; row < std::ssize(copies); ++row) {
    playing[row] = batch.has_episode(row);
    if (playing[row]) batch.copy_out(row, copies[row]);
  }
  const std::vector<std::string_view> views(copies.begin(), copies.end());
  batch.copy_in({playing.get(), {}, {}}, views.data());
}

// Returns whether the row still has its episode.
bool edit_at_random(Batch& batch, Generator& random) {
  const CompiledGame& compiled = batch.game(0);
  const Game& game = compiled.game;
  const Kind& kind = game.kinds[random.below(game.kinds.size)];
  const std::string name = random.chance(0.2) ? "avatar" : compiled.names[kind.name];
  const auto count = static_cast<int>(pieces_of_kind(compiled, name).size());
  if (count == 0) return true;
  Edit edit{random.below(count), {}, {random.below(game.width), random.below(game.height)}};
  if (random.chance(0.5))
    edit.state =
        compiled.names[game.states[kind.first_state + random.below(kind.state_count)].name];
  try {
    return batch.edit(0, name, {edit}) < 0;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

Script Script::read(const std::string& path) {
  std::ifstream file(path);
  file.exceptions(std::ios::failbit);
  const auto sized = [&](auto& list) -> auto& {
    size_t size = 0;
    file >> size;
    list.resize(size);
    return list;
  };
  Script script;
  file >> script.level >> script.digest;
  for (std::string& name : sized(script.observations)) file >> name;
  for (auto& action : sized(script.action_set)) {
    std::vector<std::string> controls;
    for (std::string& control : sized(controls)) file >> control;
    for (const std::string& control : controls) file >> action[control];
  }
  for (auto& frame : sized(script.actions)) {
    for (int64_t& action : sized(frame)) file >> action;
  }
  std::ostringstream rest;
  rest << (file >> std::ws).rdbuf();
  script.settings = rest.str();
  return script;
}

std::vector<uint32_t> play(const Script& script, const std::shared_ptr<const CompiledGame>& game,
                           const PlayOptions& options) {
  const int players = game->game.players.size;
  const auto rows = static_cast<size_t>(options.rows);
  const auto atlas = options.tiles ? atlas_of(*game) : nullptr;
  BatchConfig config{options.rows, players, options.threads, 1, 0, script.action_set, {}, true, {}};
  // Each output starts a line of the cache, and every other one is cold, to take each way there.
  struct alignas(64) Line {
    uint8_t bytes[64];
  };
  const auto padded = [](size_t bytes) { return (bytes + sizeof(Line) - 1) / sizeof(Line); };
  size_t row_lines = 0;
  for (const std::string& name : script.observations) {
    const size_t bytes = observation_bytes(*game, game->observation(name), atlas.get());
    config.outputs.push_back({{name}, atlas, -1, 1, bytes});
    row_lines += padded(bytes);
  }
  std::vector<Line> observed(rows * row_lines);
  const auto mask = std::make_unique<bool[]>(rows);
  Job job{mask.get(), {}, {}};
  for (size_t at = 0; const Output& output : config.outputs) {
    job.targets.push_back({reinterpret_cast<uint8_t*>(observed.data() + at),
                           static_cast<ptrdiff_t>(row_lines * sizeof(Line)),
                           job.targets.size() % 2 == 1});
    at += padded(output.part_bytes);
  }
  Batch batch(std::move(config));
  for (int row = 0; row < options.rows; ++row) batch.assign(row, game, std::to_string(row));

  std::vector<int64_t> episodes(rows, -1);
  std::vector<int64_t> frames(rows);
  std::vector<int64_t> actions(rows * players);
  std::vector<double> rewards(rows * players);
  std::vector<uint8_t> ended(rows, 1);
  std::vector<uint32_t> digests(rows);
  for (size_t frame = 0; frame < std::min(script.actions.size(), options.frames); ++frame) {
    for (size_t row = 0; row < rows; ++row) {
      mask[row] = ended[row] != 0;
      episodes[row] += mask[row] ? 1 : 0;
    }
    batch.reset(job, episodes.data());
    if (frame % kCopyEvery == 0) move_through_copies(batch);
    const std::vector<int64_t>& given = script.actions[frame];
    for (size_t i = 0; i < actions.size(); ++i) actions[i] = given[i % players % given.size()];
    std::fill_n(mask.get(), rows, true);
    const StepArrays arrays{actions.data(), rewards.data(), frames.data(), ended.data()};
    for (const Failure& failure : batch.step(job, arrays)) ended[failure.row] = 1;
    for (size_t row = 0; row < rows; ++row) {
      for (size_t at = 0; const Output& output : batch.config().outputs)
        digests[row] =
            crc(digests[row], job.targets[at++].of_row(static_cast<int>(row)), output.part_bytes);
      digests[row] = crc(digests[row], &rewards[row * players], players * sizeof(double));
    }
    if (options.edits != nullptr && frame % 3 == 0 && ended[0] == 0 &&
        !edit_at_random(batch, *options.edits))
      ended[0] = 1;
  }
  return digests;
}

}  // namespace engine::test
