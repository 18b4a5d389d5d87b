// Order statistics and their derivative, with one filter in each lane. `qlayers/selection.py` is the reference.

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "qlayers/kernels/handlers.h"
#include "qlayers/kernels/sorting.h"
#include "qlayers/kernels/threads.h"
#include "qlayers/kernels/vectors.h"

namespace qlayers {
namespace {

constexpr int32_t kNanKey = std::numeric_limits<int32_t>::min();
constexpr int32_t kPaddingKey = std::numeric_limits<int32_t>::max();

// Integers in the order of the samples. -0 and 0 get the same.
Ints ToKeys(Floats samples) {
  const Ints magnitude = BitCast<Ints>(samples) & kPaddingKey, sign = BitCast<Ints>(samples) >> 31;
  const Ints keys = (magnitude ^ sign) - sign;
  return magnitude > BitCast<int32_t>(kInfinity) ? Broadcast(kNanKey) : keys;
}

// A buffer of [rows, lines, K], as blocks of neighbouring filters.
template <class Number, class Vector>
class Blocks {
 public:
  template <class Buffer>
  explicit Blocks(const Buffer& buffer)
      : lines(AxisFromEnd(buffer, 2)), filters(AxisFromEnd(buffer, 1)), data_(buffer.typed_data()) {}

  [[nodiscard]] Vector Get(Index row, Index line, Index block) const {
    return Load<Vector>(Start(row, line, block), filters - block * kLanes);
  }
  void Set(Index row, Index line, Index block, Vector vector) const {
    Store(vector, Start(row, line, block), filters - block * kLanes);
  }
  [[nodiscard]] Number* Start(Index row, Index line, Index block) const {
    return data_ + (row * lines + line) * filters + block * kLanes;
  }

  const Index lines;
  const Index filters;

 private:
  Number* data_;
};

using FloatBlocks = Blocks<float, Floats>;
using IntBlocks = Blocks<int32_t, Ints>;

class Samples {
 public:
  Samples(const FloatBuffer& x, const BoolBuffer& valid)
      : steps(AxisFromEnd(x, 2)),
        blocks(PiecesFor(AxisFromEnd(x, 1), kLanes)),
        rows(steps == 0 ? 0 : static_cast<Index>(valid.element_count()) / steps),
        x_(x),
        valid_(valid.typed_data()) {}

  [[nodiscard]] bool IsValid(Index row, Index t) const { return valid_[row * steps + t]; }
  [[nodiscard]] Ints Keys(Index row, Index t, Index block) const {
    return IsValid(row, t) ? ToKeys(x_.Get(row, t, block)) : Broadcast(kPaddingKey);
  }
  // A block's samples lie too far apart for the processor to fetch them ahead by itself.
  void Prefetch(Index row, Index t, Index block) const {
    constexpr Index kStepsAhead = 24;
    __builtin_prefetch(x_.Start(row, std::min(t + kStepsAhead, steps - 1), block));
  }

  const Index steps;
  const Index blocks;
  const Index rows;

