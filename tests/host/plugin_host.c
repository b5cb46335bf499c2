/* Loads a plug-in that uses axnorm, as a C program with no OpenMP of its own.
 * Usage: plugin_host PLUGIN SCENARIO */
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "plugin.h"

#define CHECK(condition) check(condition, #condition, __LINE__)

static void check(int holds, const char* what, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: expected %s\n", line, what);
  _exit(EXIT_FAILURE);
}

static const char* path;
static void* handle;
static const Plugin* plugin;

static void load(void) {
  handle = dlopen(path, RTLD_NOW);
  CHECK(handle != NULL);
  plugin = dlsym(handle, "plugin");
#if GNU_OPENMP
  /* LLVM's runtime can stand in under the same name, and would hide the faults. */
  CHECK(dlsym(handle, "GOMP_parallel") != NULL && dlsym(handle, "__kmpc_fork_call") == NULL);
#endif
}

static void unload(void) {
  CHECK(dlclose(handle) == 0);
  CHECK(dlopen(path, RTLD_NOW | RTLD_NOLOAD) == NULL);
}

static int threads_in_process(void) {
  DIR* const tasks = opendir("/proc/self/task");
  int count = 0;
  for (const struct dirent* task; (task = readdir(tasks)) != NULL;) count += task->d_name[0] != '.';
  closedir(tasks);
  return count;
}

static void on_new_thread(void* (*work)(void*)) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, work, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void in_child(void (*work)(void)) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30); /* turns a hang into a failure */
    work();
    _exit(EXIT_SUCCESS);
  }
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* ---- Unloading ---- */

static void reload(void) {
  for (int i = 0; i < 20; ++i) {
    load();
    CHECK(plugin->normalize(2) == AXN_OK);
    unload();
    usleep(1000); /* lets the workers spin */
  }
  CHECK(threads_in_process() <= 2);
}

static void* fail_and_unload(void* unused) {
  load();
  CHECK(plugin->last_error()[0] == '\0');
  CHECK(plugin->allocate() == AXN_COMM_FAILED && strstr(plugin->last_error(), "all_gather"));
  unload();
  return unused;
}

/* More often than a process has thread-specific keys, on threads that outlive the library. */
static void reload_after_errors(void) {
  for (long i = 0; i < sysconf(_SC_THREAD_KEYS_MAX) + 10; ++i) on_new_thread(fail_and_unload);
}

/* ---- Forks ---- */

static void load_and_normalize(void) {
  load();
  CHECK(plugin->normalize(0) == AXN_OK && plugin->normalize(2) == AXN_OK);
}

static void do_nothing(void* unused) { (void)unused; }

static void fork_after_openmp(void) {
  void* const runtime = dlopen("libgomp.so.1", RTLD_NOW);
  CHECK(runtime != NULL);
  void (*parallel)(void (*body)(void*), void* arg, unsigned threads, unsigned flags);
  *(void**)&parallel = dlsym(runtime, "GOMP_parallel");
  parallel(do_nothing, NULL, 2, 0);
  in_child(load_and_normalize);
}

static void fork_after_unloading(void) {
  load_and_normalize();
  unload();
  in_child(load_and_normalize);
}

static void normalize_on_threads(void) {
  load_and_normalize();
  CHECK(threads_in_process() > 1);
}

/* A server's worker process has nothing to fear, and must not lose its threads. */
static void fork_before_openmp(void) { in_child(normalize_on_threads); }

/* ---- A full heap ---- */

static void fill_heap(void) {
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){0, 0}) == 0);
  static void* volatile block;
  /* malloc keeps a list for each small size. */
  for (size_t bytes = 1 << 20; bytes > 0; bytes = bytes > 2048 ? bytes / 2 : bytes - 8) {
    do block = malloc(bytes);
    while (block != NULL);
  }
}

static void* call_on_full_heap(void* unused) {
  fill_heap();
  CHECK(plugin->last_error()[0] == '\0');
  CHECK(plugin->allocate() == AXN_OUT_OF_MEMORY && strstr(plugin->last_error(), "out of memory"));
  CHECK(plugin->normalize(-1) == AXN_INVALID_ARGUMENT && plugin->last_error()[0] != '\0');
  /* No thread could be started now, and none is needed. */
  const axn_status status = plugin->normalize(1);
  CHECK(status == AXN_OK || status == AXN_OUT_OF_MEMORY);
  return unused;
}

static void full_heap(void) {
  load();
  on_new_thread(call_on_full_heap);
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } scenarios[] = {{"reload", reload},
                   {"reload_after_errors", reload_after_errors},
                   {"fork_after_openmp", fork_after_openmp},
                   {"fork_after_unloading", fork_after_unloading},
                   {"fork_before_openmp", fork_before_openmp},
                   {"full_heap", full_heap}};
  CHECK(argc == 3);
  path = argv[1];
  for (size_t i = 0; i < sizeof(scenarios) / sizeof(scenarios[0]); ++i) {
    if (strcmp(argv[2], scenarios[i].name) != 0) continue;
    scenarios[i].run();
    return EXIT_SUCCESS;
  }
  fprintf(stderr, "there is no scenario '%s'\n", argv[2]);
  return EXIT_FAILURE;
}
