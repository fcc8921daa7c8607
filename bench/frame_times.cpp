// Times the way from 1080p frames to a network's input on one core. With an engine, it times whole batches of
// NV12 frames instead, and on a GPU also the kernels before and after the engine.
//
//   frame_times [ENGINE [THREADS]]
#include <fmt/format.h>

#include <chrono>
#include <random>

#include "backends/cuda/runtime.h"
#include "engine/engine_state.h"
#include "image/picture_input.h"
#include "vision/frames/gpu_answers.h"
#include "vision/frames/gpu_pictures.h"
#include "vision/frames/host_runner.h"

namespace kiln {
namespace {

constexpr int kWidth = 1920;
constexpr int kHeight = 1080;
constexpr Rectangle kWhole = {0, 0, kWidth, kHeight};

/// More frames of noise than the caches hold, as a decoder would give them.
class Frames {
 public:
  Frame next(PixelFormat format) {
    const uint8_t* data = &noise_[position_++ % kCount * kLargestBytes];
    Frame frame = {format, kWidth, kHeight};
    for (size_t i = 0; const PlaneFormat& plane : planes_of(format)) {
      frame.planes[i] = {data, kWidth / plane.subsampling * plane.pixel_bytes};
      data += frame.planes[i++].stride * kHeight / plane.subsampling;
    }
    return frame;
  }

 private:
  static constexpr size_t kCount = 32;
  static constexpr size_t kLargestBytes = size_t{4} * kWidth * kHeight;

  static std::vector<uint8_t> noise() {
    std::vector<uint8_t> bytes(kCount * kLargestBytes);
    std::ranges::generate(bytes, std::minstd_rand());
    return bytes;
  }

  std::vector<uint8_t> noise_ = noise();
  size_t position_ = 0;
};

template <class Body>
double median_ms(const Body& body) {
  std::vector<double> times(101);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    body();
    time = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void time_preprocessing() {
  Frames frames;
  ThreadPool pool(1);
  Preprocessor preprocessor;
  for (const auto& [name, format] :
       {std::pair("NV12", PixelFormat::kNv12), {"I420", PixelFormat::kI420}, {"BGR", PixelFormat::kBgr}}) {
    for (const auto& [width, height, resizing] : {std::tuple(640, 640, Resizing::kStretch),
                                                  {640, 640, Resizing::kLetterbox},
                                                  {960, 544, Resizing::kStretch},
                                                  {320, 320, Resizing::kStretch}}) {
      Tensor input(DataType::kFloat32, {1, 3, height, width});
      const PictureTransform transform = {.resizing = resizing};
      PictureSource source = {frames.next(format), kWhole, &transform};
      const double time = median_ms([&] {
        source.frame = frames.next(source.frame.format);
        preprocessor.run(std::span(&source, 1), input, AxisOrder::kNchw, pool);
      });
      fmt::print("{} {}x{} {} {:.3f} ms\n", name, width, height,
                 resizing == Resizing::kStretch ? "stretched" : "letterboxed", time);
    }
  }
}

/// Reads each output as planes, with a row for each position, and takes about one row in a hundred.
OutputRequest typical_request(FrameRunner& runner, FrameJob job) {
  const OutputRequest tensors = {.wants_tensors = true};
  job.request = &tensors;
  OutputRequest request;
  const SampleOutputs outputs = runner.run({&job, 1})[0];
  for (const Tensor& output : outputs.tensors) {
    const int64_t planes = output.shape()[1];
    const int64_t rows = output.size() / planes;
    const std::vector<float> values = to_vector<float>(output);
    std::vector<float> best(values.begin(), values.begin() + rows);
    for (size_t i = 0; i < values.size(); ++i) best[i % rows] = std::max(best[i % rows], values[i]);
    std::ranges::sort(best);
    const RowField all = {request.queries.size(), 0, {0, 1}, planes, rows};
    request.queries.push_back({{1, rows}, all, best[rows * 99 / 100], {all}});
  }
  return request;
}

void time_kernels(const Engine& engine, const LoadedNetwork& network, AxisOrder order,
                  std::span<const FrameJob> jobs, int threads) {
  constexpr int kLaunches = 20;
  const std::unique_ptr<cuda::StreamExecutor> executor = cuda::create_stream_executor(*network.program);
  const cuda::Gpu& gpu = executor->gpu();
  const cuda::Gpu::Scope scope(gpu);
  const cuda::FrameKernels kernels(gpu, cuda::compile_frame_kernels(network.device.target.gpu->architecture));
  GpuPictures pictures(gpu, executor->stream(), engine.inputs()[0], order, threads);
  GpuAnswers answers(gpu, executor->stream(), device_outputs(engine, *executor, network.planned->batching));
  const auto report = [&](std::string_view name, int repeats, const auto& enqueue) {
    const double time = median_ms([&] {
      for (int i = 0; i < repeats; ++i) enqueue();
      cuda::driver().stream_wait(executor->stream());
    });
    fmt::print("{} {:.3f} ms\n", name, time / repeats);
  };
  report("upload", 1, [&] { pictures.stage(jobs); });
  report("pre-processing kernel", kLaunches,
         [&] { pictures.enqueue(kernels, 0, jobs.size(), executor->input(0)); });
  report("engine", kLaunches, [&] { executor->enqueue(std::ssize(jobs)); });
  // Each launch claims room, so it needs its requests anew.
  report("requests and row kernel", 1, [&] {
    answers.stage(jobs);
    answers.enqueue(kernels, 0, jobs.size());
  });
}

void time_batches(const Engine& engine, const ContextOptions& options) {
  Frames frames;
  const auto [order, transform] = picture_input(engine.inputs()[0], {}, engine.metadata());
  const std::unique_ptr<FrameRunner> runner = create_frame_runner(engine, order, options);
  const OutputRequest request =
      typical_request(*runner, {frames.next(PixelFormat::kNv12), kWhole, &transform});
  std::vector<FrameJob> jobs(engine.max_batch(), {{}, kWhole, &transform, &request});
  const auto time = [&](FrameRunner& timed) {
    return median_ms([&] {
      for (FrameJob& job : jobs) job.frame = frames.next(PixelFormat::kNv12);
      timed.run(jobs);
    });
  };
  fmt::print("{}, {}\nbatch {:.3f} ms\n", runner->device_name(), to_string(engine.inputs()[0].shape),
             time(*runner));
  if (!runner->is_on_gpu()) return;
  fmt::print("batch with only the engine on the GPU {:.3f} ms\n",
             time(*create_host_runner(engine, order, options)));
  time_kernels(engine, *state_of(engine)->load_on("auto"), order, jobs, options.threads);
}

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) {
  try {
    if (argc > 1) {
      kiln::time_batches(kiln::Engine::load(argv[1]), {.threads = argc > 2 ? std::stoi(argv[2]) : 0});
    } else {
      kiln::time_preprocessing();
    }
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
