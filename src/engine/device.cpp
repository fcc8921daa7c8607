#include "engine/device.h"

#include <charconv>

#include "backends/cpu/backend.h"
#include "base/log.h"

namespace kiln {
namespace {

/// The number after `prefix`, if that is all of `name`.
std::optional<int> number_after(std::string_view prefix, std::string_view name) {
  if (!name.starts_with(prefix)) return std::nullopt;
  int number = 0;
  const auto [end, error] = std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
  return error == std::errc() && end == name.data() + name.size() && number >= 0 ? std::optional(number)
                                                                                 : std::nullopt;
}

Device gpu(int ordinal) { return {{cuda::target_of_device(ordinal)}, ordinal}; }

std::optional<Device> find_present_device(std::string_view name) {
  if (name == "cpu") return Device();
  if (name == "cuda") return gpu(0);
  const std::optional<int> ordinal = number_after("cuda:", name);
  return ordinal ? std::optional(gpu(*ordinal)) : std::nullopt;
}

}  // namespace

std::string Target::name() const { return gpu ? fmt::format("sm_{}", gpu->architecture) : "cpu"; }

Device find_build_device(const std::string& name) {
  if (name == "auto") {
    if (!cuda::has_driver()) return {};
    try {
      const Device device = gpu(0);
      cuda::require_usable_compiler();
      return device;
    } catch (const Error& error) {
      if (error.fault() != Fault::kSystem) throw;
      log_note("building for the CPU: {}", error.what());
      return {};
    }
  }
  if (const std::optional<int> architecture = number_after("sm_", name))
    return {{cuda::typical_target(*architecture)}};
  if (const std::optional<Device> device = find_present_device(name)) return *device;
  fail(Fault::kCaller, "'{}' is not a device; use auto, cpu, cuda, cuda:N or an architecture such as sm_90",
       name);
}

Device find_run_device(const std::string& name, const Target& built_for) {
  if (name == "auto") return built_for.gpu ? gpu(0) : Device();
  if (const std::optional<Device> device = find_present_device(name)) return *device;
  fail(Fault::kCaller, "'{}' is not a device to run on; use auto, cpu, cuda or cuda:N", name);
}

std::unique_ptr<Backend> create_backend(const Device& device) {
  return device.target.gpu ? cuda::create_backend(*device.target.gpu, device.ordinal) : cpu::create_backend();
}

}  // namespace kiln
