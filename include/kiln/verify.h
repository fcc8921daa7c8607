// Checking an engine against the FP32 reference code, layer by layer.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kiln/build.h"
#include "kiln/data.h"

namespace kiln {

struct VerifyOptions {
  ContextOptions context;
  /// The model that the engine was built from, whose layers and weights then are the reference. Without it
  /// the engine's own graph is, with the weights already folded and rounded.
  std::optional<ModelFiles> model;
  /// As for Context::run(). Without any, one seeded random sample is made up.
  std::vector<Tensor> inputs;
  /// The largest error that one layer may add. The default follows from the precision.
  std::optional<double> tolerance;
  /// In place of `inputs`. The outputs are compared with FP32 on all of it, and the layers on a few samples.
  Data data;
};

enum class Verdict {
  kOk,
  kDiverges,    ///< It adds more error than the tolerance.
  kOverflows,   ///< It stores as FP16 what is beyond that range.
  kDrifts,      ///< No layer adds too much, but what they add up to is too much.
  kInherits,    ///< It reads infinities or NaN from a layer before it, and cannot be judged.
  kUnderflows,  ///< It stores as FP16 what is too small for that.
  kUndefined,   ///< On these inputs the reference itself gives infinities or NaN from here on.
};

/// Such as "ok" or "overflows".
KILN_API std::string_view to_string(Verdict verdict);

/// One step of the plan that ran. Errors are relative, and the largest of any sample.
struct LayerCheck {
  std::string name;
  std::string operation;
  std::string precision;
  std::string tactic;
  Verdict verdict = Verdict::kOk;
  /// Against the reference on the very inputs that the layer got.
  std::optional<double> own_error;
  /// Against the reference from the network's inputs on. Nothing where the reference has no such tensor, and
  /// after a ranking or rounding, which the least difference may turn.
  std::optional<double> total_error;
  /// The largest finite magnitude in the reference's result.
  double largest = 0;
  /// If it writes INT8: how many steps its result is from the unrounded one at most, of which rounding alone
  /// makes 0.5, and the share of the elements that are beyond the range.
  std::optional<double> own_steps;
  std::optional<double> saturated;
  /// If its weights are INT8: how much rounding its inputs, and against a model its weights, changes its
  /// result.
  std::optional<double> int8_error;
};

struct OutputCheck {
  std::string name;
  /// See LayerCheck::total_error.
  std::optional<double> error;
  /// With VerifyOptions::data: the mean error, and the sample that has the largest.
  std::optional<double> mean_error;
  std::string worst_sample;
  /// Likewise: of a row of scores, the share of samples whose best is the same as in FP32. Of integers, the
  /// share that are equal.
  std::optional<double> agreement;
};

struct CostlyLayer {
  std::string name;
  /// Its LayerCheck::int8_error, or in FP16 its own error.
  double error = 0;
  /// What to give it in BuildOptions::layer_precisions. Nothing if the model itself fixes its precision.
  std::optional<Precision> fix;
};

/// The first thing that is wrong.
struct Finding {
  Verdict verdict = Verdict::kDiverges;
  std::string layer;
  /// For people: what was expected and found, and the likely cause.
  std::string message;
  /// What to add to BuildOptions::layer_precisions. Empty if precision is not the cause.
  std::map<std::string, Precision> fix;
};

struct Verification {
  /// See Context::device_name().
  std::string device;
  /// The largest LayerCheck::own_error and OutputCheck::error that pass.
  double tolerance = 0;
  double output_tolerance = 0;
  std::vector<LayerCheck> layers;
  std::vector<OutputCheck> outputs;
  /// For people: what was assumed, and what was not checked.
  std::vector<std::string> notes;
  /// Nothing if the engine passes.
  std::optional<Finding> finding;
  /// How many samples VerifyOptions::data has.
  int64_t data_samples = 0;
  /// The few layers whose precision adds most error, the worst first.
  std::vector<CostlyLayer> costly_layers;
};

/// Runs the engine's plan one step at a time, beside the reference code.
KILN_API Verification verify_engine(const Engine& engine, const VerifyOptions& options = {});

}  // namespace kiln
