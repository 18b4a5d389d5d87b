// What each library shows to Python. All else is hidden, so builds for two instruction sets share no code.
#pragma once

#include "qlayers/kernels/threads.h"
#include "qlayers/kernels/vectors.h"
#include "xla/ffi/api/ffi.h"

#define QLAYERS_EXPORT extern "C" __attribute__((visibility("default")))

// Exports `function` as the handler `symbol`. It takes XLA's threads, and then what `signature` binds.
#define QLAYERS_HANDLER(symbol, function, signature)        \
  QLAYERS_EXPORT XLA_FFI_Error* symbol(XLA_FFI_CallFrame*); \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(symbol, function, xla::ffi::Ffi::Bind().Ctx<xla::ffi::ThreadPool>().signature)

// Python asks the baseline build, before it loads another.
QLAYERS_EXPORT __attribute__((used)) inline int supports_avx2() {
#ifdef __x86_64__
  return static_cast<int>(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
#else
  return 0;
#endif
}

QLAYERS_EXPORT __attribute__((used)) inline int calls_so_far() { return qlayers::calls; }

namespace qlayers {

using FloatBuffer = ffi::Buffer<ffi::F32>;
using IntBuffer = ffi::Buffer<ffi::S32>;
using BoolBuffer = ffi::Buffer<ffi::PRED>;

// As `shape[-place]`. Buffers have any number of batch axes before their own.
template <class Buffer>
Index AxisFromEnd(const Buffer& buffer, size_t place) {
  return buffer.dimensions()[buffer.dimensions().size() - place];
}

}  // namespace qlayers
