#ifndef SERVER_COORDINATOR_STATUS_KEPT_PLAN_H_
#define SERVER_COORDINATOR_STATUS_KEPT_PLAN_H_

#include <memory>
#include <string>
#include <vector>

#include "insitu/v1/error.pb.h"
#include "insitu/v1/program.pb.h"

namespace insitu {

struct Plan;

// What it takes to show a job's plan later. Few are ever looked at, so the text
// is made on demand, from the scheduler's cache.
class KeptPlan {
 public:
  KeptPlan(std::string step, const std::shared_ptr<const Plan>& plan,
           const v1::Program& program);

  bool IsOf(const Plan& plan) const;
  // For when the job has ended. It then keeps no plan alive, nor its models.
  void Release();

  const std::string& step() const { return step_; }
  // Empty if it was too large, or has left the cache.
  std::string Text() const;
  // The innermost frames of its instructions, each line once.
  std::vector<v1::StackFrame> SourceLines() const;

 private:
  // It has the instructions' locations, and nothing else of them.
  v1::Program Outline() const;

  std::string step_;
  std::string program_sha256_;
  std::shared_ptr<const Plan> held_;
  std::weak_ptr<const Plan> plan_;
  std::string text_;  // Of a plan that no cache has.
  std::string debug_info_;
  std::vector<std::string> locations_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_STATUS_KEPT_PLAN_H_