 private:
  FloatBlocks x_;
  const bool* valid_;
};

// How many keys of a lane equal the one at `rank`.
int32_t CountTies(const Ints* sorted, Index count, Index rank, int lane) {
  const int32_t key = sorted[rank][lane];
  const Ints* begin = sorted + rank;
  const Ints* end = begin + 1;
  // Most samples have no tie, and need no search.
  if (rank > 0 && begin[-1][lane] == key) {
    begin = std::partition_point(sorted, begin, [&](const Ints& keys) { return keys[lane] < key; });
  }
  if (rank + 1 < count && (*end)[lane] == key) {
    end = std::partition_point(end, sorted + count, [&](const Ints& keys) { return keys[lane] == key; });
  }
  return static_cast<int32_t>(end - begin);
}

// Sorts a block's valid samples into `sorted`, and returns their number.
Index SortValid(const Samples samples, Index row, Index block, Ints* sorted) {
  Index count = 0;
  for (Index t = 0; t < samples.steps; ++t) {
    samples.Prefetch(row, t, block);
    if (samples.IsValid(row, t)) sorted[count++] = samples.Keys(row, t, block);
  }
  const Index padded = PaddedForSort(count);
  std::fill(sorted + count, sorted + padded, Broadcast(kPaddingKey));
  Sort(sorted, sorted + count, padded);
  return count;
}

ffi::Error Select(ffi::ThreadPool pool, FloatBuffer x, BoolBuffer valid, IntBuffer wanted_ranks,
                  ffi::Result<IntBuffer> found_keys, ffi::Result<IntBuffer> found_ties) {
  const Samples samples(x, valid);
  const IntBlocks ranks(wanted_ranks), keys(*found_keys), ties(*found_ties);
  return InParallel(pool, samples.rows * samples.blocks, samples.steps * kLanes, [&](Tasks& tasks) {
    std::vector<Ints> sorted(PaddedForSort(samples.steps));
    tasks.Each([&](Index task) {
      const Index row = task / samples.blocks, block = task % samples.blocks;
      const Index count = SortValid(samples, row, block, sorted.data());
      const Index lanes = std::min<Index>(kLanes, ranks.filters - block * kLanes);
      for (Index r = 0; r < ranks.lines; ++r) {
        const int32_t* wanted = ranks.Start(row, r, block);
        int32_t *key = keys.Start(row, r, block), *tied = ties.Start(row, r, block);
        for (int lane = 0; lane < lanes; ++lane) {
          // A NaN sorts first, and is every result of its filter.
          const Index rank =
              count == 0 || sorted[0][lane] == kNanKey ? 0 : std::clamp<Index>(wanted[lane], 0, count - 1);
          key[lane] = sorted[rank][lane];
          tied[lane] = CountTies(sorted.data(), count, rank, lane);
        }
      }
    });
  });
}

// The forward derivative: for each selected key, the sum of the tangents of the samples that have it.
ffi::Error SumWhereEqual(ffi::ThreadPool pool, FloatBuffer by_sample, FloatBuffer x, BoolBuffer valid,
                         IntBuffer selected_keys, ffi::Result<FloatBuffer> by_rank) {
  const Samples samples(x, valid);
  const IntBlocks selected(selected_keys);
  const FloatBlocks tangents(by_sample), sums(*by_rank);
  return InParallel(pool, samples.rows * samples.blocks, samples.steps * kLanes, [&](Tasks& tasks) {
    std::vector<Ints> keys(samples.steps);
    std::vector<Floats> values(samples.steps);
    tasks.Each([&](Index task) {
      const Index row = task / samples.blocks, block = task % samples.blocks;
      for (Index t = 0; t < samples.steps; ++t) {
        keys[t] = samples.Keys(row, t, block);
        values[t] = tangents.Get(row, t, block);
      }
      for (Index r = 0; r < selected.lines; ++r) {
        const Ints key = selected.Get(row, r, block);
        using Doubles = double __attribute__((vector_size(8 * kLanes)));  // millions of samples may be tied
        Doubles sum{};
        for (Index t = 0; t < samples.steps; ++t) {
          sum += __builtin_convertvector(keys[t] == key ? values[t] : Floats{}, Doubles);
        }
        sums.Set(row, r, block, __builtin_convertvector(sum, Floats));
      }
    });
  });
}

// A selected key, and what each sample that has it gets.
struct Share {
  Ints key;
  Floats gradient;
};

constexpr Index kStepsAtOnce = 5;  // the keys and sums of so many steps fill the registers

std::array<Floats, kStepsAtOnce> SumsOfShares(const std::array<Ints, kStepsAtOnce>& keys, const Share* first,
                                              const Share* end) {
  std::array<Floats, kStepsAtOnce> sums{};
  for (const Share* share = first; share < end; ++share) {
    for (Index i = 0; i < kStepsAtOnce; ++i) {
      sums[i] += BitCast<Floats>((keys[i] == share->key) & BitCast<Ints>(share->gradient));
    }
  }
  return sums;
}

// The backward pass: for each sample, the sum of the shares of the selected keys that it has.
ffi::Error SpreadWhereEqual(ffi::ThreadPool pool, FloatBuffer by_rank, FloatBuffer x, BoolBuffer valid,
                            IntBuffer selected_keys, ffi::Result<FloatBuffer> by_sample) {
  constexpr Index kStepsATask = 64 * kStepsAtOnce;
  const Samples samples(x, valid);
  const IntBlocks selected(selected_keys);
  const FloatBlocks cotangents(by_rank), gradient(*by_sample);
  const Index spans = PiecesFor(samples.steps, kStepsATask), ranks = selected.lines;
  return InParallel(pool, samples.rows * spans, kStepsATask * gradient.filters, [&](Tasks& tasks) {
    std::vector<Share> shares(samples.blocks * ranks);
    tasks.Each([&](Index task) {
      const Index row = task / spans, first = task % spans * kStepsATask;
      for (Index r = 0; r < ranks; ++r) {
        for (Index block = 0; block < samples.blocks; ++block) {
          shares[block * ranks + r] = {selected.Get(row, r, block), cotangents.Get(row, r, block)};
        }
      }
      const Index last = std::min(first + kStepsATask, samples.steps) - 1;
      for (Index t = first; t <= last; t += kStepsAtOnce) {
        for (Index block = 0; block < samples.blocks; ++block) {
          std::array<Ints, kStepsAtOnce> keys;
          for (Index i = 0; i < kStepsAtOnce; ++i) keys[i] = samples.Keys(row, std::min(t + i, last), block);
          const auto sums = SumsOfShares(keys, shares.data() + block * ranks, shares.data() + (block + 1) * ranks);
          for (Index i = 0; i < kStepsAtOnce; ++i) gradient.Set(row, std::min(t + i, last), block, sums[i]);
        }
      }
    });
  });
}

}  // namespace

QLAYERS_HANDLER(select_ranks, Select,
                Arg<FloatBuffer>().Arg<BoolBuffer>().Arg<IntBuffer>().Ret<IntBuffer>().Ret<IntBuffer>());
QLAYERS_HANDLER(sum_where_equal, SumWhereEqual,
                Arg<FloatBuffer>().Arg<FloatBuffer>().Arg<BoolBuffer>().Arg<IntBuffer>().Ret<FloatBuffer>());
QLAYERS_HANDLER(spread_where_equal, SpreadWhereEqual,
                Arg<FloatBuffer>().Arg<FloatBuffer>().Arg<BoolBuffer>().Arg<IntBuffer>().Ret<FloatBuffer>());

}  // namespace qlayers
