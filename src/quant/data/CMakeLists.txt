target_sources(kiln_quant PRIVATE arrays.cpp dataset.cpp pictures.cpp source_files.cpp video_frames.cpp)
