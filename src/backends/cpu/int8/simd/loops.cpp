#include "backends/cpu/int8/simd/loops.h"

#include "backends/cpu/simd/targets.h"

// This includes the present file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/int8/simd/loops.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/int8/simd/conversion-inl.h"
#include "backends/cpu/int8/simd/finish-inl.h"
#include "backends/cpu/int8/simd/pooling-inl.h"

namespace kiln::cpu::int8::HWY_NAMESPACE {

constexpr Loops kLoops = {
    .quantize = quantize,
    .dequantize = dequantize,
    .widen = widen,
    .shift = shift,
    .interleave_words = interleave_words,
    .interleave_bytes = interleave_bytes,
    .finish_integers = finish_sums<int32_t>,
    .finish_floats = finish_sums<float>,
    .add = add,
    .maximum = maximum,
    .mean = mean,
};

}  // namespace kiln::cpu::int8::HWY_NAMESPACE

#if HWY_ONCE
namespace kiln::cpu::int8 {

const Loops& select_loops() { return KILN_SELECT(kLoops); }

}  // namespace kiln::cpu::int8
#endif
