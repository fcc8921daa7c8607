// Walks operands of any rank and strides as blocks of matrices, which is what microkernels take.
#pragma once

#include <array>

#include "backends/cpu/kernel.h"

namespace kiln::cpu {

class BlockLoop {
 public:
  static constexpr size_t kMostOperands = 4;

  /// The same rows and columns of each operand.
  class Block {
   public:
    BlockSize size() const { return size_; }
    template <class T = float>
    Matrix<T> operand(size_t index) const {
      const Place& place = places_[index];
      return {static_cast<T*>(place.buffer) + place.offset, place.pitch, place.stride};
    }

   private:
    friend BlockLoop;
    struct Place {
      void* buffer;
      int64_t offset;
      int64_t pitch;
      int64_t stride;
    };
    BlockSize size_;
    std::array<Place, kMostOperands> places_;
  };

  /// Visits every element of the first operand, which is the output, and of the others, broadcast to it.
  static BlockLoop over_elements(std::vector<Layout> operands);
  /// The same for a step's output and inputs.
  static BlockLoop over_elements(const Step& step);
  /// Gives blocks of whole rows. The operands have one shape, and a row runs along their last axis.
  static BlockLoop over_rows(const std::vector<Layout>& operands);

  /// Calls body(block) on the run's threads.
  template <class Body>
  void for_each(const Run& run, const Body& body) const {
    const Grid grid = grid_at(run.batch);
    run.for_each(ceil_div(grid.blocks, grid.blocks_per_task), [&](int64_t task, float* /*scratch*/) {
      const int64_t end = std::min(grid.blocks, (task + 1) * grid.blocks_per_task);
      for (int64_t index = task * grid.blocks_per_task; index < end; ++index) body(block(run, grid, index));
    });
  }

 private:
  struct Grid {
    BlockSize block_size;
    int64_t blocks;
    int64_t blocks_per_task;
  };

  /// The last two axes of the operands are the rows and columns.
  BlockLoop(std::vector<Layout> operands, int64_t most_columns);

  Grid grid_at(int64_t batch) const;
  Block block(const Run& run, const Grid& grid, int64_t index) const;

  std::vector<Layout> operands_;
  int64_t most_columns_;
};

}  // namespace kiln::cpu
