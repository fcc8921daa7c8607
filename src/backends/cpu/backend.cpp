#include "backends/cpu/backend.h"

#include <chrono>
#include <cstring>

#include "backends/cpu/kernel.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kCacheLineFloats = kMemoryAlignment / sizeof(float);

using Kernels = std::vector<std::unique_ptr<Kernel>>;

Scratch largest_scratch(const Kernels& kernels) {
  Scratch largest;
  for (const std::unique_ptr<Kernel>& kernel : kernels) {
    const Scratch wanted = kernel->scratch();
    largest.shared = std::max(largest.shared, round_up(wanted.shared, kCacheLineFloats));
    largest.per_thread = std::max(largest.per_thread, round_up(wanted.per_thread, kCacheLineFloats));
  }
  return largest;
}

template <class Work>
double milliseconds_for(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const Plan& plan, const Kernels& kernels, std::string_view instruction_set, int threads)
      : plan_(plan),
        kernels_(kernels),
        instruction_set_(instruction_set),
        pool_(threads),
        scratch_size_(largest_scratch(kernels)),
        memory_bytes_(plan.arena_bytes +
                      (scratch_size_.shared + scratch_size_.per_thread * pool_.size()) * sizeof(float)),
        memory_(allocate_aligned(memory_bytes_)),
        buffers_(plan.buffers.size()) {}

  void run(int64_t batch, std::span<const void* const> inputs, std::span<void* const> outputs) override {
    batch_ = batch;
    for (size_t i = 0; i < buffers_.size(); ++i) {
      const Buffer& buffer = plan_.buffers[i];
      switch (buffer.kind) {
        case Buffer::Kind::kArena: buffers_[i] = arena() + buffer.place; break;
        case Buffer::Kind::kInput: buffers_[i] = const_cast<void*>(inputs[buffer.place]); break;
        case Buffer::Kind::kOutput: buffers_[i] = outputs[buffer.place]; break;
        case Buffer::Kind::kConstant: buffers_[i] = const_cast<void*>(buffer.contents.data()); break;
      }
    }
    run_steps();
  }

  double time_runs(int64_t repeats) override {
    const double total = milliseconds_for([&] {
      for (int64_t i = 0; i < repeats; ++i) run_steps();
    });
    return total / static_cast<double>(repeats);
  }

  /// Medians over whole passes, so that each step finds the caches as it does in a run.
  std::vector<double> time_steps() override {
    constexpr int kPasses = 9;
    std::vector<std::array<double, kPasses>> times(kernels_.size());
    for (int pass = 0; pass < kPasses; ++pass) {
      for (size_t i = 0; i < kernels_.size(); ++i)
        times[i][pass] = milliseconds_for([&] { kernels_[i]->run(current_run()); });
    }
    std::vector<double> medians;
    medians.reserve(times.size());
    for (std::array<double, kPasses>& step : times) {
      std::ranges::sort(step);
      medians.push_back(step[kPasses / 2]);
    }
    return medians;
  }

  void poison() override { std::memset(memory_.get(), 0xFF, memory_bytes_); }

  std::string device_name() const override {
    return fmt::format("CPU ({}, {} thread{})", instruction_set_, pool_.size(), pool_.size() == 1 ? "" : "s");
  }

 private:
  char* arena() const { return static_cast<char*>(memory_.get()); }

  Run current_run() {
    return {batch_, buffers_, pool_, reinterpret_cast<float*>(arena() + plan_.arena_bytes), scratch_size_};
  }

  void run_steps() {
    const Run run = current_run();
    for (const std::unique_ptr<Kernel>& kernel : kernels_) kernel->run(run);
  }

  const Plan& plan_;
  const Kernels& kernels_;
  std::string_view instruction_set_;
  ThreadPool pool_;
  Scratch scratch_size_;
  /// The arena, then the scratch.
  size_t memory_bytes_;
  std::shared_ptr<void> memory_;
  std::vector<void*> buffers_;
  int64_t batch_ = 0;
};

class CpuProgram final : public Program {
 public:
  CpuProgram(const Plan& plan, const Tactics& tactics) : plan_(plan) {
    for (const Step& step : plan.steps) kernels_.push_back(tactics.make(step));
  }

  std::unique_ptr<Executor> create_executor(int threads) const override {
    return std::make_unique<CpuExecutor>(plan_, kernels_, instruction_set_, threads);
  }

 private:
  const Plan& plan_;
  std::string_view instruction_set_ = "baseline";
  Kernels kernels_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend() { add_reference_tactics(tactics_); }

  bool stores_fp16() const override { return false; }
  int64_t pixel_alignment() const override { return sizeof(float); }

  std::vector<std::string> tactic_names() const override { return tactics_.names(); }
  std::vector<Offer> offers(const Step& step) const override { return tactics_.offers(step); }

  /// All kernels are part of the library.
  MachineCode compile(const Plan& /*plan*/, const MachineCode& /*known*/) const override { return {}; }
  std::unique_ptr<Program> load(const Plan& plan, const MachineCode& /*code*/) const override {
    return std::make_unique<CpuProgram>(plan, tactics_);
  }

 private:
  Tactics tactics_;
};

}  // namespace

std::unique_ptr<Backend> create_backend() { return std::make_unique<CpuBackend>(); }

}  // namespace kiln::cpu
