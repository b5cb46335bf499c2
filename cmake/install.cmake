# Installs the library, its headers, a CMake package and a pkg-config file. None of them records
# the prefix, so the installed tree can be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# What a C compiler must add to link the static library. These are plain names, not CMake targets:
# a project with C alone cannot look for C++'s OpenMP, and might find another runtime than ours.
set(runtimes ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(REMOVE_ITEM runtimes ${CMAKE_C_IMPLICIT_LINK_LIBRARIES})
if(AXNORM_OPENMP)
  foreach(name IN LISTS OpenMP_CXX_LIB_NAMES)
    # Clang keeps its runtime where the linker looks only under -fopenmp.
    cmake_path(GET OpenMP_${name}_LIBRARY PARENT_PATH directory)
    if(directory AND NOT directory IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
      list(APPEND runtimes -L${directory})
    endif()
    list(APPEND runtimes ${name})
  endforeach()
  list(APPEND runtimes ${CMAKE_DL_LIBS})
endif()
list(APPEND runtimes m pthread)
list(REMOVE_DUPLICATES runtimes)
list(TRANSFORM runtimes PREPEND -l REGEX "^[^/-]")

list(JOIN runtimes " " runtime_flags)
if(BUILD_SHARED_LIBS)
  set(pc_libs "-laxnorm")
  set(pc_libs_private "${runtime_flags}")
else()
  set(pc_libs "-laxnorm ${runtime_flags}") # Needed with or without pkg-config's --static.
  set(pc_libs_private "")
  get_target_property(build_links axnorm INTERFACE_LINK_LIBRARIES)
  set_property(TARGET axnorm PROPERTY INTERFACE_LINK_LIBRARIES
    "$<BUILD_INTERFACE:${build_links}>" "$<INSTALL_INTERFACE:${runtimes}>")
endif()

install(TARGETS axnorm EXPORT axnorm INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/axnorm.h include/axnorm_mpi.h TYPE INCLUDE)
install(FILES notices/highway.txt DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/axnorm/notices)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/axnorm)
install(EXPORT axnorm NAMESPACE axnorm:: FILE axnormConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(axnormConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/axnormConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH pc_includedir
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/axnorm.pc.in axnorm.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/axnorm.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
