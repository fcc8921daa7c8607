#include "base/log.h"
#include "base/shape.h"
#include "quant/data/input_samples.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

/// Only decoding a picture shows that it is whole, and it is better known now than after a long calibration.
std::vector<fs::path> readable_pictures(const std::vector<fs::path>& files) {
  std::vector<std::string> errors(files.size());
  Progress progress("reading pictures", std::ssize(files));
  ThreadPool pool;
  pool.for_each(std::ssize(files), [&](int64_t index, int /*thread*/) {
    try {
      load_image(files[index]);
    } catch (const Error& error) {
      if (error.fault() != Fault::kInput) throw;
      errors[index] = error.what();
    }
    progress.advance();
  });
  std::vector<fs::path> readable;
  for (size_t i = 0; i < files.size(); ++i) {
    if (errors[i].empty()) readable.push_back(files[i]);
  }
  if (readable.empty() && files.size() == 1) fail("{}", errors[0]);
  if (readable.empty()) fail("none of the {} pictures can be read; the first: {}", files.size(), errors[0]);
  for (const std::string& error : errors) {
    if (!error.empty()) log_warning("{}; it is left out", error);
  }
  return readable;
}

}  // namespace

InputSamples open_pictures(const std::vector<fs::path>& files, const TensorInfo& input,
                           const PictureInput& format) {
  const std::vector<fs::path> pictures = readable_pictures(files);
  const auto read = [pictures, input, format](size_t index) {
    std::vector<Image> images(input.shape[0]);
    for (size_t i = 0; i < images.size(); ++i)
      images[i] = load_image(pictures[(index * images.size() + i) % pictures.size()]);
    Tensor sample(input.type, input.shape);
    ThreadPool this_thread(1);
    preprocess(images, sample, format.order, this_thread, format.transform);
    return sample;
  };
  const auto count = static_cast<size_t>(ceil_div(std::ssize(pictures), input.shape[0]));
  const auto name = [pictures, batch = input.shape[0]](size_t index) {
    return pictures[index * batch].string();
  };
  return {count, read, name, files.size() - pictures.size()};
}

}  // namespace kiln
