# A toolchain file for Zig's Clang and linker, which need no SDK. ./dev cross macos writes the
# wrappers that are named here. MACOS_CPU is aarch64 or x86_64.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_VERSION 22)
set(CMAKE_SYSTEM_PROCESSOR ${MACOS_CPU})
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES MACOS_CPU)

set(wrappers ${CMAKE_CURRENT_LIST_DIR}/../build/zig/wrappers)
set(CMAKE_C_COMPILER ${wrappers}/cc --target=${MACOS_CPU}-macos)
set(CMAKE_CXX_COMPILER ${wrappers}/c++ --target=${MACOS_CPU}-macos)
set(CMAKE_CXX_FLAGS_INIT -fno-sanitize=undefined) # Zig turns it on in unoptimized builds.
# The first link of a C++ program builds libc++, which takes minutes.
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_C_COMPILER_ID_FLAGS_ALWAYS -c)
set(CMAKE_CXX_COMPILER_ID_FLAGS_ALWAYS -c)
set(CMAKE_AR ${wrappers}/ar)
set(CMAKE_RANLIB ${wrappers}/ranlib)
set(CMAKE_INSTALL_NAME_TOOL false) # CMake wants one, and only installing would run it.
