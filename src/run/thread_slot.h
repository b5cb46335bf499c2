// A pointer of which each thread has its own. Under dlopen, a thread_local is allocated at a
// thread's first use, and the C library ends the process if it cannot be. This fails softly.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstdlib>

#ifdef _WIN32
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
#elif !defined(__wasi__) || defined(_REENTRANT)
#include <pthread.h>
#define AXN_POSIX_THREADS
#endif

namespace axn {

// For static objects, which are usable before any constructor has run.
class ThreadSlot {
 public:
  // kFreed values come from malloc, and are freed when their thread ends.
  enum Values { kBorrowed, kFreed };

  constexpr explicit ThreadSlot(Values values) : values_(values) {}

  // A process has few keys, so a library that is loaded many times must give its own back.
  ~ThreadSlot() {
    const intptr_t key = key_.exchange(kNoKey);
    if (key != kNoKey) destroy(key);
  }

  // Null until this thread sets it.
  void* get() const {
    const intptr_t key = key_.load();
    return key != kNoKey ? load(key) : nullptr;
  }

  // False if the system has no room for it.
  bool set(const void* value) {
    intptr_t key = key_.load();
    if (key == kNoKey) {
      const intptr_t created = create();
      if (created == kNoKey) return false;
      if (key_.compare_exchange_strong(key, created)) {
        key = created;
      } else {
        destroy(created);
      }
    }
    return store(key, const_cast<void*>(value));
  }

 private:
  static constexpr intptr_t kNoKey = -1;

#ifdef _WIN32
  static void WINAPI release(void* value) { std::free(value); }
  intptr_t create() const {
    const DWORD key = FlsAlloc(values_ == kFreed ? release : nullptr);
    return key != FLS_OUT_OF_INDEXES ? static_cast<intptr_t>(key) : kNoKey;
  }
  void destroy(intptr_t key) const { FlsFree(static_cast<DWORD>(key)); }
  void* load(intptr_t key) const { return FlsGetValue(static_cast<DWORD>(key)); }
  bool store(intptr_t key, void* value) { return FlsSetValue(static_cast<DWORD>(key), value) != 0; }
#elif defined(AXN_POSIX_THREADS)
  // The destructor is the C library's own, since a thread may end while this one is unloaded.
  intptr_t create() const {
    pthread_key_t key;
    const int error = pthread_key_create(&key, values_ == kFreed ? std::free : nullptr);
    return error == 0 ? static_cast<intptr_t>(key) : kNoKey;
  }
  void destroy(intptr_t key) const {
    if (values_ == kFreed) std::free(load(key));
    pthread_key_delete(key);
  }
  void* load(intptr_t key) const { return pthread_getspecific(key); }
  bool store(intptr_t key, void* value) { return pthread_setspecific(key, value) == 0; }
#else
  intptr_t create() const { return 0; }
  void destroy(intptr_t /*key*/) const {
    if (values_ == kFreed) std::free(only_thread_);
  }
  void* load(intptr_t /*key*/) const { return only_thread_; }
  bool store(intptr_t /*key*/, void* value) {
    only_thread_ = value;
    return true;
  }
  void* only_thread_ = nullptr;
#endif

  const Values values_;
  std::atomic<intptr_t> key_{kNoKey};
};

}  // namespace axn
