// What a program's output becomes on its way to a sink.
#ifndef COMMON_PROGRAM_SINK_H_
#define COMMON_PROGRAM_SINK_H_

#include "absl/status/status.h"
#include "common/ops/lowering.h"
#include "common/program/lowered_program.h"
#include "insitu/v1/program.pb.h"

namespace insitu {

// Rewrites the one output into a movable array with its rows in front, or into
// movable columns of the types that insitu::Column has. A local value that is
// to be persisted stays as it is.
absl::Status LowerSink(const v1::Sink& sink, Lowering& lowering,
                       LoweredProgram& program);

}  // namespace insitu

#endif  // COMMON_PROGRAM_SINK_H_
