#include "gst/video_files/codecs.h"

namespace kiln {

const VideoCodecs kiln_video_codecs_1 = {gst::open_decoder, gst::open_encoder};

}  // namespace kiln
