#include "backends/cuda/runtime.h"

#include "backends/cuda/compiler.h"
#include "backends/cuda/gpu.h"
#include "backends/dense_copy.h"
#include "base/thread_pool.h"

namespace kiln::cuda {
namespace {

/// Where each of several pieces starts in one allocation.
struct Partition {
  int64_t bytes = 0;

  int64_t add(int64_t size) { return std::exchange(bytes, bytes + round_up(size, kArenaAlignment)); }
};

struct LoadedKernel : Kernel {
  FunctionHandle function = nullptr;
  /// Those of the earlier parts of a chain, then its own.
  std::array<std::vector<std::byte*>, kMaxParts> tables;
};

class CudaProgram final : public Program {
 public:
  CudaProgram(int ordinal, int architecture, const Plan& plan, std::vector<Kernel> kernels,
              const MachineCode& code)
      : gpu_(ordinal), plan_(plan), constants_(plan.buffers.size()) {
    const Gpu::Scope scope(gpu_);
    for (Kernel& kernel : kernels) load_kernel(std::move(kernel), architecture, code);
    upload_constants();
  }

  std::unique_ptr<Executor> create_executor(int threads) const override;

  const Gpu& gpu() const { return gpu_; }
  const Plan& plan() const { return plan_; }
  const LoadedKernel& kernel(size_t step) const { return kernels_[step]; }
  /// By buffer; null for those that are no constants.
  const std::vector<std::byte*>& constants() const { return constants_; }

 private:
  void load_kernel(Kernel kernel, int architecture, const MachineCode& code) {
    const std::string key = code_key(kernel, architecture);
    Owned<ModuleHandle>& module = modules_[key];
    if (!module) module = gpu_.load_module(code.at(key));
    LoadedKernel& loaded = kernels_.emplace_back(LoadedKernel{std::move(kernel)});
    driver().module_function(&loaded.function, module.get(), loaded.entry.c_str());
    if (loaded.shared_bytes > 0)
      driver().function_set(loaded.function, FunctionAttribute::kMaxDynamicSharedBytes, loaded.shared_bytes);
  }

  void upload_constants() {
    std::vector<std::vector<Tensor>> packed(kernels_.size() * kMaxParts);
    ThreadPool().for_each(std::ssize(packed), [&](int64_t task, int /*thread*/) {
      const Kernel& kernel = kernels_[task / kMaxParts];
      const size_t part = task % kMaxParts;
      if (const auto& pack = part < kernel.earlier_packs.size() ? kernel.earlier_packs[part] : kernel.pack)
        packed[task] = pack();
    });

    struct Upload {
      const Tensor* tensor;
      int64_t offset;
      std::byte** address;
    };
    Partition partition;
    std::vector<Upload> uploads;
    const auto add = [&](const Tensor& tensor, std::byte*& address) {
      if (tensor) uploads.push_back({&tensor, partition.add(tensor.byte_size()), &address});
    };
    for (size_t i = 0; i < plan_.buffers.size(); ++i) add(plan_.buffers[i].contents, constants_[i]);
    for (size_t task = 0; task < packed.size(); ++task) {
      KILN_CHECK(packed[task].size() <= kMaxTables);
      std::vector<std::byte*>& tables = kernels_[task / kMaxParts].tables[task % kMaxParts];
      tables.resize(packed[task].size());
      for (size_t i = 0; i < tables.size(); ++i) add(packed[task][i], tables[i]);
    }

    memory_ = gpu_.allocate(partition.bytes, "the weights");
    const Owned<StreamHandle> stream = gpu_.create_stream();
    for (const Upload& upload : uploads) {
      *upload.address = memory_.get() + upload.offset;
      driver().upload(*upload.address, upload.tensor->data(), upload.tensor->byte_size(), stream.get());
    }
    driver().stream_wait(stream.get());
  }

