#include <cstring>

#include "base/log.h"
#include "base/shape.h"
#include "quant/data/input_samples.h"
#include "quant/data/video_frames.h"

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

/// Picture files and the frames of videos, each as a batch of one.
class PictureList {
 public:
  PictureList(const SourceFiles& sources, TensorInfo input, PictureInput format)
      : picture_(std::move(input)), format_(std::move(format)) {
    picture_.shape[0] = 1;
    if (!sources.pictures.empty()) files_ = readable_pictures(sources.pictures);
    for (const fs::path& video : sources.videos) {
      std::ranges::move(sample_video(video, frames_per_video(sources.videos.size(), picture_),
                                     [this](const Image& image) { return prepare(image); }),
                        std::back_inserter(frames_));
    }
  }

  size_t file_count() const { return files_.size(); }
  size_t size() const { return files_.size() + frames_.size(); }

  Tensor read(size_t index) const {
    return index < files_.size() ? prepare(load_image(files_[index])) : frames_[index - files_.size()].tensor;
  }

  std::string name(size_t index) const {
    return index < files_.size() ? files_[index].string() : frames_[index - files_.size()].name;
  }

 private:
  Tensor prepare(const Image& image) const {
    Tensor tensor(picture_.type, picture_.shape);
    ThreadPool this_thread(1);
    preprocess(std::span(&image, 1), tensor, format_.order, this_thread, format_.transform);
    return tensor;
  }

  TensorInfo picture_;
  PictureInput format_;
  std::vector<fs::path> files_;
  std::vector<PreparedFrame> frames_;
};

}  // namespace

InputSamples open_pictures(const SourceFiles& files, const TensorInfo& input, const PictureInput& format) {
  const auto pictures = std::make_shared<const PictureList>(files, input, format);
  const int64_t batch = input.shape[0];
  const auto read = [pictures, input, batch](size_t index) {
    Tensor sample(input.type, input.shape);
    for (int64_t i = 0; i < batch; ++i) {
      const Tensor picture = pictures->read((index * batch + i) % pictures->size());
      std::memcpy(static_cast<char*>(sample.data()) + i * picture.byte_size(), picture.data(),
                  picture.byte_size());
    }
    return sample;
  };
  const auto name = [pictures, batch](size_t index) { return pictures->name(index * batch); };
  const auto count = static_cast<size_t>(ceil_div(std::ssize(*pictures), batch));
  return {count, read, name, files.pictures.size() - pictures->file_count()};
}

}  // namespace kiln
