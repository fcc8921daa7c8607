// Walks operands of any rank and strides as blocks of matrices, which is what microkernels take.
#pragma once

#include <array>

#include "backends/cpu/kernel.h"
#include "backends/cpu/partition.h"
#include "base/limits.h"

namespace kiln::cpu {

class BlockLoop {
 public:
  static constexpr size_t kMostOperands = 6;
  /// A block has about this many: enough to be worth a task, and few enough for the L1 cache.
  static constexpr int64_t kBlockElements = 4096;
  /// No block of over_elements() has more.
  static constexpr int64_t kMostElements = 4 * kBlockElements;

  /// The same rows and columns of each operand.
  class Block {
   public:
    BlockSize size() const { return size_; }
    template <class T = float>
    Matrix<T> operand(size_t index) const {
      const Place& place = places_[index];
      return {static_cast<T*>(place.buffer) + place.offset, place.pitch, place.stride};
    }
    /// That of the thread which has the block.
    float* scratch() const { return scratch_; }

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
    float* scratch_;
  };

  /// Visits every element of the first operand, which is the output, and of the others, broadcast to it.
  static BlockLoop over_elements(std::vector<Layout> operands);
  /// The same for a step's output and inputs.
  static BlockLoop over_elements(const Step& step);
  /// Gives blocks of whole rows: kBlockElements, and at most a cache line's worth of rows more. The operands
  /// have one shape, and a row runs along their last axis.
  static BlockLoop over_rows(const std::vector<Layout>& operands);

  /// Whether the rows have at least `length` elements, which in each operand are adjacent or the same.
  bool has_dense_rows(int64_t length = 0) const;

  /// Calls body(block) on the run's threads, or on this one if there is little to do.
  template <class Body>
  void for_each(const Run& run, const Body& body) const {
    const Grid grid(*this, run);
    run.for_each(grid.tasks.pieces, [&](int64_t task, float* scratch) {
      const Range blocks = grid.tasks[task];
      Cursor cursor(grid, blocks.first, scratch);
      for (int64_t i = 0; i < blocks.count; ++i, cursor.advance()) body(cursor.block);
    });
  }

 private:
  enum class Cut {
    kAlongMemory,  ///< All operands run along the columns.
    kSquares,      ///< An input runs along the rows.
    kWholeRows,
  };

  /// An axis that is cut into more than one piece.
  struct Level {
    int64_t pieces;
    /// From a piece to the next, in each operand.
    std::array<int64_t, kMostOperands> jumps;
    /// Null unless the axis is the blocks' rows or their columns.
    int64_t BlockSize::*side;
    int64_t last_piece;
  };

  /// The blocks at one batch size.
  struct Grid {
    Grid(const BlockLoop& loop, const Run& run);

    Block first = {};
    /// Innermost first.
    std::array<Level, kMaxRank + 1> levels;
    size_t depth = 0;
    Partition tasks;
  };

  /// Goes from block to block without dividing.
  struct Cursor {
    Cursor(const Grid& grid, int64_t index, float* scratch);

    void advance() {
      for (size_t level = 0; level < grid.depth; ++level) {
        if (position[level] + 1 < grid.levels[level].pieces) return move(level, 1);
        move(level, -position[level]);
      }
    }

    void move(size_t level, int64_t distance) {
      const auto& [pieces, jumps, side, last_piece] = grid.levels[level];
      position[level] += distance;
      for (size_t i = 0; i < kMostOperands; ++i) block.places_[i].offset += distance * jumps[i];
      if (side != nullptr)
        block.size_.*side = position[level] + 1 == pieces ? last_piece : grid.first.size_.*side;
    }

    const Grid& grid;
    Block block;
    std::array<int64_t, kMaxRank + 1> position = {};
  };

  /// The last axis of the operands is the columns. Blocks follow each other in the order of the axes.
  BlockLoop(std::vector<Layout> operands, size_t row_axis, Cut cut);

  BlockSize block_size(BlockSize whole) const;

  std::vector<Layout> operands_;
  size_t row_axis_;
  Cut cut_;
};

}  // namespace kiln::cpu
