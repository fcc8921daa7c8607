// GLib's locks are futexes, which ThreadSanitizer cannot see. These wrappers take the place of its functions
// for GStreamer, and tell the sanitizer what each one orders. Without them, every hand-over of a buffer would
// look like a race, and suppressing those would hide real ones too.
#include <dlfcn.h>
#include <glib.h>
#include <sanitizer/tsan_interface.h>

#define KILN_ORIGINAL(function) \
  static const auto original = reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

#pragma GCC visibility push(default)
extern "C" {

void g_mutex_lock(GMutex* mutex) {
  KILN_ORIGINAL(g_mutex_lock);
  original(mutex);
  __tsan_acquire(mutex);
}

gboolean g_mutex_trylock(GMutex* mutex) {
  KILN_ORIGINAL(g_mutex_trylock);
  const gboolean is_locked = original(mutex);
  if (is_locked) __tsan_acquire(mutex);
  return is_locked;
}

void g_mutex_unlock(GMutex* mutex) {
  KILN_ORIGINAL(g_mutex_unlock);
  __tsan_release(mutex);
  original(mutex);
}

void g_cond_wait(GCond* cond, GMutex* mutex) {
  KILN_ORIGINAL(g_cond_wait);
  __tsan_release(mutex);
  original(cond, mutex);
  __tsan_acquire(mutex);
}

gboolean g_cond_wait_until(GCond* cond, GMutex* mutex, gint64 end_time) {
  KILN_ORIGINAL(g_cond_wait_until);
  __tsan_release(mutex);
  const gboolean is_signalled = original(cond, mutex, end_time);
  __tsan_acquire(mutex);
  return is_signalled;
}

void g_rec_mutex_lock(GRecMutex* rec_mutex) {
  KILN_ORIGINAL(g_rec_mutex_lock);
  original(rec_mutex);
  __tsan_acquire(rec_mutex);
}

void g_rec_mutex_unlock(GRecMutex* rec_mutex) {
  KILN_ORIGINAL(g_rec_mutex_unlock);
  __tsan_release(rec_mutex);
  original(rec_mutex);
}

void g_async_queue_push(GAsyncQueue* queue, gpointer data) {
  KILN_ORIGINAL(g_async_queue_push);
  __tsan_release(queue);
  original(queue, data);
}

gpointer g_async_queue_timeout_pop(GAsyncQueue* queue, guint64 timeout) {
  KILN_ORIGINAL(g_async_queue_timeout_pop);
  gpointer data = original(queue, timeout);
  __tsan_acquire(queue);
  return data;
}

}  // extern "C"
#pragma GCC visibility pop
