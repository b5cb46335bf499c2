// Catch2 version 2 is a header; this compiles it, and its main(), for any target.
#define CATCH_CONFIG_MAIN

#ifdef __wasi__
#define CATCH_CONFIG_NO_POSIX_SIGNALS
#include <sstream>

#ifdef _LIBCPP_HAS_NO_FILESYSTEM
// Two of Catch's options name files. This C++ library has no file streams, so they fail to open.
template <>
struct std::basic_ifstream<char> : std::istringstream {
  explicit basic_ifstream(const char* /*path*/) {}
  bool is_open() const { return false; }
};
template <>
struct std::basic_ofstream<char> : std::ostringstream {
  void open(const char* /*path*/) { setstate(failbit); }
};
#endif
#endif

#include <catch2/catch.hpp>
