// Times an engine from its file to its first result, at its largest batch, in a process that has a CUDA
// context already. The driver is called directly for that, so that nothing of the library's is warm.
//
//   first_result ENGINE [cpu|cuda]
#include <dlfcn.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <stdexcept>

#include "kiln/engine.h"

namespace {

using Clock = std::chrono::steady_clock;

template <class... Arguments>
void call_driver(void* driver, const std::string& name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name.c_str()));
  if (function == nullptr || function(arguments...) != 0) throw std::runtime_error(name + " failed");
}

/// Creates the first GPU's primary context, and holds it until the process ends.
void create_cuda_context() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) throw std::runtime_error("there is no CUDA driver; give 'cpu' as the device");
  int device = 0;
  void* context = nullptr;
  call_driver(driver, "cuInit", 0U);
  call_driver(driver, "cuDeviceGet", &device, 0);
  call_driver(driver, "cuDevicePrimaryCtxRetain", &context, device);
}

class Stopwatch {
 public:
  /// Prints and returns the milliseconds since the last lap.
  double lap(const char* stage) {
    const double milliseconds = std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
    std::printf("%-14s %8.1f ms\n", stage, milliseconds);
    restart();
    return milliseconds;
  }
  void restart() { start_ = Clock::now(); }

 private:
  Clock::time_point start_ = Clock::now();
};

void measure(const std::string& path, const std::string& device) {
  if (device != "cpu") create_cuda_context();
  Stopwatch stopwatch;
  const kiln::Engine engine = kiln::Engine::load(path);
  double total = stopwatch.lap("Engine::load");
  kiln::Context context(engine, {.device = device});
  total += stopwatch.lap("Context");

  // A caller has its inputs in memory already.
  std::vector<kiln::Tensor> inputs;
  for (const kiln::TensorInfo& info : engine.inputs()) {
    kiln::Tensor& input = inputs.emplace_back(info.type, info.shape);
    std::memset(input.data(), 0, input.byte_size());
  }
  stopwatch.restart();
  const std::vector<kiln::Tensor> outputs = context.run(inputs);
  total += stopwatch.lap("first run");
  std::printf("%-14s %8.1f ms on %s\n", "in all", total, context.device_name().c_str());
}

}  // namespace

int main(int count, char** words) {
  const std::string device = count == 3 ? words[2] : "cuda";
  if (count < 2 || count > 3 || (device != "cpu" && device != "cuda")) {
    std::fputs("usage: first_result ENGINE [cpu|cuda]\n", stderr);
    return 2;
  }
  try {
    measure(words[1], device);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "first_result: %s\n", error.what());
    return 1;
  }
  return 0;
}
