// Arithmetic on vectors. A file includes it inside an unnamed namespace, once it has defined:
//   Floats, Ints     vectors of one length
//   splat(x)         a vector of one number
//   fused(a, b, c)   a * b + c

constexpr size_t kLanes = sizeof(Floats) / sizeof(float);

// Lanes beyond `count` are zero.
[[gnu::always_inline]] inline Floats load(const float* from, size_t count = kLanes) {
  Floats values = {};
  if (count >= kLanes) {
    std::memcpy(&values, from, sizeof(values));
    return values;
  }
  Floats some = {};
  std::memcpy(&some, from, count * sizeof(float));
  return some;
}

[[gnu::always_inline]] inline void store(Floats values, float* to, size_t count = kLanes) {
  if (count >= kLanes) {
    std::memcpy(to, &values, sizeof(values));
  } else {
    const Floats some = values;
    std::memcpy(to, &some, count * sizeof(float));
  }
}

[[gnu::always_inline]] inline Floats rectified(Floats x) { return x <= 0.0F ? Floats{} : x; }

// e^x - 1, with x cut off where neither a sigmoid nor tanh can tell.
[[gnu::always_inline]] inline Floats exp_less_one(Floats x) {
  constexpr float kLimit = 40;
  constexpr float kRounder = 0x1.8p23F;  // A sum with it holds a whole number in its lowest bits.
  x = x < -kLimit ? splat(-kLimit) : x;
  x = x > kLimit ? splat(kLimit) : x;
  const Floats rounded = fused(x, splat(0x1.715476p0F), splat(kRounder));
  const Floats twos = rounded - kRounder;
  // What is left of x is within half of ln 2, which is taken off in two parts.
  const Floats rest = fused(twos, splat(0x1.05c61p-29F), fused(twos, splat(-0x1.62e43p-1F), x));
  Floats series = splat(1.0F / 5040);
  series = fused(series, rest, splat(1.0F / 720));
  series = fused(series, rest, splat(1.0F / 120));
  series = fused(series, rest, splat(1.0F / 24));
  series = fused(series, rest, splat(1.0F / 6));
  series = fused(series, rest, splat(1.0F / 2));
  series = fused(series, rest * rest, rest);
  const auto power = reinterpret_cast<Floats>((reinterpret_cast<Ints>(rounded) + 127) << 23);
  return fused(series, power, power - 1.0F);
}

[[gnu::always_inline]] inline Floats sigmoid(Floats x) { return 1.0F / (2.0F + exp_less_one(-x)); }

[[gnu::always_inline]] inline Floats hyperbolic_tangent(Floats x) {
  const Floats grown = exp_less_one(x + x);
  return grown / (grown + 2.0F);
}
