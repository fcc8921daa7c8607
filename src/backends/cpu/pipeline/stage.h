// A layer that can make any band of its output's lines from a few lines of its input.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backends/cpu/pixels.h"
#include "backends/cpu/simd/band.h"

namespace kiln::cpu {

class Stage {
 public:
  /// What a stage makes of each sample.
  struct Output {
    int64_t height;
    int64_t width;
    /// The layer's, or a slice of them. A band has only these, counted from zero.
    Range channels;

    int64_t first_pixel(int64_t sample, int64_t line) const { return (sample * height + line) * width; }
  };

  virtual ~Stage() = default;

  const Output& output() const { return output_; }

  /// As for a Kernel.
  virtual int64_t packed_floats() const { return 0; }
  virtual void pack(float* /*memory*/) {}

  /// The input lines that these output lines are made from. Neither end moves up as they move down. The first
  /// stage of a pipeline is not asked.
  virtual Range lines_read(Range lines) const { return lines; }
  /// The most of them for so many output lines.
  virtual int64_t most_lines_read(int64_t lines) const { return lines; }
  /// Band::results for a sample's lines from `line` on.
  Results results(const Run& run, int64_t sample, int64_t line, Destination place) const {
    const Source skip = skip_ ? skip_->in(run) : Source();
    return {place, epilogue_, skip.from(output_.first_pixel(sample, line), output_.channels.first)};
  }
  virtual void make(const Band& band) const = 0;

 protected:
  Stage(const Step& step, const Output& output) : output_(output) {
    const auto* conv = step.op.as<Conv>();
    if (conv == nullptr) return;
    epilogue_ = &conv->epilogue;
    if (step.inputs.size() > Conv::kSkip) skip_.emplace(step.inputs[Conv::kSkip]);
  }

  static Output output_of(const Step& step, Range channels) {
    return {step.output_shape()[2], step.output_shape()[3], channels};
  }

 private:
  Output output_;
  const Epilogue* epilogue_ = nullptr;
  std::optional<Pixels> skip_;
};

/// A stage whose pixels come from a window that slides over its input.
class SlidingStage : public Stage {
 public:
  Range lines_read(Range lines) const override {
    const WindowAxis& axis = window_.vertical;
    const auto inside = [&](int64_t line) { return std::clamp<int64_t>(line, 0, axis.input); };
    const int64_t first = inside(axis.position(lines.first, 0));
    return {first, inside(axis.position(lines.end() - 1, 0) + axis.span()) - first};
  }

  int64_t most_lines_read(int64_t lines) const override {
    const WindowAxis& axis = window_.vertical;
    return std::min((lines - 1) * axis.stride + axis.span(), axis.input);
  }

 protected:
  SlidingStage(const Step& step, const WindowAxis& vertical, const WindowAxis& horizontal, Range channels)
      : Stage(step, {vertical.output, horizontal.output, channels}),
        window_{vertical, horizontal, channels.count} {}

  const Sliding& window() const { return window_; }

 private:
  Sliding window_;
};

using Stages = std::vector<std::unique_ptr<Stage>>;

/// A kind of layer that can be part of a pipeline.
struct StageKind {
  /// Nothing for a step of another kind.
  std::optional<Offer> (*offer)(const Step& step);
  /// Appends the stages that make these channels of the step's output.
  void (*add)(const Step& step, Range channels, Stages& stages);
  /// Whether each output channel comes from the same input channel alone.
  bool is_channelwise = false;
  /// Whether it needs all of its input in memory.
  bool comes_first = false;
};

// In filtering.cpp.
extern const StageKind kDepthwiseStage;
extern const StageKind kFirstLayerStage;
// Each is in the file of that name.
extern const StageKind kPointwiseStage;
extern const StageKind kPoolingStage;
extern const StageKind kResizingStage;

}  // namespace kiln::cpu
