# A toolchain file for WASI with SIMD128, from Debian's Clang 19. Programs run under node.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR wasm32)
set(CMAKE_C_COMPILER clang-19)
set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_C_COMPILER_TARGET wasm32-wasi)
set(CMAKE_CXX_COMPILER_TARGET wasm32-wasi)
set(CMAKE_C_FLAGS_INIT -msimd128)
set(CMAKE_CXX_FLAGS_INIT "-msimd128 -fno-exceptions")
# The default stack is 64 KB, and overflows into the program's data. The tests print long doubles.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-Wl,-z,stack-size=1048576,--stack-first -lc-printscan-long-double")
# Node 20 can crash in its fast calls to WASI once the memory has grown.
set(CMAKE_CROSSCOMPILING_EMULATOR node --no-warnings --no-turbo-fast-api-calls
  --experimental-wasi-unstable-preview1 ${CMAKE_CURRENT_LIST_DIR}/../scripts/wasi.mjs)
