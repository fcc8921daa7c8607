// Pinned memory for what crosses the bus in one batch.
#pragma once

#include <span>
#include <vector>

#include "backends/cuda/gpu.h"

namespace kiln::cuda {

template <class T>
struct Staged {
  std::span<T> host;
  T* device = nullptr;
};

/// Hands out pieces that stay where they are until clear(). It grows to the largest batch that it has met,
/// and then allocates nothing. Use it within a Gpu::Scope.
class Staging {
 public:
  enum class Kind {
    kMirrored,  ///< Each piece has a twin in the device's memory.
    kMapped,    ///< Kernels reach the host's memory itself.
  };

  Staging(const Gpu& gpu, Kind kind) : gpu_(gpu), kind_(kind) {}

  /// The device must have finished with the pieces.
  void clear();

  /// It holds garbage.
  template <class T>
  Staged<T> take(size_t count) {
    const Staged<std::byte> bytes = take_bytes(count * sizeof(T));
    return {{reinterpret_cast<T*>(bytes.host.data()), count}, reinterpret_cast<T*>(bytes.device)};
  }

  /// Copies all pieces to their twins.
  void upload(StreamHandle stream) const;

 private:
  struct Block {
    Owned<std::byte*> host;
    Owned<std::byte*> device;
    size_t size = 0;
    size_t used = 0;
  };

  Staged<std::byte> take_bytes(size_t bytes);
  void add_block(size_t size);
  size_t capacity() const;

  const Gpu& gpu_;
  Kind kind_;
  std::vector<Block> blocks_;
};

}  // namespace kiln::cuda
