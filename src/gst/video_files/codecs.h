#pragma once

#include "image/video_codecs.h"

namespace kiln::gst {

std::unique_ptr<VideoDecoder> open_decoder(const std::filesystem::path& path, VideoCodecs::Warn warn);
std::unique_ptr<VideoEncoder> open_encoder(int descriptor, const VideoInfo& info);

}  // namespace kiln::gst
