#include "random/generator.h"

#include "vectors.h"

namespace engine {
namespace {

using FourWords = uint64_t __attribute__((vector_size(32)));

WIDE_VECTORS void make_wide_block(Generator& generator) { generator.make_block<FourWords>(); }

}  // namespace

void Generator::refill_on_host() {
  if (has_wide_vectors()) {
    make_wide_block(*this);
  } else {
    make_block<uint64_t>();
  }
}

}  // namespace engine
