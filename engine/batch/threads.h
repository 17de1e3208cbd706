// Threads that share out a few large pieces of work with their caller.
#pragma once

#include <functional>
#include <memory>

namespace engine {

class Threads {
 public:
  // `count` includes the caller. The others start when first needed, and again after a fork.
  explicit Threads(int count);
  ~Threads();
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;

  // Calls `work(lane, on_caller)` once for each of `count` lanes, and returns when all are done.
  // It must not throw. While the caller waits, it calls `while_waiting` now and then.
  void run(const std::function<void(int, bool)>& work, const std::function<void()>& while_waiting);

 private:
  class Crew;

  void drop_if_forked();

  int count_;
  long owner_ = 0;  // The process in which the crew's threads exist.
  std::unique_ptr<Crew> crew_;
};

long process_id();

}  // namespace engine
