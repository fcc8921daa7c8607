// How far an engine's outputs are from FP32 on a whole data set.
#pragma once

#include "engine/engine_state.h"
#include "kiln/verify.h"
#include "quant/data/dataset.h"

namespace kiln {

struct DataLoss {
  /// For the outputs that a caller sees.
  std::vector<OutputCheck> outputs;
  /// All the samples, by their largest error, the worst first.
  std::vector<size_t> ranking;
};

/// `reference` is specialised for one sample. The reference code would take too long, so it runs as an FP32
/// engine on the CPU.
DataLoss measure_loss(const EngineState& engine, const LoadedNetwork& network, Graph reference,
                      const Dataset& data, int threads);

}  // namespace kiln
