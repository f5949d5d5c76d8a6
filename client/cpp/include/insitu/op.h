// What calls of ops, on a coordinator or a worker, have in common.
#ifndef INSITU_OP_H_
#define INSITU_OP_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <source_location>
#include <stop_token>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/time/time.h"
#include "insitu/value.h"

namespace insitu::sdk {

// The caller's line, for errors. Leave such a parameter to its default.
using Line = std::source_location;

// An op by its name alone, or as {"Softmax", "ai.onnx", 13}.
struct Op {
  // NOLINTBEGIN(google-explicit-constructor)
  Op(const char* op_name) : name(op_name) {}
  Op(std::string op_name, std::string op_domain = "", int64_t op_opset = 0)
      : name(std::move(op_name)),
        domain(std::move(op_domain)),
        opset(op_opset) {}
  // NOLINTEND(google-explicit-constructor)

  std::string name;
  // "insitu", "ai.onnx", "ai.onnx.ml" or "nd4j". Empty takes the first of these
  // in which the call fits.
  std::string domain;
  // 0 takes the newest form of an ONNX op.
  int64_t opset = 0;
};

using Attribute = std::variant<bool, int64_t, double, std::string, DType, Ints,
                               std::vector<double>, Strings, Tensor>;
// As in {{"axis", Ints{0}}, {"keepdims", true}}.
using Attributes = std::vector<std::pair<std::string, Attribute>>;

struct RunReport {
  struct Site {
    std::string name;
    // The most rows that any one of its results covered, secure
    // aggregates aside.
    int64_t rows = 0;
    uint64_t bytes_released = 0;
    uint64_t model_bytes_sent = 0;
    // Secure aggregation hides the count, so `rows` says nothing.
    bool rows_are_hidden = false;
  };

  struct PoolWorker {
    std::string name;
    // The partitions whose result it gave.
    uint64_t partitions = 0;
  };

  // A primitive of the plan that ran on a GPU.
  struct GpuInstruction {
    uint64_t id = 0;  // As in the text of Explain.
    std::string op;
    std::string line;
    Strings workers;
  };

  // Round trips to workers.
  int rounds = 0;
  std::vector<Site> sites;
  bool plan_was_cached = false;
  // What the analyst must know about the result, such as withheld cells.
  Strings warnings;
  // The most rows, of all sites together, that any one result covered.
  int64_t total_rows = 0;
  // Whether some results were pooled by secure aggregation.
  bool secure_aggregation = false;
  // Empty if the pool had no part in the job.
  std::vector<PoolWorker> pool;
  // NOLINTNEXTLINE(readability-redundant-member-init)
  std::vector<GpuInstruction> gpu = {};
};

// Of a procedure.
struct Progress {
  std::string step;
  // The steps that it has run, and the most that it will; 0 if not known.
  int done = 0;
  int most = 0;
};

enum class Device : uint8_t {
  kAuto,  // Each process that holds data chooses.
  kCpu,
  kGpu,  // Fails with kInvalidArgument if one of them has none.
};

// Each field has an initialiser, so that leaving one out draws no warning.
struct RunOptions {
  // Also bounds waiting for a site. Not set: a day, with the coordinator's own
  // bound on waiting for a site.
  std::optional<absl::Duration> timeout = std::nullopt;
  // A stop request, from any thread, cancels the work.
  std::stop_token stop = {};  // NOLINT(readability-redundant-member-init)
  // Filled in when a session's job succeeds. If null, warnings are logged.
  RunReport* report = nullptr;
  // Called on the caller's thread while a procedure runs.
  std::function<void(const Progress&)> on_progress = nullptr;
  // Fails at the first instruction that produces a NaN or an infinity, with
  // kFailedPrecondition and the rule "check_numerics". For a session's
  // programs; a procedure refuses it.
  bool check_numerics = false;
  // Where the workers of a session's job compute.
  Device device = Device::kAuto;
};

}  // namespace insitu::sdk

#endif  // INSITU_OP_H_
