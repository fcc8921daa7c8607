#include "backends/cpu/int8/dot/products.h"

#include "backends/cpu/instruction_set.h"

namespace kiln::cpu::int8 {

const DotProducts& select_dot_products() {
  switch (select_instruction_set()) {
#if defined(__x86_64__)
    case InstructionSet::kAvx512Vnni: return kAvx512VnniProducts;
    case InstructionSet::kAvx512: return kAvx512Products;
    case InstructionSet::kAvxVnni: return kAvxVnniProducts;
    case InstructionSet::kAvx2: return kAvx2Products;
    case InstructionSet::kSse4: return kSse4Products;
#elif defined(__aarch64__)
    case InstructionSet::kNeonDot: return kNeonDotProducts;
    case InstructionSet::kNeon: return kNeonProducts;
#endif
    default: return kPortableProducts;
  }
}

}  // namespace kiln::cpu::int8
