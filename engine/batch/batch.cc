#include "batch/batch.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "levels/level.h"
#include "random/seeds.h"
#include "views/copying.h"
#include "views/places.h"

namespace engine {
namespace {

using namespace std::chrono_literals;

// As in protocol.py.
enum Ending : uint8_t { kGoesOn = 0, kTerminated = 1, kTruncated = 2 };

constexpr auto kWorthThreads = 50us;
constexpr auto kPollInterval = 20ms;

class RuleError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

void check(const CompiledGame& compiled, const World& world) {
  if (world.header.fault.happened) throw RuleError(compiled.describe(world.header.fault));
}

void append_events(const World& world, std::vector<double>& list) {
  if (world.header.events_lost) {
    throw std::runtime_error(
        "One frame has more events than the native engine keeps. Pass engine=\"lua\", or do not "
        "ask for events.");
  }
  world.each_event_stretch(
      [&](Span<const double> values) { list.insert(list.end(), values.begin(), values.end()); });
}

// Stock has NumPy add them up, and the order of a sum shows in its last bits. NumPy takes whole
// rounds of eight in eight sums, joins those in pairs, and then adds the rest.
double collective_reward(const World& world) {
  const int in_rounds = world.players() / 8 * 8;
  std::array<double, 8> sums{};
  for (int player = 0; player < in_rounds; ++player)
    sums[player % 8] += world.player_at(player).reward;
  double total =
      ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
  for (int player = in_rounds; player < world.players(); ++player)
    total += world.player_at(player).reward;
  return total;
}

template <class T>
void convert(const double* values, size_t count, uint8_t* out) {
  for (size_t i = 0; i < count; ++i) {
    const auto value = static_cast<T>(values[i]);
    std::memcpy(out + i * sizeof(T), &value, sizeof(T));
  }
}

}  // namespace

Batch::Batch(BatchConfig config)
    : config_(std::move(config)),
      rows_(config_.rows),
      lanes_(std::clamp(config_.threads, 1, std::max(config_.rows, 1))),
      threads_(static_cast<int>(lanes_.size())) {
  for (const Counted& each : config_.counted) counters_ = std::max(counters_, each.counter + 1);
  for (const Output& each : config_.outputs) counters_ = std::max(counters_, each.counter + 1);
}

void Batch::assign(int row, const std::shared_ptr<const CompiledGame>& game, std::string stream) {
  std::shared_ptr<const Stage> stage = stages_[game.get()].lock();
  if (!stage) {
    std::erase_if(stages_, [](const auto& entry) { return entry.second.expired(); });
    const auto fresh = std::make_shared<Stage>(game, config_);
    while (fresh->looks < looks_.size() && *looks_[fresh->looks] != *game->looks) ++fresh->looks;
    if (fresh->looks == looks_.size()) looks_.push_back(game->looks);
    stages_[game.get()] = stage = fresh;
  }
  rows_.at(row).next_stage = std::move(stage);
  rows_[row].stream = std::move(stream);
}

int Batch::lane_of(int row) const {
  return static_cast<int>(((row + 1) * std::ssize(lanes_) - 1) / config_.rows);
}

void Batch::poll() {
  if (stopping_ || !job_->interrupted || Clock::now() < next_poll_) return;
  stopping_ = job_->interrupted();
  next_poll_ = Clock::now() + kPollInterval;
}

bool Batch::should_stop(Lane& lane) {
  if (lane.on_caller && ++lane.ticks % 32 == 0) poll();
  return stopping_.load(std::memory_order_relaxed);
}

template <class Work>
std::vector<Failure> Batch::each_row(const Job& job, Clock::duration& cost_of_row, Work work) {
  const auto active = std::count(job.rows, job.rows + config_.rows, true);
  if (active == 0) return {};
  job_ = &job;
  deliveries_.plan(config_.outputs, job.targets);
  stopping_ = false;
  next_poll_ = Clock::now() + kPollInterval;
  const auto play_lane = [&](int number, bool on_caller) {
    const Clock::time_point began = Clock::now();
    Lane& lane = lanes_[number];
    lane.on_caller = on_caller;
    const auto edge = [&](int64_t index) {
      return static_cast<int>(index * config_.rows / std::ssize(lanes_));
    };
    for (int row = edge(number), end = edge(number + 1); row < end; ++row) {
      if (!job.rows[row]) continue;
      if (should_stop(lane)) break;
      try {
        work(lane, row);
      } catch (const std::exception& error) {
        rows_[row].playable = false;
        lane.failures.push_back(
            {row, dynamic_cast<const RuleError*>(&error) != nullptr, error.what()});
      }
    }
    finish_streaming();
    lane.spent = Clock::now() - began;
  };
  if (lanes_.size() > 1 && active > 1 && cost_of_row * active > kWorthThreads) {
    threads_.run(play_lane, [&] { poll(); });
  } else {
    for (int number = 0; number < std::ssize(lanes_); ++number) play_lane(number, true);
  }

  std::vector<Failure> failures;
  cost_of_row = {};
  for (Lane& lane : lanes_) {
    failures.insert(failures.end(), lane.failures.begin(), lane.failures.end());
    lane.failures.clear();
    cost_of_row += lane.spent / active;
  }
  return failures;
}

std::vector<Failure> Batch::reset(const Job& job, const int64_t* indices) {
  return each_row(job, reset_cost_, [&](Lane& lane, int row) {
    start(rows_[row], indices[row]);
    write(lane, row);
  });
}

std::vector<Failure> Batch::step(const Job& job, const StepArrays& arrays) {
  return each_row(job, step_cost_, [&](Lane& lane, int row) {
    advance(lane, row, arrays);
    write(lane, row);
  });
}

std::vector<Failure> Batch::observe(const Job& job) {
  return each_row(job, observe_cost_, [&](Lane& lane, int row) { write(lane, row); });
}

std::vector<Failure> Batch::copy_in(const Job& job, const std::string_view* copies) {
  return each_row(job, copy_cost_, [&](Lane&, int row) { paste(rows_[row], copies[row]); });
}

// Leaves the row with no episode, and with room for one of the game that it was assigned.
const CompiledGame& Batch::take_stage(Row& row) const {
  row.playable = false;
  if (!row.next_stage) throw std::logic_error("A row was reset before it was given a game.");
  const CompiledGame& compiled = *row.next_stage->compiled;
  if (row.stage != row.next_stage) {
    // Not zeroed, so that the spare room of its queues takes no memory until it is used.
    row.block.reset(new std::byte[compiled.game.layout.size]);  // NOLINT(modernize-make-unique)
    row.stage = row.next_stage;
  }
  row.counts.assign(static_cast<size_t>(counters_) * config_.players, 0);
  return compiled;
}

void Batch::start(Row& row, int64_t index) const {
  const CompiledGame& compiled = take_stage(row);
  compiled.level->start_episode(compiled.game, row.block.get(), episode_seed(row.stream, index));
  const World world(compiled.game, row.block.get());
  check(compiled, world);
  row.gathered.clear();
  row.edited.clear();
  row.has_gathered = config_.gathers_events;
  if (row.has_gathered) append_events(world, row.gathered);
  row.playable = true;
}

void Batch::advance(Lane& lane, int number, const StepArrays& arrays) {
  playable_row(number);
  Row& row = rows_[number];
  const CompiledGame& compiled = *row.stage->compiled;
  const World world(compiled.game, row.block.get());
  const int players = config_.players;
  const int64_t* actions = arrays.actions + int64_t{number} * players;
  double* rewards = arrays.rewards + int64_t{number} * players;
  for (int player = 0; player < players; ++player) {
    const auto& controls = row.stage->controls.at(static_cast<size_t>(actions[player]));
    std::memcpy(world.player_at(player).controls, controls.data(), sizeof(controls));
    rewards[player] = 0;
  }
  if (!arrays.continues) {
    row.gathered.clear();
    std::fill(row.counts.begin(), row.counts.end(), 0);
  }

  const size_t counted = row.gathered.size();
  row.has_gathered = config_.gathers_events || !row.edited.empty();
  row.gathered.insert(row.gathered.end(), row.edited.begin(), row.edited.end());
  row.edited.clear();

  unsigned ending = kGoesOn;
  for (int64_t frame = 0; frame < config_.frame_skip && ending == kGoesOn; ++frame) {
    if (frame > 0 && should_stop(lane)) break;
    compiled.level->play_frame(compiled.game, row.block.get());
    arrays.frames[number] = world.header.frame;
    check(compiled, world);
    for (int player = 0; player < players; ++player)
      rewards[player] += world.player_at(player).reward;
    if (row.has_gathered) append_events(world, row.gathered);
    if (world.header.ended) {
      const double limit = std::trunc(compiled.game.frame_limit);
      ending = compiled.has_frame_limit && limit != 0 && world.header.frame >= limit ? kTruncated
                                                                                     : kTerminated;
    }
    if (world.header.frame == config_.max_frames) ending |= kTruncated;
  }
  count_events(row, counted);
  arrays.endings[number] = static_cast<uint8_t>(ending);
}

int Batch::edit(int number, const std::string& kind, const std::vector<Edit>& edits) {
  World played = world(number);
  Row& row = rows_[number];
  const CompiledGame& compiled = *row.stage->compiled;
  std::vector<Piece> pieces = pieces_of_kind(compiled, kind);
  std::erase_if(pieces, [&](Piece id) { return !played.exists(id); });
  if (!row.has_gathered) {
    row.gathered.clear();
    append_events(played, row.gathered);
    row.has_gathered = true;
  }
  row.playable = false;
  std::vector<std::pair<Point, State>> wanted;  // Where each was, and the state that it is to get.
  for (const Edit& each : edits) {
    const Piece id = pieces.at(each.object);
    wanted.emplace_back(played.position(id), kNoState);
    if (each.state.empty()) {
      if (!played.inside(each.position)) throw std::invalid_argument("A position is off the map.");
      played.teleport(id, played.wrapped(each.position), played.facing(id));
    } else {
      wanted.back().second = compiled.state_named(id, each.state);
      played.set_state(id, wanted.back().second);
    }
  }
  compiled.level->settle(compiled.game, row.block.get());
  check(compiled, played);
  for (int at = 0; at < std::ssize(edits); ++at) {
    const Piece id = pieces[edits[at].object];
    const auto [before, state] = wanted[at];
    const bool stayed = played.position(id) == before && edits[at].position != before;
    if (state == kNoState ? stayed : played.awaits(id, state)) return at;
  }
  append_events(played, row.edited);
  row.playable = true;
  return -1;
}

void Batch::count_events(Row& row, size_t first) const {
  for (const double* at = row.gathered.data() + first;
       at < row.gathered.data() + row.gathered.size();) {
    const Stage::EventLayout& layout = row.stage->events[static_cast<size_t>(*at++)];
    for (const Stage::Tally& tally : layout.tallies) {
      const double player = at[tally.value];
      if (player >= 1 && player <= config_.players)
        ++row.counts[tally.counter * config_.players + static_cast<int>(player) - 1];
    }
    at += layout.values;
  }
}

Palette& Batch::refreshed_palette(Lane& lane, Row& row) {
  const Stage& stage = *row.stage;
  if (lane.palettes.size() <= stage.looks) lane.palettes.resize(stage.looks + 1);
  std::unique_ptr<Palette>& palette = lane.palettes[stage.looks];
  if (!palette) palette = std::make_unique<Palette>(looks_[stage.looks]);
  palette->refresh(World(stage.compiled->game, row.block.get()), stage.compiled->depths, row.cells);
  return *palette;
}

void Batch::write(Lane& lane, int number) {
  Row& row = rows_[number];
  Palette* palette = nullptr;
  const auto draw = [&](size_t index, int part, uint8_t* out) {
    const Output& output = config_.outputs[index];
    if (!row.playable) {
      std::memset(out, 0, output.part_bytes);
    } else if (output.counter >= 0) {
      std::memcpy(out, &row.counts[output.counter * config_.players + part], sizeof(int64_t));
    } else if (const std::optional<ObjectList>& objects = row.stage->watched[index]) {
      objects->write(World(row.stage->compiled->game, row.block.get()), output.field, out);
    } else if (const Observation& source = *row.stage->sources[index][part];
               source.source != Observation::Source::kPicture) {
      write_values(lane, row, source, out);
    } else {
      if (palette == nullptr) palette = &refreshed_palette(lane, row);
      palette->draw(World(row.stage->compiled->game, row.block.get()), row.cells, source.view,
                    output.form, out);
    }
  };
  for (const Delivery& delivery : deliveries_.all()) {
    if (stream_pictures(lane, number, delivery, palette)) continue;
    const auto& [output, first, end, bytes, targets] = delivery;
    uint8_t* const drawn =
        targets[0].cold ? lane.drawn.with_room(bytes) : targets[0].of_row(number);
    for (int part = first; part < end; ++part)
      draw(output, part, drawn + (part - first) * config_.outputs[output].part_bytes);
    for (const Target& target : targets) {
      if (target.of_row(number) != drawn) stream(drawn, bytes, target.of_row(number));
    }
  }
}

// Pixels that nobody reads soon need not pass through the cache at all. Tells whether it drew them.
bool Batch::stream_pictures(Lane& lane, int number, const Delivery& delivery, Palette*& palette) {
  Row& row = rows_[number];
  const Output& output = config_.outputs[delivery.output];
  if (!delivery.targets[0].cold || output.form || output.observations.empty() || !row.playable)
    return false;
  const std::vector<const Observation*>& sources = row.stage->sources[delivery.output];
  if (sources[0]->source != Observation::Source::kPicture) return false;
  const CompiledGame& compiled = *row.stage->compiled;
  const std::span outs(lane.outs.with_room(delivery.targets.size()), delivery.targets.size());
  for (size_t at = 0; at < outs.size(); ++at) {
    outs[at] = delivery.targets[at].of_row(number);
    if (!can_stream_pixels(compiled.looks->size, outs[at])) return false;
  }
  if (palette == nullptr) palette = &refreshed_palette(lane, row);
  for (int part = delivery.first_part; part < delivery.end_part; ++part) {
    palette->stream(World(compiled.game, row.block.get()), row.cells, sources[part]->view, outs);
    for (uint8_t*& out : outs) out += output.part_bytes;
  }
  return true;
}

void Batch::write_values(Lane& lane, const Row& row, const Observation& observation, uint8_t* out) {
  const CompiledGame& compiled = *row.stage->compiled;
  if (observation.source == Observation::Source::kPlace)
    return write_place(World(compiled.game, row.block.get()), observation, out);
  if (observation.source == Observation::Source::kReward) {
    return convert<double>(&World(compiled.game, row.block.get()).player(observation.piece).reward,
                           1, out);
  }
  if (observation.source == Observation::Source::kAllRewards) {
    const double total = collective_reward(World(compiled.game, row.block.get()));
    return convert<double>(&total, 1, out);
  }
  double* const variable = lane.values.with_room(observation.variable_size);
  compiled.level->read(compiled.game, row.block.get(), observation.component, observation.piece,
                       observation.variable, variable);
  check(compiled, World(compiled.game, row.block.get()));
  const double* values = variable + observation.first;
  switch (observation.dtype) {
    case Dtype::kFloat64:
      return convert<double>(values, observation.elements(), out);
    case Dtype::kInt32:
      return convert<int32_t>(values, observation.elements(), out);
    case Dtype::kInt64:
      return convert<int64_t>(values, observation.elements(), out);
    case Dtype::kUint8:
      return convert<uint8_t>(values, observation.elements(), out);
  }
}

const Batch::Row& Batch::playable_row(int row) const {
  if (!rows_.at(row).playable) throw std::runtime_error("The game has no episode. Call reset().");
  return rows_[row];
}

const CompiledGame& Batch::game(int row) const { return *playable_row(row).stage->compiled; }

World Batch::world(int row) const { return {game(row).game, rows_[row].block.get()}; }

void Batch::read(int row, const Observation& observation,
                 const std::shared_ptr<const CellForm>& form, uint8_t* out) {
  const World played = world(row);
  Lane& lane = lanes_[lane_of(row)];
  if (observation.source != Observation::Source::kPicture)
    return write_values(lane, rows_[row], observation, out);
  refreshed_palette(lane, rows_[row]).draw(played, rows_[row].cells, observation.view, form, out);
}

std::vector<double> Batch::events(int row) const {
  if (playable_row(row).has_gathered) return rows_[row].gathered;
  std::vector<double> latest;
  append_events(world(row), latest);
  return latest;
}

}  // namespace engine
