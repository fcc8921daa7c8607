// What a caller waits for on a GPU, at an engine's largest batch, and the device memory that it takes.
//
//   run_times ENGINE...
#include <chrono>

#include "backends/cuda/gpu.h"
#include "engine/engine_state.h"

namespace kiln {
namespace {

using Clock = std::chrono::steady_clock;

/// The median of some calls. `after` is not timed.
double microseconds(
    const std::function<void()>& action, const std::function<void()>& after = [] {}) {
  constexpr int kCalls = 15;
  std::vector<double> times;
  for (int i = 0; i < kCalls; ++i) {
    const Clock::time_point start = Clock::now();
    action();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
    after();
  }
  std::ranges::sort(times);
  return times[kCalls / 2];
}

double free_mebibytes() {
  size_t free = 0;
  size_t total = 0;
  cuda::driver().memory_free_and_total(&free, &total);
  return static_cast<double>(free) / 0x1p20;
}

/// Memory on the device for the inputs or the outputs.
struct Ports {
  Ports(const cuda::Gpu& gpu, const std::vector<TensorInfo>& infos) {
    for (const TensorInfo& info : infos) {
      memory.push_back(gpu.allocate(element_count(info.shape) * size_of(info.type), info.name));
      tensors.push_back({info.type, info.shape, memory.back().get()});
    }
  }

  std::vector<cuda::Owned<std::byte*>> memory;
  std::vector<DeviceTensor> tensors;
};

void measure(const cuda::Gpu& gpu, const std::string& path) {
  const Engine engine = Engine::load(path);
  const double free_before = free_mebibytes();
  Context context(engine, {.device = "cuda"});
  std::vector<Tensor> inputs;
  for (const TensorInfo& info : engine.inputs()) inputs.push_back(random_tensor(info.type, info.shape, 1));
  std::vector<Tensor> outputs = context.run(inputs);
  fmt::print("{}: {:.1f} MiB on the device, run() {:.0f} us", path, free_before - free_mebibytes(),
             microseconds([&] { context.run(inputs, outputs); }));

  const cuda::Owned<cuda::StreamHandle> stream = gpu.create_stream();
  const Ports from[] = {{gpu, engine.inputs()}, {gpu, engine.inputs()}};
  const Ports to[] = {{gpu, engine.outputs()}, {gpu, engine.outputs()}};
  const auto enqueue = [&](int which) {
    context.enqueue(from[which].tensors, to[which].tensors, stream.get());
  };
  const auto wait = [&] { cuda::driver().stream_wait(stream.get()); };
  int turn = 0;
  const auto alternate = [&] { enqueue(++turn % 2); };
  fmt::print(", enqueue() {:.1f} us", microseconds([&] { enqueue(0); }, wait));
  fmt::print(", with other pointers {:.1f} us", microseconds(alternate, wait));
  fmt::print(", and until it ends {:.0f} us\n", microseconds([&] {
               alternate();
               wait();
             }));
}

}  // namespace
}  // namespace kiln

int main(int count, char** words) {
  if (count < 2) {
    std::fputs("usage: run_times ENGINE...\n", stderr);
    return 2;
  }
  try {
    const kiln::cuda::Gpu gpu(0);
    const kiln::cuda::Gpu::Scope scope(gpu);
    for (int i = 1; i < count; ++i) kiln::measure(gpu, words[i]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "run_times: %s\n", error.what());
    return 1;
  }
  return 0;
}
