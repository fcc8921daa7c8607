// Stages that run in turn on each band of an image. What one hands to the next is only ever in a ring of a
// few lines, in the cache of the thread that made it.
#pragma once

#include "backends/cpu/pipeline/stage.h"

namespace kiln::cpu {

class Pipeline final : public Kernel {
 public:
  /// A chain has up to four parts, and a part up to two stages.
  static constexpr size_t kMostStages = 8;

  /// Each of `slices` makes some of the step's output channels from all of its input. They have the same
  /// stages, and none has more channels than the first.
  Pipeline(const Step& step, std::vector<Stages> slices);

  Footprint footprint() const override;
  void pack(float* memory) override;
  void run(const Run& run) const override;

 private:
  /// Where in a thread's scratch memory a stage leaves its lines.
  struct Ring {
    int64_t offset;
    int64_t pitch;
    int64_t line_pitch;
    int64_t slots;
  };

  struct Task {
    int64_t sample;
    const Stages& stages;
    Range lines;
    /// The band above, if this thread has just made it, so that the rings still have its lines.
    std::optional<Range> previous;
  };

  void make_band(const Run& run, const Task& task, float* scratch) const;
  Lines input_lines(const Run& run, int64_t sample) const;

  const Layout& input_;
  std::optional<int64_t> input_pitch_;
  Pixels output_;
  bool is_output_cold_;
  std::vector<Stages> slices_;
  /// The most lines of output in a band.
  int64_t band_lines_;
  /// For all stages but the last.
  std::vector<Ring> rings_;
  int64_t scratch_floats_ = 0;
};

}  // namespace kiln::cpu
