#include "client/cpp/lazy/recording.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "client/cpp/lazy/access.h"
#include "client/cpp/lazy/conversions.h"
#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/program/program_builder.h"
#include "google/protobuf/util/json_util.h"

namespace insitu::sdk::internal {
namespace {

class JobWriter {
 public:
  std::string AddLocation(Line line) { return builder_.AddLocation(line); }

  absl::StatusOr<Job> Write(absl::Span<const Output> outputs) && {
    std::vector<ProgramBuilder::Ref> results;
    for (const Output& output : outputs) {
      if (output.node == nullptr) return PlanError("a value was moved from");
      RETURN_IF_ERROR(WriteWithInputs(output.node.get()));
      results.push_back(RefOf(output));
    }
    ASSIGN_OR_RETURN(job_.program, builder_.Build(results));
    for (v1::Constant& constant : *job_.program.mutable_constants()) {
      constant.set_parameter(parameters_[constant.id()]);
    }
    return std::move(job_);
  }

 private:
  // No recursion: a loop in the user's code makes a long chain.
  absl::Status WriteWithInputs(const Node* result) {
    for (std::vector<const Node*> pending = {result}; !pending.empty();) {
      const Node* node = pending.back();
      if (refs_.contains(node)) {
        pending.pop_back();
        continue;
      }
      for (const Output& input : std::views::reverse(node->inputs)) {
        if (input.node != nullptr && !refs_.contains(input.node.get())) {
          pending.push_back(input.node.get());
        }
      }
      if (pending.back() != node) continue;
      RETURN_IF_ERROR(AtLine(WriteNode(*node), node->line));
    }
    return absl::OkStatus();
  }

  absl::Status WriteNode(const Node& node) {
    RETURN_IF_ERROR(node.error);
    if (node.constant) {
      const auto& data = Access::DataOf(*node.constant);
      auto [known, is_new] =
          constants_.try_emplace({data.get(), node.parameter});
      if (is_new) {
        known->second = builder_.Placeholder(node.weak);
        job_.constants[known->second.id] = {data, &data->value};
        parameters_[known->second.id] = node.parameter;
      }
      refs_[&node] = {known->second};
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(v1::Instruction instruction,
                     ToInstruction(node.op, node.attributes));
    instruction.set_location(builder_.AddLocation(node.line));
    std::vector<ProgramBuilder::Ref> inputs;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i].node == nullptr) continue;
      OmitInputsBefore(i, inputs.size(), instruction);
      inputs.push_back(RefOf(node.inputs[i]));
    }
    if (node.model && std::ranges::count(job_.models, node.model) == 0) {
      builder_.AddModel(node.model->metadata.sha256());
      job_.models.push_back(node.model);
    }
    if (node.pool_data) job_.pool_data[instructions_] = node.pool_data;
    ++instructions_;
    refs_[&node] =
        builder_.Add(std::move(instruction), inputs, node.output_count);
    return absl::OkStatus();
  }

  ProgramBuilder::Ref RefOf(const Output& output) const {
    return refs_.at(output.node.get())[output.position];
  }

  ProgramBuilder builder_;
  Job job_;
  int instructions_ = 0;
  absl::flat_hash_map<const Node*, std::vector<ProgramBuilder::Ref>> refs_;
  absl::flat_hash_map<std::pair<const TensorData*, std::string>,
                      ProgramBuilder::Ref>
      constants_;
  absl::flat_hash_map<uint64_t, std::string> parameters_;  // Names, by id.
};

}  // namespace

// The outermost destructor frees a chain link by link, since recursion along a
// long one would overflow the stack.
Node::~Node() {
  thread_local std::vector<Output>* to_free = nullptr;
  if (to_free != nullptr) {
    std::ranges::move(inputs, std::back_inserter(*to_free));
    return;
  }
  to_free = &inputs;
  while (!inputs.empty()) {
    const Output last = std::move(inputs.back());
    inputs.pop_back();
  }
  to_free = nullptr;
}

std::shared_ptr<Node> Record(const Op& op, absl::Span<const Operand> inputs,
                             Attributes attributes, Line line) {
  auto node = std::make_shared<Node>();
  node->line = line;
  node->op = op;
  node->attributes = std::move(attributes);
  node->inputs.reserve(inputs.size());
  for (const Operand& input : inputs) {
    node->inputs.push_back(Access::OutputOf(input));
  }
  return node;
}

std::shared_ptr<Node> RecordPoolData(std::shared_ptr<const PoolData> data,
                                     Line line) {
  auto node = Record({"pool.data", std::string(kDomain)}, {}, {}, line);
  node->pool_data = std::move(data);
  return node;
}

absl::StatusOr<Job> WriteJob(absl::Span<const Output> outputs) {
  return JobWriter().Write(outputs);
}

absl::StatusOr<Job> WriteProcedureJob(const Procedure& procedure,
                                      const Output& input, Line line) {
  v1::Procedure call;
  RETURN_IF_ERROR(AtLine(CheckUtf8(procedure.name), line));
  call.set_name(procedure.name);
  const absl::Status parsed = google::protobuf::util::JsonStringToMessage(
      procedure.options, call.mutable_options());
  if (!parsed.ok()) {
    return AtLine(PlanError("the options of `", procedure.name,
                            "` are not a JSON object: ", parsed.message()),
                  line);
  }
  JobWriter writer;
  call.set_location(writer.AddLocation(line));
  ASSIGN_OR_RETURN(Job job, std::move(writer).Write({input}));
  job.procedure = std::move(call);
  return job;
}

absl::Status AtLine(const absl::Status& status, Line line) {
  if (status.ok()) return status;
  return WithPrefix(status, absl::StrCat(line.file_name(), ":", line.line()));
}

}  // namespace insitu::sdk::internal
