// The loops that work element by element, which every kernel has at hand.
#pragma once

#include <string_view>

#include "backends/cpu/simd/blocks.h"

namespace kiln::cpu {

struct Microkernels {
  /// For people: "AVX-512".
  std::string_view name;
  /// Floats in a vector.
  int64_t lanes;

  void (*unary)(const Activation& activation, BlockSize size, Source x, Destination y);
  /// For the functions that give floats.
  void (*binary)(BinaryFunction function, BlockSize size, Source a, Source b, Destination y);
  void (*copy)(BlockSize size, Source x, Destination y);
};

/// For select_instruction_set().
const Microkernels& select_microkernels();

}  // namespace kiln::cpu
