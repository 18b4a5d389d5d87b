// Reads the best path back from the recursion's choices.
#pragma once

#include <algorithm>

#include "crf/kernels/potentials.h"
#include "crf/kernels/recursion.h"
#include "crf/kernels/semirings.h"

namespace crf {

// One row's, by frame.
struct Path {
  int32_t* states;
  bool* starts;
  int32_t* edges;  // by which each segment but the first was entered
};

// The first frame of the best segment that ends at `last` in `state`.
inline Index StartOfSegment(const Potentials& row, const Sweep<Best>& swept, Index last, Index state) {
  Index t = last, slot = ByState(swept.closed_from(t))[state];
  while (slot == row.max_duration) slot = row.max_duration - 1 + ByState(swept.overran_from(--t))[state];
  return t - slot;
}

inline void TraceBack(const Potentials& row, const Sweep<Best>& swept, const Path& path) {
  Index state = swept.last_state[0];
  for (Index end = row.length; end > 0;) {
    const Index first = StartOfSegment(row, swept, end - 1, state);
    std::fill(path.states + first, path.states + end, static_cast<int32_t>(state));
    path.starts[first] = true;
    if (first > 0) {
      path.edges[first] = ByState(swept.entered_from(first))[row.entered_alike ? 0 : state];
      state = row.Source(path.edges[first], state);
    }
    end = first;
  }
}

}  // namespace crf
