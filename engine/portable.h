// What lets the rules compile for a CPU and for CUDA alike.
#pragma once

#include <cstddef>
#include <cstdint>

// Marks code that runs inside a frame: it allocates nothing, throws nothing and reads no string.
#ifdef __CUDACC__
#define RULE __host__ __device__
#else
#define RULE
#endif

namespace engine {

template <class T>
struct Span {
  T* data = nullptr;
  int size = 0;

  RULE T* begin() const { return data; }
  RULE T* end() const { return data + size; }
  RULE T& operator[](int index) const { return data[index]; }
};

template <class T>
RULE void exchange(T& a, T& b) {
  const T kept = a;
  a = b;
  b = kept;
}

// With a NaN these give the second argument, as LuaJIT's do on x86-64.
template <class T>
RULE T smaller(T a, T b) {
  return a < b ? a : b;
}

template <class T>
RULE T larger(T a, T b) {
  return a > b ? a : b;
}

RULE inline int count_bits(uint64_t word) {
#ifdef __CUDA_ARCH__
  return __popcll(word);
#else
  return __builtin_popcountll(word);
#endif
}

RULE inline int lowest_bit(uint64_t word) {
#ifdef __CUDA_ARCH__
  return __ffsll(static_cast<long long>(word)) - 1;
#else
  return __builtin_ctzll(word);
#endif
}

}  // namespace engine
