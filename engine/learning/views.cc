#include "learning/views.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <stdexcept>

namespace engine::learning {
namespace {

constexpr uint64_t kMixer = 0x9E3779B97F4A7C15;
constexpr uint32_t kNone = CodeIndex::kNone;

// Reads a stack of tiles as one or two words. It may look past a view's end, so it has a copy.
template <size_t kWords>
class StackReader {
 public:
  using Cell = std::array<uint64_t, kWords>;

  explicit StackReader(const Pictures& pictures)
      : bytes_(pictures.line_bytes),
        view_(pictures.rows * pictures.columns * bytes_ + sizeof(Cell)) {
    std::memset(mask_.data(), 0xFF, bytes_);
  }

  void open(const uint8_t* view) { std::memcpy(view_.data(), view, view_.size() - sizeof(Cell)); }
  const uint8_t* bytes(size_t place) const { return view_.data() + place * bytes_; }

  Cell cell(size_t place) const {
    Cell words;
    std::memcpy(words.data(), bytes(place), sizeof(Cell));
    for (size_t i = 0; i < kWords; ++i) words[i] &= mask_[i];
    return words;
  }

  // Writes the places at which runs start, and returns how many there are.
  size_t find_changes(std::span<Views::Edge> runs) const {
    const StackReader::Cell mask = mask_;
    const size_t bytes = bytes_;
    const uint8_t* at = view_.data();
    Views::Edge* next = &runs[0] + 1;
    Cell before;
    std::memcpy(before.data(), at, sizeof(Cell));
    const auto places = static_cast<uint32_t>(runs.size());
#pragma GCC unroll 4
    for (uint32_t place = 1; place < places; ++place) {
      Cell words;
      std::memcpy(words.data(), at += bytes, sizeof(Cell));
      uint64_t change = 0;
      for (size_t i = 0; i < kWords; ++i) change |= (words[i] ^ before[i]) & mask[i];
      next->place = place;
      next += change != 0 ? 1 : 0;
      before = words;
    }
    return next - runs.data();
  }

  static uint64_t hash(const Cell& cell) {
    return (kWords == 1 ? cell.front() : cell.front() * kMixer + cell.back()) * kMixer;
  }
  static bool is(const Cell& cell, const uint64_t* known) {
    return ((cell.front() ^ known[0]) | (cell.back() ^ known[kWords - 1])) == 0;
  }

 private:
  size_t bytes_;
  std::vector<uint8_t> view_;
  Cell mask_ = {};
};

// Reads cells of any size, such as squares of pixels, by putting each one's lines side by side.
class SquareReader {
 public:
  using Cell = const uint8_t*;

  explicit SquareReader(const Pictures& pictures)
      : shape_(pictures),
        bytes_(pictures.lines * pictures.line_bytes),
        words_((bytes_ + sizeof(uint64_t) - 1) / sizeof(uint64_t)),
        view_(pictures.rows * pictures.columns * words_) {}

  void open(const uint8_t* view) {
    constexpr size_t kStockLine = 24;  // A size that the compiler knows needs no call.
    shape_.line_bytes == kStockLine ? gather(view, kStockLine) : gather(view, shape_.line_bytes);
  }

  const uint8_t* bytes(size_t place) const {
    return reinterpret_cast<const uint8_t*>(&view_[place * words_]);
  }
  Cell cell(size_t place) const { return bytes(place); }

  size_t find_changes(std::span<Views::Edge> runs) const {
    size_t count = 1;
    for (uint32_t place = 1; place < runs.size(); ++place) {
      if (!is(cell(place), &view_[(place - 1) * words_])) runs[count++].place = place;
    }
    return count;
  }

  uint64_t hash(Cell cell) const {
    uint64_t sum = 0;
    for (size_t i = 0; i < words_; ++i) {
      uint64_t word = 0;
      std::memcpy(&word, cell + i * sizeof(word), sizeof(word));
      word = (word + i) * kMixer;
      sum += word ^ (word >> 29);
    }
    return sum * kMixer;
  }
  bool is(Cell cell, const uint64_t* known) const { return std::memcmp(cell, known, bytes_) == 0; }

 private:
  [[gnu::always_inline]] void gather(const uint8_t* view, size_t line_bytes) {
    const size_t stride = words_ * sizeof(uint64_t);
    auto* const cells = reinterpret_cast<uint8_t*>(view_.data());
    for (size_t line = 0; line < shape_.rows * shape_.lines; ++line) {
      uint8_t* to =
          cells + line / shape_.lines * shape_.columns * stride + line % shape_.lines * line_bytes;
      for (size_t left = shape_.columns; left > 0; --left, view += line_bytes, to += stride)
        std::memcpy(to, view, line_bytes);
    }
  }

