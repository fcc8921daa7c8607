#include "backends/cuda/backend.h"

#include <fmt/ranges.h>

#include "backends/cuda/compiler.h"
#include "backends/cuda/gpu.h"
#include "backends/cuda/runtime.h"
#include "backends/cuda/tactics/tactics.h"

namespace kiln::cuda {
namespace {

// T4, A100, RTX 3080, AGX Orin, L4, H100, B200, B300, Thor, RTX 5080 and GB10.
constexpr Target kTypicalTargets[] = {{75, 40},   {80, 108},  {86, 68},  {87, 16},  {89, 58}, {90, 132},
                                      {100, 148}, {103, 148}, {110, 20}, {120, 84}, {121, 48}};
constexpr int kOldestArchitecture = kTypicalTargets[0].architecture;

class CudaBackend final : public Backend {
 public:
  CudaBackend(const Target& target, std::optional<int> ordinal) : target_(target), ordinal_(ordinal) {
    if (target.architecture == 90) {
      add_gemm_conv_tactics(table_, target);
      add_patch_conv_tactics(table_, target);
      add_stem_conv_tactics(table_, target);
    }
    add_depthwise_conv_tactics(table_, target);
    add_product_tactics(table_, target);
    add_elementwise_tactics(table_, target);
    add_lookup_tactics(table_, target);
    add_gathering_tactics(table_, target);
    add_ordering_tactics(table_, target);
    add_sampling_tactics(table_, target);
    add_suppression_tactics(table_, target);
    add_reduction_tactics(table_, target);
  }

  bool stores_fp16() const override { return true; }
  int64_t pixel_alignment() const override { return kVectorBytes; }
  std::vector<std::string> tactic_names() const override { return table_.names(); }
  std::vector<Offer> offers(const Step& step) const override { return table_.offers(step); }
  int64_t workspace_bytes(const Step& step) const override { return table_.make(step).workspace_bytes; }

  MachineCode compile(const Plan& plan, const MachineCode& known) const override {
    return compile_kernels(make_kernels(plan), target_.architecture, known);
  }

  std::unique_ptr<Program> load(const Plan& plan, const MachineCode& code) const override {
    KILN_CHECK(ordinal_);
    return load_program(*ordinal_, target_.architecture, plan, make_kernels(plan), code);
  }

 private:
  std::vector<Kernel> make_kernels(const Plan& plan) const {
    std::vector<Kernel> kernels;
    kernels.reserve(plan.steps.size());
    for (const Step& step : plan.steps) kernels.push_back(table_.make(step));
    return kernels;
  }

  Target target_;
  std::optional<int> ordinal_;
  Table table_;
};

}  // namespace

bool has_driver() { return driver_version() > 0; }

bool driver_loads(const std::string& compiler) {
  return std::strtol(compiler.c_str(), nullptr, 10) <= driver_version() / 1000;
}

void require_usable_compiler() {
  if (driver_loads(compiler_version())) return;
  fail(Fault::kSystem,
       "the driver is for CUDA {0} and cannot load what NVRTC {1} compiles; install NVRTC {0} or update the "
       "driver",
       driver_version() / 1000, compiler_version());
}

Target target_of_device(int ordinal) {
  const int architecture = 10 * device_attribute(ordinal, DeviceAttribute::kMajorVersion) +
                           device_attribute(ordinal, DeviceAttribute::kMinorVersion);
  if (architecture < kOldestArchitecture) {
    fail(Fault::kSystem, "the {} is sm_{}, and the oldest supported is sm_{}", device_name(ordinal),
         architecture, kOldestArchitecture);
  }
  return {architecture, device_attribute(ordinal, DeviceAttribute::kMultiprocessors)};
}

Target typical_target(int architecture) {
  std::vector<int> known;
  for (const Target& target : kTypicalTargets) {
    if (target.architecture == architecture) return target;
    known.push_back(target.architecture);
  }
  fail(Fault::kCaller, "sm_{} is not a supported architecture; those are sm_{}", architecture,
       fmt::join(known, ", sm_"));
}

std::unique_ptr<Backend> create_backend(const Target& target, std::optional<int> ordinal) {
  return std::make_unique<CudaBackend>(target, ordinal);
}

}  // namespace kiln::cuda