  Gpu gpu_;
  const Plan& plan_;
  std::map<std::string, Owned<ModuleHandle>> modules_;
  std::vector<LoadedKernel> kernels_;
  Owned<std::byte*> memory_;
  std::vector<std::byte*> constants_;
};

class CudaExecutor final : public StreamExecutor {
 public:
  explicit CudaExecutor(const CudaProgram& program)
      : program_(program), gpu_(program.gpu()), plan_(program.plan()), buffers_(program.constants()) {
    // The arena comes first, then the device's copies of the inputs and outputs, then the workspace.
    partition_.add(plan_.arena_bytes);
    Ints offsets;
    for (const Buffer& buffer : plan_.buffers) {
      const bool is_port = buffer.kind == Buffer::Kind::kInput || buffer.kind == Buffer::Kind::kOutput;
      offsets.push_back(is_port ? partition_.add(buffer.bytes.at(plan_.max_batch)) : buffer.place);
    }
    int64_t workspace_bytes = 0;
    for (size_t step = 0; step < plan_.steps.size(); ++step)
      workspace_bytes = std::max(workspace_bytes, program.kernel(step).workspace_bytes);
    const int64_t workspace_offset = partition_.add(workspace_bytes);
    const Gpu::Scope scope(gpu_);
    memory_ = gpu_.allocate(partition_.bytes, "the activations");
    workspace_ = memory_.get() + workspace_offset;
    for (size_t i = 0; i < buffers_.size(); ++i) {
      if (plan_.buffers[i].kind != Buffer::Kind::kConstant) buffers_[i] = memory_.get() + offsets[i];
    }
    stream_ = gpu_.create_stream();
    start_ = gpu_.create_event();
    end_ = gpu_.create_event();
  }

  void run(int64_t batch, std::span<const void* const> inputs, std::span<void* const> outputs) override {
    const Gpu::Scope scope(gpu_);
    batch_ = batch;
    GraphExecHandle graph = whole_graph();
    upload(inputs);
    driver().graph_launch(graph, stream_.get());
    download(outputs);
  }

  void run_watched(int64_t batch, std::span<const void* const> inputs, std::span<void* const> outputs,
                   const StepWatcher& watcher) override {
    const Gpu::Scope scope(gpu_);
    batch_ = batch;
    upload(inputs);
    std::vector<std::byte> spanned;
    for (size_t step = 0; step < plan_.steps.size(); ++step) {
      launch(step);
      if (!watcher.wants(step)) continue;
      const Layout& output = plan_.steps[step].outputs[0];
      const ByteRange range = bytes_spanned(output, batch);
      spanned.resize(std::max<size_t>(spanned.size(), range.size));
      driver().download(spanned.data(), buffers_[output.buffer] + range.start, range.size, stream_.get());
      driver().stream_wait(stream_.get());
      watcher.see(step, dense_copy(output, batch, spanned.data()));
    }
    download(outputs);
  }

  double time_runs(int64_t repeats) override {
    const Gpu::Scope scope(gpu_);
    return time_graph(whole_graph(), repeats);
  }

  std::vector<double> time_steps() override {
    // Copies of a step in a row overlap as neighbouring steps do, and share the cost of launching the graph.
    constexpr int kCopies = 16;
    constexpr int kRounds = 3;
    const Gpu::Scope scope(gpu_);
    std::vector<double> times;
    for (size_t step = 0; step < plan_.steps.size(); ++step) {
      const Owned<GraphExecHandle> graph = gpu_.capture(stream_.get(), [&] {
        for (int i = 0; i < kCopies; ++i) launch(step);
      });
      double best = std::numeric_limits<double>::infinity();
      for (int round = 0; round < kRounds; ++round) best = std::min(best, time_graph(graph.get(), 2));
      times.push_back(best / kCopies);
    }
    return times;
  }

  void poison() override {
    const Gpu::Scope scope(gpu_);
    driver().memory_fill(memory_.get(), 0xFF, partition_.bytes, stream_.get());
  }

  std::string device_name() const override { return gpu_.name(); }

  const Gpu& gpu() const override { return gpu_; }
  StreamHandle stream() const override { return stream_.get(); }
  std::byte* input(size_t index) const override { return buffers_[plan_.inputs[index].buffer]; }
  std::byte* output(size_t index) const override { return buffers_[plan_.outputs[index].buffer]; }

  void enqueue(int64_t batch) override {
    batch_ = batch;
    driver().graph_launch(whole_graph(), stream_.get());
  }

 private:
  /// All steps at the current batch, captured on first use.
  GraphExecHandle whole_graph() {
    Owned<GraphExecHandle>& graph = graphs_[batch_];
    if (!graph) {
      graph = gpu_.capture(stream_.get(), [&] {
        for (size_t step = 0; step < plan_.steps.size(); ++step) launch(step);
      });
    }
    return graph.get();
  }

  void upload(std::span<const void* const> inputs) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      driver().upload(address_of(plan_.inputs[i]), inputs[i], bytes_of(plan_.inputs[i]), stream_.get());
    }
  }

  /// Waits for them, and so for the run.
  void download(std::span<void* const> outputs) const {
    for (size_t i = 0; i < outputs.size(); ++i) {
      driver().download(outputs[i], address_of(plan_.outputs[i]), bytes_of(plan_.outputs[i]), stream_.get());
    }
    driver().stream_wait(stream_.get());
  }