  Pictures shape_;
  size_t bytes_;
  size_t words_;
  std::vector<uint64_t> view_;
};

}  // namespace

uint32_t CodeIndex::add(uint64_t hash) {
  hashes_.push_back(hash);
  const auto last = static_cast<uint32_t>(hashes_.size() - 1);
  const bool crowded = 8 * hashes_.size() > slots_.size();
  if (crowded) slots_.assign(size_t{1} << (64 - --shift_), kNone);
  for (uint32_t code = crowded ? 0 : last; code <= last; ++code) {
    size_t at = hashes_[code] >> shift_;
    while (slots_[at] != kNone) at = (at + 1) & (slots_.size() - 1);
    slots_[at] = code;
  }
  return last;
}

void Views::clear() {
  index_ = {};
  distinct_.clear();
  numbers_.clear();
  edge_count_ = 0;
  bounds_.resize(1);
}

void Views::add(const Pictures& pictures) {
  const size_t places = pictures.rows * pictures.columns;
  const size_t bytes = pictures.lines * pictures.line_bytes;
  if (places == 0 || bytes == 0 || (size() > 0 && (places != places_ || bytes != cell_bytes_)))
    throw std::invalid_argument("The views have no cells, or differ in shape.");
  if ((size() + pictures.views) * places >= kNone / 2)
    throw std::invalid_argument("That is too many views for one batch.");
  places_ = places;
  cell_bytes_ = bytes;
  words_ = (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t);
  runs_.resize(places);
  if (pictures.lines > 1 || words_ > 2) return add_with(pictures, SquareReader(pictures));
  words_ == 2 ? add_with(pictures, StackReader<2>(pictures))
              : add_with(pictures, StackReader<1>(pictures));
}

template <class Reader>
void Views::add_with(const Pictures& pictures, Reader reader) {
  constexpr size_t kSample = 32;
  const size_t bytes = places_ * cell_bytes_;
  if (size() == 0 && pictures.views > 0) {
    std::vector<uint32_t> seen;
    for (size_t view = 0; view < pictures.views; view += pictures.views / kSample | 1) {
      const std::span<const Edge> runs = find_runs(pictures.bytes + view * bytes, reader);
      seen.resize(codes());
      for (const Edge& run : runs) ++seen[run.code];
    }
    commonest_ = static_cast<uint32_t>(std::ranges::max_element(seen) - seen.begin());
    std::fill_n(&numbers_[commonest_ * places_], places_, 0);  // They are written, and passed over.
  }
  for (size_t view = 0; view < pictures.views; ++view)
    list_edges(find_runs(pictures.bytes + view * bytes, reader));
}

// Returns where each run starts.
template <class Reader>
std::span<const Views::Edge> Views::find_runs(const uint8_t* view, Reader& reader) {
  reader.open(view);
  const std::span<Edge> runs(runs_.data(), reader.find_changes(runs_));
  const uint64_t* known = distinct_.data();
  const size_t words = words_;
  for (Edge& run : runs) {
    const typename Reader::Cell cell = reader.cell(run.place);
    const uint64_t hash = reader.hash(cell);
    run.code =
        index_.find(hash, [&](uint32_t code) { return reader.is(cell, known + code * words); });
    if (run.code == kNone) [[unlikely]] {
      run.code = add_code(hash, reader.bytes(run.place));
      known = distinct_.data();
    }
  }
  return runs;
}

uint32_t Views::add_code(uint64_t hash, const uint8_t* bytes) {
  distinct_.resize(distinct_.size() + words_);
  std::memcpy(&distinct_[distinct_.size() - words_], bytes, cell_bytes_);
  numbers_.resize(numbers_.size() + places_, kNone);
  return index_.add(hash);
}

void Views::list_edges(std::span<const Edge> runs) {
  const size_t first = bounds_.back();
  if (uses_.size() < first + 2 * runs.size()) uses_.resize(2 * (first + 2 * runs.size()));
  // Copies, since a write through `next` could change any number of the object.
  const size_t places = places_;
  const uint32_t commonest = commonest_;
  uint32_t* const numbers = numbers_.data();
  if (edges_.size() < edge_count_ + 2 * runs.size())
    edges_.resize(2 * (edge_count_ + 2 * runs.size()));
  Edge* const edges = edges_.data();
  uint32_t count = edge_count_;
  uint32_t* next = &uses_[first];
  const auto use = [&](uint32_t place, uint32_t code) __attribute__((always_inline)) {
    const uint32_t number = numbers[code * places + place];
    // No branch: which edges are new cannot be foreseen.
    edges[count] = {place, code};
    const bool is_new = number == kNone;
    *next = numbers[code * places + place] = std::min(number, count);
    count += is_new ? 1 : 0;
    next += code != commonest ? 1 : 0;
  };
  for (const Edge& run : runs) use(run.place, run.code);
  bounds_.push_back(next - uses_.data());
  for (size_t i = 1; i < runs.size(); ++i) use(runs[i].place, runs[i - 1].code);
  edge_count_ = count;
  bounds_.push_back(next - uses_.data());
}

void Views::write_codes(size_t view, int64_t* out) const {
  std::fill_n(out, places_, 0);
  out[0] = commonest_;
  const auto note = [&](const Edge& edge, int64_t sign) {
    out[edge.place] += sign * (int64_t{edge.code} - commonest_);
  };
  for (const uint32_t edge : starts(view)) note(edges_[edge], 1);
  for (const uint32_t edge : ends(view)) note(edges_[edge], -1);
  std::partial_sum(out, out + places_, out);
}

}  // namespace engine::learning
