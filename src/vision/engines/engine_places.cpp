#include "vision/engines/engine_places.h"

#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/tensorrt.h"

namespace kiln {

namespace fs = std::filesystem;

Places engine_places(const EngineSettings& settings, std::optional<int> gpu, std::string_view precision) {
  Places places;
  if (!settings.engine_file.empty()) places.push_back(settings.engine_file);
  const fs::path& base = settings.files.weights.empty() ? settings.files.model : settings.files.weights;
  if (base.empty()) return places;

  const fs::path beside = fmt::format("{}_b{}_{}_{}.engine", base.string(), settings.batch,
                                      gpu ? fmt::format("gpu{}", *gpu) : "cpu", precision);
  if (beside.lexically_normal() != settings.engine_file.lexically_normal()) places.push_back(beside);
  if (cache_folder().empty()) return places;
  // Many models are called model.onnx, and one set of weights may serve several cfgs.
  constexpr size_t kHashDigits = 16;
  const std::string hash = content_hash(settings.files.model.lexically_normal().string() + '\0' +
                                        settings.files.weights.lexically_normal().string());
  places.push_back(cache_folder() / "engines" / hash.substr(0, kHashDigits) / beside.filename());
  return places;
}

bool is_vacant(const fs::path& place) {
  std::error_code absent;
  return !fs::exists(place, absent) || fs::file_size(place, absent) == 0;
}

std::optional<std::string> foreign_file(const fs::path& place) {
  if (is_vacant(place)) return std::nullopt;
  // Enough for the description that Ultralytics puts first.
  constexpr size_t kStartBytes = 1 << 20;
  try {
    if (is_engine_file(place)) return std::nullopt;
    return is_tensorrt_engine(read_file(place, kStartBytes).bytes) ? "a TensorRT engine"
                                                                   : "not a Tensorkiln engine";
  } catch (const Error&) {
    return "not a file that can be read";
  }
}

void require_not_foreign(const fs::path& place) {
  if (const std::optional<std::string> kind = foreign_file(place))
    fail("{} is {}, so it is not overwritten", place.string(), *kind);
}

void save_unless_foreign(const Engine& engine, const fs::path& place) {
  require_not_foreign(place);
  // Renaming would replace it all the same.
  if (!is_vacant(place) && ::access(place.c_str(), W_OK) != 0)
    fail(Fault::kSystem, "{} is read-only", place.string());
  engine.save(place);
}

}  // namespace kiln
