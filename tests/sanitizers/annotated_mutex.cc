// Tells ThreadSanitizer of Abseil's locks, whose prebuilt code it cannot see.
// The linker's --wrap sends our calls here; CMakeLists.txt lists the symbols.
#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include <cstdint>

#include "absl/base/config.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

#define INSITU_TEXT(name) INSITU_QUOTE(name)
#define INSITU_QUOTE(name) #name
#define INSITU_ABSL "4absl12" INSITU_TEXT(ABSL_OPTION_INLINE_NAMESPACE_NAME)
// Declares Real##Name, and Wrapped##Name to stand in for it.
#define INSITU_WRAP(Result, Name, parameters, symbol)        \
  Result Real##Name parameters __asm__("__real__ZN" symbol); \
  Result Wrapped##Name parameters __asm__("__wrap__ZN" symbol)

extern "C" void AnnotateIgnoreWritesBegin(const char* file, int line);
extern "C" void AnnotateIgnoreWritesEnd(const char* file, int line);

namespace insitu {
namespace {

// Accesses within these two are ignored, as they are in Abseil's own
// annotations: another thread may evaluate a waiter's condition there.
template <typename Call>
bool AsLock(void* mutex, Call call) {
  __tsan_mutex_pre_lock(mutex, 0);
  const bool result = call();
  __tsan_mutex_post_lock(mutex, 0, 0);
  return result;
}

template <typename Call>
void AsUnlock(void* mutex, Call call) {
  __tsan_mutex_pre_unlock(mutex, 0);
  call();
  __tsan_mutex_post_unlock(mutex, 0);
}

template <typename Call>
bool AsWait(void* mutex, Call call) {
  AsUnlock(mutex, [] {});
  return AsLock(mutex, call);
}

// HasBeenNotified is inline, and so is seen to acquire this.
void* FlagOf(void* notification) {
  return static_cast<char*>(notification) + sizeof(absl::Mutex);
}

bool Seen(void* notification, bool was_notified) {
  if (was_notified) __tsan_acquire(FlagOf(notification));
  return was_notified;
}

}  // namespace

// A KernelTimeout is passed as one integer.
INSITU_WRAP(void, Lock, (void* mutex), INSITU_ABSL "5Mutex4lockEv");
INSITU_WRAP(void, Unlock, (void* mutex), INSITU_ABSL "5Mutex6unlockEv");
INSITU_WRAP(void, Release, (void** lock),
            INSITU_ABSL "19ReleasableMutexLock7ReleaseEv");
INSITU_WRAP(void, Unref, (void* status),
            "K" INSITU_ABSL "15status_internal9StatusRep5UnrefEv");
INSITU_WRAP(bool, LockWhen,
            (void* mutex, const void* condition, uint64_t timeout, bool writes),
            INSITU_ABSL
            "5Mutex14LockWhenCommonERKNS0_9ConditionENS0_24synchronization_"
            "internal13KernelTimeoutEb");
INSITU_WRAP(bool, Wait, (void* variable, void* mutex, uint64_t timeout),
            INSITU_ABSL
            "7CondVar10WaitCommonEPNS0_5MutexENS0_24synchronization_"
            "internal13KernelTimeoutE");
INSITU_WRAP(void, Notify, (void* notification),
            INSITU_ABSL "12Notification6NotifyEv");
INSITU_WRAP(void, WaitForEver, (void* notification),
            "K" INSITU_ABSL "12Notification19WaitForNotificationEv");
INSITU_WRAP(bool, WaitFor, (void* notification, absl::Duration timeout),
            "K" INSITU_ABSL
            "12Notification30WaitForNotificationWithTimeoutENS0_8DurationE");
INSITU_WRAP(bool, WaitUntil, (void* notification, absl::Time deadline),
            "K" INSITU_ABSL
            "12Notification31WaitForNotificationWithDeadlineENS0_4TimeE");

void WrappedLock(void* mutex) {
  AsLock(mutex, [&] {
    RealLock(mutex);
    return true;
  });
}

void WrappedUnlock(void* mutex) {
  AsUnlock(mutex, [&] { RealUnlock(mutex); });
}

// The lock's one member points to its mutex.
void WrappedRelease(void** lock) {
  AsUnlock(*lock, [&] { RealRelease(lock); });
}

// Abseil's clock also awaits on our mutexes, so this one replaces the library's
// for all callers.
#define INSITU_AWAIT                                            \
  "_ZN" INSITU_ABSL                                             \
  "5Mutex11AwaitCommonERKNS0_9ConditionENS0_24synchronization_" \
  "internal13KernelTimeoutE"
bool Await(void* mutex, const void* condition,
           uint64_t timeout) __asm__(INSITU_AWAIT);
bool Await(void* mutex, const void* condition, uint64_t timeout) {
  static const auto real =
      reinterpret_cast<decltype(&Await)>(dlsym(RTLD_NEXT, INSITU_AWAIT));
  return AsWait(mutex, [&] { return real(mutex, condition, timeout); });
}

// Its count is an atomic of the library's, so the last owner's delete would
// seem to race with the others.
void WrappedUnref(void* status) {
  AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  RealUnref(status);
  AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}

bool WrappedLockWhen(void* mutex, const void* condition, uint64_t timeout,
                     bool writes) {
  return AsLock(
      mutex, [&] { return RealLockWhen(mutex, condition, timeout, writes); });
}

bool WrappedWait(void* variable, void* mutex, uint64_t timeout) {
  return AsWait(mutex, [&] { return RealWait(variable, mutex, timeout); });
}

void WrappedNotify(void* notification) {
  __tsan_release(FlagOf(notification));
  RealNotify(notification);
}

void WrappedWaitForEver(void* notification) {
  RealWaitForEver(notification);
  Seen(notification, true);
}

bool WrappedWaitFor(void* notification, absl::Duration timeout) {
  return Seen(notification, RealWaitFor(notification, timeout));
}

bool WrappedWaitUntil(void* notification, absl::Time deadline) {
  return Seen(notification, RealWaitUntil(notification, deadline));
}

}  // namespace insitu
