// Giving each layer of a model the precision that the options ask for.
#pragma once

#include "builder/simplified_model.h"
#include "kiln/calibrate.h"
#include "quant/calibration.h"

namespace kiln {

/// Whether the graph rounds tensors or weights to 8 bits.
bool has_quantization(const Graph& graph);
/// Whether a matrix operator reads 8-bit weights.
bool has_int8_weights(const Graph& graph, const Node& node);

/// Fails unless an INT8 build has its scales from the model, or else from a table or data, and no other build
/// is given any. The model is just imported.
void check_source_of_scales(const Graph& model, const BuildOptions& options, bool has_data);

/// Fails on any BuildOptions::layer_precisions that a later stage would refuse.
void check_pins(const SimplifiedModel& model, const BuildOptions& options);

/// Warns of each name from the kiln:float lines of `table` that would keep no layer out of INT8.
void check_float_layers(const SimplifiedModel& model, const std::set<std::string>& names,
                        const std::filesystem::path& table);

/// Makes the graph INT8. The summary is of its convolutions and fully connected layers.
Int8Summary quantize(SimplifiedModel& model, const Calibration& calibration, const BuildOptions& options);

/// Chooses between FP16 and FP32 for all that is not INT8.
void assign_float_precisions(SimplifiedModel& model, const BuildOptions& options);

}  // namespace kiln
