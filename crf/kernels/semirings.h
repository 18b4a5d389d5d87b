// What it means to add up paths, as in semirings.py. `Plus` merges `count` alternatives, whose scores
// `score(i)` gives, and leaves a note from which the way back tells what each of them contributed.
#pragma once

#include "crf/kernels/tables.h"

namespace crf {

// The greatest of some scores. Two chains run side by side, since a maximum takes several cycles.
template <class Score>
[[gnu::always_inline]] inline Floats Greatest(Index count, Score score) {
  Floats even = Broadcast(-kInfinity), odd = even;
  for (Index i = 0; i + 1 < count; i += 2) {
    even = Max(even, score(i));
    odd = Max(odd, score(i + 1));
  }
  if (count % 2 != 0) even = Max(even, score(count - 1));
  return Max(even, odd);
}

// The log of the summed weight of all paths.
struct Sum {
  struct Note {
    Floats shift;
    Floats scale;

    // An alternative's share of the weight.
    [[nodiscard]] Floats Share(Floats score) const { return Exp(score - shift) * scale; }
  };

  template <class Score>
  [[gnu::always_inline]] static Floats Plus(Index count, Score score, Note& note) {
    const Floats greatest = Greatest(count, score);
    if (!Any(greatest != -kInfinity)) {  // usual where labels are pinned
      note = {Floats{}, Floats{}};
      return greatest;
    }
    const Floats shift = greatest == -kInfinity ? Floats{} : greatest;
    if (count == 1) {  // as in a chain
      note = {shift, Broadcast(1.F)};
      return greatest;
    }
    Floats total{};
    for (Index i = 0; i < count; ++i) total += Exp(score(i) - shift);
    note = {shift, total == 0 ? Floats{} : 1 / total};
    return total >= 1 ? Log(total) + shift : total - kInfinity;  // a total of 0 gives -inf, and NaN stays NaN
  }
};

// The score of the best path. Of equal alternatives, the first wins.
struct Best {
  using Note = Ints;

  template <class Score>
  [[gnu::always_inline]] static Floats Plus(Index count, Score score, Note& note) {
    Floats best = score(0);
    Ints chosen{}, index{};
    for (Index i = 1; i < count; ++i) {
      const Floats next = score(i);
      index += 1;
      chosen = Max(chosen, (next > best) & index);
      best = Max(next, best);
    }
    note = chosen;
    return best;
  }
};

}  // namespace crf
