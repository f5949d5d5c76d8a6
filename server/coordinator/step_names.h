// The names under which a procedure's steps are found again after a restart.
// Together, the two cover all that a step's results depend on. A release that
// names them otherwise only runs those steps again.
#ifndef SERVER_COORDINATOR_STEP_NAMES_H_
#define SERVER_COORDINATOR_STEP_NAMES_H_

#include <cstdint>
#include <string>

#include "server/coordinator/procedure_input.h"

namespace insitu {

// `input_sha256` is HashWithConstants of the procedure's input.
std::string NameOfJournal(const ProcedureJob& job,
                          const std::string& input_sha256);

// `position` counts the steps that ran before it.
std::string NameOfStep(uint32_t position, const v1::Program& program,
                       const Constants& constants, const PinnedInput& pinned);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_STEP_NAMES_H_
