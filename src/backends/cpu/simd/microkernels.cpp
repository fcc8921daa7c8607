#include "backends/cpu/simd/microkernels.h"

#include <array>
#include <cmath>
#include <cstdlib>
#include <numbers>
#include <utility>

// Each instruction set costs build time. Every 64-bit Arm processor has NEON, so it needs no dispatch.
#if defined(__x86_64__)
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_EMU128 | HWY_SCALAR))
#else
#define HWY_COMPILE_ONLY_STATIC
// There can be no arrays of vectors whose size is not known.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#endif

// This includes the present file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/microkernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/elementwise-inl.h"
#include "backends/cpu/simd/product-inl.h"
#include "backends/cpu/simd/reduction-inl.h"
#include "backends/cpu/simd/window-inl.h"
#include "backends/cpu/simd/winograd-inl.h"

namespace kiln::cpu::HWY_NAMESPACE {

constexpr Microkernels kMicrokernels = {
    .name = HWY_TARGET == HWY_AVX3   ? "AVX-512"
            : HWY_TARGET == HWY_AVX2 ? "AVX2"
            : HWY_TARGET == HWY_SSE4 ? "SSE4"
            : HWY_ARCH_ARM_A64       ? "NEON"
                                     : "baseline",
    .lanes = kLanes,
    .panel_width = kPanelVectors * kLanes,
    .multiply = multiply,
    .winograd = winograd_transforms(std::make_index_sequence<std::size(kWinogradShapes)>()),
    .depthwise = depthwise,
    .max_pool = max_pool,
    .average_pool = average_pool,
    .resize_row = resize_row,
    .unary = unary,
    .binary = binary,
    .copy = copy,
    .reduce = reduce,
    .softmax = softmax,
    .standardize = standardize,
};

}  // namespace kiln::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace kiln::cpu {

namespace {

struct InstructionSet {
  std::string_view key;
  /// Null if this build or this processor lacks it.
  const Microkernels* kernels;
};

/// From the best down. Highway's library can tell too, but loading it adds 5 ms to the start of every
/// process.
std::array<InstructionSet, 5> instruction_sets() {
  const Microkernels* always = &HWY_STATIC_DISPATCH(kMicrokernels);
#if defined(__x86_64__)
#define KILN_HAS(feature) (__builtin_cpu_supports(feature) != 0)
  const bool sse4 = KILN_HAS("sse4.2") && KILN_HAS("aes") && KILN_HAS("pclmul");
  const bool avx2 = sse4 && KILN_HAS("avx2") && KILN_HAS("fma") && KILN_HAS("bmi") && KILN_HAS("bmi2");
  const bool avx512 = avx2 && KILN_HAS("avx512vl") && KILN_HAS("avx512dq") && KILN_HAS("avx512bw");
#undef KILN_HAS
#else
  const bool sse4 = false;
  const bool avx2 = false;
  const bool avx512 = false;
#endif
  return {{{"avx512", avx512 ? HWY_CHOOSE_AVX3(kMicrokernels) : nullptr},
           {"avx2", avx2 ? HWY_CHOOSE_AVX2(kMicrokernels) : nullptr},
           {"sse4", sse4 ? HWY_CHOOSE_SSE4(kMicrokernels) : nullptr},
           {"neon", HWY_ARCH_ARM_A64 ? always : nullptr},
           {"baseline", always}}};
}

}  // namespace

const Microkernels& select_microkernels() {
  static const auto kSets = instruction_sets();
  auto set = kSets.begin();
  if (const char* cap = std::getenv("KILN_CPU_ISA"); cap != nullptr && *cap != '\0') {
    set = std::ranges::find(kSets, std::string_view(cap), &InstructionSet::key);
    if (set == kSets.end())
      fail(Fault::kCaller, "KILN_CPU_ISA must be avx512, avx2, sse4, neon or baseline, not '{}'", cap);
  }
  while (set->kernels == nullptr) ++set;
  return *set->kernels;
}

}  // namespace kiln::cpu
#endif
