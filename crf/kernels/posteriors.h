// The backward pass: how often a segmentation uses each part, in expectation. That is the gradient of log Z.
//
// It goes back by the segments' starts, and rebuilds their scores with the very additions of the forward pass.
// So it needs no ring of any frame, and takes no differences: what is forbidden gets exactly 0.
#pragma once

#include <algorithm>

#include "crf/kernels/potentials.h"
#include "crf/kernels/recursion.h"
#include "crf/kernels/semirings.h"
#include "crf/kernels/tables.h"

namespace crf {

// Sums over frames. Recent ones are added up apart, or a total of a million would round their shares away.
class Counts {
 public:
  static constexpr Index kRecentFrames = 1024;

  Counts(Index lines, Index blocks) : recent(1, lines, blocks), total(1, lines, blocks) {}

  void Clear() {
    recent.Clear();
    total.Clear();
  }

  void Settle() {
    for (Index i = 0; i < total.size(); ++i) total(0)[i] += recent(0)[i];
    recent.Clear();
  }

  Table<Floats> recent, total;
};

class Posteriors {
 public:
  Posteriors(Potentials& row, Sweep<Sum>& swept, const Buffers& wanted)
      : row_(row),
        swept_(swept),
        wanted_(wanted),
        continued_(row.frame),
        begun_(swept.opened),
        closing_(1, 1, row.blocks),
        overrunning_(1, 1, row.blocks),
        segments_(1, row.max_duration, row.blocks),
        moves_(1, 1, row.blocks),
        durations_(row.max_duration, row.blocks),
        transitions_(row.entered_alike ? 0 : row.edges, row.blocks),
        overruns_(1, row.blocks) {}

  // Writes the wanted parts of row `index`. It uses up the row's frame scores and the sweep.
  void Run(Index index) {
    index_ = index;
    for (int part = 0; part < kParts; ++part) {
      const auto each = static_cast<Part>(part);
      if (wanted_.Has(each)) std::fill(wanted_.Line(each, index), wanted_.Line(each, index + 1), 0.F);
    }
    if (row_.length == 0) return;
    for (auto* counts : {&durations_, &transitions_, &overruns_}) counts->Clear();
    for (auto* table : {&closing_, &overrunning_}) table->Clear();

    for (Index state = 0; state < row_.states; ++state) {
      ByState(closing_(0))[state] = swept_.last_state.Share(swept_.Ending(state))[0];
    }
    Write(kEnd, 0, closing_(0));
    for (Index t = row_.length - 1; t >= 0; --t) {
      for (Index block = 0; block < row_.blocks; ++block) {
        Close(t, block);
        Begin(t, block);
      }
      for (Index k = 0; wanted_.Has(kSegment) && k < Durations(t); ++k) {
        Write(kSegment, t * wanted_.sizes.max_duration + k, segments_(0, k));
      }
      if (t > 0) Enter(t);
      if (t % Counts::kRecentFrames == 0) {
        for (auto* counts : {&durations_, &transitions_, &overruns_}) counts->Settle();
      }
      if (t % std::max(Counts::kRecentFrames, 2 * row_.max_duration) == 0) Renormalise(t);
    }
    WriteSums();
  }

 private:
  // How many durations fit a segment that starts at t.
  [[nodiscard]] Index Durations(Index t) const { return std::min(row_.max_duration, row_.length - t); }

  // Scales the notes of frame t by the probability of what they merged. Their shares are then probabilities too.
  void Close(Index t, Index block) {
    Sum::Note& closed = swept_.closed_from(t)[block];
    closed.scale *= closing_(0)[block];
    Floats& overrunning = overrunning_(0)[block];
    if (row_.overruns && t >= row_.max_duration - 1) {
      Sum::Note& overran = swept_.overran_from(t)[block];
      overran.scale *= overrunning;
      const Floats score = swept_.overrunning(t)[block];
      overrunning = closed.Share(score) + overran.Share(score);
      overruns_.recent(0)[block] += overrunning;
    }
    continued_(t)[block] = overrunning;
  }

