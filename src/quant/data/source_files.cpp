#include "quant/data/source_files.h"

#include "base/error.h"
#include "image/files.h"
#include "kiln/video.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

bool is_array(const fs::path& path) { return lower_case_extension(path) == ".npy"; }

std::vector<fs::path>& list_for(const fs::path& file, SourceFiles& files) {
  if (is_array(file)) return files.arrays;
  return has_video_extension(file) ? files.videos : files.pictures;
}

}  // namespace

SourceFiles list_source_files(const std::vector<fs::path>& paths) {
  const auto holds_samples = [](const fs::path& path) { return has_image_extension(path) || is_array(path); };
  SourceFiles files;
  for (const fs::path& path : paths) {
    if (lower_case_extension(path) == ".npz")
      fail("{}: .npz archives are not read; unzip it, and give the .npy files", path.string());
    for (fs::path& file : list_files(path, holds_samples, ".jpg, .jpeg, .png or .npy"))
      list_for(file, files).push_back(file);
  }
  const std::vector<fs::path>& pictures = files.pictures.empty() ? files.videos : files.pictures;
  if (!pictures.empty() && !files.arrays.empty()) {
    fail("the data has both pictures ({}) and arrays ({}); give one kind for an input", pictures[0].string(),
         files.arrays[0].string());
  }
  return files;
}

}  // namespace kiln
