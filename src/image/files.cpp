#include "image/files.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "image/codecs.h"

namespace kiln {

namespace fs = std::filesystem;

std::string lower_case_extension(const fs::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

Image load_image(const fs::path& path) {
  constexpr size_t kSignatureBytes = 8;  // Read alone first, in case the file is a long video.
  const FileContents start = read_file(path, kSignatureBytes);
  if (!is_jpeg(start.bytes) && !is_png(start.bytes)) fail("{}: is not a JPEG or PNG picture", path.string());
  const FileContents file = read_file(path);
  return with_subject(path.string(),
                      [&] { return is_jpeg(file.bytes) ? decode_jpeg(file.bytes) : decode_png(file.bytes); });
}

void save_image(const fs::path& path, const Image& image) {
  if (!image) fail(Fault::kCaller, "{}: there is no picture to write", path.string());
  if (!has_image_extension(path)) {
    fail(Fault::kCaller, "{}: a picture's name must end in .jpg, .jpeg or .png", path.string());
  }
  const auto encode = lower_case_extension(path) == ".png" ? encode_png : encode_jpeg;
  write_file(path, with_subject(path.string(), [&] { return encode(image); }));
}

bool has_image_extension(const fs::path& path) {
  const std::string extension = lower_case_extension(path);
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png";
}

std::vector<fs::path> list_images(const fs::path& path) {
  return list_files(path, has_image_extension, ".jpg, .jpeg or .png");
}

std::vector<fs::path> list_files(const fs::path& path, bool (*is_wanted)(const fs::path&),
                                 std::string_view extensions) {
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
  if (!is_folder && !error) return {path};

  std::vector<fs::path> files;
  int64_t skipped = 0;
  for (fs::directory_iterator entry(path, error); !error && entry != fs::end(entry); entry.increment(error)) {
    // Hidden files include the "._photo.jpg" that macOS leaves beside a picture.
    if (entry->path().filename().string().starts_with('.')) continue;
    std::error_code broken_link;
    if (is_wanted(entry->path()) && !entry->is_directory(broken_link)) {
      files.push_back(entry->path());
    } else {
      ++skipped;
    }
  }
  if (error) fail("{}: cannot open: {}", path.string(), error.message());
  if (files.empty()) {
    fail("{}: the folder has no {} file{}", path.string(), extensions,
         skipped > 0 ? " (folders inside it are not searched)" : "");
  }
  if (skipped > 0) {
    log_note("{}: skipping {} of {} entries, which are not {} files", path.string(), skipped,
             skipped + std::ssize(files), extensions);
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace kiln
