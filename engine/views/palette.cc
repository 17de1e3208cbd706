#include "views/palette.h"

#include <algorithm>
#include <atomic>

#include "views/copying.h"

namespace engine {
namespace {

enum FixedStack : uint8_t { kEmpty, kOutOfBounds, kOutOfView, kFixedStacks };

// A palette that has grown past this forgets everything.
constexpr size_t kMostBytes = size_t{1} << 28;
constexpr size_t kMostSheets = 16;

Pose pose_of(Sprite sprite, unsigned facing) {
  return static_cast<Pose>(4 * sprite + (facing & 3));
}
uint64_t key_of(uint32_t below, Pose top) { return uint64_t{below} << 16 | top; }
size_t hash_of(uint64_t key) { return (key * 0x9E3779B97F4A7C15ULL) >> 32; }

// Lists how far into the grid each of `count` steps leads, along the one axis that `step` moves on.
void walk_axis(const Game& game, Point from, Point step, int count, uint32_t* offsets) {
  const bool across = step.x != 0;
  const int length = across ? game.width : game.height;
  int at = across ? from.x : from.y;
  for (int i = 0; i < count; ++i, at += step.x + step.y) {
    if (game.torus && (at < 0 || at >= length)) at = (at % length + length) % length;
    offsets[i] = at >= 0 && at < length ? at * (across ? 1 : game.width) : game.cells();
  }
}

}  // namespace

Palette::Palette(std::shared_ptr<const Looks> looks)
    : looks_(std::move(looks)), variants_(static_cast<uint32_t>(4 * looks_->maps.size())) {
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
  bytes_ += variants_ * sizeof(uint32_t);
  if (4 * stacks_.size() > buckets_.size()) {
    buckets_.assign(2 * buckets_.size(), {});
    for (uint32_t earlier = kFixedStacks; earlier < number; ++earlier) index(earlier);
  }
  index(number);
  return number * variants_;
}

void Palette::index(uint32_t number) {
  const uint64_t key = key_of(stacks_[number].below, stacks_[number].top);
  size_t at = hash_of(key);
  while (buckets_[at & (buckets_.size() - 1)].code != 0) ++at;
  buckets_[at & (buckets_.size() - 1)] = {key, number * variants_};
}

void Palette::refresh(const World& world, const Depths& depths, CellCodes& cells) {
  if (bytes_ > kMostBytes) start_over();
  const auto count = static_cast<size_t>(world.game.cells());
  const Span<uint64_t> changed = world.changed_cells();
  if (cells.edition != edition_ || cells.codes.size() != count + 1) {
    cells = {std::vector<uint32_t>(count + 1, kOutOfBounds * variants_), edition_};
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
      cells.codes[cell] = code;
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
    cells.codes[cell] = code;
  }
}

Palette::Sheet& Palette::sheet_for(const std::shared_ptr<const CellForm>& form) {
  auto sheet = std::find_if(sheets_.begin(), sheets_.end(),
                            [&](const Sheet& each) { return each.form == form; });
  if (sheet == sheets_.end()) {
    if (sheets_.size() == kMostSheets) sheets_.pop_back();
    sheet = sheets_.insert(sheets_.end(), {form, {}, {}, std::vector<uint8_t>(2 * kSlack)});
  }
  sheet->offsets.resize(stacks_.size() * variants_);
  return *sheet;
}

void Palette::draw(const World& world, const CellCodes& cells, const View& view,
                   const std::shared_ptr<const CellForm>& form, uint8_t* out) {
  Sheet& sheet = sheet_for(form);
  const size_t count = static_cast<size_t>(view.rows()) * view.columns();
  offsets_.with_room(count);
  gather(world, cells, view, sheet);
  if (form && form->side() == 1) {
    copy_ids(sheet.bytes.data(), offsets_.data(), count, form->cell_bytes(), out);
  } else {
    copy_pixels(sheet.bytes.data(), offsets_.data(), view.rows(), view.columns(),
                form ? form->side() : looks_->size, out);
  }
}

// Finds the finished tile of each of the view's cells.
void Palette::gather(const World& world, const CellCodes& cells, const View& view, Sheet& sheet) {
  const int rows = view.rows();
  const int columns = view.columns();
  const auto outside = static_cast<uint32_t>(world.game.cells());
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
    std::fill_n(down, rows + columns, outside);
  }

  const auto variant = static_cast<uint32_t>(4 * view.map + facing);
  const uint32_t* const codes = cells.codes.data();
  const uint32_t* const finished = sheet.offsets.data() + variant;
  const auto offset_of = [&](uint32_t code) {
    return finished[code] != 0 ? finished[code] : finish_tile(sheet, code + variant);
  };
  uint32_t* offset = offsets_.data();
  for (int row = 0; row < rows; ++row) {
    const uint32_t start = down[row];
    for (int column = 0; column < columns; ++column)
      *offset++ = offset_of(codes[std::min(start + along[column], outside)]);
  }

  if (view.sight == view.frame) return;
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      const int ahead = view.frame.forward - row;
      const int aside = column - view.frame.left;
      if (ahead > view.sight.forward || -ahead > view.sight.backward || aside > view.sight.right ||
          -aside > view.sight.left) {
        offsets_.data()[row * columns + column] = offset_of(kOutOfView * variants_);
      }
    }
  }
}

// Returns a stack's sprites as one variant sees them, from the highest opaque one up.
std::vector<Pose> Palette::visible_poses(uint32_t key) const {
  const uint32_t facing = key % 4;
  std::vector<Pose> from_top;
  if (key / variants_ == kOutOfBounds)
    from_top.assign(looks_->layers, pose_of(Looks::kOutOfBounds, facing));
  if (key / variants_ == kOutOfView)
    from_top.assign(looks_->layers, pose_of(Looks::kOutOfView, kNorth));
  for (uint32_t number = key / variants_; number >= kFixedStacks;
       number = stacks_[number].below / variants_) {
    from_top.push_back(pose_of(stacks_[number].top / 4, stacks_[number].top - facing));
  }
  std::vector<Pose> visible;
  for (const Pose pose : from_top) {
    const Pose shown = pose_of(looks_->maps[key % variants_ / 4][pose / 4], pose);
    const Image& image = looks_->images[shown];
    uint8_t least = 255;
    uint8_t most = 0;
    for (size_t alpha = 3; alpha < image.size(); alpha += 4) {
      least = std::min(least, image[alpha]);
      most = std::max(most, image[alpha]);
    }
    if (most == 0) continue;
    visible.insert(visible.begin(), shown);
    if (least == 255) break;
  }
  return visible;
}

[[gnu::noinline]] uint32_t Palette::finish_tile(Sheet& sheet, uint32_t key) {
  const std::vector<Pose> poses = visible_poses(key);
  if (const auto known = sheet.known.find(poses); known != sheet.known.end())
    return sheet.offsets[key] = known->second;
  std::vector<const Image*> images;
  images.reserve(poses.size());
  for (const Pose pose : poses) images.push_back(&looks_->images[pose]);
  const std::vector<uint8_t> tile =
      sheet.form ? sheet.form->encode(images, looks_->size) : blended(images, looks_->size);
  const auto offset = static_cast<uint32_t>(sheet.bytes.size() - kSlack);
  sheet.bytes.insert(sheet.bytes.begin() + offset, tile.begin(), tile.end());
  bytes_ += tile.size();
  return sheet.offsets[key] = sheet.known[poses] = offset;
}

}  // namespace engine
