// An engine and a config together: how a frame goes in, and what the outputs mean.
#pragma once

#include "vision/frames/frame_runner.h"
#include "vision/results/findings.h"

namespace kiln {

/// Immutable: any number of threads may share it.
class Interpreter {
 public:
  /// Reads the label file and opens the parser library. Fails if the config does not suit the engine.
  Interpreter(const Engine& engine, const InferConfig& config);
  ~Interpreter();

  AxisOrder input_order() const;

  /// The job points into this object.
  FrameJob job_for(const Frame& frame, const Rectangle& crop) const;
  /// Decodes, clusters, maps to the frame and filters. It does not read the job's pixels.
  Findings interpret(const FrameJob& job, const SampleOutputs& outputs) const;

 private:
  struct State;
  std::unique_ptr<const State> state_;
};

}  // namespace kiln
