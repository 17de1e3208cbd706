// Draws worlds. A game shows only some hundreds of distinct stacks of sprites, so each is given a
// code and worked out once; a picture is then a gather of codes. One thread uses it at a time.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "grid/world.h"
#include "views/cell_form.h"
#include "views/looks.h"
#include "views/scratch.h"

namespace engine {

// One world's codes, by cell. One more column and one more row stand for all that is off the map.
struct CellCodes {
  std::vector<uint32_t> codes;
  uint64_t edition = 0;  // Of the palette that made them.
  int width = 0;
};

class alignas(64) Palette {
 public:
  explicit Palette(std::shared_ptr<const Looks> looks);

  // Brings the codes up to date. Call it before drawing a frame.
  void refresh(const World& world, const Depths& depths, CellCodes& cells);

  // Writes RGB pixels, or each cell in another form if one is given.
  void draw(const World& world, const CellCodes& cells, const View& view,
            const std::shared_ptr<const CellForm>& form, uint8_t* out);

  // Writes RGB pixels past the caches, to places that `can_stream_pixels` allows.
  void stream(const World& world, const CellCodes& cells, const View& view,
              std::span<uint8_t* const> outs);

 private:
  // A stack is a smaller stack with one more sprite on top.
  struct Stack {
    uint32_t below = 0;
    Pose top = 0;
  };

  struct Bucket {
    uint64_t key = 0;
    uint32_t code = 0;  // 0 if it is free.
  };

  // Finished tiles of one form, or pixels. An entry is a tile's offset in `bytes`, or the tile
  // itself if it is no longer than an entry.
  struct Sheet {
    std::shared_ptr<const CellForm> form;
    size_t inline_bytes = 0;
    std::vector<std::vector<uint64_t>> entries;  // By variant, then code.
    std::map<std::vector<Pose>, uint64_t> known;
    std::vector<uint8_t> bytes;
  };

  enum class Cover : uint8_t { kNothing, kPart, kAll };

  void start_over();
  uint32_t stacked(uint32_t below, Pose top);
  uint32_t add_stack(uint32_t below, Pose top);
  void index(uint32_t number);
  void code_marks(const World& world, const Depths& depths, CellCodes& cells);
  Sheet& sheet_for(const std::shared_ptr<const CellForm>& form);
  const uint8_t* gather(const World& world, const CellCodes& cells, const View& view, Sheet& sheet);
  std::vector<Pose> visible_poses(uint32_t code, uint32_t variant) const;
  void finish_tile(Sheet& sheet, uint32_t code, uint32_t variant);

  std::shared_ptr<const Looks> looks_;
  std::vector<Cover> covers_;  // By pose.
  uint64_t edition_ = 0;
  size_t bytes_ = 0;
  std::vector<Stack> stacks_;
  std::vector<Bucket> buckets_;
  std::vector<Sheet> sheets_;

  // Scratch space.
  Scratch<uint32_t> gathered_;
  Scratch<uint32_t> axes_;
  Scratch<uint32_t> lines_;
  std::vector<uint64_t> marks_;
};

}  // namespace engine
