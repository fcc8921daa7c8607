#include "backends/cuda/staging.h"

#include "base/tensor.h"

namespace kiln::cuda {
namespace {

constexpr size_t kSmallestBlock = size_t{1} << 18;

}  // namespace

void Staging::clear() {
  if (blocks_.size() > 1) {
    const size_t size = capacity();
    blocks_.clear();
    add_block(size);
  }
  for (Block& block : blocks_) block.used = 0;
}

void Staging::upload(StreamHandle stream) const {
  for (const Block& block : blocks_) {
    if (block.used > 0) driver().upload(block.device.get(), block.host.get(), block.used, stream);
  }
}

Staged<std::byte> Staging::take_bytes(size_t bytes) {
  const size_t size = round_up(bytes, kMemoryAlignment);
  if (blocks_.empty() || blocks_.back().used + size > blocks_.back().size)
    add_block(std::max({size, capacity() / 2, kSmallestBlock}));
  Block& block = blocks_.back();
  const size_t offset = std::exchange(block.used, block.used + size);
  return {{block.host.get() + offset, bytes}, (block.device ? block.device : block.host).get() + offset};
}

void Staging::add_block(size_t size) {
  blocks_.push_back({gpu_.allocate_pinned(size, "transfers"),
                     kind_ == Kind::kMirrored ? gpu_.allocate(size, "transfers") : nullptr, size});
}

size_t Staging::capacity() const {
  size_t sum = 0;
  for (const Block& block : blocks_) sum += block.size;
  return sum;
}

}  // namespace kiln::cuda
