// A segmentation network's output becomes a class for each cell.
#include "base/log.h"
#include "base/tensor.h"
#include "vision/results/custom_parsers.h"
#include "vision/results/probabilities.h"
#include "vision/results/reader.h"

namespace kiln {
namespace {

/// Puts a map where the network's input lies in the frame.
class MapReader : public Reader {
 public:
  explicit MapReader(const ReaderSetup& setup) : input_(setup.network.input) {}

  Findings read(const SampleOutputs& outputs, const FrameMapping& mapping) const final {
    ClassMap map = read_map(outputs.tensors);
    map.box = mapping.to_frame({0, 0, static_cast<float>(input_.width), static_cast<float>(input_.height)});
    return {.class_map = std::make_shared<const ClassMap>(std::move(map))};
  }

 private:
  virtual ClassMap read_map(std::span<const Tensor> tensors) const = 0;

  SampleLayout input_;
};

/// The map of a network or a parser that has chosen the classes itself.
ClassMap map_of(std::vector<int32_t> classes, const SampleLayout& grid, std::optional<int> class_count) {
  int32_t highest = 0;
  for (int32_t& id : classes) {
    if (id < 0 || id >= kMostClasses) id = -1;
    highest = std::max(highest, id);
  }
  return {static_cast<int>(grid.width), static_cast<int>(grid.height),
          std::max(class_count.value_or(0), highest + 1), std::move(classes)};
}

/// TAO's parsers look for the output that holds classes; nvinfer itself takes the first.
size_t choose_output(const ReaderSetup& setup) {
  const std::vector<TensorInfo>& outputs = setup.network.outputs;
  const auto classes =
      std::ranges::find_if(outputs, [](const TensorInfo& each) { return !is_float(each.type); });
  return setup.settings.parser_name.empty() || classes == outputs.end() ? 0 : classes - outputs.begin();
}

SampleLayout grid_of(const ReaderSetup& setup, size_t output) {
  const TensorInfo& info = setup.network.outputs[output];
  Shape shape = setup.shapes[output];
  if (shape.size() == 2) return {{1, 1, shape[0], shape[1]}, AxisOrder::kNchw};
  if (shape.size() != 3) {
    fail("segmentation needs an output with rows, columns and perhaps classes, but this network has {}",
         list_outputs(setup));
  }
  shape.insert(shape.begin(), 1);
  const SampleLayout first(shape, AxisOrder::kNchw);
  const SampleLayout last(shape, AxisOrder::kNhwc);
  if (info.is_moved_to_nhwc) return last;

  // Shapes that leave no doubt overrule the config.
  const SampleLayout& input = setup.network.input;
  const auto fits = [&](const SampleLayout& grid) {
    return grid.channels == 1 || (grid.height == input.height && grid.width == input.width);
  };
  const bool is_said_to_be_last = setup.settings.segmentation_is_channels_last;
  const bool is_last = fits(first) == fits(last) ? is_said_to_be_last : fits(last);
  const SampleLayout& grid = is_last ? last : first;
  if (is_last != is_said_to_be_last && grid.channels > 1 && setup.conventions == Conventions::kNvinfer) {
    log_note("the output '{}' is {}, so it is read as with segmentation-output-order={}", info.name,
             to_string(setup.shapes[output]), is_last ? 1 : 0);
  }
  return grid;
}

class SegmentationReader : public MapReader {
 public:
  explicit SegmentationReader(const ReaderSetup& setup)
      : MapReader(setup),
        output_(choose_output(setup)),
        grid_(grid_of(setup, output_)),
        class_count_(setup.settings.class_count),
        // TAO's parsers take the best class whatever it scores.
        threshold_(setup.settings.parser_name.empty() || grid_.channels == 1
                       ? setup.settings.segmentation_threshold
                       : -INFINITY),
        wants_probabilities_(setup.conventions == Conventions::kModel) {
    const TensorInfo& output = setup.network.outputs[output_];
    if (output.counted_axis || (!is_float(output.type) && grid_.channels != 1)) {
      fail("the output '{}' is {} {}, which holds neither a class nor scores for each pixel", output.name,
           to_string(output.type), to_string(setup.shapes[output_]));
    }
    if (is_float(output.type) && class_count_ && *class_count_ != grid_.channels) {
      log_warning("num-detected-classes is {}, but the output '{}' has {}, which is what counts",
                  *class_count_, output.name, grid_.channels);
    }
    if (!class_count_ && !setup.labels.empty()) class_count_ = std::ssize(single_list(setup.labels));
  }

 private:
  ClassMap read_map(std::span<const Tensor> tensors) const override {
    if (!is_float(tensors[output_].type())) {
      return map_of(to_vector<int32_t>(tensors[output_]), grid_, class_count_);
    }
    const Tensor tensor = tensors[output_].converted(DataType::kFloat32);
    const std::span<const float> values = tensor.values<float>();
    const int64_t cells = grid_.width * grid_.height;
    ClassMap map = {static_cast<int>(grid_.width), static_cast<int>(grid_.height),
                    static_cast<int>(grid_.channels), std::vector<int32_t>(cells, -1)};
    map.scores.assign(cells, -INFINITY);
    choose_classes(values.data(), map.classes.data(), map.scores.data());

    if (wants_probabilities_ && are_logits(values)) {
      for (int64_t cell = 0; cell < cells; ++cell) {
        map.scores[cell] = probability_of_best(map.scores[cell], &values[cell * grid_.pixel_stride],
                                               grid_.channels, grid_.channel_stride);
      }
    }
    for (int64_t cell = 0; cell < cells; ++cell) {
      map.classes[cell] = map.scores[cell] > threshold_ ? map.classes[cell] : -1;
    }
    return map;
  }

  /// In blocks that stay in the cache, and without branches, so that the compiler can use vectors.
  void choose_classes(const float* values, int32_t* classes, float* scores) const {
    constexpr int64_t kBlock = 256;
    const int64_t cells = grid_.width * grid_.height;
    const int64_t stride = grid_.pixel_stride;
    for (int64_t start = 0; start < cells; start += kBlock) {
      const int64_t end = std::min(start + kBlock, cells);
      for (int32_t id = 0; id < grid_.channels; ++id) {
        const float* plane = values + id * grid_.channel_stride;
        for (int64_t cell = start; cell < end; ++cell) {
          const float value = plane[cell * stride];
          const float best = scores[cell];
          classes[cell] += (id - classes[cell]) & -static_cast<int32_t>(value > best);
          scores[cell] = value > best ? value : best;
        }
      }
    }
  }

  size_t output_;
  SampleLayout grid_;
  std::optional<int> class_count_;
  float threshold_;
  bool wants_probabilities_;
};

class CustomSegmentationReader : public MapReader {
 public:
  explicit CustomSegmentationReader(const ReaderSetup& setup)
      : MapReader(setup),
        parse_(load_segmentation_parser(setup)),
        grid_(setup.network.input),
        class_count_(setup.settings.class_count) {}

 private:
  ClassMap read_map(std::span<const Tensor> tensors) const override {
    return map_of(parse_(tensors), grid_, class_count_);
  }

  SegmentationParser parse_;
  SampleLayout grid_;
  std::optional<int> class_count_;
};

}  // namespace

std::unique_ptr<Reader> create_segmentation_reader(const ReaderSetup& setup) {
  if (!setup.settings.parser_library.empty()) return std::make_unique<CustomSegmentationReader>(setup);
  return std::make_unique<SegmentationReader>(setup);
}

}  // namespace kiln
