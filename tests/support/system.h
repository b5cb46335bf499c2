// What the tests need from the operating system.
#ifndef AXNORM_TESTS_SUPPORT_SYSTEM_H
#define AXNORM_TESTS_SUPPORT_SYSTEM_H

#include <cstddef>
#include <memory>

#ifdef __wasi__
#define AXNORM_TEST_THREADS 0
#else
#define AXNORM_TEST_THREADS 1
#endif

namespace axn_test {

// Throws, or ends the program where there are no exceptions.
[[noreturn]] void give_up(const char* why);

// The size of the fewest pages that hold more than this.
size_t whole_pages(size_t bytes);

// Zeroed pages between two inaccessible ones. They cost memory only once they are written. WASI
// cannot protect memory, so there the pages are ordinary ones.
std::shared_ptr<unsigned char> map_guarded(size_t bytes);

}  // namespace axn_test

#endif  // AXNORM_TESTS_SUPPORT_SYSTEM_H
