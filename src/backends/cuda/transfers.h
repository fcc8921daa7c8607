// Copies between the host's ordinary memory and a GPU, at the speed of the bus.
#pragma once

#include <optional>
#include <vector>

#include "backends/cuda/gpu.h"
#include "base/thread_pool.h"

namespace kiln::cuda {

/// How many of `threads` should copy to and from pinned memory; 0 stands for all cores.
int copying_threads(int threads);

/// Serves one stretch of the device's memory, through a twin of it in pinned memory. Threads fill or empty
/// one chunk of the twin while the bus carries another. Use it within a Gpu::Scope.
class Transfers {
 public:
  Transfers(const Gpu& gpu, std::byte* device, size_t bytes, int threads);

  /// `from` must stay as it is, and `to` may not be sent to again, until the stream has done this.
  void upload(std::byte* to, const std::byte* from, size_t bytes, StreamHandle stream);
  /// It is complete after finish(). All downloads until then are on one stream.
  void download(std::byte* to, const std::byte* from, size_t bytes, StreamHandle stream);
  /// Waits for the stream, too.
  void finish(StreamHandle stream);
  /// Forgets the downloads of a run that failed.
  void clear();

 private:
  /// A download that is on its way to the twin or, if there is none, has yet to start.
  struct Arrival {
    std::byte* to;
    const std::byte* from;
    size_t bytes;
    /// Null if it shares that of a later one.
    EventHandle event;
  };

  std::byte* twin_of(const std::byte* device) const { return twin_.get() + (device - device_); }
  void copy(std::byte* to, const std::byte* from, size_t bytes);

  const Gpu& gpu_;
  std::byte* device_;
  size_t chunk_bytes_;
  /// Null if the driver does as well alone.
  Owned<std::byte*> twin_;
  std::optional<ThreadPool> pool_;
  std::vector<Owned<EventHandle>> events_;
  std::vector<Arrival> arrivals_;
  size_t used_events_ = 0;
  size_t bytes_since_event_ = 0;
};

}  // namespace kiln::cuda
