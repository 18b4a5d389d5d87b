// Vectors in the portable types of GCC and Clang. The compiler's flags decide their width and their instructions.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <limits>

namespace qlayers {

#ifdef __AVX2__
inline constexpr int kLanes = 8;
#else
inline constexpr int kLanes = 4;
#endif

using Index = int64_t;
using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Bits = uint32_t __attribute__((vector_size(4 * kLanes)));

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

inline Floats Broadcast(float value) { return value - Floats{}; }
inline Ints Broadcast(int32_t value) { return value - Ints{}; }

// How many pieces of `size` it takes to hold `count`.
inline Index PiecesFor(Index count, Index size) { return (count + size - 1) / size; }

template <class To, class From>
To BitCast(From from) {
  return __builtin_bit_cast(To, from);
}

template <class Vector>
Vector Min(Vector a, Vector b) {
  return a < b ? a : b;
}

template <class Vector>
Vector Max(Vector a, Vector b) {
  return a > b ? a : b;
}

// The first `count` lanes, and 0 in the others. It stays out of line, so that loops over whole vectors stay tight.
template <class Vector, class Number>
[[gnu::noinline]] Vector LoadSome(const Number* from, Index count) {
  Vector vector{};
  std::memcpy(&vector, from, count * sizeof(Number));
  return vector;
}

template <class Vector, class Number>
[[gnu::noinline]] void StoreSome(Vector vector, Number* to, Index count) {
  std::memcpy(to, &vector, count * sizeof(Number));
}

// Reads a vector, or as much of one as is `available`.
template <class Vector, class Number>
Vector Load(const Number* from, Index available) {
  if (__builtin_expect(available < kLanes, 0)) return LoadSome<Vector>(from, available);
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class Vector, class Number>
void Store(Vector vector, Number* to, Index available) {
  if (__builtin_expect(available < kLanes, 0)) return StoreSome(vector, to, available);
  std::memcpy(to, &vector, sizeof vector);
}

// Folds the lanes as a tree, whose levels do not wait for each other as a chain would.
template <int kCount = kLanes, class Combine>
float Fold(Floats vector, Combine combine, int first = 0) {
  if constexpr (kCount == 1) {
    return vector[first];
  } else {
    return combine(Fold<kCount / 2>(vector, combine, first), Fold<kCount / 2>(vector, combine, first + kCount / 2));
  }
}

inline float SumOfLanes(Floats vector) {
  return Fold(vector, [](float a, float b) { return a + b; });
}

inline float MaxOfLanes(Floats vector) {
  return Fold(vector, [](float a, float b) { return Max(a, b); });
}

inline bool Any(Ints mask) {
  uint64_t any = 0;
  for (const uint64_t pair : BitCast<std::array<uint64_t, kLanes / 2>>(mask)) any |= pair;
  return any != 0;
}

inline constexpr int kMantissaBits = 23;

// For x <= 0, to a unit or two in the last place near 0. It is exactly 1 at 0, 0 from -87 down, and NaN for NaN.
inline Floats Exp(Floats x) {
  constexpr float kLog2E = 1.44269504F;
  constexpr float kRounder = 0x1.8p23F + 127;  // leaves the nearest integer in the last bits, as a biased exponent
  const Floats rounded = x * kLog2E + kRounder;
  const Floats f = x * kLog2E - (rounded - kRounder);
  // The minimax polynomial of 2^f on [-1/2, 1/2], in halves that do not wait for each other.
  const Floats square = f * f;
  const Floats high = (0.240222421F + f * 0.0555073374F) + square * (0.00967151264F + f * 0.00132647291F);
  const Floats power = (1 + f * 0.693146978F) + square * high;
  return x < -87 ? Floats{} : power * BitCast<Floats>(BitCast<Bits>(rounded) << kMantissaBits);
}

// For finite x >= 1. It is exactly 0 at 1.
inline Floats Log(Floats x) {
  constexpr float kLn2 = 0.693147181F;
  constexpr int32_t kBitsOfRootHalf = 0x3F3504F3;
  const Ints exponent = BitCast<Ints>(BitCast<Bits>(x) - kBitsOfRootHalf) >> kMantissaBits;
  const auto near_one = BitCast<Floats>(BitCast<Bits>(x) - (BitCast<Bits>(exponent) << kMantissaBits));
  const Floats s = (near_one - 1) / (near_one + 1);
  const Floats q = s * s;
  const Floats twice_atanh = s * (2 + q * (2.F / 3 + q * (2.F / 5 + q * (2.F / 7 + q * (2.F / 9)))));
  return __builtin_convertvector(exponent, Floats) * kLn2 + twice_atanh;
}

}  // namespace qlayers
