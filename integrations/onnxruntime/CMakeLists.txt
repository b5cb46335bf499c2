# libaxnorm_ort.so. It needs the runtime's headers alone, and gets every function from its host.

find_path(AXNORM_ONNXRUNTIME_HEADERS onnxruntime_cxx_api.h
  PATH_SUFFIXES onnxruntime onnxruntime/core/session
  DOC "The folder of ONNX Runtime's onnxruntime_cxx_api.h, 1.24 or newer"
  REQUIRED)

add_library(axnorm_ort MODULE node.cc norms.cc plugin.cc)
target_include_directories(axnorm_ort SYSTEM PRIVATE ${AXNORM_ONNXRUNTIME_HEADERS})
target_compile_definitions(axnorm_ort PRIVATE ORT_API_MANUAL_INIT)
target_link_libraries(axnorm_ort PRIVATE axnorm::axnorm)
axnorm_warnings(axnorm_ort)

# A static axnorm inside must not be confused with another in the same process.
if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  target_link_options(axnorm_ort PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()

if(AXNORM_INSTALL)
  include(GNUInstallDirs)
  set_target_properties(axnorm_ort PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS axnorm_ort LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
