find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)

kiln_add_module(image
  SOURCES draw.cpp files.cpp font.cpp image.cpp jpeg.cpp orientation.cpp picture_input.cpp png.cpp
          preprocess.cpp
  USES kiln_base JPEG::JPEG PNG::PNG)
# GCC vectorises loops of unknown length only from this level.
set_source_files_properties(preprocess.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
