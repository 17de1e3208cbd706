#include "views/palette.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "views/copying.h"

namespace engine {
namespace {

enum FixedStack : uint8_t { kEmpty, kOutOfBounds, kOutOfView, kFixedStacks };

// A palette that has grown past this forgets everything.
constexpr size_t kMostBytes = size_t{1} << 28;
constexpr size_t kMostSheets = 16;
constexpr uint64_t kUnfinished = ~uint64_t{0};

Pose pose_of(Sprite sprite, unsigned facing) {
  return static_cast<Pose>(4 * sprite + (facing & 3));
}
uint64_t key_of(uint32_t below, Pose top) { return uint64_t{below} << 16 | top; }
size_t hash_of(uint64_t key) { return (key * 0x9E3779B97F4A7C15ULL) >> 32; }

size_t place_of(const Game& game, uint32_t cell) {
  return cell + cell / static_cast<uint32_t>(game.width);
}

// Lists how far into the codes each of `count` steps leads, along the one axis that `step` moves
// on.
[[gnu::always_inline]] inline void walk_axis(const Game& game, Point from, Point step, int count,
                                             uint32_t* offsets) {
  const bool across = step.x != 0;
  const int length = across ? game.width : game.height;
  const unsigned stride = across ? 1 : game.width + 1;
  const int first = across ? from.x : from.y;
  const int sign = step.x + step.y;
  if (!game.torus) {
    for (int i = 0; i < count; ++i)
      offsets[i] = std::min<unsigned>(first + i * sign, length) * stride;
    return;
  }
  for (int i = 0, at = (first % length + length) % length; i < count; ++i) {
    offsets[i] = at * stride;
    at += sign;
    at = at < 0 ? length - 1 : at * static_cast<int>(at < length);
  }
}

struct Lookup {
  const uint32_t* codes;
  const uint64_t* entries;
  const uint32_t* down;
  const uint32_t* along;
  int rows;
  int columns;
};

// Writes the first `width` bytes of each cell's entry, and some spare ones after the last. Returns
// the entries' union, so that the loop needs no branch.
template <int kFixedColumns>
uint64_t look_up(const Lookup view, size_t width, uint8_t* out) {
  const int columns = kFixedColumns != 0 ? kFixedColumns : view.columns;
  uint64_t all = 0;
  for (int row = 0; row < view.rows; ++row) {
    const uint32_t* const line = view.codes + view.down[row];
#pragma GCC unroll 11
    for (int column = 0; column < columns; ++column, out += width) {
      const uint64_t entry = view.entries[line[view.along[column]]];
      std::memcpy(out, &entry, sizeof(entry));
      all |= entry;
    }
  }
  return all;
}

}  // namespace

Palette::Palette(std::shared_ptr<const Looks> looks) : looks_(std::move(looks)) {
  for (const Image& image : looks_->images) {
    uint8_t least = 255;
    uint8_t most = 0;
    for (size_t alpha = 3; alpha < image.size(); alpha += 4) {
      least = std::min(least, image[alpha]);
      most = std::max(most, image[alpha]);
    }
    const Cover some = least == 255 ? Cover::kAll : Cover::kPart;
    covers_.push_back(most == 0 ? Cover::kNothing : some);
  }
  start_over();
}

void Palette::start_over() {
  static std::atomic<uint64_t> editions = 0;
  edition_ = ++editions;
  bytes_ = 0;
  stacks_.assign(kFixedStacks, {});
  buckets_.assign(256, {});
  sheets_.clear();
}

inline uint32_t Palette::stacked(uint32_t below, Pose top) {
  const uint64_t key = key_of(below, top);
  for (size_t at = hash_of(key);; ++at) {
    const Bucket& bucket = buckets_[at & (buckets_.size() - 1)];
    if (bucket.code == 0) return add_stack(below, top);
    if (bucket.key == key) return bucket.code;
  }
}

uint32_t Palette::add_stack(uint32_t below, Pose top) {
  const auto number = static_cast<uint32_t>(stacks_.size());
  stacks_.push_back({below, top});
  bytes_ += 4 * looks_->maps.size() * sizeof(uint64_t);
  if (4 * stacks_.size() > buckets_.size()) {
    buckets_.assign(2 * buckets_.size(), {});
    for (uint32_t earlier = kFixedStacks; earlier < number; ++earlier) index(earlier);
  }
  index(number);
  return number;
}

void Palette::index(uint32_t number) {
  const uint64_t key = key_of(stacks_[number].below, stacks_[number].top);
  size_t at = hash_of(key);
  while (buckets_[at & (buckets_.size() - 1)].code != 0) ++at;
  buckets_[at & (buckets_.size() - 1)] = {key, number};
}

void Palette::refresh(const World& world, const Depths& depths, CellCodes& cells) {
  if (bytes_ > kMostBytes) start_over();
  const Game& game = world.game;
  const auto count = static_cast<size_t>(game.cells());
  const size_t places = count + game.width + game.height + 1;
  const Span<uint64_t> changed = world.changed_cells();
  if (cells.edition != edition_ || cells.codes.size() != places || cells.width != game.width) {
    cells = {std::vector<uint32_t>(places, kOutOfBounds), edition_, game.width};
    std::fill(changed.begin(), changed.end(), ~uint64_t{0});
  }
  bool any = false;
  for (int word = 0; word < changed.size; ++word) {
    for (uint64_t bits = changed[word]; bits != 0; bits &= bits - 1) {
      const size_t cell = 64 * word + lowest_bit(bits);
      if (cell >= count) break;
      const Span<Piece> column = world.column(static_cast<Cell>(cell));
      uint32_t code = kEmpty;
      for (int layer = 0; layer < depths.drawn_layers; ++layer) {
        if (column[layer] == kNoPiece) continue;
        const Sprite sprite = world.info(column[layer]).sprite;
        if (sprite != kNoSprite) code = stacked(code, pose_of(sprite, world.facing(column[layer])));
      }
      cells.codes[place_of(game, cell)] = code;
      any = true;
    }
    changed[word] = 0;
  }
  if (any && world.marks().size > 0) code_marks(world, depths, cells);
}

// A beam hides whatever is on its own layer, an earlier beam included.
void Palette::code_marks(const World& world, const Depths& depths, CellCodes& cells) {
  constexpr int kCellShift = 48;
  constexpr int kDepthShift = 32;
  marks_.clear();
  for (uint64_t number = 0; const Mark& mark : world.marks()) {
    const int depth = depths.of_hit[mark.hit].depth;
    if (depth != kHidden)
      marks_.push_back(uint64_t{mark.cell} << kCellShift |
                       static_cast<uint64_t>(depth) << kDepthShift | number);
    ++number;
  }
  std::sort(marks_.begin(), marks_.end());
  marks_.push_back(~uint64_t{0});

  for (const uint64_t* next = marks_.data(); next != &marks_.back();) {
    const auto cell = static_cast<Cell>(*next >> kCellShift);
    const Span<Piece> column = world.column(cell);
    uint32_t code = kEmpty;
    int layer = 0;
    const auto stack_pieces_below = [&](int depth) {
      for (; layer < depths.drawn_layers && depths.of_layer[layer] <= depth; ++layer) {
        const Piece piece = column[layer];
        if (piece == kNoPiece || depths.of_layer[layer] == depth ||
            world.info(piece).sprite == kNoSprite)
          continue;
        code = stacked(code, pose_of(world.info(piece).sprite, world.facing(piece)));
      }
    };
    for (; *next >> kCellShift == cell; ++next) {
      if (next[1] >> kDepthShift == next[0] >> kDepthShift) continue;
      const Mark& mark = world.marks()[static_cast<int>(*next & UINT32_MAX)];
      stack_pieces_below(depths.of_hit[mark.hit].depth);
      code = stacked(code, pose_of(depths.of_hit[mark.hit].sprite, mark.facing));
    }
    stack_pieces_below(limit::kLayers);
    cells.codes[place_of(world.game, cell)] = code;
  }
}

Palette::Sheet& Palette::sheet_for(const std::shared_ptr<const CellForm>& form) {
  for (Sheet& sheet : sheets_) {
    if (sheet.form == form) return sheet;
  }
  if (sheets_.size() == kMostSheets) sheets_.pop_back();
  const bool fits = form && form->side() == 1 && form->cell_bytes() <= sizeof(uint64_t);
  Sheet& sheet = sheets_.emplace_back();
  sheet.form = form;
  sheet.inline_bytes = fits ? form->cell_bytes() : 0;
  sheet.entries.resize(4 * looks_->maps.size());
  sheet.bytes.resize(2 * kSlack);
  return sheet;
}

void Palette::draw(const World& world, const CellCodes& cells, const View& view,
                   const std::shared_ptr<const CellForm>& form, uint8_t* out) {
  Sheet& sheet = sheet_for(form);
  const size_t count = static_cast<size_t>(view.rows()) * view.columns();
  const uint8_t* const gathered = gather(world, cells, view, sheet);
  if (sheet.inline_bytes > 0) {
    std::memcpy(out, gathered, count * sheet.inline_bytes);
  } else if (form && form->side() == 1) {
    copy_ids(sheet.bytes.data(), gathered_.data(), count, form->cell_bytes(), out);
  } else {
    copy_pixels(sheet.bytes.data(), gathered_.data(), view.rows(), view.columns(),
                form ? form->side() : looks_->size, out);
  }
}

void Palette::stream(const World& world, const CellCodes& cells, const View& view,
                     std::span<uint8_t* const> outs) {
  Sheet& sheet = sheet_for(nullptr);
  gather(world, cells, view, sheet);
  stream_pixels(sheet.bytes.data(), gathered_.data(), view.rows(), view.columns(),
                lines_.with_room(size_t{8} * view.columns()), outs);
}

// Lists the view's tiles if they are inline, and else their offsets.
const uint8_t* Palette::gather(const World& world, const CellCodes& cells, const View& view,
                               Sheet& sheet) {
  const int rows = view.rows();
  const int columns = view.columns();
  Point eye;
  int facing = kNorth;
  if (view.follows != kNoPiece) eye = world.position(view.follows);
  const bool sees = view.follows == kNoPiece ||
                    (world.piece(view.follows).layer != kNoLayer && eye.x >= 0 && eye.y >= 0);
  uint32_t* const down = axes_.with_room(rows + columns);
  uint32_t* const along = down + rows;
  if (sees) {
    if (view.follows != kNoPiece) facing = world.facing(view.follows);
    const Point corner =
        eye + toward(facing) * view.frame.forward - toward(facing + 1) * view.frame.left;
    walk_axis(world.game, corner, toward(facing + 2), rows, down);
    walk_axis(world.game, corner, toward(facing + 1), columns, along);
  } else {
    std::fill_n(down, rows, 0);
    std::fill_n(along, columns, world.game.width);
  }

  const auto variant = static_cast<uint32_t>(4 * view.map + facing);
  std::vector<uint64_t>& entries = sheet.entries[variant];
  if (entries.size() < stacks_.size()) entries.resize(stacks_.size(), kUnfinished);
  const size_t width = sheet.inline_bytes > 0 ? sheet.inline_bytes : sizeof(uint32_t);
  auto* const out = reinterpret_cast<uint8_t*>(gathered_.with_room(size_t{2} * rows * columns));
  const Lookup lookup{cells.codes.data(), entries.data(), down, along, rows, columns};
  const auto look = columns == 11 ? look_up<11> : look_up<0>;
  if (look(lookup, width, out) == kUnfinished) {
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < columns; ++column)
        finish_tile(sheet, cells.codes[down[row] + along[column]], variant);
    }
    look(lookup, width, out);
  }

  if (view.sight == view.frame) return out;
  finish_tile(sheet, kOutOfView, variant);
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      const int ahead = view.frame.forward - row;
      const int aside = column - view.frame.left;
      if (ahead > view.sight.forward || -ahead > view.sight.backward || aside > view.sight.right ||
          -aside > view.sight.left) {
        std::memcpy(out + (row * columns + column) * width, &entries[kOutOfView], width);
      }
    }
  }
  return out;
}

