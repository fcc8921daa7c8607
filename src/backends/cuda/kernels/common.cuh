// Element types and small arrays. Kernels use no header of the toolkit, so that NVRTC alone compiles them.
// The generated source defines Index first: int, unless a tensor is too large for that.
#pragma once

#include "arguments.h"

#define KILN_INLINE __device__ __forceinline__

namespace kiln::cuda {

using int8_t = signed char;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long long;
using uint64_t = unsigned long long;

constexpr int kWarpSize = 32;

template <class A, class B>
constexpr bool kIsSame = false;
template <class A>
constexpr bool kIsSame<A, A> = true;

struct Half {
  uint16_t bits;
};

template <class T, int kSize>
struct Array {
  T items[kSize];

  KILN_INLINE constexpr T& operator[](int i) { return items[i]; }
  KILN_INLINE constexpr const T& operator[](int i) const { return items[i]; }
};

template <class T>
KILN_INLINE constexpr T ceil_div(T value, int divisor) {
  return (value + divisor - 1) / divisor;
}

/// Takes the lowest digit, in base `size`, off a number that is not negative.
KILN_INLINE Index take_digit(Index& number, Index size) {
  // Unsigned division by a constant needs no correction for the sign.
  const Index rest = sizeof(Index) == 4 ? Index(uint32_t(number) / uint32_t(size)) : number / size;
  const Index digit = number - rest * size;
  number = rest;
  return digit;
}

/// As the host's convert_element.
template <class To, class From>
KILN_INLINE To convert(From value) {
  if constexpr (kIsSame<To, From>) {
    return value;
  } else if constexpr (kIsSame<From, Half>) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return convert<To>(wide);
  } else if constexpr (kIsSame<To, Half>) {
    Half narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(static_cast<float>(value)));
    return narrow;
  } else if constexpr (kIsSame<From, float> && !kIsSame<To, bool>) {
    return value != value ? To() : static_cast<To>(__float2ll_rz(value));
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From, int kSize>
KILN_INLINE Array<To, kSize> convert(const Array<From, kSize>& values) {
  Array<To, kSize> result;
#if __CUDA_ARCH__ >= 800
  if constexpr (kIsSame<To, Half> && kIsSame<From, float> && kSize % 2 == 0) {
#pragma unroll
    for (int i = 0; i < kSize; i += 2) {
      uint32_t pair;
      asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(values[i]), "f"(values[i + 1]));
      memcpy(&result[i], &pair, sizeof(pair));
    }
    return result;
  }
#endif
#pragma unroll
  for (int i = 0; i < kSize; ++i) result[i] = convert<To>(values[i]);
  return result;
}

template <int kSize, class T>
KILN_INLINE Array<T, kSize> splat(T value) {
  Array<T, kSize> result;
#pragma unroll
  for (int i = 0; i < kSize; ++i) result[i] = value;
  return result;
}

/// Bytes that move in as few instructions as their size allows.
template <int kBytes>
struct alignas(kBytes < 16 ? kBytes : 16) Block {
  uint32_t words[kBytes / 4];
};
template <>
struct Block<2> {
  uint16_t word;
};
template <>
struct Block<1> {
  uint8_t word;
};

/// `from` is aligned to the size of the whole vector, or to 16 bytes.
template <int kSize, class T>
KILN_INLINE Array<T, kSize> load_vector(const T* from) {
  const auto block = *reinterpret_cast<const Block<kSize * sizeof(T)>*>(from);
  Array<T, kSize> values;
  memcpy(&values, &block, sizeof(values));
  return values;
}

template <class T, int kSize>
KILN_INLINE void store_vector(T* to, const Array<T, kSize>& values) {
  Block<sizeof(values)> block;
  memcpy(&block, &values, sizeof(values));
  *reinterpret_cast<decltype(block)*>(to) = block;
}

// From sm_90 on, a kernel starts while the one before it still runs. That is safe only because every kernel
// calls wait_for_previous_kernel() before it reads or writes an activation, and before it ends.
KILN_INLINE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

KILN_INLINE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// The first statement of a kernel that has nothing to prepare.
KILN_INLINE void begin_kernel() {
  let_next_kernel_start();
  wait_for_previous_kernel();
}

}  // namespace kiln::cuda
