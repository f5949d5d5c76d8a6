// The layers of neural networks.
#include <algorithm>

#include "server/runtime/trace/rules.h"

namespace insitu::tracing {
namespace {

Placement MaxPool(const Step& step) {
  if (step.node.output_size() > 1 && !step.node.output(1).empty()) {
    return Mixes("its output `Indices` counts from the first row");
  }
  return KeepBatchAxis(step);
}

Placement DeformConv(const Step& step) {
  return Keep(step, {{0}, {}, {0}, {}, {0}}, {0});
}

Placement GridSample(const Step& step) { return Keep(step, {{0}, {0}}, {0}); }

Placement AffineGrid(const Step& step) {
  const std::optional<Elements>& size = step[1].elements;
  if (!step[0].rows || !size || size->empty() ||
      size->front() != step[0].Length(0) ||
      std::ranges::count_if(*size, &Element::per_row) != 1) {
    return CannotFollow("its size does not begin with the number of rows");
  }
  return KeepBatchAxis(step);
}

Placement BatchNormalization(const Step& step) {
  if (step.Int("training_mode") != 0 || step.node.output_size() > 1 ||
      (step.version() < 7 && step.Int("is_test") == 0)) {
    return Mixes("in training mode it normalises along the row axis");
  }
  return Keep(step, {{0}}, {0});
}

Placement LayerNormalization(const Step& step) {
  ASSIGN_OR_RETURN(const int axis, DataRowAxis(step));
  ASSIGN_OR_RETURN(const int first, AxisAttribute(step, step[0].rank()));
  if (axis >= first) return Mixes("it normalises along the row axis");
  std::vector<Aligned> aligned = {{axis}};
  for (int i = 1; i < step.input_count(); ++i) {
    if (step.HasRows(i)) return CannotFollow("its scale or bias has rows");
    const int rank = step.Has(i) ? step[i].rank() : 0;
    aligned.push_back({axis + rank - step[0].rank(), true});
  }
  return Keep(step, aligned, {axis});
}

Placement MeanVarianceNormalization(const Step& step) {
  ASSIGN_OR_RETURN(const auto axes, KnownAxes(step, 1, step[0].rank()));
  if (axes.empty() || std::ranges::count(axes, step[0].rows->axis) > 0) {
    return Mixes("it normalises along the row axis");
  }
  return KeepAnyAxis(step);
}

// Inputs: X, W, R, B, sequence_lens, initial_h, initial_c.
Placement Recurrent(const Step& step) {
  const int batch = step.Int("layout") == 0 ? 1 : 0;
  if (step.HasRows(0) && step[0].rows->axis == 1 - batch) {
    return Mixes("it takes the rows for the steps of a sequence");
  }
  return Keep(step, {{batch}, {}, {}, {}, {0}, {batch}, {batch}},
              {2 * batch, batch});
}

// Inputs: Q, K, V, attn_mask, past_key, past_value, nonpad_kv_seqlen.
Placement Attention(const Step& step) {
  // A mask of three axes may be read as having a batch axis or a head axis.
  const int mask_rank = step.Has(3) ? step[3].rank() : 0;
  if (mask_rank == 3 && step[3].Length(0) != Element{1}) {
    return CannotFollow("the first axis of its mask is ambiguous");
  }
  return Keep(step, {{0}, {0}, {0}, {mask_rank - 4, true}, {0}, {0}, {0}}, {0});
}

// Inputs: X, cos_cache, sin_cache, position_ids.
Placement RotaryEmbedding(const Step& step) {
  if (step.Has(3)) return Keep(step, {{0}, {}, {}, {0}}, {0});
  return Keep(step, {{0}, {0}, {0}}, {0});
}

Placement Loss(const Step& step) {
  if (step.Attribute("reduction").s() != "none") {
    return Mixes("it reduces along the row axis");
  }
  return Keep(step, {{0}, {0}}, {0});
}

}  // namespace

void AddNetworkRules(RuleTable& table) {
  table.Add({"AveragePool", "Col2Im", "Conv", "ConvInteger", "ConvTranspose",
             "DepthToSpace", "GlobalAveragePool", "GlobalLpPool",
             "GlobalMaxPool", "GroupNormalization", "InstanceNormalization",
             "LRN", "LpPool", "QLinearConv", "SpaceToDepth"},
            {KeepBatchAxis});
  table.Add({"MaxPool"}, {MaxPool});
  table.Add({"DeformConv"}, {DeformConv});
  table.Add({"GridSample"}, {GridSample});
  table.Add({"AffineGrid"}, {AffineGrid, 1 << 1});
  table.Add({"BatchNormalization"}, {BatchNormalization});
  table.Add({"LayerNormalization", "RMSNormalization"}, {LayerNormalization});
  table.Add({"MeanVarianceNormalization"}, {MeanVarianceNormalization});
  table.Add({"GRU", "LSTM", "RNN"}, {Recurrent});
  table.Add({"Attention"}, {Attention});
  table.Add({"RotaryEmbedding"}, {RotaryEmbedding});
  table.Add({"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"}, {Loss});
}

}  // namespace insitu::tracing
