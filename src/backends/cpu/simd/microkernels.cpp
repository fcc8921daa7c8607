#include "backends/cpu/simd/microkernels.h"

#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "backends/cpu/simd/targets.h"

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

const Microkernels& select_microkernels() {
  constexpr Compiled<Microkernels> kCompiled = KILN_COMPILED(kMicrokernels);
  return kCompiled.select();
}

}  // namespace kiln::cpu
#endif
