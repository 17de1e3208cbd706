#include "batch/deliveries.h"

namespace engine {
namespace {

// A long copy is cheaper than several short ones, until it no longer fits the nearest cache.
constexpr size_t kLongCopy = 16384;

bool follows(const Target& later, const Target& earlier, size_t bytes) {
  if (earlier.first_row == nullptr) return later.first_row == nullptr;
  return later.first_row == earlier.first_row + bytes && later.row_stride == earlier.row_stride;
}

}  // namespace

void Deliveries::plan(const std::vector<Output>& outputs, const std::vector<Target>& sets) {
  size_t set_size = 0;
  for (const Output& output : outputs) set_size += output.parts;
  all_.clear();
  targets_.clear();
  targets_.reserve(sets.size());  // So that the spans stay valid.
  for (size_t index = 0, place = 0; index < outputs.size(); place += outputs[index++].parts) {
    const size_t bytes = outputs[index].part_bytes;
    const auto adjoins = [&](int part) {
      for (size_t at = place + part; at < sets.size(); at += set_size) {
        if (!follows(sets[at], sets[at - 1], bytes)) return false;
      }
      return true;
    };
    for (int first = 0, end = 0, parts = outputs[index].parts; first < parts; first = end) {
      for (++end; end < parts && (end - first) * bytes < kLongCopy && adjoins(end);) ++end;
      const size_t earlier = targets_.size();
      for (size_t at = place + first; at < sets.size(); at += set_size) {
        if (sets[at].first_row != nullptr) targets_.push_back(sets[at]);
      }
      if (targets_.size() == earlier) continue;
      all_.push_back(
          {index, first, end, (end - first) * bytes, std::span(targets_).subspan(earlier)});
    }
  }
}

}  // namespace engine
