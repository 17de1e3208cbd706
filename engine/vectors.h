// Which vector instructions this process uses.
#pragma once

#include <cstdlib>
#include <string_view>

#ifdef __x86_64__
#define WIDE_VECTORS __attribute__((target("avx2")))
#else
#define WIDE_VECTORS  // Every 64-bit Arm has NEON, so the compiler needs no leave to use it.
#endif

namespace engine {

// Returns "avx2", "neon" or "portable". TORCHRL_ENVS_VECTORS=portable forces the last.
inline std::string_view vector_instructions() {
  static const std::string_view chosen = []() -> std::string_view {
    const char* asked = std::getenv("TORCHRL_ENVS_VECTORS");  // NOLINT(concurrency-mt-unsafe)
    if (asked != nullptr && std::string_view(asked) == "portable") return "portable";
#if defined(__x86_64__)
    return __builtin_cpu_supports("avx2") ? "avx2" : "portable";
#elif defined(__aarch64__)
    return "neon";
#else
    return "portable";
#endif
  }();
  return chosen;
}

inline bool has_wide_vectors() {
  static const bool wide = vector_instructions() != "portable";
  return wide;
}

}  // namespace engine
