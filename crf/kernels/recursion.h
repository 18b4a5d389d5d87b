// The forward pass over one row, in either semiring. recursion.py is the reference, and has the same names.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "crf/kernels/potentials.h"
#include "crf/kernels/semirings.h"
#include "crf/kernels/tables.h"

namespace crf {

// It keeps a few lines for each frame, and no ring: O(TC) in all.
template <class Semiring>
class Sweep {
 public:
  using Note = typename Semiring::Note;

  Sweep(const Potentials& row, Index frames)
      : opened(frames, 1, row.blocks),
        carried(frames, 1, row.blocks),
        closed(frames, 1, row.blocks),
        overrunning(row.overruns ? frames : 1, 1, row.blocks),
        entered_from(frames, 1, row.blocks),
        closed_from(frames, 1, row.blocks),
        overran_from(row.overruns ? frames : 1, 1, row.blocks),
        row_(row),
        rings_(1, row.blocks, row.max_duration + 1) {}

  // The total is the result plus the sum of the row's `offsets`, which are kept apart to keep float32 precise.
  float Run(float* offsets) {
    if (row_.length == 0) return 0;
    bool overflows = row_.HasInfinity();
    for (Index t = 0; t < row_.length; ++t) {
      const Index slots = std::min(t + 1, row_.max_duration + (row_.overruns ? 1 : 0));
      Floats leading = Broadcast(-kInfinity), entering{};
      for (Index block = 0; block < row_.blocks; ++block) {
        if (t == 0) {
          entering = row_.start(0)[block];
        } else if (block == 0 || !row_.entered_alike) {
          entering = Enter(t, block);
        }
        opened(t)[block] = entering + row_.boundary(t)[block];
        leading = Max(leading, Leading(t, block, slots));
      }
      const float offset = MaxOfLanes(leading);
      overflows |= offset == kInfinity;
      offsets[t] = std::isfinite(offset) ? offset : 0;
      for (Index block = 0; block < row_.blocks; ++block) Advance(t, block, slots, offsets[t]);
    }
    const float total = Semiring::Plus(row_.states, [&](Index state) { return Ending(state); }, last_state)[0];
    // A maximum passes over NaN, also over that of inf - inf, and would hide both.
    if (row_.HasNan()) return std::numeric_limits<float>::quiet_NaN();
    return overflows ? kInfinity : total;
  }

  // The score of reaching a block's states at frame t along one of their edges.
  [[nodiscard]] Floats Arriving(Index t, Index edge, Index block) const {
    const float* before = ByState(closed(t - 1));
    if (!row_.is_sparse) return before[edge] + row_.moves(t, edge)[block];
    Floats previous{};
    for (int lane = 0; lane < kLanes; ++lane) previous[lane] = before[row_.sources(0, edge)[block][lane]];
    return previous + row_.moves(t, edge)[block];
  }

  // The score of ending the row in a state, in every lane.
  [[nodiscard]] Floats Ending(Index state) const {
    return Broadcast(ByState(closed(row_.length - 1))[state] + ByState(row_.end(0))[state]);
  }

  Table<Floats> opened;       // the segment that starts at t, with its first frame
  Table<Floats> carried;      // what frame t adds to a segment that runs on into it
  Table<Floats> closed;       // the segments that end at t
  Table<Floats> overrunning;  // the segments that have outlasted K at t
  Table<Note> entered_from, closed_from, overran_from;
  Note last_state{};

 private:
  Floats Enter(Index t, Index block) {
    return Semiring::Plus(row_.edges, [&](Index edge) { return Arriving(t, edge, block); }, entered_from(t)[block]);
  }

  // The best that an open segment has at frame t, or gets by closing there. The ring is still that of t - 1.
  [[nodiscard]] Floats Leading(Index t, Index block, Index slots) const {
    const Floats* ring = rings_(0, block);
    const Floats* closing = row_.closing(t) + block;
    const auto gain = [&, blocks = row_.blocks](Index k) { return Max(closing[k * blocks], Floats{}); };
    const Floats running = Greatest(slots - 1, [&](Index k) { return ring[k] + gain(k + 1); });
    return Max(opened(t)[block] + gain(0), running + row_.continuation(t)[block]) + row_.frame(t)[block];
  }

  // Moves the ring on by frame t, and closes its segments.
  void Advance(Index t, Index block, Index slots, float offset) {
    const Floats frame = row_.frame(t)[block] - offset;
    const Floats step = carried(t)[block] = frame + row_.continuation(t)[block];
    Floats* ring = rings_(0, block);
    for (Index k = slots - 1; k > 0; --k) ring[k] = ring[k - 1] + step;
    ring[0] = opened(t)[block] += frame;

    const Floats* closing = row_.closing(t) + block;
    const auto ending = [&, blocks = row_.blocks](Index k) { return ring[k] + closing[k * blocks]; };
    closed(t)[block] = Semiring::Plus(slots, ending, closed_from(t)[block]);

    const Index last = row_.max_duration - 1;
    if (!row_.overruns || slots <= last) return;
    overrunning(t)[block] = slots > last + 1 ? ring[last + 1] : Broadcast(-kInfinity);
    // A segment is scored when it reaches K. The next frame moves it to the slot after that.
    const auto going_on = [&](Index i) { return ending(last + i); };
    ring[last] = Semiring::Plus(slots - last, going_on, overran_from(t)[block]) + row_.overrun(0)[block];
  }

  const Potentials& row_;
  Table<Floats> rings_;  // for each block, the open segments by how long they have lasted
};

}  // namespace crf
