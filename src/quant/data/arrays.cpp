#include "base/npy.h"
#include "base/tensor.h"
#include "quant/data/input_samples.h"
#include "quant/difference.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

/// A file may hold one sample, with or without its batch axis, or several along that axis or a new one.
size_t samples_in(const Shape& file, const TensorInfo& input) {
  const Shape& sample = input.shape;
  const auto tail = [](const Shape& shape) { return Shape(shape.begin() + 1, shape.end()); };
  if (file == sample) return 1;
  if (!file.empty() && tail(file) == sample) return file[0];
  if (!sample.empty() && sample[0] == 1 && file == tail(sample)) return 1;
  const bool stacks = !sample.empty() && input.batch_axis.value_or(0) == 0 && sample[0] > 0;
  if (stacks && !file.empty() && tail(file) == tail(sample) && file[0] % sample[0] == 0)
    return file[0] / sample[0];
  fail("it is {}, but the input '{}' takes {}, or a stack of such samples", to_string(file), input.name,
       to_string(sample));
}

/// Pixels that still need their pre-processing are the usual case of integers for a floating-point input.
void check_type(DataType type, const TensorInfo& input) {
  if (type == input.type || (is_float(type) && is_float(input.type))) return;
  fail("it is {}, but the input '{}' takes {}; arrays get no pre-processing", to_string(type), input.name,
       to_string(input.type));
}

class Arrays {
 public:
  Arrays(const std::vector<fs::path>& paths, TensorInfo input) : input_(std::move(input)) {
    for (const fs::path& path : paths) {
      const NpyHeader header = read_npy_header(path);
      const size_t count = with_subject(path.string(), [&] {
        check_type(header.type, input_);
        return samples_in(header.shape, input_);
      });
      if (count == 0) fail("{}: it holds no sample", path.string());
      files_.push_back({path, header, size(), size() + count});
    }
  }

  size_t size() const { return files_.empty() ? 0 : files_.back().end; }

  Tensor read(size_t index) const {
    const File& file = file_of(index);
    const int64_t first = (index - file.first) * element_count(input_.shape);
    Tensor sample = load_npy_part(file.path, file.header, first, input_.shape).converted(input_.type);
    if (is_float(sample.type()) && !is_finite(sample))
      fail("{}: it has infinities or NaN, as {}", name(index), to_string(sample.type()));
    return sample;
  }

  std::string name(size_t index) const {
    const File& file = file_of(index);
    if (file.end == file.first + 1) return file.path.string();
    return fmt::format("{}[{}]", file.path.string(), index - file.first);
  }

 private:
  struct File {
    fs::path path;
    NpyHeader header;
    /// The samples that it holds.
    size_t first = 0;
    size_t end = 0;
  };

  const File& file_of(size_t index) const { return *std::ranges::upper_bound(files_, index, {}, &File::end); }

  TensorInfo input_;
  std::vector<File> files_;
};

}  // namespace

InputSamples open_arrays(const std::vector<fs::path>& files, const TensorInfo& input) {
  const auto arrays = std::make_shared<const Arrays>(files, input);
  return {arrays->size(), [arrays](size_t index) { return arrays->read(index); },
          [arrays](size_t index) { return arrays->name(index); }};
}

}  // namespace kiln
