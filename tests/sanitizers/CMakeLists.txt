# What every test program links. It is empty unless the build is for ThreadSanitizer.
add_library(insitu_sanitizer_support INTERFACE)
add_executable(insitu_planted_faults planted_faults.cc)
target_link_libraries(insitu_planted_faults PRIVATE insitu_settings insitu_sanitizer_support)
if(NOT INSITU_SANITIZER STREQUAL thread)
  return()
endif()

add_library(insitu_annotated_mutex OBJECT annotated_mutex.cc)
target_link_libraries(insitu_annotated_mutex PRIVATE insitu_settings)
target_link_libraries(insitu_sanitizer_support INTERFACE insitu_annotated_mutex
                                                         $<TARGET_OBJECTS:insitu_annotated_mutex>)
set(absl 4absl12lts_${absl_VERSION})
set(timeout NS0_24synchronization_internal13KernelTimeoutE)
foreach(
  symbol
  ${absl}5Mutex4lockEv
  ${absl}5Mutex6unlockEv
  ${absl}19ReleasableMutexLock7ReleaseEv
  K${absl}15status_internal9StatusRep5UnrefEv
  ${absl}5Mutex14LockWhenCommonERKNS0_9ConditionE${timeout}b
  ${absl}7CondVar10WaitCommonEPNS0_5MutexE${timeout}
  ${absl}12Notification6NotifyEv
  K${absl}12Notification19WaitForNotificationEv
  K${absl}12Notification30WaitForNotificationWithTimeoutENS0_8DurationE
  K${absl}12Notification31WaitForNotificationWithDeadlineENS0_4TimeE)
  target_link_options(insitu_sanitizer_support INTERFACE LINKER:--wrap=_ZN${symbol})
endforeach()
