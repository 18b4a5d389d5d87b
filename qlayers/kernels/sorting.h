// A bitonic network, which sorts every lane of an array of vectors by itself.
//
// Each merge begins by meeting every place with its mirror image, so all exchanges send the smaller key down.
// Padding of the greatest key therefore never moves, and blocks that hold only padding are skipped.
#pragma once

#include <array>

#include "qlayers/kernels/vectors.h"

namespace qlayers {

// Three stages work on eight vectors, which stay in registers between one load and one store.
inline constexpr int kStagesAPass = 3;
inline constexpr int kSmallestBlock = 1 << kStagesAPass;

inline void Exchange(Ints& low, Ints& high) {
  const Ints least = Min(low, high);
  high = Max(low, high);
  low = least;
}

// The stages of a merge among kCount vectors, from `first` on.
template <int kCount, bool kMirrored>
[[gnu::always_inline]] inline void MergeInRegisters(Ints* first) {
  if constexpr (kCount > 1) {
    constexpr int kHalf = kCount / 2;
    for (int i = 0; i < kHalf; ++i) Exchange(first[i], first[kMirrored ? kCount - 1 - i : kHalf + i]);
    MergeInRegisters<kHalf, false>(first);
    MergeInRegisters<kHalf, false>(first + kHalf);
  }
}

template <int kCount>
[[gnu::always_inline]] inline void SortInRegisters(Ints* first) {
  if constexpr (kCount > 1) {
    SortInRegisters<kCount / 2>(first);
    SortInRegisters<kCount / 2>(first + kCount / 2);
    MergeInRegisters<kCount, true>(first);
  }
}

// The first stages of a merge. They leave kParts parts, each of which is below the next and still to be merged.
template <int kParts, bool kMirrored>
[[gnu::always_inline]] inline void Split(Ints* block, Index part) {
  for (Index i = 0; i < part; ++i) {
    const auto place = [&](int j) { return j * part + (kMirrored && j >= kParts / 2 ? part - 1 - i : i); };
    std::array<Ints, kParts> held;
    for (int j = 0; j < kParts; ++j) held[j] = block[place(j)];
    MergeInRegisters<kParts, kMirrored>(held.data());
    for (int j = 0; j < kParts; ++j) block[place(j)] = held[j];
  }
}

// Ends the merges of blocks of `size`, a power of 8, as far as `end`. Going depth first keeps a block in the cache.
inline void MergeBlocks(Ints* first, const Ints* end, Index size) {
  for (Ints* block = first; block < end; block += size) {
    if (size == kSmallestBlock) {
      Split<kSmallestBlock, false>(block, 1);
    } else {
      Split<kSmallestBlock, false>(block, size / kSmallestBlock);
      MergeBlocks(block, std::min<const Ints*>(end, block + size), size / kSmallestBlock);
    }
  }
}

// Merges the two sorted halves of a block. The first pass takes as many stages as leave parts of a power of 8.
inline void Merge(Ints* block, const Ints* end, Index size) {
  const int stages = (__builtin_ctzll(size) - 1) % kStagesAPass + 1;
  const Index part = size >> stages;
  if (stages == 1) Split<2, true>(block, part);
  if (stages == 2) Split<4, true>(block, part);
  if (stages == 3) Split<8, true>(block, part);
  MergeBlocks(block, end, part);
}

// The length to which `Sort` needs `count` keys padded.
inline Index PaddedForSort(Index count) {
  Index size = kSmallestBlock;
  while (size < count) size *= 2;
  return size;
}

// Sorts the keys before `end`. From there to `size`, a power of 2, the block holds the greatest key.
inline void Sort(Ints* block, const Ints* end, Index size) {
  if (size == kSmallestBlock) {
    SortInRegisters<kSmallestBlock>(block);
    return;
  }
  Ints* middle = block + size / 2;
  Sort(block, std::min<const Ints*>(end, middle), size / 2);
  if (end <= middle) return;
  Sort(middle, end, size / 2);
  Merge(block, end, size);
}

}  // namespace qlayers
