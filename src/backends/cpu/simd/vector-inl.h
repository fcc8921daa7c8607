// Vectors of floats, and loads and stores of less than a whole one.
//
// Each -inl.h file is compiled once for each instruction set, so its include guard toggles.
#if defined(KILN_SIMD_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_SIMD_VECTOR_INL_H
#undef KILN_SIMD_VECTOR_INL_H
#else
#define KILN_SIMD_VECTOR_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// A lambda does not inherit the instruction set of the function around it.
#define KILN_SIMD_LAMBDA HWY_ATTR __attribute__((always_inline))
// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define KILN_UNROLL _Pragma("GCC unroll 32")

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());
constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// Whether a masked access may reach beyond its buffer. Highway promises it for AVX-512 alone, but its AVX2
/// accesses are VMASKMOVPS, which does not fault on lanes that are masked out either.
constexpr bool kHasMaskedAccess = !HWY_MEM_OPS_MIGHT_FAULT || HWY_TARGET == HWY_AVX2;

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, Floats(), to); }

/// sum += a * b, in place and in the order written. With nearly all registers in use, GCC would move the sums
/// around until some spill.
HWY_INLINE void add_product(Vector& sum, Vector a, Vector b) {
#if !HWY_COMPILER_CLANG && (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3)
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

/// Moves a pointer on, unseen by the compiler, which would work out all addresses in advance and spill them.
template <class T>
HWY_INLINE void advance(T*& pointer, int64_t step) {
  pointer += step;
  asm volatile("" : "+r"(pointer));
}

inline HWY_NOINLINE Vector gather(const float* from, int64_t count, int64_t stride) {
  float lanes[kLanes] = {};
  for (int64_t i = 0; i < count; ++i) lanes[i] = from[i * stride];
  return load(lanes);
}

inline HWY_NOINLINE void scatter(Vector value, float* to, int64_t count, int64_t stride) {
  float lanes[kLanes];
  store(value, lanes);
  for (int64_t i = 0; i < count; ++i) to[i * stride] = lanes[i];
}

/// The first `count` lanes.
HWY_INLINE Vector load(const float* from, int64_t count) {
  if (HWY_LIKELY(count == kLanes)) return load(from);
  if (!kHasMaskedAccess) return gather(from, count, 1);
  return hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), from);
}

/// Fewer lanes than the vector has, as a half, a quarter and so on.
template <class Tag>
HWY_INLINE void store_in_pieces(Tag /*tag*/, [[maybe_unused]] hn::Vec<Tag> value, [[maybe_unused]] float* to,
                                [[maybe_unused]] int64_t count) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr int64_t kHalf = hn::MaxLanes(Tag()) / 2; kHalf > 0) {
    const hn::Half<Tag> half;
    auto rest = hn::LowerHalf(half, value);
    if ((count & kHalf) != 0) {
      hn::StoreU(rest, half, to);
      rest = hn::UpperHalf(half, value);
    }
    store_in_pieces(half, rest, to + (count & kHalf), count);
  }
#endif
}

HWY_INLINE void store(Vector value, float* to, int64_t count) {
  if (HWY_LIKELY(count == kLanes)) return store(value, to);
  // AVX2 has a masked store too, but it is very slow on AMD's processors.
  if (HWY_TARGET != HWY_AVX3) return store_in_pieces(Floats(), value, to, count);
  hn::BlendedStore(value, hn::FirstN(Floats(), count), Floats(), to);
}

HWY_INLINE Vector load(const float* from, int64_t count, int64_t stride) {
  if (HWY_LIKELY(stride == 1)) return load(from, count);
  return stride == 0 ? splat(*from) : gather(from, count, stride);
}

HWY_INLINE void store(Vector value, float* to, int64_t count, int64_t stride) {
  if (HWY_LIKELY(stride == 1)) return store(value, to, count);
  scatter(value, to, count, stride);
}

/// Asks the L2 cache for what lies `distance` floats further on, which may be outside the buffer.
HWY_INLINE void prefetch_later(const float* here, int64_t distance) {
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(here) + distance * sizeof(float)), 0, 2);
}

/// Calls visit(first, count) for each vector of `length` elements. Only the last count is not a constant.
template <class Visit>
HWY_INLINE void for_each_vector(int64_t length, const Visit& visit) {
  int64_t first = 0;
  for (; first + kLanes <= length; first += kLanes) visit(first, kLanes);
  if (first < length) visit(first, length - first);
}

/// y = function(x...), element by element. A source may be y itself.
template <class Function, class... Sources>
HWY_INLINE void map(BlockSize size, Destination y, const Function& function, Sources... x) {
  const auto has_no_gaps = [&](Source operand) { return operand.pitch == size.columns * operand.stride; };
  if (has_no_gaps(y) && (has_no_gaps(x) && ...)) size = {1, size.rows * size.columns};
  const auto read = [](Source operand, int64_t row, int64_t column) KILN_SIMD_LAMBDA {
    return operand.stride == 0 ? splat(*operand.at(row)) : load(operand.at(row) + column);
  };
  const bool is_dense = y.stride == 1 && ((x.stride == 1 || x.stride == 0) && ...);
  const int64_t in_pairs = is_dense ? size.columns / (2 * kLanes) * (2 * kLanes) : 0;
  for (int64_t row = 0; row < size.rows && in_pairs > 0; ++row) {
    for (int64_t i = 0; i < in_pairs; i += 2 * kLanes) {
      const Vector first = function(read(x, row, i)...);
      const Vector second = function(read(x, row, i + kLanes)...);
      store(first, y.at(row) + i);
      store(second, y.at(row) + i + kLanes);
    }
  }
  for (int64_t row = 0; row < size.rows && in_pairs < size.columns; ++row) {
    for (int64_t i = in_pairs; i < size.columns; i += kLanes) {
      const int64_t count = std::min(kLanes, size.columns - i);
      store(function(load(x.at(row, i), count, x.stride)...), y.at(row, i), count, y.stride);
    }
  }
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
