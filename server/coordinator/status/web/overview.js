// The front page: sites, datasets, the pool, jobs, refusals and models.
import {
  analystName, bytes, clock, code, count, duration, element, fileName, jobKind, jobLink, note,
  progress, section, state, styled, table,
} from "./elements.js";

const ROWS_AT_FIRST = 8;
const expanded = new Set();

// A table of which only the first rows show until the reader asks for all.
function shortTable(id, items, columns, whenEmpty, least = 0) {
  const shown = expanded.has(id) ? items : items.slice(0, least + ROWS_AT_FIRST);
  const onclick = (event) => {
    expanded.add(id);
    event.target.previousSibling.replaceWith(table(items, columns, whenEmpty));
    event.target.remove();
  };
  const more = element("button", { onclick }, `Show all ${items.length}`);
  return [table(shown, columns, whenEmpty), shown.length < items.length ? more : null];
}

function figures({ sites, pool, open_jobs }) {
  const online = sites.filter((site) => site.online).length;
  const figure = (value, label, className = "") =>
    element("div", {}, element("strong", { className }, String(value)), label);
  return element(
    "section",
    { id: "figures", className: "figures" },
    figure(`${online} of ${sites.length}`, "sites online", online < sites.length ? "offline" : ""),
    figure(pool.length, pool.length === 1 ? "pool worker" : "pool workers"),
    figure(open_jobs, open_jobs === 1 ? "job under way" : "jobs under way"),
  );
}

function sitesSection({ sites }) {
  const columns = {
    Site: (site) => site.name,
    Health: (site) => [state(site.online ? "online" : "offline"), " ", site.problem],
    Link: (site) => styled("tight", site.dials_in ? "dials in" : "is dialled"),
    Release: (site) => site.version,
  };
  return section("sites", "Sites", table(sites, columns, "The configuration lists no site."));
}

function policyText(policy) {
  const gated = policy.mode !== "public";
  return [
    policy.mode,
    gated && `min_rows ${policy.min_rows}, min_cell ${policy.min_cell}`,
    gated && policy.allow.length > 0 && `allows ${policy.allow.join(", ")}`,
    policy.secure_aggregation && "secure aggregation",
    policy.restricted && "named analysts only",
    policy.expires && `until ${policy.expires}`,
  ].filter(Boolean).join("; ");
}

function columnsText(dataset) {
  if (dataset.problem) return styled("problem", dataset.problem);
  const more = dataset.column_count - dataset.columns.length;
  return dataset.columns.join(", ") + (more > 0 ? ` and ${more} more` : "");
}

function datasetsSection({ sites }) {
  const datasets = sites
    .flatMap((site) => site.datasets.map((dataset) => ({ ...dataset, site: site.name })))
    .sort((a, b) => Boolean(b.problem) - Boolean(a.problem) || a.name.localeCompare(b.name));
  const columns = {
    Dataset: (dataset) => dataset.name,
    Site: (dataset) => dataset.site,
    Policy: (dataset) => policyText(dataset.policy),
    Columns: columnsText,
  };
  const rows = shortTable("datasets", datasets, columns, "No site has registered a dataset.");
  return section("datasets", "Datasets", rows);
}

function poolSection({ pool }) {
  const columns = {
    Worker: (worker) => [worker.name, worker.private ? styled("faint", " (private)") : ""],
    Health: (worker) => state(worker.draining ? "draining" : "online"),
    Threads: (worker) => String(worker.threads),
    "In memory": (worker) => bytes(worker.memory_bytes),
    Spilled: (worker) => bytes(worker.spilled_bytes),
  };
  return section("pool", "Pool", shortTable("pool", pool, columns, "No pool worker is online."));
}

function jobsSection({ jobs, open_jobs, now }) {
  const columns = {
    Job: (job) => jobLink(job.id, job.analyst),
    State: (job) => state(job.state),
    Analyst: (job) => analystName(job.analyst),
    Kind: jobKind,
    Line: (job) => element("code", { title: job.line }, fileName(job.line)),
    Progress: progress,
    Submitted: (job) => clock(job.submitted),
    Time: (job) => styled("tight", duration((job.ended ?? now) - job.submitted)),
  };
  const open = jobs.filter((job) => job.ended === null).length;
  const rows = shortTable("jobs", jobs, columns, "None since the coordinator started.", open);
  const unlisted = open_jobs - open;
  return section("jobs", "Jobs", rows, unlisted > 0 ? note(`${count(unlisted, "more open job")}.`) : null);
}

function refusalsSection({ refusals }) {
  const columns = {
    Time: (refusal) => clock(refusal.time),
    Site: (refusal) => refusal.site,
    Rule: (refusal) => styled("tight", code(refusal.rule)),
    Job: (refusal) => jobLink(refusal.job, refusal.analyst),
    Analyst: (refusal) => analystName(refusal.analyst),
    Reason: (refusal) => refusal.message,
  };
  const rows = shortTable("refusals", refusals, columns, "None since the coordinator started.");
  return section("refusals", "Refusals", rows);
}

function modelsSection({ models }) {
  const columns = {
    "SHA-256": (model) => element("code", { title: model.sha256 }, model.sha256.slice(0, 12)),
    Analyst: (model) => analystName(model.analyst),
    Inputs: (model) => model.inputs,
    Outputs: (model) => model.outputs,
    Producer: (model) => model.producer,
    Size: (model) => bytes(model.bytes),
    Jobs: (model) => String(model.jobs),
    Loaded: (model) => clock(model.loaded),
  };
  const whenEmpty = "No analyst has loaded one since the coordinator started.";
  return section("models", "Models", shortTable("models", models, columns, whenEmpty));
}

export function overview(status) {
  const parts = [
    figures, sitesSection, jobsSection, refusalsSection, datasetsSection, modelsSection, poolSection,
  ];
  return parts.map((part) => part(status));
}
