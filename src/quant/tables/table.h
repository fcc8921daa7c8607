// Calibration tables, as TensorRT and TAO write them. docs/calibration-tables.md describes them.
#pragma once

#include <filesystem>

#include "graph/graph.h"
#include "quant/calibration.h"

namespace kiln {

/// Reads a table, and translates its names into those of `model`, which is just imported: some schemes count
/// its layers, so none may be missing. Notes the naming scheme and how many tensors matched. Fails, with the
/// path, on a table of another network.
Calibration read_table(const std::filesystem::path& path, const Graph& model);

/// In TensorRT's text format, from which read_table() gives the same calibration. `algorithm` is for the
/// header: "EntropyCalibration2" or "MinMaxCalibration".
std::string table_text(const Calibration& calibration, std::string_view algorithm);

/// Of the scales and layers alone, so that it is the same however a table spelled them.
std::string table_hash(const Calibration& calibration);

}  // namespace kiln
