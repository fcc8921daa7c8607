// The part of kiln/config.h that is about engines.
#include "base/log.h"
#include "kiln/config.h"
#include "vision/engines/configured_model.h"
#include "vision/engines/engine_device.h"
#include "vision/engines/engine_store.h"

namespace kiln {
namespace {

EngineSettings on_device(const Config& config, const std::string& device) {
  EngineSettings settings = settings_of(config).engine;
  if (!device.empty()) settings.device = device;
  return settings;
}

}  // namespace

BuildOptions Config::build_options() const {
  const ConfiguredModel model(settings_->engine);
  for (const std::string& warning : model.warnings()) log_warning("{}", warning);
  EngineDevice device(settings_->engine);
  device.fall_back_without_compiler();
  BuildOptions options = model.options();
  options.device = device.name();
  return options;
}

Engine obtain_engine(const Config& config, const std::string& device) {
  return obtain_engine(on_device(config, device)).engine;
}

EngineUpdate update_engine(const Config& config, const std::string& device,
                           const std::filesystem::path& file) {
  const ObtainedEngine obtained = update_engine(on_device(config, device), file);
  return {obtained.engine, obtained.file, obtained.is_new};
}

}  // namespace kiln
