#ifndef SERVER_COORDINATOR_DEBUG_PAUSE_DESK_H_
#define SERVER_COORDINATOR_DEBUG_PAUSE_DESK_H_

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "insitu/v1/debugger.pb.h"
#include "server/coordinator/job_context.h"
#include "server/coordinator/sessions.h"

namespace insitu {

// Where debuggers' calls meet a job's thread, which carries out their commands
// one at a time. Thread-safe.
class PauseDesk {
 public:
  using Handler = absl::FunctionRef<absl::Status(const v1::DebugRequest&,
                                                 v1::DebugResponse&)>;

  PauseDesk(std::string name, std::shared_ptr<Job> job, absl::Duration limit)
      : name_(std::move(name)), job_(std::move(job)), limit_(limit) {}

  // For the job's thread. Blocks, and gives `handle` the commands, until one
  // resumes the job. Fails once the job is stopped, its analyst's certificate
  // is void, or no command has come for too long.
  absl::StatusOr<v1::DebugRequest::Resume> Pause(v1::Pause pause,
                                                 const CertificateCheck& check,
                                                 Handler handle);

  // For a debugger's call. Blocks until it has the answer, or `check` fails.
  absl::Status Ask(const v1::DebugRequest& request,
                   const CertificateCheck& check, v1::DebugResponse& response);

  std::optional<v1::Pause> pause() const;

 private:
  // Shared, since the caller may leave before the answer is there.
  struct Letter {
    v1::DebugRequest request;
    std::optional<v1::DebugResponse> answer;
  };

  // Whether `ready` came before the job's end.
  absl::StatusOr<bool> AwaitOrEnd(absl::FunctionRef<bool()> ready,
                                  const CertificateCheck& check)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(job_->mutex);
  absl::Status AwaitLetter(const v1::Pause& pause,
                           const CertificateCheck& check)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(job_->mutex);

  const std::string name_;
  const std::shared_ptr<Job> job_;
  const absl::Duration limit_;
  std::shared_ptr<Letter> letter_ ABSL_GUARDED_BY(job_->mutex);
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_DEBUG_PAUSE_DESK_H_
