// One job: what it is, its timeline and its plans.
import {
  analystName, bytes, clock, code, duration, element, fileName, jobKind, note, progress,
  section, state, styled, table,
} from "./elements.js";

const SPAN_NAMES = {
  plan: "planning",
  local: "in the coordinator",
  site: "at a site, and on the way",
  offline: "waiting for an offline site",
  pool: "on the pool",
};

function facts(job) {
  const released = job.released.map((site) => `${site.site} ${bytes(site.bytes)}`).join(", ");
  const entries = Object.entries({
    State: state(job.state),
    Analyst: analystName(job.analyst),
    Kind: jobKind(job),
    Line: job.line && code(job.line),
    Submitted: clock(job.submitted),
    Time: duration((job.ended ?? job.now) - job.submitted),
    Progress: progress(job),
    Released: released,
    Error: job.error && element("pre", { className: "problem" }, job.error),
  });
  const pairs = entries
    .filter(([, value]) => value !== "")
    .flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return section("job", code(job.id), element("dl", {}, pairs));
}

function timeline(job) {
  if (job.spans.length === 0) return note("It has not started.");
  const start = job.earlier_spans > 0 ? job.spans[0].start : job.submitted;
  const end = job.ended ?? job.now;
  const percent = (ms) => `${(100 * ms) / Math.max(end - start, 0.001)}%`;
  const bar = (span) => {
    const time = (span.end ?? end) - span.start;
    const title = [span.step, SPAN_NAMES[span.kind], duration(time)].filter(Boolean).join(", ");
    const node = element("span", { className: `span-${span.kind}`, title });
    Object.assign(node.style, { left: percent(span.start - start), width: percent(time) });
    return node;
  };
  const lane = (name, belongs) => {
    const bars = job.spans.filter(belongs).map(bar);
    return bars.length ? [element("div", {}, name), element("div", { className: "lane" }, bars)] : [];
  };
  const sites = [...new Set(job.spans.map((span) => span.place).filter(Boolean))].sort();
  const ticks = [start, (start + end) / 2, end].map((at) => styled("faint", duration(at - job.submitted)));
  const kinds = Object.keys(SPAN_NAMES).filter((kind) => job.spans.some((span) => span.kind === kind));
  return [
    element(
      "div",
      { className: "timeline" },
      lane("coordinator", (span) => span.kind === "plan" || span.kind === "local"),
      sites.flatMap((site) => lane(site, (span) => span.place === site)),
      lane("pool", (span) => span.kind === "pool"),
      element("div", {}),
      element("div", { className: "axis" }, ticks),
    ),
    element("p", {}, kinds.map((kind) => styled(`legend state span-${kind}`, SPAN_NAMES[kind]))),
    job.earlier_spans > 0 ? note("Only the latest part is kept.") : null,
  ];
}

function plans(job) {
  if (job.plans.length === 0) return note("It has run no plan.");
  const describe = (plan) => [
    plan.step && element("h3", {}, plan.step),
    plan.text ? element("pre", {}, plan.text) : note("This plan is too large or too old to be kept."),
  ];
  return [...job.plans.flatMap(describe), job.has_more_plans ? note("Later plans are not kept.") : null];
}

function source(job) {
  const lines = job.plans.flatMap((plan) => plan.source);
  const distinct = new Map(lines.map((line) => [`${line.file}:${line.line}`, line]));
  const columns = {
    Line: ([place]) => element("code", { title: place, className: "tight" }, fileName(place)),
    Code: ([, line]) => code(line.code),
  };
  return table([...distinct], columns, "The program names no source line.");
}

export function jobPage(job) {
  return [
    facts(job),
    section("timeline", "Timeline", timeline(job)),
    section("source", "Source", source(job)),
    section("plan", "Plan", plans(job)),
  ];
}
