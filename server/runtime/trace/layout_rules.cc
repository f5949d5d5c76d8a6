// Ops that change a tensor's shape, or make one from a shape.
#include <algorithm>
#include <numeric>

#include "server/runtime/trace/rules.h"

namespace insitu::tracing {
namespace {

absl::StatusOr<Elements> KnownLengths(const Step& step, int input) {
  if (!step.Has(input) || !step[input].elements || step[input].rank() != 1) {
    return CannotFollow("its lengths are known only when the model runs");
  }
  return *step[input].elements;
}

// The position of the only multiple of the row count, or -1 if there is none.
absl::StatusOr<int> RowCountPosition(const Elements& lengths) {
  if (std::ranges::count_if(lengths, &Element::per_row) > 1) {
    return Mixes("its output would have two row axes");
  }
  const auto found = std::ranges::find_if(lengths, &Element::per_row);
  return found == lengths.end() ? -1
                                : static_cast<int>(found - lengths.begin());
}

Placement Reshape(const Step& step) {
  RETURN_IF_ERROR(DataRowAxis(step).status());
  ASSIGN_OR_RETURN(Elements lengths, KnownLengths(step, 1));
  Shape shape;
  int open = -1;
  for (int i = 0; i < std::ssize(lengths); ++i) {
    if (lengths[i].factor == 0 && step.Int("allowzero") == 0 &&
        i < step[0].rank()) {
      lengths[i] = step[0].Length(i);
    }
    const bool is_open = lengths[i].factor == -1 && open < 0;
    if (is_open) open = i;
    shape.push_back(is_open ? 1 : lengths[i].factor);
    if (shape.back() <= 0) return CannotFollow("its shape is empty or invalid");
  }
  if (!CheckShapeLimits(shape).ok())
    return CannotFollow("its shape is too large");
  ASSIGN_OR_RETURN(int axis, RowCountPosition(lengths));
  if (open >= 0)
    shape[open] = ElementCount(*step[0].shape) / ElementCount(shape);
  if (axis < 0) axis = open;
  if (axis < 0) {
    return CannotFollow(absl::StrCat("its shape, ", ShapeText(shape),
                                     ", fixes the number of rows"));
  }
  return Regroup(step[0], axis, ElementCount(Dims(shape).first(axis)),
                 ElementCount(Dims(shape).subspan(axis + 1)));
}

Placement Flatten(const Step& step) {
  const Dims shape = *step[0].shape;
  int64_t cut = step.Int("axis");
  if (cut < 0) cut += step[0].rank();
  if (cut < 0 || cut > step[0].rank()) {
    return CannotFollow("its axis is out of range");
  }
  if (step[0].rows->axis < cut) {
    return Regroup(step[0], 0, 1, ElementCount(shape.subspan(cut)));
  }
  return Regroup(step[0], 1, ElementCount(shape.first(cut)), 1);
}

Placement Squeeze(const Step& step) {
  ASSIGN_OR_RETURN(const int axis, DataRowAxis(step));
  ASSIGN_OR_RETURN(const auto axes, KnownAxes(step, 1, step[0].rank()));
  if (std::ranges::count(axes, axis) > 0)
    return Mixes("it removes the row axis");
  int output = axis;
  for (int i = 0; i < axis; ++i) {
    output -= axes.empty() ? (*step[0].shape)[i] == 1
                           : std::ranges::count(axes, i) > 0;
  }
  return Keep(step, {{axis}}, {output});
}

Placement Unsqueeze(const Step& step) {
  ASSIGN_OR_RETURN(const int axis, DataRowAxis(step));
  const auto given = step.List("axes", 1);
  const int added = given ? static_cast<int>(given->size()) : 0;
  ASSIGN_OR_RETURN(auto axes, KnownAxes(step, 1, step[0].rank() + added));
  std::ranges::sort(axes);
  int output = axis;
  for (const int64_t inserted : axes) output += inserted <= output;
  return Keep(step, {{axis}}, {output});
}

Placement Transpose(const Step& step) {
  const int axis = step[0].rows->axis;
  const auto& order = step.Attribute("perm").ints();
  if (!step.Find("perm"))
    return Keep(step, {{axis}}, {step[0].rank() - 1 - axis});
  if (order.size() != step[0].rank() || std::ranges::count(order, axis) != 1) {
    return CannotFollow("its permutation is invalid");
  }
  const auto output = std::ranges::find(order, axis) - order.begin();
  return Keep(step, {{axis}}, {static_cast<int>(output)});
}

Placement Fill(const Step& step) {
  ASSIGN_OR_RETURN(const Elements lengths, KnownLengths(step, 0));
  ASSIGN_OR_RETURN(const int axis, RowCountPosition(lengths));
  return std::vector<RowAxis>{{axis, 1, lengths[axis].factor}};
}

Placement Expand(const Step& step) {
  ASSIGN_OR_RETURN(Elements lengths, KnownLengths(step, 1));
  const Fact& data = step[0];
  if (const int missing = data.rank() - static_cast<int>(lengths.size());
      missing > 0) {
    lengths.insert(lengths.begin(), missing, Element{1});
  }
  const int added = static_cast<int>(lengths.size()) - data.rank();
  ASSIGN_OR_RETURN(const int asked, RowCountPosition(lengths));
  if (!data.rows) {
    if (asked >= added && (*data.shape)[asked - added] != 1) {
      return Mixes("it pairs rows by position with a tensor of fixed length");
    }
    return std::vector<RowAxis>{{asked, 1, lengths[asked].factor}};
  }
  const int axis = data.rows->axis + added;
  if (asked >= 0 && asked != axis) {
    return Mixes("its output would have two row axes");
  }
  if (lengths[axis] != Element{1} &&
      lengths[axis] != data.Length(data.rows->axis)) {
    return CannotFollow("its shape fixes the number of rows");
  }
  return Keep(step, {{data.rows->axis}}, {axis});
}

Placement Tile(const Step& step) {
  ASSIGN_OR_RETURN(const Elements repeats, KnownLengths(step, 1));
  ASSIGN_OR_RETURN(const int asked, RowCountPosition(repeats));
  if (step.version() < 6 || std::ssize(repeats) != step[0].rank()) {
    return CannotFollow("it needs one repeat count for each axis");
  }
  if (step[0].rows) {
    if (asked >= 0 || repeats[step[0].rows->axis] != Element{1}) {
      return Mixes("it repeats the rows");
    }
    return KeepAnyAxis(step);
  }
  // Each row gets whole copies, so all rows get the same.
  const Shape one_row = {(*step[0].shape)[asked], repeats[asked].factor};
  if (!CheckShapeLimits(one_row).ok() || one_row[0] == 0) {
    return CannotFollow("its output is empty or too large");
  }
  return std::vector<RowAxis>{{asked, 1, ElementCount(one_row)}};
}

Placement Concat(const Step& step) {
  const Fact& first = step[step.FirstWithRows()];
  ASSIGN_OR_RETURN(const int along, AxisAttribute(step, first.rank()));
  const int axis = first.rows->axis;
  if (along != axis) {
    return Keep(step, std::vector<Aligned>(step.inputs.size(), {axis}), {axis});
  }
  // Stacked, the parts may yet be reshaped into an axis of their own.
  RowAxis stacked = {axis, 0, first.rows->inner};
  for (int i = 0; i < step.input_count(); ++i) {
    if (!step.HasRows(i) || step[i].rows->axis != axis ||
        step[i].rows->inner != stacked.inner) {
      return Mixes("it joins unlike tensors along the row axis");
    }
    stacked.outer += step[i].rows->outer;
  }
  return std::vector<RowAxis>{stacked};
}

Placement Split(const Step& step) {
  ASSIGN_OR_RETURN(const int axis, DataRowAxis(step));
  ASSIGN_OR_RETURN(const int along, AxisAttribute(step, step[0].rank()));
  if (along == axis) return Mixes("it splits along the row axis");
  return KeepAnyAxis(step);
}

// The axes that an op's lists refer to: all of them, unless it names some.
struct ListedAxes {
  int count;
  // Where the row axis is among them, or -1.
  int rows_at;
};

absl::StatusOr<ListedAxes> FindListedAxes(const Step& step, int input) {
  ASSIGN_OR_RETURN(const int axis, DataRowAxis(step));
  ASSIGN_OR_RETURN(const auto axes, KnownAxes(step, input, step[0].rank()));
  if (axes.empty()) return ListedAxes{step[0].rank(), axis};
  const auto found = std::ranges::find(axes, axis);
  return ListedAxes{
      static_cast<int>(axes.size()),
      found == axes.end() ? -1 : static_cast<int>(found - axes.begin())};
}

// For an op whose axes are never an input.
constexpr int kNoAxesInput = 99;

Placement Pad(const Step& step) {
  ASSIGN_OR_RETURN(const ListedAxes listed, FindListedAxes(step, 3));
  const auto pads = step.List("pads", 1);
  if (!pads || std::ssize(*pads) != 2 * listed.count) {
    return CannotFollow("its pads are not valid constants");
  }
  if (listed.rows_at >= 0 && ((*pads)[listed.rows_at] != 0 ||
                              (*pads)[listed.rows_at + listed.count] != 0)) {
    return Mixes("it pads or crops the row axis");
  }
  return KeepAnyAxis(step);
}

Placement CenterCropPad(const Step& step) {
  ASSIGN_OR_RETURN(const ListedAxes listed, FindListedAxes(step, kNoAxesInput));
  if (listed.rows_at >= 0) return Mixes("it pads or crops the row axis");
  return KeepAnyAxis(step);
}

// Whether a Resize or an Upsample asks for the row axis to stay as it is.
absl::StatusOr<bool> ResizeKeepsLength(const Step& step, ListedAxes listed) {
  constexpr int kSizes = 3;
  if (step.Has(kSizes) && ElementCount(*step[kSizes].shape) > 0) {
    ASSIGN_OR_RETURN(const Elements sizes, KnownLengths(step, kSizes));
    ASSIGN_OR_RETURN(const int asked, RowCountPosition(sizes));
    if (std::ssize(sizes) != listed.count || asked != listed.rows_at)
      return false;
    const auto* policy = step.Find("keep_aspect_ratio_policy");
    return asked < 0 || (sizes[asked] == step[0].Length(step[0].rows->axis) &&
                         (policy == nullptr || policy->s() == "stretch"));
  }
  const std::optional<Elements> scales = ResizeScales(step);
  if (!scales || std::ssize(*scales) != listed.count) {
    return CannotFollow("its scales are not valid constants");
  }
  return listed.rows_at < 0 || (*scales)[listed.rows_at].real == 1;
}

Placement Resize(const Step& step) {
  ASSIGN_OR_RETURN(const ListedAxes listed, FindListedAxes(step, kNoAxesInput));
  ASSIGN_OR_RETURN(const bool keeps_length, ResizeKeepsLength(step, listed));
  const std::string& map = step.Attribute("coordinate_transformation_mode").s();
  if (!keeps_length || (listed.rows_at >= 0 && map == "tf_half_pixel_for_nn")) {
    return Mixes("it resamples the row axis");
  }
  // Any axis but an image's batch axis is interpolated even at a scale of 1,
  // and a weight of 0 still passes on the next row's NaN.
  if (step.Attribute("mode").s() != "nearest" &&
      (step[0].rank() < 4 || step[0].rows->axis != 0)) {
    return Mixes("it interpolates along the row axis");
  }
  return KeepAnyAxis(step);
}

}  // namespace

void AddLayoutRules(RuleTable& table) {
  table.Add({"Reshape"}, {Reshape, 1 << 1});
  table.Add({"Flatten"}, {Flatten});
  table.Add({"Squeeze"}, {Squeeze});
  table.Add({"Unsqueeze"}, {Unsqueeze});
  table.Add({"Transpose"}, {Transpose});
  table.Add({"ConstantOfShape"}, {Fill, 1 << 0});
  table.Add({"Expand"}, {Expand, 1 << 1});
  table.Add({"Tile"}, {Tile, 1 << 1});
  table.Add({"Concat"}, {Concat});
  table.Add({"Split"}, {Split});
  table.Add({"Pad"}, {Pad});
  table.Add({"CenterCropPad"}, {CenterCropPad});
  table.Add({"Resize", "Upsample"}, {Resize, 1 << 3});
}

}  // namespace insitu::tracing
