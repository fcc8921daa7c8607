#include "vision/engines/engine_device.h"

#include "base/log.h"
#include "engine/engine_state.h"

namespace kiln {

EngineDevice::EngineDevice(const EngineSettings& settings)
    : is_automatic_(settings.device == "auto"), gpu_id_(settings.gpu_id) {
  if (is_automatic_ && !cuda::has_driver()) return;
  name_ = is_automatic_ || settings.device == "cuda" ? fmt::format("cuda:{}", gpu_id_) : settings.device;
  try {
    device_ = find_build_device(name_);
  } catch (const Error& error) {
    if (!is_automatic_ || error.fault() != Fault::kSystem) throw;
    try {
      cuda::target_of_device(0);
    } catch (const Error&) {
      use_cpu(error.what());
      return;
    }
    // The machine has a GPU, so the number is a mistake.
    fail(error.fault(), "gpu-id={}: {}", gpu_id_, error.what());
  }
}

std::optional<int> EngineDevice::gpu() const {
  return device_.target.gpu ? std::optional(device_.ordinal.value_or(gpu_id_)) : std::nullopt;
}

void EngineDevice::require_present() const { find_run_device(name_, device_.target); }

bool EngineDevice::fall_back_without_compiler() {
  if (!is_automatic_ || !device_.target.gpu) return false;
  try {
    cuda::require_usable_compiler();
    return false;
  } catch (const Error& error) {
    if (error.fault() != Fault::kSystem) throw;
    use_cpu(error.what());
    return true;
  }
}

void EngineDevice::prepare_for(const Engine& engine) {
  const EngineContents& contents = state_of(engine)->contents();
  if (!device_.target.gpu) return;
  if (contents.target.name() != device_.target.name() || !cuda::driver_loads(contents.compiler))
    fall_back_without_compiler();
}

void EngineDevice::use_cpu(std::string_view reason) {
  log_note("using the CPU: {}", reason);
  name_ = "cpu";
  device_ = {};
}

}  // namespace kiln
