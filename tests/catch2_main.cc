// Catch2 version 2 is a header; this compiles it, and its main(), for any target.
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
