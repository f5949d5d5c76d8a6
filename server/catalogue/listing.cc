#include "server/catalogue/listing.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/program/instruction.h"
#include "common/program/onnx_limits.h"
#include "server/catalogue/mappings/nd4j_ops.h"
#include "server/catalogue/onnx/schemas.h"
#include "server/catalogue/resolution.h"

namespace insitu {
namespace {

using org::nd4j::ir::ArgDescriptor;
using org::nd4j::ir::OpDescriptor;
using org::nd4j::ir::OpDescriptorList;

bool IsTensor(const ArgDescriptor& arg) {
  return arg.argtype() == ArgDescriptor::INPUT_TENSOR ||
         arg.argtype() == ArgDescriptor::OUTPUT_TENSOR;
}

// A bare name with these attributes means the later op.
void AddAttributesOf(const OpDescriptor& later, OpDescriptor& first) {
  const OpDescriptor own = first;
  ArgList args(first);
  for (const ArgDescriptor& arg : later.argdescriptor()) {
    auto is_same = [&](const ArgDescriptor& known) {
      return !IsTensor(known) && known.name() == arg.name();
    };
    if (IsTensor(arg) || std::ranges::any_of(own.argdescriptor(), is_same))
      continue;
    args.Add(arg.name(), arg.argtype(), arg.isarray()).set_argoptional(true);
  }
}

OpDescriptorList AllOps() {
  std::map<std::string, OpDescriptor> by_name;
  for (std::string_view domain :
       {kDomain, kOnnxDomain, kOnnxMlDomain, kNd4jDomain}) {
    const OpDescriptorList ops = ListOps(domain).value();
    for (const OpDescriptor& op : ops.oplist()) {
      auto [entry, is_new] = by_name.try_emplace(op.name(), op);
      if (!is_new) AddAttributesOf(op, entry->second);
    }
  }
  OpDescriptorList list;
  for (auto& [name, op] : by_name) *list.add_oplist() = std::move(op);
  return list;
}

std::string AttributeTypeOf(const ArgDescriptor& arg) {
  const bool is_number = arg.argtype() == ArgDescriptor::FLOAT ||
                         arg.argtype() == ArgDescriptor::DOUBLE;
  const std::string_view other =
      arg.argtype() == ArgDescriptor::STRING ? "STRING" : "INT";
  return absl::StrCat(is_number ? "FLOAT" : other, arg.isarray() ? "S" : "");
}

// For an op of which its descriptor says all that there is.
v1::DescribeOpResponse DescriptionOf(const OpDescriptor& op,
                                     std::string_view domain) {
  v1::DescribeOpResponse out;
  *out.mutable_op() = op;
  out.set_domain(domain);
  out.set_since_opset(kOpset);
  for (const ArgDescriptor& arg : op.argdescriptor()) {
    if (IsTensor(arg)) {
      auto& parameter = arg.argtype() == ArgDescriptor::INPUT_TENSOR
                            ? *out.add_inputs()
                            : *out.add_outputs();
      parameter.set_name(arg.name());
      parameter.set_variadic(arg.isarray());
      continue;
    }
    v1::DescribeOpResponse::Attribute& attribute = *out.add_attributes();
    attribute.set_name(arg.name());
    attribute.set_type(AttributeTypeOf(arg));
    // ND4J's descriptors do not say which are optional, and nearly all are.
    attribute.set_required(domain == kDomain && !arg.argoptional());
  }
  return out;
}

}  // namespace

absl::StatusOr<OpDescriptorList> ListOps(std::string_view domain) {
  if (domain.empty()) return AllOps();
  if (domain == kNd4jDomain) return Nd4jDescriptors();
  OpDescriptorList list;
  if (domain == kDomain) {
    for (const OpDef& op : Catalogue()) *list.add_oplist() = DescriptorOf(op);
  } else if (domain == kOnnxDomain || domain == kOnnxMlDomain) {
    for (const onnx::OpSchema* op : OnnxOpsOf(domain))
      *list.add_oplist() = DescriptorOf(*op);
  } else {
    return PlanError("there is no op domain `", domain, "`; the domains are `",
                     kDomain, "`, `", kOnnxDomain, "`, `", kOnnxMlDomain,
                     "` and `", kNd4jDomain, "`");
  }
  return list;
}

absl::StatusOr<v1::DescribeOpResponse> DescribeOp(
    const v1::DescribeOpRequest& request) {
  ASSIGN_OR_RETURN(const std::vector<OpFamily> families,
                   FamiliesWith(request.name(), request.domain()));
  if (families[0] == OpFamily::kOnnx) {
    ASSIGN_OR_RETURN(
        const OnnxOp op,
        FindOnnxOp(request.name(), request.domain(), request.opset()));
    return DescriptionOf(*op.schema);
  }
  if (families[0] == OpFamily::kOwn) {
    ASSIGN_OR_RETURN(const OpDef* op,
                     FindOp(request.name(), kDomain, request.opset()));
    return DescriptionOf(DescriptorOf(*op), kDomain);
  }
  return DescriptionOf(*std::ranges::find(Nd4jDescriptors().oplist(),
                                          request.name(), &OpDescriptor::name),
                       kNd4jDomain);
}

}  // namespace insitu
