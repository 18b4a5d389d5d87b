// The CRF's two handlers. Each row is a task, and runs only as far as its length.

#include <algorithm>
#include <numeric>
#include <vector>

#include "crf/kernels/paths.h"
#include "crf/kernels/posteriors.h"
#include "crf/kernels/potentials.h"
#include "crf/kernels/recursion.h"
#include "crf/kernels/semirings.h"
#include "qlayers/kernels/handlers.h"
#include "qlayers/kernels/threads.h"

namespace crf {
namespace {

using PartNumbers = ffi::Span<const int32_t>;

// After the given parts come the `sources` of sparse transitions, if there are any.
Problem ProblemOf(const IntBuffer& lengths, const ffi::RemainingArgs& operands, PartNumbers given, Index frames) {
  Problem problem{{{frames, 1, 0, 0}}, lengths.typed_data(), nullptr, static_cast<Index>(lengths.element_count())};
  Sizes& sizes = problem.sizes;
  for (size_t i = 0; i < given.size(); ++i) {
    const FloatBuffer part = *operands.get<FloatBuffer>(i);
    problem.parts[given[i]] = part.typed_data();
    sizes.edges = sizes.states = AxisFromEnd(part, 1);
    if (given[i] == kSegment || given[i] == kDuration) sizes.max_duration = AxisFromEnd(part, 2);
  }
  if (operands.size() > given.size()) {
    const IntBuffer sources = *operands.get<IntBuffer>(given.size());
    problem.sources = sources.typed_data();
    sizes.edges = AxisFromEnd(sources, 2);
  }
  return problem;
}

Index NumbersARow(const Sizes& sizes) { return sizes.frames * (sizes.max_duration + sizes.edges) * sizes.states; }

// log Z as a value and offsets, and its gradient for the `wanted` parts.
ffi::Error ForwardBackward(ffi::ThreadPool pool, IntBuffer lengths, ffi::RemainingArgs operands,
                           ffi::Result<FloatBuffer> values, ffi::Result<FloatBuffer> offsets,
                           ffi::RemainingRets gradients, PartNumbers given, PartNumbers wanted) {
  const Index frames = AxisFromEnd(*offsets, 1);
  const Problem problem = ProblemOf(lengths, operands, given, frames);
  Buffers use{problem.sizes};
  for (size_t i = 0; i < wanted.size(); ++i) use.parts[wanted[i]] = (*gradients.get<FloatBuffer>(i))->typed_data();

  return InParallel(pool, problem.rows, NumbersARow(problem.sizes), [&](Tasks& tasks) {
    Potentials row(problem);
    Sweep<Sum> swept(row, frames);
    Posteriors posteriors(row, swept, use);
    tasks.Each([&](Index index) {
      row.Read(index);
      float* own_offsets = offsets->typed_data() + index * frames;
      std::fill(own_offsets + row.length, own_offsets + frames, 0.F);
      values->typed_data()[index] = swept.Run(own_offsets);
      if (wanted.size() > 0) posteriors.Run(index);
    });
  });
}

ffi::Error Viterbi(ffi::ThreadPool pool, IntBuffer lengths, ffi::RemainingArgs operands, ffi::Result<IntBuffer> states,
                   ffi::Result<BoolBuffer> starts, ffi::Result<FloatBuffer> scores, ffi::Result<IntBuffer> edges,
                   PartNumbers given) {
  const Index frames = AxisFromEnd(*states, 1);
  const Problem problem = ProblemOf(lengths, operands, given, frames);

  return InParallel(pool, problem.rows, NumbersARow(problem.sizes), [&](Tasks& tasks) {
    Potentials row(problem);
    Sweep<Best> swept(row, frames);
    std::vector<float> offsets(frames);
    tasks.Each([&](Index index) {
      row.Read(index);
      const double value = swept.Run(offsets.data());
      const auto score = static_cast<float>(std::accumulate(offsets.data(), offsets.data() + row.length, value));
      scores->typed_data()[index] = score;

      const Index first = index * frames;
      const Path path{states->typed_data() + first, starts->typed_data() + first, edges->typed_data() + first};
      std::fill_n(path.states, frames, -1);
      std::fill_n(path.starts, frames, false);
      std::fill_n(path.edges, frames, -1);
      if (score > -kInfinity) TraceBack(row, swept, path);
    });
  });
}

}  // namespace

QLAYERS_HANDLER(forward_backward, ForwardBackward,
                Arg<IntBuffer>()
                    .RemainingArgs()
                    .Ret<FloatBuffer>()
                    .Ret<FloatBuffer>()
                    .RemainingRets()
                    .Attr<PartNumbers>("given")
                    .Attr<PartNumbers>("wanted"));
QLAYERS_HANDLER(viterbi, Viterbi,
                Arg<IntBuffer>()
                    .RemainingArgs()
                    .Ret<IntBuffer>()
                    .Ret<BoolBuffer>()
                    .Ret<FloatBuffer>()
                    .Ret<IntBuffer>()
                    .Attr<PartNumbers>("given"));

}  // namespace crf
