#ifndef COMMON_OPS_GRAPH_H_
#define COMMON_OPS_GRAPH_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "common/ops/attributes.h"
#include "common/ops/model.h"
#include "common/ops/op_def.h"
#include "common/types/column.h"
#include "common/types/tensor.h"

namespace insitu {

// About what a node takes in memory with its types and keys, for budgets.
inline constexpr size_t kBytesPerNode = 1024;

// Positions in a Graph's lists.
using ValueId = int;
using NodeId = int;
inline constexpr int kNone = -1;

// Rows that may move. Values with as many line up by position, as in NumPy.
struct MovableRows {
  int64_t count = 0;
  // The rows in each partition, once files or persisted data have fixed them.
  // Empty while any split will do.
  std::vector<int64_t> partitions;
};

// A dataset at the sites that a program reads it from, or else movable rows.
struct Source {
  struct Site {
    std::string name;
    std::vector<ColumnSchema> columns;
  };
  std::string dataset;
  std::vector<Site> sites;  // In order of name.
  std::optional<MovableRows> movable;
};

// A source's rows after some filters. Equal ones have one id in a graph.
struct RowSet {
  int source = kNone;
  int parent = kNone;
};

struct ValueInfo {
  TensorType type;
  // Exactly one of these three says where the value comes from.
  NodeId node = kNone;
  int parameter = kNone;
  std::optional<Tensor> literal;
  // The names that the user gave it as a table's column.
  std::set<std::string> column_names;
};

struct Node {
  const OpDef* op = nullptr;
  Attributes attributes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  // The rows that it works on, and what it does with them. kNone for a node
  // that touches no rows.
  int row_set = kNone;
  AxisRule rule;
  // For a reduction over rows, if its op declares one.
  std::optional<Disclosure> disclosure;
  // For a node that reads a table's columns.
  std::optional<ColumnRead> read;
  // For a node that runs a model.
  ModelRef model;
  // The position of the first instruction that asked for it.
  int origin = kNone;

  bool ReducesRows() const { return row_set != kNone && rule.RemovesAxis(); }
  // Its rows come from a pass's partitions, and not from a kernel.
  bool IsLeaf() const { return op->reads_dataset || op->reads_partition; }
};

enum class Placement : uint8_t {
  kLocal,    // Whole in one process; replicated to the sites that need it.
  kSharded,  // Split along its row axis, by site or by partition.
  kPartial,  // A combiner's state at each site, and local once merged.
};

// Primitive ops, typed and placed from their declarations. The coordinator and
// each worker build their own, so a worker believes no label that it is sent.
// Nodes are in an order that can run, and a repeated call reuses its node.
class Graph {
 public:
  // Nodes added from now on belong to this instruction.
  void SetOrigin(int instruction) { origin_ = instruction; }

  // Ends the wait for a model's types while nodes are added. Set null, the
  // default, before the token goes.
  void SetStop(const StopToken* stop) { stop_ = stop; }

  // A local value that is given when the graph runs. Parameters count from 0.
  ValueId AddParameter(TensorType type);
  // `value` must be contiguous.
  ValueId AddLiteral(const Tensor& value);
  // Lets later nodes name the model by its id.
  void AddModel(ModelRef model);
  // Returns the row set of all of the source's rows.
  int AddSource(Source source);
  absl::StatusOr<ValueId> AddRead(int root_row_set, ColumnRead read);
  // Returns their row set: an earlier one of as many rows, unless the
  // partitions of both are fixed, and differ.
  int AddMovableRows(MovableRows rows);
  // A leaf on movable rows. `row` is the type of one row; the value has the
  // row axis in front of that. Of `leaf`, this takes the inputs, attributes and
  // read, as common/ops/movable.h describes them.
  ValueId AddPartition(int root_row_set, const TensorType& row, Node leaf);
  // A local value with all the rows of a movable one, which number `rows`.
  ValueId AddGather(ValueId value, int64_t rows);
  // Fails unless the primitive can run on these inputs where they are.
  absl::StatusOr<std::vector<ValueId>> AddNode(const OpDef& op,
                                               std::vector<ValueId> inputs,
                                               Attributes attributes);
  void NameColumn(ValueId value, std::string name);

  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<ValueInfo>& values() const { return values_; }
  const std::vector<Source>& sources() const { return sources_; }
  const std::vector<RowSet>& row_sets() const { return row_sets_; }
  const TensorType& type(ValueId value) const { return values_[value].type; }
  Placement PlacementOf(ValueId value) const;
  // These require a sharded or partial value.
  const Node& ProducerOf(ValueId value) const {
    return nodes_[values_[value].node];
  }
  int SourceOf(ValueId value) const;
  // Null if the row set is a site's, or kNone.
  const MovableRows* MovableRowsOf(int row_set) const;
  // Whether the value is sharded, and its rows may move.
  bool IsMovable(ValueId value) const;

  // The nodes, in order, that compute `values` from values that are not
  // sharded: what a site has to run to produce them.
  std::vector<NodeId> ShardedAncestry(absl::Span<const ValueId> values) const;

 private:
  // Applies the axis rule: sets the node's rows, and the outputs' row set.
  absl::Status Place(Node& node, const OpCall& call, TensorTypes& outputs);
  int FilteredRowSet(int parent, ValueId mask);
  const std::vector<ValueId>& Append(const std::string& key, Node node,
                                     const TensorTypes& outputs);

  std::vector<Node> nodes_;
  std::vector<ValueInfo> values_;
  std::vector<Source> sources_;
  std::vector<RowSet> row_sets_;
  absl::flat_hash_map<std::string, NodeId> nodes_by_call_;
  absl::flat_hash_map<std::string, ValueId> literals_by_bits_;
  absl::flat_hash_map<std::string, ModelRef> models_;
  absl::flat_hash_map<std::string, int> row_sets_by_source_;
  absl::flat_hash_map<ValueId, int> row_sets_by_mask_;
  int parameter_count_ = 0;
  int origin_ = kNone;
  const StopToken* stop_ = nullptr;
};

}  // namespace insitu

#endif  // COMMON_OPS_GRAPH_H_
