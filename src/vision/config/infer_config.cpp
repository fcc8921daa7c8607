#include "vision/config/infer_config.h"

#include "vision/config/infer_reader.h"
#include "vision/results/conventions.h"

namespace kiln {

InferConfig read_infer_config(const std::filesystem::path& path) {
  Remarks remarks;
  const InferReader reader(path, remarks);
  remarks.deliver(path);
  return reader.config();
}

Config::Config(std::shared_ptr<const InferConfig> settings) : settings_(std::move(settings)) {}

Config Config::load(const std::filesystem::path& path) {
  return Config(std::make_shared<const InferConfig>(read_infer_config(path)));
}

const ModelFiles& Config::model_files() const { return settings_->engine.files; }

Preprocessing Config::preprocessing() const {
  return settings_->is_darknet ? with_darknet_scale(settings_->preprocessing) : settings_->preprocessing;
}

const InferConfig& settings_of(const Config& config) { return *config.settings_; }

}  // namespace kiln
