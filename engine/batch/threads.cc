#include "batch/threads.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace engine {
namespace {

using namespace std::chrono_literals;

// Waking a thread takes about as long as this, so a shorter wait is not worth sleeping for.
constexpr auto kSpin = 60us;

template <class Condition>
bool spin_until(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + kSpin;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
  }
  return true;
}

}  // namespace

long process_id() { return getpid(); }

class Threads::Crew {
 public:
  explicit Crew(int lanes) : open_(lanes) {
    try {
      for (int lane = 1; lane < lanes; ++lane) threads_.emplace_back([this, lane] { serve(lane); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): others take its lane.
    }
  }

  ~Crew() {
    stopping_ = true;
    announce();
    for (std::thread& thread : threads_) thread.join();
  }

  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  void run(const std::function<void(int, bool)>& work, const std::function<void()>& while_waiting) {
    work_ = &work;
    unfinished_ = static_cast<int>(open_.size());
    for (std::atomic<bool>& lane : open_) lane = true;
    announce();
    take_lanes(0);
    const auto finished = [&] { return unfinished_ == 0; };
    if (spin_until(finished)) return;
    for (;;) {
      {
        std::unique_lock lock(mutex_);
        if (done_.wait_for(lock, 20ms, finished)) return;
      }
      while_waiting();
    }
  }

 private:
  void announce() {
    {
      const std::scoped_lock lock(mutex_);
      ++round_;
    }
    wake_.notify_all();
  }

  // A thread prefers its own lane, whose worlds are in its cache, then takes any that is left.
  void take_lanes(int own) {
    for (size_t i = 0; i < open_.size(); ++i) {
      const size_t lane = (own + i) % open_.size();
      if (!open_[lane] || !open_[lane].exchange(false)) continue;
      (*work_)(static_cast<int>(lane), own == 0);
      if (--unfinished_ == 0 && own != 0) {
        const std::scoped_lock lock(mutex_);
        done_.notify_one();
      }
    }
  }

  void serve(int lane) {
    for (unsigned seen = 0;;) {
      const auto called = [&] { return round_ != seen; };
      if (!spin_until(called)) {
        std::unique_lock lock(mutex_);
        wake_.wait(lock, called);
      }
      seen = round_;
      if (stopping_) return;
      take_lanes(lane);
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable done_;
  std::atomic<unsigned> round_ = 0;
  std::atomic<int> unfinished_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::atomic<bool>> open_;
  const std::function<void(int, bool)>* work_ = nullptr;
  std::vector<std::thread> threads_;
};

Threads::Threads(int count) : count_(count) {}

Threads::~Threads() { drop_if_forked(); }

// A forked child has the crew's locks but none of its threads, so it can only abandon it.
void Threads::drop_if_forked() {
  if (crew_ && owner_ != process_id()) std::ignore = crew_.release();
}

void Threads::run(const std::function<void(int, bool)>& work,
                  const std::function<void()>& while_waiting) {
  drop_if_forked();
  if (!crew_) {
    crew_ = std::make_unique<Crew>(count_);
    owner_ = process_id();
  }
  crew_->run(work, while_waiting);
}

}  // namespace engine
