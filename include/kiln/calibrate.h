// INT8: measuring a model on sample data, and what a build made of that.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/build.h"
#include "kiln/data.h"

namespace kiln {

/// How a tensor's range follows from its magnitudes. What lies beyond the range is clipped.
enum class CalibrationMethod {
  kEntropy,     ///< The range that loses the least information, as in TensorRT.
  kMinMax,      ///< The largest magnitude.
  kPercentile,  ///< The range that covers CalibrationOptions::percentile.
  kMse,         ///< The range of the least squared error.
};

/// "entropy", "minmax", "percentile" or "mse".
KILN_API std::string_view to_string(CalibrationMethod method);

struct CalibrationOptions {
  Data data;
  CalibrationMethod method = CalibrationMethod::kMse;
  /// Of the magnitudes other than zero. From 50 to 100.
  double percentile = 99.99;
  /// The largest share of the multiply-adds that may stay in floating point for the sake of accuracy. With 0,
  /// no layer's error is measured.
  double float_budget = 0.2;
  /// Where to write the table, if anywhere. A build from it measures nothing, and gives the same engine.
  std::filesystem::path saved_table;
};

/// Why a layer that multiplies is not INT8.
enum class FloatReason {
  kNoScale,      ///< The table or the model has none for its input.
  kChosen,       ///< Calibration found its error too large for its multiply-adds.
  kPinned,       ///< By BuildOptions::layer_precisions.
  kUnsuitable,   ///< It decodes boxes, or its weights are not finite.
  kUnsupported,  ///< There is no INT8 kernel for it.
};

/// Such as "no scale".
KILN_API std::string_view to_string(FloatReason reason);

/// What became of the layers that multiply.
struct Int8Summary {
  struct FloatLayer {
    std::string name;
    FloatReason reason = FloatReason::kNoScale;
  };

  std::vector<std::string> int8_layers;
  std::vector<FloatLayer> float_layers;
  /// Of all multiply-adds, from 0 to 1.
  double int8_share = 0;
};

struct CalibrationReport {
  /// In TensorRT's text format.
  std::string table;
  int64_t samples = 0;
  /// How many have a scale.
  int64_t tensors = 0;
  /// Of the convolutions and fully connected layers, in a build from the table.
  Int8Summary summary;
};

/// Measures each tensor's range, and then chooses the layers that stay in floating point. With
/// BuildOptions::calibration_table it takes that table's scales, and only chooses. Of the other options,
/// `device`, `shapes`, `outputs` and `random_weights` shape the table. A GPU that is only built for leaves
/// the work to the CPU. With a table and a float budget of 0 it needs no data.
KILN_API CalibrationReport calibrate(const ModelFiles& files, const BuildOptions& options,
                                     const CalibrationOptions& calibration);

/// calibrate(), and a build from its table. The options' precision is Precision::kInt8.
KILN_API Engine build_engine(const ModelFiles& files, const BuildOptions& options,
                             const CalibrationOptions& calibration);

/// Nothing for an engine that has no scales, from a table or from its model.
KILN_API std::optional<Int8Summary> summarize_int8(const Engine& engine);

}  // namespace kiln
