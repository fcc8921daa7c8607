// The rows of the CUDA back end's table, by family.
#pragma once

#include "backends/cuda/backend.h"
#include "backends/cuda/kernel_writer.h"
#include "backends/tactic.h"

namespace kiln::cuda {

using Table = TacticTable<Kernel>;

// For sm_90 alone.
void add_gemm_conv_tactics(Table& table, const Target& target);
void add_patch_conv_tactics(Table& table, const Target& target);
void add_stem_conv_tactics(Table& table, const Target& target);

void add_depthwise_conv_tactics(Table& table, const Target& target);
void add_product_tactics(Table& table, const Target& target);
void add_elementwise_tactics(Table& table, const Target& target);
void add_lookup_tactics(Table& table, const Target& target);
void add_reduction_tactics(Table& table, const Target& target);

/// From one kernel's end to the next one's, if that has next to nothing to do.
constexpr double kLaunchMicroseconds = 1.5;

/// The time to read a step's inputs and write its output once.
inline double memory_microseconds(const Step& step, const Target& target) {
  constexpr double kBytesPerMicrosecondAndMultiprocessor = 21e3;
  const auto bytes = [&](const Operand& operand) {
    return static_cast<double>(element_count(at_batch(operand.shape, step.max_batch)) *
                               size_of(operand.type));
  };
  double total = bytes(step.outputs[0]);
  for (const Operand& input : step.inputs) total += bytes(input);
  return total / (kBytesPerMicrosecondAndMultiprocessor * target.multiprocessors);
}

/// A row for the one kernel of these operators, which takes any layout and is bound by memory.
template <class... Operators>
Tactic<Kernel> only_tactic(std::string name, const Target& target, Kernel (*make)(const Step&)) {
  const auto offer = [target](const Step& step) -> std::optional<Offer> {
    if (((step.op.as<Operators>() == nullptr) && ...)) return std::nullopt;
    return Offer{kLaunchMicroseconds + memory_microseconds(step, target)};
  };
  return {std::move(name), offer, make};
}

}  // namespace kiln::cuda
