// Many worlds, reset, stepped and drawn on threads, into arrays that the caller owns.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "batch/deliveries.h"
#include "batch/stage.h"
#include "batch/threads.h"
#include "views/palette.h"

namespace engine {

// Why a row lost its episode.
struct Failure {
  int row = 0;
  bool by_rules = false;  // Where the Lua would have raised.
  std::string message;
};

// What one call works on. Each array has the row first.
struct Job {
  const bool* rows = nullptr;
  // Any number of sets, each with a target for each part of each output. A part is drawn once,
  // and copied to its other targets while it is in the cache.
  std::vector<Target> targets;
  std::function<bool()> interrupted;  // Asked now and then, on the caller's thread.
};

struct StepArrays {
  const int64_t* actions = nullptr;
  double* rewards = nullptr;
  int64_t* frames = nullptr;
  uint8_t* endings = nullptr;
  bool continues = false;  // Whether the events are added to those of the last call.
};

// A new state for one object, or else a new position.
struct Edit {
  int object = 0;  // Its place among those of its kind.
  std::string state;
  Point position;
};

// One thread may call it at a time.
class Batch {
 public:
  explicit Batch(BatchConfig config);

  const BatchConfig& config() const { return config_; }

  // Decides what a row plays from its next reset on. `stream` is its seed, in decimal.
  void assign(int row, const std::shared_ptr<const CompiledGame>& game, std::string stream);

  // Starts episode `indices[row]` of each row's stream.
  std::vector<Failure> reset(const Job& job, const int64_t* indices);
  std::vector<Failure> step(const Job& job, const StepArrays& arrays);
  // A row with no episode gets zeros.
  std::vector<Failure> observe(const Job& job);
  // Goes on from what `copy_out` gave, for a row of the game that this one was assigned.
  std::vector<Failure> copy_in(const Job& job, const std::string_view* copies);

  bool has_episode(int row) const { return rows_.at(row).playable; }

  // These throw std::runtime_error unless the row has an episode.
  const CompiledGame& game(int row) const;
  World world(int row) const;
  void read(int row, const Observation& observation, const std::shared_ptr<const CellForm>& form,
            uint8_t* out);
  // Those of the last step if they are gathered, else of the last frame.
  std::vector<double> events(int row) const;
  // Returns the first edit that a taken cell blocked, or -1. After that, or if it throws, the row
  // has no episode.
  int edit(int number, const std::string& kind, const std::vector<Edit>& edits);
  void copy_out(int number, std::string& bytes) const;

 private:
  using Clock = std::chrono::steady_clock;

  struct alignas(64) Row {
    std::shared_ptr<const Stage> stage;
    std::unique_ptr<std::byte[]> block;
    bool playable = false;
    CellCodes cells;
    std::vector<int64_t> counts;  // By counter, then player.
    std::vector<double> gathered;
    bool has_gathered = false;   // If not, the events are the world's own.
    std::vector<double> edited;  // The events of edits, which count for the next step.
    std::shared_ptr<const Stage> next_stage;
    std::string stream;
  };

  // A fixed share of the rows, with what drawing them needs.
  struct alignas(64) Lane {
    std::vector<std::unique_ptr<Palette>> palettes;
    Scratch<double> values;
    Scratch<uint8_t> drawn;
    Scratch<uint8_t*> outs;
    std::vector<Failure> failures;
    Clock::duration spent{};
    bool on_caller = false;
    unsigned ticks = 0;
  };

  template <class Work>
  std::vector<Failure> each_row(const Job& job, Clock::duration& cost_of_row, Work work);
  void poll();
  bool should_stop(Lane& lane);
  int lane_of(int row) const;
  const Row& playable_row(int row) const;
  const CompiledGame& take_stage(Row& row) const;
  void start(Row& row, int64_t index) const;
  void paste(Row& row, std::string_view bytes) const;
  void advance(Lane& lane, int number, const StepArrays& arrays);
  void count_events(Row& row, size_t first) const;
  Palette& refreshed_palette(Lane& lane, Row& row);
  void write(Lane& lane, int number);
  bool stream_pictures(Lane& lane, int number, const Delivery& delivery, Palette*& palette);
  static void write_values(Lane& lane, const Row& row, const Observation& observation,
                           uint8_t* out);

  BatchConfig config_;
  int counters_ = 0;
  std::vector<Row> rows_;
  std::vector<Lane> lanes_;
  std::map<const CompiledGame*, std::weak_ptr<const Stage>> stages_;
  std::vector<std::shared_ptr<const Looks>> looks_;
  Threads threads_;

  // Measured, to tell whether a call is worth waking threads for.
  Clock::duration reset_cost_ = std::chrono::microseconds(20);
  Clock::duration step_cost_ = std::chrono::microseconds(5);
  Clock::duration copy_cost_ = std::chrono::microseconds(5);
  Clock::duration observe_cost_ = std::chrono::microseconds(5);

  const Job* job_ = nullptr;
  Deliveries deliveries_;
  Clock::time_point next_poll_;
  std::atomic<bool> stopping_ = false;
};

}  // namespace engine
