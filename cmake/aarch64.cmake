# A toolchain file for Debian's and Ubuntu's cross compiler on x86-64. Programs run under qemu.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR
  qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=/usr/aarch64-linux-gnu/lib)

# Only Highway's headers are used, so the host's package serves.
set(hwy_DIR /usr/lib/x86_64-linux-gnu/cmake/hwy CACHE PATH "Highway's CMake package")
