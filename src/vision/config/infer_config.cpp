#include "vision/config/infer_config.h"

#include "vision/config/infer_reader.h"
#include "vision/results/conventions.h"

namespace kiln {

InferConfig read_infer_config(const std::filesystem::path& path) {
  Remarks remarks;
  const InferReader reader(path, remarks);
  reader.remark_on_idle_keys(remarks);
  remarks.deliver(path);
  return reader.config();
}

OverridableConfig read_overridable_config(const std::filesystem::path& path) {
  struct Reading {
    explicit Reading(const std::filesystem::path& file) : reader(file, remarks) {}
    Remarks remarks;
    InferReader reader;
  };
  const auto reading = std::make_shared<Reading>(path);
  reading->remarks.deliver(path);
  return {reading->reader.config(), [reading, path](const InferConfig& applied) {
            Remarks idle;
            reading->reader.take_overrides(applied);
            reading->reader.remark_on_idle_keys(idle);
            idle.deliver(path);
          }};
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
