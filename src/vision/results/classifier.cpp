// A classifier's outputs become its answers.
#include <algorithm>
#include <cmath>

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
    std::vector<Answer> answers;
    for (int index = 0; index < std::ssize(questions_); ++index) answers.push_back(answer_to(index, outputs));
    Findings findings;
    for (const Answer& answer : answers) {
      const auto is_repeated = [&](const Answer& other) { return is_softmax_of(other, answer); };
      if (std::ranges::any_of(answers, is_repeated)) continue;
      const float score = wants_probabilities_ ? answer.probability : answer.score;
      if (!(score > threshold_)) continue;
      // The label file may have names for the logits alone.
      const auto logits = std::ranges::find_if(answers, [&](const Answer& other) {
        return is_softmax_of(answer, other) && names_[other.index].has(other.class_id);
      });
      const ClassNames& names = names_[logits != answers.end() ? logits->index : answer.index];
      findings.attributes.push_back({answer.index, answer.class_id, score, names[answer.class_id]});
    }
    return findings;
  }

 private:
  struct Answer {
    int index = 0;
    int class_id = -1;
    float score = -INFINITY;
    bool is_logit = false;
    float probability = 0;
  };

  Answer answer_to(int index, const SampleOutputs& outputs) const {
    const Tensor tensor = outputs.tensors[questions_[index].output].converted(DataType::kFloat32);
    const std::span<const float> scores = tensor.values<float>();
    Answer answer = {.index = index};
    for (int i = 0; i < std::ssize(scores); ++i) {
      if (!(scores[i] > answer.score)) continue;
      answer.class_id = i;
      answer.score = scores[i];
    }
    answer.is_logit = are_logits(scores);
    answer.probability = answer.is_logit
                             ? probability_of_best(answer.score, scores.data(), std::ssize(scores), 1)
                             : answer.score;
    return answer;
  }

  /// Some networks give both the logits and their softmax, which are one answer.
  bool is_softmax_of(const Answer& answer, const Answer& logits) const {
    constexpr float kRoundingError = 0.02F;
    if (answer.is_logit || !logits.is_logit || answer.class_id != logits.class_id ||
        questions_[answer.index].class_count != questions_[logits.index].class_count) {
      return false;
    }
    const int id = answer.class_id;
    const ClassNames& names = names_[answer.index];
    const ClassNames& others = names_[logits.index];
    const bool has_other_name = names.has(id) && others.has(id) && names[id] != others[id];
    return !has_other_name && std::abs(answer.probability - logits.probability) <= kRoundingError;
  }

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