  size_t bytes_of(const Layout& port) const { return plan_.buffers[port.buffer].bytes.at(batch_); }

  std::byte* address_of(const Layout& layout) const {
    if (layout.buffer < 0) return nullptr;
    return buffers_[layout.buffer] + layout.offset.at(batch_) * static_cast<int64_t>(size_of(layout.type));
  }

  Address argument_for(const Layout& layout) const {
    const auto [scale, zero_point] = layout.quantization;
    return {address_of(layout), scale, layout.quantization ? 1 / scale : 0, static_cast<float>(zero_point)};
  }

  Operands operands_of(const Step& step, std::span<std::byte* const> tables) const {
    KILN_CHECK(step.inputs.size() <= kMaxInputs);
    Operands operands = {argument_for(step.outputs[0])};
    for (size_t i = 0; i < step.inputs.size(); ++i) operands.inputs[i] = argument_for(step.inputs[i]);
    std::ranges::copy(tables, operands.tables);
    return operands;
  }

  void launch(size_t index) const {
    const Step& step = plan_.steps[index];
    const LoadedKernel& kernel = program_.kernel(index);
    const std::span<const Step> parts = step.all_parts();
    ChainArguments arguments = {
        {operands_of(parts.back(), kernel.tables.back()), static_cast<int>(batch_), false, workspace_}};
    for (size_t i = 0; i + 1 < parts.size(); ++i)
      arguments.earlier[i] = operands_of(parts[i], kernel.tables[i]);

    with_subject(fmt::format("{} '{}' ({})", step.op.name(), step.name, step.tactic), [&] {
      if (kernel.preparing_tiles) {
        ChainArguments preparing = arguments;
        preparing.is_preparing = true;
        launch(kernel, preparing, kernel.preparing_tiles(batch_));
      }
      launch(kernel, arguments, kernel.tiles(batch_));
    });
  }

  void launch(const LoadedKernel& kernel, ChainArguments arguments, int64_t blocks) const {
    if (kernel.resident_blocks > 0)
      blocks = std::min<int64_t>(blocks, kernel.resident_blocks * gpu_.multiprocessors());
    if (blocks > std::numeric_limits<int>::max()) fail("it is too large for one launch");
    TensorMaps maps = kernel.map ? kernel.map(arguments) : TensorMaps();
    const LaunchAttribute overlap = {LaunchAttribute::Id::kProgrammaticSerialization, {1}};
    const LaunchConfig config = {.grid = {static_cast<unsigned>(blocks), 1, 1},
                                 .block = {static_cast<unsigned>(kernel.threads), 1, 1},
                                 .shared_bytes = static_cast<unsigned>(kernel.shared_bytes),
                                 .stream = stream_.get(),
                                 .attributes = &overlap,
                                 .attribute_count = gpu_.overlaps_kernels() ? 1U : 0U};
    // The driver copies only as much of each as the kernel declares.
    void* parameters[] = {&arguments, &maps};
    driver().launch(&config, kernel.function, parameters, nullptr);
  }

  /// Milliseconds for each launch.
  double time_graph(GraphExecHandle graph, int64_t repeats) const {
    driver().event_record(start_.get(), stream_.get());
    for (int64_t i = 0; i < repeats; ++i) driver().graph_launch(graph, stream_.get());
    driver().event_record(end_.get(), stream_.get());
    driver().stream_wait(stream_.get());
    float milliseconds = 0;
    driver().event_elapsed(&milliseconds, start_.get(), end_.get());
    return milliseconds / static_cast<double>(repeats);
  }

  const CudaProgram& program_;
  const Gpu& gpu_;
  const Plan& plan_;
  Partition partition_;
  Owned<std::byte*> memory_;
  std::vector<std::byte*> buffers_;
  std::byte* workspace_ = nullptr;
  Owned<StreamHandle> stream_;
  Owned<EventHandle> start_;
  Owned<EventHandle> end_;
  std::map<int64_t, Owned<GraphExecHandle>> graphs_;
  int64_t batch_ = 0;
};

std::unique_ptr<Executor> CudaProgram::create_executor(int /*threads*/) const {
  return std::make_unique<CudaExecutor>(*this);
}

}  // namespace

std::unique_ptr<Program> load_program(int ordinal, int architecture, const Plan& plan,
                                      std::vector<Kernel> kernels, const MachineCode& code) {
  return std::make_unique<CudaProgram>(ordinal, architecture, plan, std::move(kernels), code);
}

std::unique_ptr<StreamExecutor> create_stream_executor(const Program& program) {
  return std::make_unique<CudaExecutor>(dynamic_cast<const CudaProgram&>(program));
}

}  // namespace kiln::cuda
