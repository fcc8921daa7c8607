// Running a plan step by step beside the reference code, and measuring how they differ.
#pragma once

#include "base/log.h"
#include "base/thread_pool.h"
#include "engine/int8_storage.h"
#include "engine/planned_network.h"
#include "kiln/verify.h"
#include "quant/samples.h"

namespace kiln {

/// What a plan is checked against.
struct Reference {
  /// Specialised for one sample, with the plan's inputs and outputs, and without roundings to INT8.
  Graph graph;
  /// Whether it is the model, whose weights are not the plan's. If not, it is the engine's stored graph.
  bool is_model = false;
};

struct Tolerances {
  /// For a layer's own error.
  double layer = 0;
  /// For one that writes INT8 without using FP16, and is not within a step.
  double without_fp16 = 0;
  /// For the relative L2 error that INT8 weights make, against the model's.
  double int8_weights = 0;
};

bool uses_fp16(const Step& step);

/// Of a step, or of one part of a chain.
struct StepMeasurement : LayerCheck {
  /// In the plan. They are the same unless `step` is a chain.
  const Step* step = nullptr;
  const Step* part = nullptr;
  /// Whether its kernel disagrees with the reference code on the same weights and inputs.
  bool is_kernel_wrong = false;
  /// Whether its result is an output, or decides a ranking or rounding: there the total error must be small.
  bool is_final = false;
  /// Whether the reference's result has an infinity or NaN.
  bool has_wild_reference = false;
  /// Where INT8 is involved, the error against the model, which is then no part of the own error.
  double model_error = 0;
};

/// The worst of all samples so far.
struct Measurements {
  std::vector<StepMeasurement> steps;
  std::vector<OutputCheck> outputs;
  /// The largest finite magnitude of each of the reference's values.
  std::vector<double> magnitudes;
  /// Whether some output of the reference itself has an infinity or NaN.
  bool has_wild_reference = false;
  /// An output of the reference that has nothing else, if there is one.
  std::optional<std::string> undefined_output;
};

class LayerChecker {
 public:
  /// The network and the reference outlive the checker.
  LayerChecker(const PlannedNetwork& network, const Reference& reference, Tolerances tolerances, int threads);

  /// Advances `progress` once for each step.
  void check(Executor& executor, const Sample& sample, Progress& progress);
  const Measurements& measurements() const { return measurements_; }

 private:
  class Pass;

  const PlannedNetwork& network_;
  const Reference& reference_;
  Tolerances tolerances_;
  /// The lowered graph as the planner has it, where roundings have become storage and the parts of each
  /// chain follow each other.
  Graph graph_;
  std::vector<Int8Storage> int8_;
  ThreadPool pool_;
  Measurements measurements_;
};

}  // namespace kiln
