#include "vision/engines/wanted_engine.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"
#include "builder/recipe.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

template <class T>
json or_null(const std::optional<T>& value) {
  return value ? json(*value) : json();
}

fs::path memo_folder() { return cache_folder() / "recipes"; }

/// One for each set of paths and settings. Empty if there is no cache folder.
fs::path memo_path(const EngineSettings& settings) {
  if (cache_folder().empty()) return {};
  const json request = {version(),
                        settings.files.model.string(),
                        settings.files.weights.string(),
                        settings.calibration_table.string(),
                        settings.precision,
                        settings.batch,
                        or_null(settings.dimensions),
                        or_null(settings.is_channels_last),
                        settings.input_name,
                        settings.outputs,
                        settings.layer_precisions,
                        or_null(settings.workspace_bytes)};
  return memo_folder() / (content_hash(text_of(request)) + ".json");
}

/// Every file that the recipe may depend on, but for an ONNX model's external data.
std::vector<std::string> source_files(const EngineSettings& settings) {
  return {settings.files.model, settings.files.weights, settings.calibration_table,
          fs::path(settings.files.model).replace_extension(".names")};
}

std::vector<std::string> file_hashes(const std::vector<std::string>& files) {
  std::vector<std::string> hashes;
  for (const std::string& path : files) {
    try {
      hashes.push_back(content_hash(read_file(path).bytes));
    } catch (const Error& error) {
      // Whether that matters is for the import to say. An empty table is not a missing one.
      hashes.emplace_back(error.what());
    }
  }
  return hashes;
}

struct Memo {
  std::vector<std::string> files;
  std::vector<std::string> hashes;
  json recipe;
  std::vector<std::string> warnings;
};

/// Nothing if it is missing or damaged.
std::optional<Memo> recall(const fs::path& path) {
  try {
    const json stored = json::parse(read_file(path).bytes);
    const json& memo = stored.at("memo");
    if (stored.at("checksum") != content_hash(text_of(memo))) return std::nullopt;
    return Memo{memo.at("files"), memo.at("hashes"), memo.at("recipe"), memo.at("warnings")};
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

void remember(const fs::path& path, const Memo& found) {
  const json memo = {{"files", found.files},
                     {"hashes", found.hashes},
                     {"recipe", found.recipe},
                     {"warnings", found.warnings}};
  try {
    write_file(path, text_of({{"memo", memo}, {"checksum", content_hash(text_of(memo))}}));
  } catch (const Error& error) {
    log_note("the next start will read the model again, to check its engine: {}", error.what());
  }
}

}  // namespace

WantedEngine::WantedEngine(const EngineSettings& settings) : settings_(settings) {
  const fs::path path = memo_path(settings);
  const std::vector<std::string> files = source_files(settings);
  const std::vector<std::string> hashes = file_hashes(files);
  std::optional<Memo> memo = recall(path);
  const bool has_external_data =
      memo && settings.files.weights.empty() && memo->recipe.contains("weights_hash");
  if (!memo || memo->hashes != hashes || has_external_data) {
    import();
    memo = Memo{files, hashes, model_->recipe(), model_->warnings()};
    // A file may have been replaced meanwhile.
    if (!path.empty() && file_hashes(files) == hashes) remember(path, *memo);
  }
  recipe_ = std::move(memo->recipe);
  for (const std::string& warning : memo->warnings) log_warning("{}", warning);
}

void WantedEngine::import() {
  model_.emplace(settings_);
  model_->settle_precision();
}

Engine WantedEngine::build(const std::string& device) && {
  if (!model_) import();
  return std::move(*model_).build(device);
}

std::vector<json> current_recipes(const std::function<bool(const json&)>& matters) {
  std::vector<json> recipes;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(memo_folder(), absent)) {
    const std::optional<Memo> memo = recall(entry.path());
    if (memo && matters(memo->recipe) && file_hashes(memo->files) == memo->hashes)
      recipes.push_back(memo->recipe);
  }
  return recipes;
}

}  // namespace kiln
