// The potentials: as XLA holds them, and one row's as the recursion reads them.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "crf/kernels/tables.h"

namespace crf {

// In the order of `PARTS` in native.py.
enum Part : uint8_t {
  kFrame,
  kSegment,
  kBoundary,
  kDuration,
  kTransition,
  kTransitionAt,
  kStart,
  kEnd,
  kContinuation,
  kOverrun,
  kParts
};

struct Sizes {
  Index frames;        // T
  Index max_duration;  // K
  Index states;        // C
  Index edges;         // the predecessors of each state: C, unless transitions are sparse

  [[nodiscard]] Index Blocks() const { return PiecesFor(states, kLanes); }

  // How many lines of C numbers a part has in each row.
  [[nodiscard]] Index Lines(Part part) const {
    const std::array<Index, kParts> lines = {
        frames, frames * max_duration, frames, max_duration, edges, frames * edges, 1, 1, frames, 1};
    return lines[part];
  }
};

// The parts of every row, or their gradients. One that is left out is null.
struct Buffers {
  Sizes sizes;
  std::array<float*, kParts> parts{};

  [[nodiscard]] bool Has(Part part) const { return parts[part] != nullptr; }
  [[nodiscard]] float* Line(Part part, Index row, Index line = 0) const {
    return parts[part] + (row * sizes.Lines(part) + line) * sizes.states;
  }
};

struct Problem : Buffers {
  const int32_t* lengths = nullptr;
  const int32_t* sources = nullptr;  // [rows, edges, C], if transitions are sparse
  Index rows = 0;
};

// One row at a time. Padding and other unused scores are never read, since they may hold NaN.
class Potentials {
 public:
  explicit Potentials(const Problem& problem)
      : states(problem.sizes.states),
        blocks(problem.sizes.Blocks()),
        edges(problem.sizes.edges),
        max_duration(std::min(problem.sizes.max_duration, problem.sizes.frames)),
        overruns(problem.Has(kOverrun)),
        is_sparse(problem.sources != nullptr),
        entered_alike(!is_sparse && !problem.Has(kTransition) && !problem.Has(kTransitionAt)),
        frame(problem.sizes.frames, 1, blocks),
        boundary(FramesOf(problem, kBoundary), 1, blocks),
        continuation(FramesOf(problem, kContinuation), 1, blocks),
        closing(FramesOf(problem, kSegment), max_duration + 1, blocks),
        moves(FramesOf(problem, kTransitionAt), edges, entered_alike ? 1 : blocks),
        start(1, 1, blocks),
        end(1, 1, blocks),
        overrun(1, 1, blocks),
        sources(1, is_sparse ? edges : 0, blocks),
        problem_(problem) {
    for (auto* table : {&boundary, &continuation, &closing, &moves, &start, &end, &overrun}) table->Clear();
    sources.Clear();
    for (int lane = 0; lane < kLanes; ++lane) in_last_block_[lane] = (blocks - 1) * kLanes + lane < states ? -1 : 0;
  }

  void Read(Index row) {
    row_ = row;
    nans_ = infinities_ = Ints{};
    length = std::clamp<Index>(problem_.lengths[row], 0, problem_.sizes.frames);
    if (length == 0) return;
    Copy(kStart, 0, start(0));
    Copy(kEnd, 0, end(0));
    Copy(kOverrun, 0, overrun(0));
    for (Index t = 0; t < length; ++t) {
      Copy(kFrame, t, frame(t));
      // This keeps every path out of the lanes past the last state.
      frame(t)[blocks - 1] = in_last_block_ ? frame(t)[blocks - 1] : Broadcast(-kInfinity);
    }
    for (Index t = 0; t < length && problem_.Has(kBoundary); ++t) Copy(kBoundary, t, boundary(t));
    for (Index t = 1; t < length && problem_.Has(kContinuation); ++t) Copy(kContinuation, t, continuation(t));
    ReadClosing();
    if (!entered_alike) ReadMoves();
  }

  [[nodiscard]] bool HasNan() const { return Any(nans_); }
  [[nodiscard]] bool HasInfinity() const { return Any(infinities_); }  // of the positive kind

  // The state from which `edge` leads to `state`.
  [[nodiscard]] Index Source(Index edge, Index state) const {
    return is_sparse ? ByState(sources(0, edge))[state] : edge;
  }

  const Index states, blocks, edges, max_duration;
  const bool overruns, is_sparse, entered_alike;
  Index length = 0;
  Table<Floats> frame, boundary, continuation;
  Table<Floats> closing;  // duration + segment, at [last frame, duration - 1]. Line K, for overrunning, is 0.
  Table<Floats> moves;    // transition + transition_at, at [t, edge]
  Table<Floats> start, end, overrun;
  Table<Ints> sources;

 private:
  static Index FramesOf(const Problem& problem, Part part) { return problem.Has(part) ? problem.sizes.frames : 1; }

  void ReadClosing() {
    const bool by_frame = problem_.Has(kSegment);
    for (Index t = 0; t < (by_frame ? length : 1); ++t) {
      for (Index k = 0; k < std::min(max_duration, by_frame ? t + 1 : length); ++k) {
        CopySum(kDuration, k, kSegment, (t - k) * problem_.sizes.max_duration + k, closing(t, k));
      }
    }
  }

  void ReadMoves() {
    for (Index t = 1; t < (problem_.Has(kTransitionAt) ? length : std::min<Index>(length, 2)); ++t) {
      for (Index edge = 0; edge < edges; ++edge) {
        CopySum(kTransition, edge, kTransitionAt, t * edges + edge, moves(t, edge));
      }
    }
    for (Index edge = 0; edge < edges && is_sparse; ++edge) {
      const int32_t* given = problem_.sources + (row_ * edges + edge) * states;
      for (Index state = 0; state < states; ++state) {
        ByState(sources(0, edge))[state] = static_cast<int32_t>(std::clamp<Index>(given[state], 0, states - 1));
      }
    }
  }

  void Copy(Part part, Index line, Floats* to) {
    for (Index block = 0; block < blocks; ++block) to[block] = Block(part, line, block);
  }

  void CopySum(Part part, Index line, Part other, Index other_line, Floats* to) {
    for (Index block = 0; block < blocks; ++block)
      to[block] = Block(part, line, block) + Block(other, other_line, block);
  }

  // A whole vector is quicker to load than a part of one, so it reads on into the next line, and drops that.
  Floats Block(Part part, Index line, Index block) {
    if (!problem_.Has(part)) return Floats{};
    const float* from = problem_.Line(part, row_, line) + block * kLanes;
    auto scores = Load<Floats>(from, problem_.Line(part, problem_.rows) - from);
    if (block == blocks - 1) scores = in_last_block_ ? scores : Floats{};
    nans_ |= ~(scores <= kInfinity);
    infinities_ |= scores == kInfinity;
    return scores;
  }

  const Problem& problem_;
  Index row_ = 0;
  Ints in_last_block_{};
  Ints nans_{}, infinities_{};
};

}  // namespace crf
