#include "backends/cuda/transfers.h"

#include <cstring>

#include "base/tensor.h"

namespace kiln::cuda {
namespace {

/// A few threads copy as fast as the bus takes it away.
constexpr int kMostCopyingThreads = 8;
/// Large enough to hide the cost of a call, and small enough that copying overlaps with the bus.
constexpr size_t kSmallestChunk = size_t{1} << 20;
constexpr size_t kLargestChunk = size_t{1} << 22;
constexpr size_t kFewestChunks = 16;
constexpr size_t kBytesForOneThread = size_t{1} << 16;

/// It is not worth asking about a few bytes.
bool is_all_pinned(const std::byte* host, size_t bytes) {
  return bytes > kBytesForOneThread && is_pinned(host) && is_pinned(host + bytes - 1);
}

}  // namespace

int copying_threads(int threads) {
  return std::min(threads == 0 ? available_cores() : threads, kMostCopyingThreads);
}

Transfers::Transfers(const Gpu& gpu, std::byte* device, size_t bytes, int threads)
    : gpu_(gpu),
      device_(device),
      chunk_bytes_(std::clamp(bytes / kFewestChunks, kSmallestChunk, kLargestChunk)) {
  // The driver stages by itself, as quickly as one thread can.
  if (bytes < kSmallestChunk || copying_threads(threads) == 1) return;
  twin_ = gpu.allocate_pinned(bytes, "the inputs and outputs");
  pool_.emplace(copying_threads(threads));
}

void Transfers::upload(std::byte* to, const std::byte* from, size_t bytes, StreamHandle stream) {
  if (!twin_ || is_all_pinned(from, bytes)) {
    driver().upload(to, from, bytes, stream);
    return;
  }
  for (size_t done = 0; done < bytes; done += chunk_bytes_) {
    const size_t size = std::min(chunk_bytes_, bytes - done);
    copy(twin_of(to + done), from + done, size);
    driver().upload(to + done, twin_of(to + done), size, stream);
  }
}

void Transfers::download(std::byte* to, const std::byte* from, size_t bytes, StreamHandle stream) {
  if (is_all_pinned(to, bytes)) {
    driver().download(to, from, bytes, stream);
    return;
  }
  if (!twin_) {
    // The driver would block until it is done.
    arrivals_.push_back({to, from, bytes, nullptr});
    return;
  }
  for (size_t done = 0; done < bytes; done += chunk_bytes_) {
    const size_t size = std::min(chunk_bytes_, bytes - done);
    driver().download(twin_of(from + done), from + done, size, stream);
    Arrival& arrival = arrivals_.emplace_back(Arrival{to + done, twin_of(from + done), size, nullptr});
    bytes_since_event_ += size;
    if (bytes_since_event_ < chunk_bytes_ / 2) continue;
    bytes_since_event_ = 0;
    if (used_events_ == events_.size()) events_.push_back(gpu_.create_event());
    arrival.event = events_[used_events_++].get();
    driver().event_record(arrival.event, stream);
  }
}

void Transfers::finish(StreamHandle stream) {
  if (!twin_) {
    for (const Arrival& arrival : arrivals_)
      driver().download(arrival.to, arrival.from, arrival.bytes, stream);
    arrivals_.clear();
  }
  auto next = arrivals_.begin();
  const auto deliver_until = [&](auto end) {
    for (; next != end; ++next) copy(next->to, next->from, next->bytes);
  };
  for (auto arrival = next; arrival != arrivals_.end(); ++arrival) {
    if (arrival->event == nullptr) continue;
    driver().event_wait(arrival->event);
    deliver_until(arrival + 1);
  }
  driver().stream_wait(stream);
  deliver_until(arrivals_.end());
  clear();
}

void Transfers::clear() {
  arrivals_.clear();
  used_events_ = 0;
  bytes_since_event_ = 0;
}

void Transfers::copy(std::byte* to, const std::byte* from, size_t bytes) {
  pool_->for_each(ceil_div(bytes, kBytesForOneThread), [&](int64_t task, int /*thread*/) {
    const size_t start = task * kBytesForOneThread;
    std::memcpy(to + start, from + start, std::min(kBytesForOneThread, bytes - start));
  });
}

}  // namespace kiln::cuda
