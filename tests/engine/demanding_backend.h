// A back end for testing the planner without a device.
#pragma once

#include "backends/backend.h"

namespace kiln::test {

/// Its convolutions ask what a GPU's do: channels-last, aligned to 8, and FP16 if their weights are. With a
/// `seed` other than 0, the other operators ask for assorted layouts too. It runs the reference code, checks
/// that each operand is as it asked and inside its buffer, and spoils all padding that it may touch.
std::unique_ptr<Backend> create_demanding_backend(uint64_t seed = 0);

struct ChainTraits {
  /// Microseconds for a chain. Any other step is estimated at 1, and measured so.
  using Time = std::function<double(const Step& chain)>;
  Time estimated = [](const Step& chain) { return static_cast<double>(chain.parts.size()) - 0.5; };
  Time measured = estimated;
  int64_t workspace_bytes = 0;
  /// What a kernel adds to an INT8 link before it rounds that, in steps.
  float link_error = 0;
};

/// The same, and it also takes every chain of two or three steps, with the tactics "chain_2" and "chain_3".
std::unique_ptr<Backend> create_chaining_backend(uint64_t seed = 0, ChainTraits traits = {});

}  // namespace kiln::test
