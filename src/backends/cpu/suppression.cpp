#include "graph/ops/suppression.h"

#include "backends/cpu/kernel.h"

namespace kiln::cpu {
namespace {

/// A task for each sample and class.
class SuppressKernel final : public Kernel {
 public:
  static std::optional<Offer> offer(const Step& step) {
    if (step.op.as<Suppress>() == nullptr) return std::nullopt;
    return Offer{streaming_microseconds(step), {kAnyFloats, kRowMajorFloats}, {Need::Order::kRowMajor}};
  }

  explicit SuppressKernel(const Step& step)
      : step_(step),
        op_(*step.op.as<Suppress>()),
        classes_(step.input_shape(1)[1]),
        length_(step.input_shape(1)[2]),
        slots_(step.output_shape()[2]),
        boxes_(step.inputs[0].broadcast_to({step.inputs[0].shape[0], classes_, length_, 4})) {}

  Footprint footprint() const override {
    return {.scratch = static_cast<int64_t>((length_ * sizeof(Candidate) + slots_ * sizeof(Suppress::Box)) /
                                            sizeof(float))};
  }

  void run(const Run& run) const override {
    run.for_each(boxes_.shape[0].at(run.batch) * classes_, [&](int64_t group, float* scratch) {
      auto* candidates = reinterpret_cast<Candidate*>(scratch);
      const float* scores = run.address(step_.inputs[1]) + group * length_;
      size_t count = 0;
      for (int32_t i = 0; i < length_; ++i) {
        if (scores[i] > op_.score_threshold) candidates[count++] = {scores[i], i};
      }
      int64_t* numbers = run.address<int64_t>(step_.outputs[0]) + group * slots_;
      const int64_t kept = keep_best(run, group, {candidates, count},
                                     reinterpret_cast<Suppress::Box*>(candidates + length_), numbers);
      std::fill(numbers + kept, numbers + slots_, -1);
    });
  }

 private:
  struct Candidate {
    float score;
    int32_t number;

    /// The better comes first.
    bool operator<(const Candidate& other) const {
      return score != other.score ? score > other.score : number < other.number;
    }
  };

  Suppress::Box load_box(const Run& run, int64_t group, int64_t number) const {
    const auto stride = [&](size_t axis) { return boxes_.strides[axis].at(run.batch); };
    const float* box = run.address(boxes_) + group / classes_ * stride(0) + group % classes_ * stride(1) +
                       number * stride(2);
    return op_.make_box({box[0], box[stride(3)], box[2 * stride(3)], box[3 * stride(3)]});
  }

  /// Returns how many it kept.
  int64_t keep_best(const Run& run, int64_t group, std::span<Candidate> candidates, Suppress::Box* kept_boxes,
                    int64_t* numbers) const {
    constexpr int64_t kFirstToSort = 512;
    const int64_t count = std::min(std::ssize(candidates), op_.most_candidates);
    float threshold = op_.iou_threshold;
    int64_t sorted = 0;
    int64_t kept = 0;
    for (int64_t i = 0; i < count && kept < slots_; ++i) {
      // The slots often fill up early, so the candidates are sorted only as they are needed.
      if (i == sorted) {
        sorted = std::min(count, 4 * sorted + kFirstToSort);
        std::nth_element(candidates.begin() + i, candidates.begin() + sorted, candidates.end());
        std::sort(candidates.begin() + i, candidates.begin() + sorted);
      }
      const Suppress::Box box = load_box(run, group, candidates[i].number);
      const auto hides_it = [&](const Suppress::Box& other) { return op_.overlap(other, box) > threshold; };
      if (std::any_of(kept_boxes, kept_boxes + kept, hides_it)) continue;
      kept_boxes[kept] = box;
      numbers[kept++] = candidates[i].number;
      threshold = op_.threshold_after_keeping(threshold);
    }
    return kept;
  }

  const Step& step_;
  const Suppress& op_;
  int64_t classes_;
  int64_t length_;
  int64_t slots_;
  Layout boxes_;
};

}  // namespace

void add_suppression_tactics(Tactics& table) {
  table.add({"suppress", SuppressKernel::offer, make_kernel<SuppressKernel>});
}

}  // namespace kiln::cpu
