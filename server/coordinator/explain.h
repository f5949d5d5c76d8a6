#ifndef SERVER_COORDINATOR_EXPLAIN_H_
#define SERVER_COORDINATOR_EXPLAIN_H_

#include "common/program/lowered_program.h"
#include "insitu/v1/coordinator.pb.h"
#include "server/coordinator/dispatcher.h"
#include "server/coordinator/planner.h"

namespace insitu {

// Fills in the types of the program's outputs.
void DescribeOutputs(const Plan& plan, const Constants& constants,
                     v1::ExplainResponse& response);

// Fills in the rounds, the instructions, and the text for people.
void DescribePlan(const Plan& plan, const v1::Program& program,
                  const Constants& constants, const JobContext& context,
                  v1::ExplainResponse& response);

// That text for the operator, without what the sites will make of the plan. It
// needs only the locations of `program`.
std::string PlanText(const Plan& plan, const v1::Program& program);

// After DescribePlan: adds each instruction's whole stack.
void DescribeStacks(const v1::Program& program, v1::ExplainResponse& response);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_EXPLAIN_H_
