# The CMakeLists.txt of a stand-in for Highway's source tree.
add_library(hwy INTERFACE)
target_include_directories(hwy INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
