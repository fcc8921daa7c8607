// Which of the back end's inner loops this processor can run.
#pragma once

namespace kiln::cpu {

/// From the best down. Those with VNNI or a dot product differ from the next only in INT8.
enum class InstructionSet { kAvx512Vnni, kAvx512, kAvxVnni, kAvx2, kSse4, kNeonDot, kNeon, kBaseline };

/// The best that this processor has, and that the environment variable KILN_CPU_ISA allows.
InstructionSet select_instruction_set();

}  // namespace kiln::cpu
