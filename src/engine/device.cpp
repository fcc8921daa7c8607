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

std::string Target::full_name() const {
  return name() + (gpu && gpu->kernels_of > 0 ? fmt::format(" as sm_{}", gpu->kernels_of) : "") +
         (uses_tf32() ? " with TF32" : "");
}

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

Device with_kernels_of(Device device, const std::string& architecture) {
  if (architecture.empty()) return device;
  const std::optional<int> number = number_after("sm_", architecture);
  if (!number) fail(Fault::kCaller, "--kernels-of: '{}' is not an architecture such as sm_86", architecture);
  if (!device.target.gpu) fail(Fault::kCaller, "--kernels-of is for a GPU, and this build is for the CPU");
  device.target.gpu =
      with_subject("--kernels-of", [&] { return cuda::with_kernels_of(*device.target.gpu, *number); });
  return device;
}

Device find_run_device(const std::string& name, const Target& built_for) {
  std::optional<Device> device = find_present_device(name != "auto" ? name : built_for.gpu ? "cuda" : "cpu");
  if (!device) fail(Fault::kCaller, "'{}' is not a device to run on; use auto, cpu, cuda or cuda:N", name);
  Target& target = device->target;
  target.allows_tf32 = built_for.allows_tf32;
  if (target.gpu && target.name() == built_for.name()) target.gpu->kernels_of = built_for.gpu->kernels_of;
  return *device;
}

std::unique_ptr<Backend> create_backend(const Device& device) {
  const Target& target = device.target;
  return target.gpu ? cuda::create_backend(*target.gpu, device.ordinal, target.uses_tf32())
                    : cpu::create_backend();
}

}  // namespace kiln
