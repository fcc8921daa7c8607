#include "backends/cuda/nvrtc.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "backends/cuda/backend.h"
#include "backends/cuda/driver.h"
#include "backends/cuda/headers.h"

namespace kiln::cuda {
namespace {

using ProgramHandle = struct OpaqueProgram*;

SharedLibrary open_nvrtc() {
  if (const char* chosen = std::getenv("KILN_NVRTC"); chosen != nullptr && *chosen != 0) {
    if (const auto library = SharedLibrary::open(chosen)) return *library;
    fail(Fault::kSystem, "cannot open NVRTC at '{}', which KILN_NVRTC names", chosen);
  }
  std::vector<std::string> folders = {"", "/usr/local/cuda/lib64/"};
  if (const char* home = std::getenv("CUDA_HOME"))
    folders.insert(folders.begin(), fmt::format("{}/lib64/", home));
  // A driver cannot load what a later major version compiles.
  const bool driver_is_older = driver_version() > 0 && driver_version() < 13000;
  for (const int version : driver_is_older ? std::vector{12, 13} : std::vector{13, 12}) {
    for (const std::string& folder : folders) {
      if (const auto library = SharedLibrary::open(fmt::format("{}libnvrtc.so.{}", folder, version)))
        return *library;
    }
  }
  fail(Fault::kSystem,
       "compiling for a GPU needs NVRTC 12 or 13; install the CUDA toolkit, or set KILN_NVRTC to the path of "
       "libnvrtc.so");
}

struct Product {
  Symbol<int(ProgramHandle, size_t*)> size;
  Symbol<int(ProgramHandle, char*)> copy;
};

struct Nvrtc {
  SharedLibrary library = open_nvrtc();
  Symbol<int(int*, int*)> version = {library, "nvrtcVersion"};
  Symbol<int(int*)> architecture_count = {library, "nvrtcGetNumSupportedArchs"};
  Symbol<int(int*)> architectures = {library, "nvrtcGetSupportedArchs"};
  Symbol<const char*(int)> describe = {library, "nvrtcGetErrorString"};
  Symbol<int(ProgramHandle*, const char*, const char*, int, const char* const*, const char* const*)> create =
      {library, "nvrtcCreateProgram"};
  Symbol<int(ProgramHandle*)> destroy = {library, "nvrtcDestroyProgram"};
  Symbol<int(ProgramHandle, int, const char* const*)> compile = {library, "nvrtcCompileProgram"};
  Product log = {{library, "nvrtcGetProgramLogSize"}, {library, "nvrtcGetProgramLog"}};
  Product machine_code = {{library, "nvrtcGetCUBINSize"}, {library, "nvrtcGetCUBIN"}};

  void check(int status) const {
    if (status != 0) fail(Fault::kSystem, "NVRTC failed: {}", describe(status));
  }

  std::string get(ProgramHandle program, const Product& product) const {
    size_t size = 0;
    check(product.size(program, &size));
    std::string bytes(size, '\0');
    check(product.copy(program, bytes.data()));
    return bytes;
  }
};

const Nvrtc& nvrtc() {
  static const Nvrtc kNvrtc;
  return kNvrtc;
}

void require_architecture(int architecture) {
  int count = 0;
  nvrtc().check(nvrtc().architecture_count(&count));
  std::vector<int> known(count);
  nvrtc().check(nvrtc().architectures(known.data()));
  if (std::ranges::count(known, architecture) == 0) {
    fail(Fault::kSystem, "NVRTC {} cannot compile for sm_{}; install a later one", compiler_version(),
         architecture);
  }
}

}  // namespace

std::string compiler_version() {
  int major = 0;
  int minor = 0;
  nvrtc().check(nvrtc().version(&major, &minor));
  return fmt::format("{}.{}", major, minor);
}

std::string compile_source(const std::string& source, int architecture) {
  require_architecture(architecture);
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : kernel_headers()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  ProgramHandle program = nullptr;
  nvrtc().check(nvrtc().create(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
                               texts.data(), names.data()));
  const std::unique_ptr<ProgramHandle, Symbol<int(ProgramHandle*)>> owner(&program, nvrtc().destroy);

  // wgmma exists only in the variant of sm_90 that later cards cannot run.
  const std::string target =
      fmt::format("--gpu-architecture=sm_{}{}", architecture, architecture == 90 ? "a" : "");
  const char* const options[] = {target.c_str(), "--std=c++20", "--device-as-default-execution-space"};
  if (const int status = nvrtc().compile(program, std::size(options), options); status != 0) {
    fail(Fault::kInternal, "{} in NVRTC {}:\n{}\n{}", nvrtc().describe(status), compiler_version(),
         nvrtc().get(program, nvrtc().log).c_str(), source);
  }
  return nvrtc().get(program, nvrtc().machine_code);
}

}  // namespace kiln::cuda
