#include "vision/frames/gpu_answers.h"

#include <cstring>

#include "base/tensor.h"
#include "vision/frames/samples.h"

namespace kiln {
namespace {

constexpr size_t kFirstCapacity = size_t{1} << 18;
constexpr size_t kLargestCapacity = std::numeric_limits<unsigned>::max();

static_assert(static_cast<int>(cuda::Element::kUint8) == static_cast<int>(DataType::kUint8) &&
              static_cast<int>(cuda::Element::kBool) == static_cast<int>(DataType::kBool));

}  // namespace

std::vector<DeviceOutput> device_outputs(const Engine& engine, const cuda::StreamExecutor& executor,
                                         Batching batching) {
  std::vector<DeviceOutput> outputs;
  for (const auto& [axis, shape] : divide_outputs(engine)) {
    const DataType type = engine.outputs()[outputs.size()].type;
    // In a loop, each sample takes the place of the one before.
    const bool is_stacked = axis && batching != Batching::kLooped;
    outputs.push_back({type, shape, executor.output(outputs.size()),
                       is_stacked ? element_count(shape) * static_cast<int64_t>(size_of(type)) : 0});
  }
  return outputs;
}

GpuAnswers::GpuAnswers(const cuda::Gpu& gpu, cuda::StreamHandle stream, std::vector<DeviceOutput> outputs)
    : stream_(stream),
      outputs_(std::move(outputs)),
      requests_(gpu, cuda::Staging::Kind::kMirrored),
      answers_(gpu, cuda::Staging::Kind::kMapped),
      capacity_(kFirstCapacity) {
  for (const DeviceOutput& output : outputs_) output_sizes_.push_back(element_count(output.shape));
}

void GpuAnswers::stage(std::span<const FrameJob> jobs) {
  requests_.clear();
  answers_.clear();
  queries_.clear();
  downloads_.clear();
  starts_.assign(1, {});
  most_rows_ = 0;

  size_t query_count = 0;
  for (const FrameJob& job : jobs) query_count += job.request->queries.size();
  const auto row_jobs = requests_.take<cuda::RowJob>(query_count);
  const auto claimed = requests_.take<unsigned long long>(1);
  const auto words = answers_.take<uint32_t>(capacity_);
  claimed.host[0] = 0;
  words_ = words.host;
  arguments_ = {row_jobs.device, claimed.device, words.device, static_cast<unsigned>(capacity_)};

  cuda::RowJob* next = row_jobs.host.data();
  for (size_t sample = 0; sample < jobs.size(); ++sample) {
    const OutputRequest& request = *jobs[sample].request;
    for (const RowQuery& query : request.queries) *next++ = describe(query, sample);
    for (size_t i = 0; request.wants_tensors && i < outputs_.size(); ++i)
      downloads_.push_back(answers_.take<std::byte>(output_sizes_[i] * size_of(outputs_[i].type)).host);
    starts_.push_back({queries_.size(), downloads_.size()});
  }
  requests_.upload(stream_);
}

void GpuAnswers::enqueue(const cuda::FrameKernels& kernels, size_t first, size_t count) const {
  cuda::RowArguments arguments = arguments_;
  arguments.jobs += starts_[first].query;
  const size_t queries = starts_[first + count].query - starts_[first].query;
  if (queries > 0 && most_rows_ > 0) kernels.pick_rows(arguments, queries, most_rows_, stream_);

  for (size_t sample = first; sample < first + count; ++sample) {
    const size_t start = starts_[sample].download;
    for (size_t i = 0; start + i < starts_[sample + 1].download; ++i) {
      const std::span<std::byte> to = downloads_[start + i];
      cuda::driver().download(to.data(), outputs_[i].first + sample * outputs_[i].step_bytes, to.size(),
                              stream_);
    }
  }
}

std::optional<std::vector<SampleOutputs>> GpuAnswers::collect() {
  size_t needed = 0;
  for (const Query& query : queries_) {
    for (const cuda::TileAnswer& tile : query.tiles) needed += tile.rows * (1 + query.width);
  }
  if (needed > kLargestCapacity)
    fail("a batch has {} numbers above its thresholds, which is too many", needed);
  if (needed > capacity_) {
    capacity_ = std::min(2 * needed, kLargestCapacity);
    return std::nullopt;
  }

  std::vector<SampleOutputs> results(starts_.size() - 1);
  for (size_t sample = 0; sample < results.size(); ++sample) {
    const Starts& start = starts_[sample];
    const Starts& end = starts_[sample + 1];
    for (size_t i = start.query; i < end.query; ++i) results[sample].rows.push_back(read(queries_[i]));
    for (size_t i = 0; start.download + i < end.download; ++i) {
      Tensor& tensor = results[sample].tensors.emplace_back(outputs_[i].type, outputs_[i].shape);
      std::memcpy(tensor.data(), downloads_[start.download + i].data(), tensor.byte_size());
    }
  }
  return results;
}

cuda::RowJob GpuAnswers::describe(const RowQuery& query, size_t sample) {
  KILN_CHECK(stays_inside(query, output_sizes_));
  const int64_t rows = query.rows[0] * query.rows[1];
  const auto tiles = answers_.take<cuda::TileAnswer>(ceil_div(rows, cuda::kRowsInTile));
  const auto fields = requests_.take<cuda::FieldSource>(query.fields.size());
  for (size_t i = 0; i < query.fields.size(); ++i) fields.host[i] = describe(query.fields[i], sample);
  most_rows_ = std::max(most_rows_, rows);
  queries_.push_back({tiles.host, static_cast<size_t>(query.width())});
  return {.rows = static_cast<int>(rows),
          .inner_rows = static_cast<int>(query.rows[1]),
          .gate = describe(query.gate, sample),
          .threshold = query.threshold,
          .fields = fields.device,
          .field_count = static_cast<int>(query.fields.size()),
          .width = static_cast<int>(query.width()),
          .answers = tiles.device};
}

cuda::FieldSource GpuAnswers::describe(const RowField& field, size_t sample) const {
  const DeviceOutput& output = outputs_[field.output];
  return {.first = output.first + sample * output.step_bytes + field.offset * size_of(output.type),
          .type = static_cast<cuda::Element>(output.type),
          .count = static_cast<int>(field.count),
          .stride = field.stride,
          .row_strides = {field.row_strides[0], field.row_strides[1]}};
}

Rows GpuAnswers::read(const Query& query) const {
  size_t count = 0;
  for (const cuda::TileAnswer& tile : query.tiles) count += tile.rows;
  Rows rows = {std::vector<int32_t>(count), std::vector<float>(count * query.width)};
  size_t position = 0;
  for (const auto [start, taken] : query.tiles) {
    if (taken == 0) continue;
    const uint32_t* indices = &words_[start];
    std::copy_n(indices, taken, &rows.indices[position]);
    if (query.width > 0)
      std::memcpy(&rows.values[position * query.width], indices + taken, taken * query.width * sizeof(float));
    position += taken;
  }
  return rows;
}

}  // namespace kiln