  // The probability of each segment that starts at t, which counts for each of its frames.
  void Begin(Index t, Index block) {
    if (!Any(swept_.opened(t)[block] != -kInfinity)) {
      for (Index k = 0; wanted_.Has(kSegment) && k < Durations(t); ++k) segments_(0, k)[block] = Floats{};
      begun_(t)[block] = Floats{};
      return;
    }
    const Index count = Durations(t), blocks = row_.blocks, diagonal = row_.closing.DiagonalStride();
    const Floats* closing = row_.closing(t) + block;
    const Floats* carried = swept_.carried(t) + block;
    const Sum::Note* closed = swept_.closed_from(t) + block;
    Floats* segments = segments_(0) + block;

    Floats running = swept_.opened(t)[block], ending = running + closing[0];
    segments[0] = closed[0].Share(ending);
    for (Index k = 1; k < count; ++k) {
      running += carried[k * blocks];
      ending = running + closing[k * diagonal];
      segments[k * blocks] = closed[k * blocks].Share(ending);
    }
    if (row_.overruns && count == row_.max_duration) {
      segments[(count - 1) * blocks] += swept_.overran_from(t + count - 1)[block].Share(ending);
    }

    Floats* durations = durations_.recent(0) + block;
    Floats* continued = continued_(t) + block;
    Floats lasting{};
    for (Index at = (count - 1) * blocks; at > 0; at -= blocks) {
      const Floats segment = segments[at];
      durations[at] += segment;
      lasting += segment;
      continued[at] += lasting;
    }
    durations[0] += segments[0];
    begun_(t)[block] = lasting + segments[0];
  }

  // Hands the probability of the segments that start at t back to those that closed just before.
  void Enter(Index t) {
    Sum::Note* entered = swept_.entered_from(t);
    const Index blocks = row_.entered_alike ? 1 : row_.blocks;
    Floats begun_in_others{};
    for (Index block = blocks; block < row_.blocks; ++block) begun_in_others += begun_(t)[block];
    for (Index block = 0; block < blocks; ++block) entered[block].scale *= begun_(t)[block] + begun_in_others;

    if (row_.is_sparse) closing_.Clear();
    float* closing = ByState(closing_(0));
    Floats* moves = moves_(0);
    for (Index edge = 0; edge < row_.edges; ++edge) {
      if (!row_.is_sparse && ByState(swept_.closed(t - 1))[edge] == -kInfinity) {
        closing[edge] = 0;
        continue;
      }
      Floats leaving{};
      for (Index block = 0; block < blocks; ++block) {
        moves[block] = entered[block].Share(swept_.Arriving(t, edge, block));
        leaving += moves[block];
        if (!row_.entered_alike) transitions_.recent(0, edge)[block] += moves[block];
      }
      Write(kTransitionAt, t * row_.edges + edge, moves);
      if (row_.is_sparse) {
        for (Index state = 0; state < row_.states; ++state) closing[row_.Source(edge, state)] += ByState(moves)[state];
      } else {
        closing[edge] = SumOfLanes(leaving);
      }
    }
  }

  // Every frame has one state. Rounding moves that total a little at each frame, and over a million would add up.
  void Renormalise(Index t) {
    const Index settled = t + row_.max_duration - 1;  // no earlier start adds to this frame
    if (settled >= row_.length) return;
    Floats by_state{};
    for (Index block = 0; block < row_.blocks; ++block) by_state += continued_(settled)[block] + begun_(settled)[block];
    const float total = SumOfLanes(by_state);
    for (Index block = 0; block < row_.blocks && total > 0; ++block) {
      closing_(0)[block] /= total;
      overrunning_(0)[block] /= total;
      for (Index end = t; end < settled; ++end) {
        swept_.closed_from(end)[block].scale /= total;
        if (row_.overruns && end >= row_.max_duration - 1) swept_.overran_from(end)[block].scale /= total;
      }
    }
  }

  void WriteSums() {
    Write(kStart, 0, begun_(0));
    Write(kOverrun, 0, overruns_.total(0));
    for (Index k = 0; k < row_.max_duration; ++k) Write(kDuration, k, durations_.total(0, k));
    for (Index edge = 0; edge < row_.edges && !row_.entered_alike; ++edge) {
      Write(kTransition, edge, transitions_.total(0, edge));
    }
    for (Index t = 0; t < row_.length; ++t) {
      Write(kBoundary, t, begun_(t));
      Write(kContinuation, t, continued_(t));
      for (Index block = 0; block < row_.blocks; ++block) continued_(t)[block] += begun_(t)[block];
      Write(kFrame, t, continued_(t));
    }
  }

  void Write(Part part, Index line, Floats* use) const {
    if (wanted_.Has(part)) std::copy_n(ByState(use), row_.states, wanted_.Line(part, index_, line));
  }

  const Potentials& row_;
  Sweep<Sum>& swept_;
  const Buffers& wanted_;
  Index index_ = 0;
  // Probabilities: that a segment runs on into each frame, and that one starts there.
  // They take the place of tables that the way back has done with.
  Table<Floats>& continued_;
  Table<Floats>& begun_;
  // And for the frame at hand: that a segment ends, that one is past K, of each that starts, and of one edge.
  Table<Floats> closing_, overrunning_, segments_, moves_;
  Counts durations_, transitions_, overruns_;
};

}  // namespace crf
