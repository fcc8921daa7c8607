// A classifier's outputs become its answers.
#include "base/log.h"
#include "base/tensor.h"
#include "vision/results/custom_parsers.h"
#include "vision/results/probabilities.h"
#include "vision/results/reader.h"

namespace kiln {
namespace {

/// An output with a score for each class.
struct Question {
  int output = 0;
  int class_count = 0;
};

std::vector<Question> questions_of(const ReaderSetup& setup) {
  std::vector<Question> questions;
  for (int i = 0; i < std::ssize(setup.shapes); ++i) {
    if (is_list_of_scores(setup, i)) {
      questions.push_back({i, static_cast<int>(element_count(setup.shapes[i]))});
    }
  }
  return questions;
}

LabelRows lists_of(const LabelRows& labels, const std::vector<Question>& questions) {
  std::vector<int> class_counts;
  for (const Question& question : questions) class_counts.push_back(question.class_count);
  return lists_by_question(labels, class_counts);
}

class ClassifierReader : public Reader {
 public:
  explicit ClassifierReader(const ReaderSetup& setup)
      : questions_(questions_of(setup)),
        threshold_(std::max(setup.settings.classifier_threshold, 0.0F)),
        wants_probabilities_(setup.conventions == Conventions::kModel) {
    if (questions_.empty()) {
      fail("a classifier needs an output with a floating-point score for each class, but this network has {}",
           list_outputs(setup));
    }
    for (size_t i = 0; i < setup.shapes.size(); ++i) {
      if (is_list_of_scores(setup, i)) continue;
      log_note("the output '{}' is not a list of scores, so it gives no answer",
               setup.network.outputs[i].name);
    }
    LabelRows lists = lists_of(setup.labels, questions_);
    lists.resize(questions_.size());
    for (size_t i = 0; i < lists.size(); ++i) names_.emplace_back(lists[i], questions_[i].class_count);
  }

  Findings read(const SampleOutputs& outputs, const FrameMapping& /*mapping*/) const override {
    Findings findings;
    for (int index = 0; index < std::ssize(questions_); ++index) {
      const Tensor tensor = outputs.tensors[questions_[index].output].converted(DataType::kFloat32);
      const std::span<const float> scores = tensor.values<float>();
      int best = -1;
      float score = -INFINITY;
      for (int i = 0; i < std::ssize(scores); ++i) {
        if (!(scores[i] > score)) continue;
        best = i;
        score = scores[i];
      }
      if (wants_probabilities_ && are_logits(scores)) {
        score = probability_of_best(score, scores.data(), std::ssize(scores), 1);
      }
      if (score > threshold_) findings.attributes.push_back({index, best, score, names_[index][best]});
    }
    return findings;
  }

 private:
  std::vector<Question> questions_;
  std::vector<ClassNames> names_;
  float threshold_;
  bool wants_probabilities_;
};

/// Names the answers that the user's parser left without a label.
class CustomClassifierReader : public Reader {
 public:
  explicit CustomClassifierReader(const ReaderSetup& setup) : parse_(load_classifier_parser(setup)) {
    for (const auto& list : lists_of(setup.labels, questions_of(setup))) names_.emplace_back(list);
  }

  Findings read(const SampleOutputs& outputs, const FrameMapping& /*mapping*/) const override {
    Findings findings = {.attributes = parse_(outputs.tensors)};
    for (Classification& attribute : findings.attributes) {
      if (!attribute.label.empty()) continue;
      const bool has_names = attribute.index >= 0 && attribute.index < std::ssize(names_);
      attribute.label =
          has_names ? names_[attribute.index][attribute.class_id] : ClassNames()[attribute.class_id];
    }
    return findings;
  }

 private:
  ClassifierParser parse_;
  std::vector<ClassNames> names_;
};

}  // namespace

std::unique_ptr<Reader> create_classifier_reader(const ReaderSetup& setup) {
  if (!setup.settings.parser_library.empty()) return std::make_unique<CustomClassifierReader>(setup);
  return std::make_unique<ClassifierReader>(setup);
}

}  // namespace kiln
