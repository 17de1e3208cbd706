// Binomial counts, after Devroye, "Non-Uniform Random Variate Generation" (1986), X.4.3 and X.4.4
// with its errata. The order of the draws is that of dmlab2d's Linux wheel.
#pragma once

#include <cmath>

#include "random/generator.h"

namespace engine {
namespace binomial_parts {

RULE inline double exponential(Generator& random) { return -log(1.0 - random.uniform()); }

RULE inline double log_factorial(double n) {
#if defined(__CUDA_ARCH__) || defined(__APPLE__)
  return lgamma(n + 1);  // NOLINT(concurrency-mt-unsafe)
#else
  int sign = 0;  // Plain lgamma writes a global.
  return lgamma_r(n + 1, &sign);
#endif
}

// Marsaglia's polar method, which makes normal values in pairs.
class Normals {
 public:
  RULE double next(Generator& random) {
    has_spare_ = !has_spare_;
    if (!has_spare_) return spare_;
    for (;;) {
      const double x = 2 * random.uniform() - 1;
      const double y = 2 * random.uniform() - 1;
      const double square = x * x + y * y;
      if (square > 1 || square == 0) continue;
      const double stretch = sqrt(-2 * log(square) / square);
      spare_ = x * stretch;
      return y * stretch;
    }
  }

 private:
  double spare_ = 0;
  bool has_spare_ = false;
};

// Counts the successes whose waiting times fit in `horizon`, which is -log(1 - p).
RULE inline int by_waiting(Generator& random, int trials, double horizon) {
  double waited = 0;
  for (int successes = 0; successes < trials; ++successes) {
    const double uniform = random.uniform();
    const double left = trials - successes;
    // The wait is at least `uniform`, which mostly settles it without a logarithm.
    if (uniform > horizon * left * 1.000001 + 1e-12) return successes;
    waited += -log(1.0 - uniform) / left;
    if (waited > horizon) return successes;
  }
  return trials;
}

// Draws the count's distance from `mode`, for the probability mode / trials, by rejection from
// two half normals with exponential tails.
RULE inline double around_mode(Generator& random, double trials, double mode) {
  constexpr double kQuarterPi = 0.7853981633974483096;
  constexpr double kRootHalfPi = 1.2533141373155002512;
  struct Side {
    double reach;
    double spread;
    RULE double tail_area() const {
      return 2 * (spread * spread) / reach * exp(-reach * reach / (2 * (spread * spread)));
    }
  };
  const double p = mode / trials;
  const double q = 1 - p;
  const double variance = mode * q;
  Side up{round(larger(sqrt(variance * log(32 * mode / (81 * kQuarterPi * q))), 1.0)), 0};
  Side down{round(larger(sqrt(variance * log(32 * trials * q / (kQuarterPi * p))), 1.0)), 0};
  up.spread = sqrt(variance) * (1 + up.reach / (4 * mode));
  down.spread = sqrt(variance) * (1 + down.reach / (4 * trials * q));
  const double lift = 2 * up.reach / mode;
  const double up_body = exp(lift) * up.spread * kRootHalfPi;
  const double bodies = up_body + down.spread * kRootHalfPi;
  const double with_up_tail = bodies + exp(up.reach / (trials * q)) * up.tail_area();
  const double area = with_up_tail + down.tail_area();
  const double log_peak = log_factorial(mode) + log_factorial(trials - mode);

  for (Normals normals;;) {
    const double part = area * random.uniform();
    const bool in_body = part <= bodies;
    const bool upward = part <= (in_body ? up_body : with_up_tail);
    const Side& side = upward ? up : down;
    double distance = 0;
    double log_height = 0;
    if (in_body) {
      const double normal = normals.next(random);
      distance = side.spread * fabs(normal);
      if (distance >= side.reach) continue;
      log_height = -exponential(random) - normal * normal / 2 + (upward ? lift : 0);
    } else {
      const double width = 2 * (side.spread * side.spread);
      distance = side.reach + width * exponential(random) / side.reach;
      log_height = -exponential(random) +
                   side.reach * ((upward ? 1 / (trials - mode) : 0) - distance / width);
    }
    const double offset = floor(upward ? distance : -distance);
    const double count = mode + offset;
    if (count < 0 || count > trials) continue;
    const double log_here = log_factorial(count) + log_factorial(trials - count);
    if (log_height <= log_peak - log_here + offset * log(p / q)) return offset;
  }
}

}  // namespace binomial_parts

// The number of successes among some trials, for a probability strictly between 0 and 1.
class Binomial {
 public:
  Binomial() = default;
  RULE explicit Binomial(double probability)
      : flipped_(probability > 0.5),
        rare_(flipped_ ? 1 - probability : probability),
        horizon_(-log(1 - rare_)) {}

  RULE int draw(Generator& random, int trials) const {
    const int count = trials * rare_ < 8 ? binomial_parts::by_waiting(random, trials, horizon_)
                                         : draw_many(random, trials);
    return flipped_ ? trials - count : count;
  }

 private:
  [[gnu::noinline]] RULE int draw_many(Generator& random, int trials) const {
    const double mode = floor(trials * rare_);
    const double covered = mode / trials;
    const int count = static_cast<int>(mode + binomial_parts::around_mode(random, trials, mode));
    const double rest = -log(1 - (rare_ - covered) / (1 - covered));
    return count + binomial_parts::by_waiting(random, trials - count, rest);
  }

  bool flipped_ = false;
  double rare_ = 0;
  double horizon_ = 0;
};

}  // namespace engine
