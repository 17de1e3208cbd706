// A batch of views, in the form that a linear layer over their cells needs.
//
// A batch shows few distinct cells, and they come in runs. So a view is kept as the places, in
// reading order, at which a run starts or ends. A run adds what its cell would add from its start
// to the view's end, less what it would add from the run's end. The commonest cell is taken to lie
// under all of a view, so its own runs add nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace engine::learning {

// The bytes are (views, rows, lines, columns, line_bytes). A cell has some lines of bytes.
struct Pictures {
  const uint8_t* bytes = nullptr;
  size_t views = 0;
  size_t rows = 0;
  size_t lines = 0;
  size_t columns = 0;
  size_t line_bytes = 0;
};

// Finds codes by their cells' hashes.
class CodeIndex {
 public:
  static constexpr uint32_t kNone = ~uint32_t{0};

  template <class Matches>
  uint32_t find(uint64_t hash, Matches matches) const {
    size_t at = hash >> shift_;
    while (slots_[at] != kNone && !matches(slots_[at])) at = (at + 1) & (slots_.size() - 1);
    return slots_[at];
  }

  size_t size() const { return hashes_.size(); }
  // Returns the next code.
  uint32_t add(uint64_t hash);

 private:
  static constexpr int kFirstBits = 11;

  int shift_ = 64 - kFirstBits;
  std::vector<uint32_t> slots_ = std::vector<uint32_t>(size_t{1} << kFirstBits, kNone);
  std::vector<uint64_t> hashes_;
};

class Views {
 public:
  // A distinct cell, at a place where one of its runs starts or ends.
  struct Edge {
    uint32_t place;
    uint32_t code;
  };

  // Forgets the views, and keeps their memory.
  void clear();
  // All must have one shape. The first ones settle which cell counts as the commonest.
  void add(const Pictures& pictures);

  size_t size() const { return bounds_.size() / 2; }
  size_t places() const { return places_; }
  size_t codes() const { return index_.size(); }
  size_t cell_bytes() const { return cell_bytes_; }
  const uint8_t* cell(size_t code) const {
    return reinterpret_cast<const uint8_t*>(&distinct_[code * words_]);
  }
  uint32_t commonest() const { return commonest_; }
  std::span<const Edge> edges() const { return {edges_.data(), edge_count_}; }
  // Indices of edges.
  std::span<const uint32_t> starts(size_t view) const { return listed(2 * view); }
  std::span<const uint32_t> ends(size_t view) const { return listed(2 * view + 1); }
  // Writes the code at each of a view's places.
  void write_codes(size_t view, int64_t* out) const;

 private:
  template <class Reader>
  void add_with(const Pictures& pictures, Reader reader);
  template <class Reader>
  std::span<const Edge> find_runs(const uint8_t* view, Reader& reader);
  uint32_t add_code(uint64_t hash, const uint8_t* bytes);
  void list_edges(std::span<const Edge> runs);

  std::span<const uint32_t> listed(size_t list) const {
    return {uses_.data() + bounds_[list], uses_.data() + bounds_[list + 1]};
  }

  size_t places_ = 0;
  size_t cell_bytes_ = 0;
  size_t words_ = 0;
  CodeIndex index_;
  std::vector<uint64_t> distinct_;  // Each code's cell, padded with zeros to whole words.
  std::vector<uint32_t> numbers_;   // By code and place: the edge.
  uint32_t commonest_ = 0;
  std::vector<Edge> edges_;
  uint32_t edge_count_ = 0;
  std::vector<uint32_t> uses_;
  std::vector<size_t> bounds_{0};
  std::vector<Edge> runs_;
};

}  // namespace engine::learning
