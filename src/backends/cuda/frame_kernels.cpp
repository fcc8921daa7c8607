#include "backends/cuda/frame_kernels.h"

#include "backends/cuda/compiler.h"

namespace kiln::cuda {
namespace {

constexpr const char* kSource = R"(using Index = int;
#include "frames/pictures.cuh"
#include "frames/rows.cuh"
)";

unsigned blocks_for(int64_t size, int tile) { return static_cast<unsigned>(ceil_div(size, tile)); }

void launch(FunctionHandle function, const LaunchShape& shape, StreamHandle stream, void* arguments) {
  const LaunchConfig config = {.shape = shape, .stream = stream};
  driver().launch(&config, function, &arguments, nullptr);
}

}  // namespace

std::string compile_frame_kernels(int architecture) {
  const Kernel kernel = {.source = kSource};
  return compile_kernels(std::span(&kernel, 1), architecture, {}).begin()->second;
}

FrameKernels::FrameKernels(const Gpu& gpu, const std::string& machine_code)
    : module_(gpu.load_module(machine_code)) {
  driver().module_function(&make_pictures_, module_.get(), "make_pictures");
  driver().module_function(&pick_rows_, module_.get(), "pick_rows");
}

void FrameKernels::make_pictures(PictureArguments arguments, size_t jobs, StreamHandle stream) const {
  launch(make_pictures_,
         {.grid = {blocks_for(arguments.width, kPictureTileWidth),
                   blocks_for(arguments.height, kPictureTileHeight), static_cast<unsigned>(jobs)},
          .block = {kPictureTileWidth, kPictureTileHeight, 1}},
         stream, &arguments);
}

void FrameKernels::pick_rows(RowArguments arguments, size_t jobs, int64_t most_rows,
                             StreamHandle stream) const {
  launch(pick_rows_,
         {.grid = {static_cast<unsigned>(jobs), blocks_for(most_rows, kRowsInTile), 1},
          .block = {kRowsInTile, 1, 1}},
         stream, &arguments);
}

}  // namespace kiln::cuda
