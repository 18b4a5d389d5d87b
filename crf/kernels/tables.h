// Numbers by state, with the states in the lanes. A line holds all states, in whole vectors that we call blocks.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>

#include "qlayers/kernels/vectors.h"

namespace crf {

using namespace qlayers;

// [frames, lines, blocks], and not initialised. A table of one frame gives that frame for every t.
template <class Cell>
class Table {
 public:
  Table(Index frames, Index lines, Index blocks)
      : blocks_(blocks),
        frame_stride_(frames > 1 ? lines * blocks : 0),
        size_(frames * lines * blocks),
        cells_(new Cell[size_]) {}

  Cell* operator()(Index t, Index line = 0) const { return cells_.get() + t * frame_stride_ + line * blocks_; }

  // From a cell to the one at the next line of the next frame.
  [[nodiscard]] Index DiagonalStride() const { return frame_stride_ + blocks_; }
  [[nodiscard]] Index size() const { return size_; }

  void Clear() { std::fill_n(cells_.get(), size_, Cell{}); }

 private:
  Index blocks_;
  Index frame_stride_;
  Index size_;
  std::unique_ptr<Cell[]> cells_;  // NOLINT(modernize-avoid-c-arrays): a vector would write zeros first
};

// The compilers let a vector be read and written as its lanes.
inline float* ByState(Floats* line) { return reinterpret_cast<float*>(line); }
inline int32_t* ByState(Ints* line) { return reinterpret_cast<int32_t*>(line); }

}  // namespace crf
