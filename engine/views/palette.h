// Draws worlds. A game shows only some hundreds of distinct stacks of sprites, so each is given a
// code and worked out once; a picture is then a gather of codes. One thread uses it at a time.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "grid/world.h"
#include "views/cell_form.h"
#include "views/looks.h"
#include "views/scratch.h"

namespace engine {

// One world's codes, by cell. The last stands for all that is off the map.
struct CellCodes {
  std::vector<uint32_t> codes;
  uint64_t edition = 0;  // Of the palette that made them.
};

class alignas(64) Palette {
 public:
  explicit Palette(std::shared_ptr<const Looks> looks);

  // Brings the codes up to date. Call it before drawing a frame.
  void refresh(const World& world, const Depths& depths, CellCodes& cells);

  // Writes RGB pixels, or each cell in another form if one is given.
  void draw(const World& world, const CellCodes& cells, const View& view,
            const std::shared_ptr<const CellForm>& form, uint8_t* out);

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

  // Finished tiles of one form, or pixels.
  struct Sheet {
    std::shared_ptr<const CellForm> form;
    std::vector<uint32_t> offsets;  // By code plus variant; 0 until it is needed.
    std::map<std::vector<Pose>, uint32_t> known;
    std::vector<uint8_t> bytes;
  };

  void start_over();
  uint32_t stacked(uint32_t below, Pose top);
  uint32_t add_stack(uint32_t below, Pose top);
  void index(uint32_t number);
  void code_marks(const World& world, const Depths& depths, CellCodes& cells);
  Sheet& sheet_for(const std::shared_ptr<const CellForm>& form);
  void gather(const World& world, const CellCodes& cells, const View& view, Sheet& sheet);
  std::vector<Pose> visible_poses(uint32_t key) const;
  uint32_t finish_tile(Sheet& sheet, uint32_t key);

  std::shared_ptr<const Looks> looks_;
  uint32_t variants_;  // Sprite maps times facings. A code is a stack's number times this.
  uint64_t edition_ = 0;
  size_t bytes_ = 0;
  std::vector<Stack> stacks_;
  std::vector<Bucket> buckets_;
  std::vector<Sheet> sheets_;

  // Scratch space.
  Scratch<uint32_t> offsets_;
  Scratch<uint32_t> axes_;
  std::vector<uint64_t> marks_;
};

}  // namespace engine
