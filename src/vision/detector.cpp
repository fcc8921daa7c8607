#include "base/tensor.h"
#include "image/picture_input.h"
#include "kiln/detect.h"
#include "vision/labels.h"
#include "vision/suppression.h"
#include "vision/yolo.h"

namespace kiln {
namespace {

DetectorOptions checked(DetectorOptions options) {
  for (const auto& [name, value] :
       {std::pair("threshold", options.threshold), {"nms_iou", options.nms_iou}}) {
    if (!(value >= 0 && value <= 1)) fail(Fault::kCaller, "'{}' must be from 0 to 1, not {}", name, value);
  }
  return options;
}

AxisOrder axis_order_of(const Engine& engine) {
  const bool moved = std::ranges::any_of(engine.inputs(), &TensorInfo::is_moved_to_nhwc);
  return moved ? AxisOrder::kNhwc : AxisOrder::kNchw;
}

YoloDecoder make_decoder(const Engine& engine, AxisOrder order) {
  const auto heads = engine.metadata().find("yolo_heads");
  if (heads == engine.metadata().end()) {
    fail(
        "detection needs a Darknet model with [yolo] or [region] sections; 'kiln run' gives any model's "
        "outputs");
  }
  const std::vector<TensorInfo>& inputs = engine.inputs();
  if (inputs.size() != 1 || inputs[0].shape.size() != 4 || !is_float(inputs[0].type)) {
    fail("detection needs a model whose only input is a floating-point picture");
  }
  const SampleLayout input(inputs[0].shape, order);
  if (input.channels != 1 && input.channels != Image::kChannels) {
    fail("the input '{}' has {} channels, but a picture has 1 or 3", inputs[0].name, input.channels);
  }
  return {heads->second, input, engine.outputs(), order};
}

std::vector<std::string> labels_in(const Engine& engine) {
  const auto labels = engine.metadata().find("labels");
  return parse_labels(labels != engine.metadata().end() ? labels->second : "");
}

Box in_pixels(const Box& box, const Image& image, const SampleLayout& input, const PlacedPicture& placed,
              bool clip) {
  const auto scale = [&](float of_input, int64_t input_size, const PlacedSide& side, int size) {
    const auto of_picture = static_cast<float>((double{of_input} * input_size - side.start) / side.size);
    return (clip ? std::clamp(of_picture, 0.0F, 1.0F) : of_picture) * size;
  };
  const auto x = [&](float fraction) { return scale(fraction, input.width, placed.across, image.width()); };
  const auto y = [&](float fraction) { return scale(fraction, input.height, placed.down, image.height()); };
  return {x(box.x1), y(box.y1), x(box.x2), y(box.y2)};
}

}  // namespace

class DetectorState {
 public:
  DetectorState(const Engine& engine, const DetectorOptions& options)
      : options_(checked(options)),
        order_(axis_order_of(engine)),
        decoder_(make_decoder(engine, order_)),
        labels_(complete_labels(options.labels.empty() ? labels_in(engine) : options.labels,
                                decoder_.class_count())),
        input_info_(engine.inputs()[0]),
        transform_(picture_input(input_info_, options.preprocessing, engine.metadata()).transform),
        context_(engine, options.context),
        pool_(options.context.threads),
        outputs_(engine.outputs().size()) {}

  std::string device_name() const { return context_.device_name(); }

  std::vector<std::vector<Detection>> detect(std::span<const Image> images) {
    for (const Image& image : images) {
      if (!image) fail(Fault::kCaller, "there is no picture to detect objects in");
    }
    std::vector<std::vector<Detection>> results(images.size());
    const size_t max_batch = input_info_.shape[0];
    for (size_t first = 0; first < images.size(); first += max_batch) {
      const std::span<const Image> batch = images.subspan(first, std::min(max_batch, images.size() - first));
      run_network(batch);
      pool_.for_each(std::ssize(batch), [&](int64_t sample, int /*thread*/) {
        results[first + sample] = read_objects(sample, batch[sample]);
      });
    }
    return results;
  }

 private:
  void run_network(std::span<const Image> batch) {
    Shape shape = input_info_.shape;
    if (input_info_.batch_axis) shape[0] = std::ssize(batch);  // Otherwise the spare samples run too.
    if (input_.shape() != shape) input_ = Tensor(input_info_.type, shape);
    preprocess(batch, input_, order_, pool_, transform_);
    context_.run(std::span(&input_, 1), outputs_);
  }

  std::vector<Detection> read_objects(int64_t sample, const Image& image) const {
    const SampleLayout input(input_info_.shape, order_);
    const PlacedPicture placed = place_picture(image, input, transform_);
    std::vector<Detection> objects;
    for (const Candidate& candidate :
         suppress_overlaps(decoder_.decode(outputs_, sample, options_.threshold), options_.nms_iou)) {
      const Box box = in_pixels(candidate.box, image, input, placed, options_.clip);
      if (box.x1 >= box.x2 || box.y1 >= box.y2) continue;  // All of it was outside the picture.
      objects.push_back({candidate.class_id, candidate.score, box, labels_[candidate.class_id]});
    }
    return objects;
  }

  DetectorOptions options_;
  AxisOrder order_;
  YoloDecoder decoder_;
  std::vector<std::string> labels_;
  TensorInfo input_info_;
  PictureTransform transform_;
  Context context_;
  ThreadPool pool_;
  Tensor input_;
  std::vector<Tensor> outputs_;
};

Detector::Detector(const Engine& engine, const DetectorOptions& options)
    : state_(std::make_unique<DetectorState>(engine, options)) {}

Detector::Detector(Detector&&) noexcept = default;
Detector& Detector::operator=(Detector&&) noexcept = default;
Detector::~Detector() = default;

std::vector<Detection> Detector::detect(const Image& image) {
  return std::move(state_->detect(std::span(&image, 1))[0]);
}

std::vector<std::vector<Detection>> Detector::detect(std::span<const Image> images) {
  return state_->detect(images);
}

std::string Detector::device_name() const { return state_->device_name(); }

}  // namespace kiln
