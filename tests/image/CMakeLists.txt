kiln_add_test(image SOURCES image_test.cpp USES kiln_image)

add_library(kiln_frame_cases STATIC frame_cases.cpp)
target_link_libraries(kiln_frame_cases PUBLIC kiln_image kiln_test_support)
kiln_add_test(frames SOURCES frames_test.cpp USES kiln_frame_cases)
