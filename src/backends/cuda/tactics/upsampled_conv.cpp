// The tactics of kernels/hopper/upsampled_conv.cuh.
#include "backends/cuda/tactics/gemm_schedule.h"
#include "backends/cuda/tactics/upsampling.h"

namespace kiln::cuda {
namespace {

using namespace hopper;

constexpr GemmTile kTiles[] = {{1, 1, 64}, {2, 1, 64, 2}, {1, 1, 32, 2}};

std::optional<Offer> offer(const Step& chain, const GemmTile& tile, const Target& target) {
  if (chain.parts.size() != 2 || !problem_of(chain.parts[0]) || !Upsampling::of(chain.parts[1]))
    return std::nullopt;
  const Step& conv = chain.parts[0];
  const Operand& link = conv.outputs[0];
  if (link.type == DataType::kFloat32 || link.quantization != chain.outputs[0].quantization)
    return std::nullopt;
  const std::optional<GemmSchedule> schedule = GemmSchedule::of(conv, tile, target);
  if (!schedule) return std::nullopt;
  // The threads store by themselves, and start no products meanwhile.
  constexpr double kStoredBytesPerMicrosecond = 6e6;
  const auto bytes = static_cast<double>(element_count(chain.output_shape()) * size_of(link.type));
  Offer part = make_offer(conv, estimate(*schedule, conv, target) + bytes / kStoredBytesPerMicrosecond);
  part.output.is_preference = false;
  return chain_offer(chain, part.microseconds, std::array{part, Offer{.output = part.output}});
}

Kernel make(const Step& chain, const GemmTile& tile, const Target& target) {
  Step conv = chain.parts[0];
  conv.outputs[0].strides = chain.outputs[0].strides;
  // No tensor map can describe the places of a tile.
  conv.outputs[0].is_as_preferred = false;

  KernelWriter writer(chain, "hopper/upsampled_conv.cuh", "upsampled_conv", tile.threads());
  writer.nest("Upsampled", [&] {
    writer.constant("kOutput",
                    spell(as_image(chain.outputs[0]), {1, kVectorBytes / staged_bytes(conv)}, true));
    Upsampling::of(chain.parts[1]).value().write(writer);
  });
  Kernel kernel = finish_gemm_conv(writer, conv, tile, target);
  kernel.earlier_packs[0] = std::exchange(kernel.pack, nullptr);
  kernel.map = [map = std::move(kernel.map)](ChainArguments arguments) {
    static_cast<Operands&>(arguments) = arguments.earlier[0];
    return map(arguments);
  };
  return kernel;
}

}  // namespace

void add_upsampled_conv_tactics(Table& table, const Target& target) {
  for (const GemmTile& tile : kTiles) {
    table.add({"upsampled_" + name_of(tile), [=](const Step& step) { return offer(step, tile, target); },
               [=](const Step& step) { return make(step, tile, target); }, Takes::kChains});
  }
}

}  // namespace kiln::cuda
