// The instruction sets that Highway compiles for. It comes before any of Highway's headers.
#pragma once

#include <type_traits>

#include "backends/cpu/instruction_set.h"

// Each instruction set costs build time. Every 64-bit Arm processor has NEON, so it needs no dispatch.
#if defined(__x86_64__)
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_EMU128 | HWY_SCALAR))
#else
#define HWY_COMPILE_ONLY_STATIC
// There can be no arrays of vectors whose size is not known.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#endif

namespace kiln::cpu {

/// Takes a table of loops as it was compiled for each instruction set, or null where this build lacks it.
template <class Table, class Pointer = const Table*>
const Table& select_table(std::type_identity_t<Pointer> avx512, std::type_identity_t<Pointer> avx2,
                          std::type_identity_t<Pointer> sse4, const Table* always) {
  const InstructionSet set = select_instruction_set();
  if (avx512 != nullptr && set <= InstructionSet::kAvx512) return *avx512;
  if (avx2 != nullptr && set <= InstructionSet::kAvx2) return *avx2;
  if (sse4 != nullptr && set <= InstructionSet::kSse4) return *sse4;
  return *always;
}

/// The table of this name in the namespace of the selected instruction set.
#define KILN_SELECT(table)                                                                          \
  ::kiln::cpu::select_table(HWY_CHOOSE_AVX3(table), HWY_CHOOSE_AVX2(table), HWY_CHOOSE_SSE4(table), \
                            &HWY_STATIC_DISPATCH(table))

}  // namespace kiln::cpu
