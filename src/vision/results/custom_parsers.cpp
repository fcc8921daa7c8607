#include "vision/results/custom_parsers.h"

#include <cmath>

#include "vision/results/parser_library.h"
#include "vision/results/parser_releases.h"

namespace kiln {
namespace {

int class_count_of(const ReaderSetup& setup) {
  const int count = setup.settings.class_count.value_or(std::ssize(single_list(setup.labels)));
  if (count <= 0)
    fail("{} must be told the number of classes; set num-detected-classes", setup.settings.parser_name);
  return count;
}

/// Leaves out what is no box.
void add_candidate(const nvinfer::Object& object, std::shared_ptr<const Mask> mask,
                   std::vector<Candidate>& candidates) {
  const Box box = {object.left, object.top, object.left + object.width, object.top + object.height};
  constexpr float kLargest = 1e9;  // Far from overflowing, at any size of frame.
  if (!(std::abs(box.x1) + std::abs(box.y1) + object.width + object.height < kLargest)) return;
  if (object.width < 0 || object.height < 0 || !std::isfinite(object.score)) return;
  candidates.push_back({static_cast<int>(object.class_id), object.score, box, std::move(mask)});
}

class CustomDecoder : public BoxDecoder {
 public:
  explicit CustomDecoder(const ReaderSetup& setup) : function_(setup) {
    thresholds_.class_count = class_count_of(setup);
    for (int id = 0; id < thresholds_.class_count; ++id) {
      thresholds_.before_clustering.push_back(setup.settings.of_class(id).pre_cluster_threshold);
      thresholds_.after_clustering.push_back(setup.settings.of_class(id).post_cluster_threshold);
    }
    thresholds_.old_name = &thresholds_.before_clustering;
  }
  CustomDecoder(const CustomDecoder&) = delete;
  CustomDecoder& operator=(const CustomDecoder&) = delete;

  std::string name() const override { return function_.description(); }
  std::optional<int> class_count() const override { return thresholds_.class_count; }
  OutputRequest request() const override { return {.wants_tensors = true}; }

 protected:
  template <class Signature, class List>
  void parse(const SampleOutputs& outputs, List& list) const {
    function_.call<Signature>(outputs.tensors, thresholds_, list);
  }

 private:
  ParserFunction function_;
  nvinfer::Thresholds thresholds_;
};

class CustomBoxDecoder : public CustomDecoder {
 public:
  using CustomDecoder::CustomDecoder;

  std::vector<Candidate> decode(const SampleOutputs& outputs) const override {
    const auto turn = ParserFunction::take_turn();
    std::vector<uint32_t> words;
    parse<nvinfer::ParseBoxes>(outputs, words);
    std::vector<Candidate> candidates;
    for (const nvinfer::Object& object : with_subject(name(), [&] { return records_.read(words); })) {
      add_candidate(object, nullptr, candidates);
    }
    return candidates;
  }

 private:
  /// Guarded by the turn.
  mutable ObjectRecords records_;
};

class CustomMaskDecoder : public CustomDecoder {
 public:
  explicit CustomMaskDecoder(const ReaderSetup& setup)
      : CustomDecoder(setup), wants_masks_(setup.settings.outputs_instance_masks) {}

  std::vector<Candidate> decode(const SampleOutputs& outputs) const override {
    std::vector<nvinfer::MaskedObject> objects;
    {
      const auto turn = ParserFunction::take_turn();
      parse<nvinfer::ParseMasks>(outputs, objects);
    }
    std::vector<std::unique_ptr<float[]>> owned_masks;
    for (const nvinfer::MaskedObject& each : objects) owned_masks.emplace_back(each.mask);
    std::vector<Candidate> candidates;
    for (const nvinfer::MaskedObject& each : objects)
      add_candidate(each.object, copied_mask(each), candidates);
    return candidates;
  }

 private:
  std::shared_ptr<const Mask> copied_mask(const nvinfer::MaskedObject& object) const {
    const uint64_t size = uint64_t{object.mask_width} * object.mask_height;
    if (!wants_masks_ || object.mask == nullptr || size == 0) return nullptr;
    if (size > object.mask_bytes / sizeof(float)) {
      fail("{} gave a mask of {}x{} floats, but a mask_size of {} bytes", name(), object.mask_width,
           object.mask_height, object.mask_bytes);
    }
    return std::make_shared<const Mask>(Mask{static_cast<int>(object.mask_width),
                                             static_cast<int>(object.mask_height),
                                             {object.mask, object.mask + size}});
  }

  bool wants_masks_;
};

}  // namespace

std::unique_ptr<BoxDecoder> load_box_parser(const ReaderSetup& setup) {
  if (setup.settings.type == NetworkType::kInstanceSegmentation)
    return std::make_unique<CustomMaskDecoder>(setup);
  return std::make_unique<CustomBoxDecoder>(setup);
}

ClassifierParser load_classifier_parser(const ReaderSetup& setup) {
  return [function = ParserFunction(setup), threshold = setup.settings.classifier_threshold,
          ownership = std::make_shared<LabelOwnership>(setup.settings.parser_library)](
             std::span<const Tensor> outputs) {
    const auto turn = ParserFunction::take_turn();
    std::vector<nvinfer::Attribute> answers;
    std::string description;
    function.call<nvinfer::ParseAttributes>(outputs, threshold, answers, description);
    std::vector<Classification> attributes;
    for (const auto& [index, value, score, label] : answers) {
      attributes.push_back({static_cast<int>(index), static_cast<int>(value), score, label ? label : ""});
      if (label != nullptr) ownership->release(label, attributes.back().label);
    }
    return attributes;
  };
}

SegmentationParser load_segmentation_parser(const ReaderSetup& setup) {
  return [function = ParserFunction(setup), threshold = setup.settings.segmentation_threshold,
          class_count = class_count_of(setup),
          pixels = setup.network.input.width * setup.network.input.height](std::span<const Tensor> outputs) {
    const auto turn = ParserFunction::take_turn();
    std::vector<int32_t> classes(pixels, -1);
    float* scores = nullptr;
    function.call<nvinfer::ParseClassMap>(outputs, threshold, class_count, classes.data(), scores);
    return classes;
  };
}

}  // namespace kiln