// Returns a stack's sprites as one variant, a sprite map and a facing, sees them: from the highest
// opaque one up.
std::vector<Pose> Palette::visible_poses(uint32_t code, uint32_t variant) const {
  const uint32_t facing = variant % 4;
  std::vector<Pose> from_top;
  if (code == kOutOfBounds) from_top.assign(looks_->layers, pose_of(Looks::kOutOfBounds, facing));
  if (code == kOutOfView) from_top.assign(looks_->layers, pose_of(Looks::kOutOfView, kNorth));
  for (; code >= kFixedStacks; code = stacks_[code].below)
    from_top.push_back(pose_of(stacks_[code].top / 4, stacks_[code].top - facing));
  std::vector<Pose> visible;
  for (const Pose pose : from_top) {
    const Pose shown = pose_of(looks_->maps[variant / 4][pose / 4], pose);
    if (covers_[shown] == Cover::kNothing) continue;
    visible.insert(visible.begin(), shown);
    if (covers_[shown] == Cover::kAll) break;
  }
  return visible;
}

void Palette::finish_tile(Sheet& sheet, uint32_t code, uint32_t variant) {
  uint64_t& entry = sheet.entries[variant][code];
  if (entry != kUnfinished) return;
  const std::vector<Pose> poses = visible_poses(code, variant);
  if (const auto known = sheet.known.find(poses); known != sheet.known.end()) {
    entry = known->second;
    return;
  }
  std::vector<const Image*> images;
  images.reserve(poses.size());
  for (const Pose pose : poses) images.push_back(&looks_->images[pose]);
  const std::vector<uint8_t> tile =
      sheet.form ? sheet.form->encode(images, looks_->size) : blended(images, looks_->size);
  if (sheet.inline_bytes > 0) {
    entry = 0;
    std::memcpy(&entry, tile.data(), sheet.inline_bytes);
  } else {
    entry = sheet.bytes.size() - kSlack;
    sheet.bytes.insert(sheet.bytes.end() - kSlack, tile.begin(), tile.end());
  }
  bytes_ += tile.size();
  sheet.known[poses] = entry;
}

}  // namespace engine
