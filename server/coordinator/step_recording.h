#ifndef SERVER_COORDINATOR_STEP_RECORDING_H_
#define SERVER_COORDINATOR_STEP_RECORDING_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/program/program_builder.h"
#include "server/procedures/recording.h"

namespace insitu {

// Records a procedure's calls after those of the program that gives its input,
// and cuts each step's program from them.
class StepRecording : public procedures::Recording {
 public:
  // All calls are said to be at `location`, a key into the debug_info.
  StepRecording(v1::Program input, std::string location);

  std::vector<procedures::Lazy> Call(
      int output_count, std::string_view op,
      const std::vector<procedures::Lazy>& inputs,
      const Attributes& attributes) override;
  procedures::Lazy Literal(const Tensor& value, bool weak) override;
  procedures::Lazy Parameter(std::string name, Shape shape) override;

  // Only what `outputs` depend on. Its parameters have no values yet.
  absl::StatusOr<v1::Program> Cut(
      const std::vector<procedures::Lazy>& outputs) const;

  // Gives a cut program's parameters their values; with null, zeros.
  absl::Status Bind(const std::map<std::string, Tensor>* values,
                    v1::Program& program) const;

 private:
  struct Declared {
    std::string name;
    Shape shape;
  };

  ProgramBuilder builder_;
  const std::string location_;
  std::map<uint64_t, Declared> parameters_;  // By id.
  std::vector<uint64_t> weak_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_STEP_RECORDING_H_
