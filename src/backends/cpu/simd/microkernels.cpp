#include "backends/cpu/simd/microkernels.h"

#include <array>
#include <cmath>
#include <cstdlib>
#include <numbers>
#include <utility>

// Each instruction set costs build time. Those with vectors of unknown size cannot have arrays of them.
#if defined(__x86_64__)
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_EMU128 | HWY_SCALAR))
#else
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
};

}  // namespace kiln::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace kiln::cpu {

const Microkernels& select_microkernels() {
  struct InstructionSet {
    std::string_view key;
    int64_t target;
    /// Null if this build has none.
    const Microkernels* kernels;
  };
  // From the best down.
  static constexpr InstructionSet kSets[] = {
      {"avx512", HWY_AVX3, HWY_CHOOSE_AVX3(kMicrokernels)},
      {"avx2", HWY_AVX2, HWY_CHOOSE_AVX2(kMicrokernels)},
      {"sse4", HWY_SSE4, HWY_CHOOSE_SSE4(kMicrokernels)},
      {"neon", HWY_NEON, HWY_CHOOSE_NEON(kMicrokernels)},
      {"baseline", HWY_STATIC_TARGET, nullptr},
  };
  const InstructionSet* set = std::begin(kSets);
  if (const char* cap = std::getenv("KILN_CPU_ISA"); cap != nullptr && *cap != '\0') {
    set = std::ranges::find(kSets, std::string_view(cap), &InstructionSet::key);
    if (set == std::end(kSets))
      fail(Fault::kCaller, "KILN_CPU_ISA must be avx512, avx2, sse4, neon or baseline, not '{}'", cap);
  }
  static const int64_t kSupported = hwy::SupportedTargets();
  for (; set != std::end(kSets); ++set) {
    if (set->kernels != nullptr && (kSupported & set->target) != 0) return *set->kernels;
  }
  return HWY_STATIC_DISPATCH(kMicrokernels);
}

}  // namespace kiln::cpu
#endif
