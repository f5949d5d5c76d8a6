// Building blocks of the page. Text only ever becomes a text node, so a name
// cannot turn into markup.

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child !== null && child !== ""));
  return node;
}

export const styled = (className, ...children) => element("span", { className }, ...children);
export const code = (text) => element("code", {}, text);
export const note = (text) => element("p", { className: "faint" }, text);
export const state = (name) => styled(`state ${name}`, name);

export function section(id, title, ...children) {
  return element("section", { id }, element("h2", {}, title), ...children);
}

// `columns` maps each heading to a function from an item to its cell.
export function table(items, columns, whenEmpty) {
  if (items.length === 0) return note(whenEmpty);
  const row = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  const cellsOf = (item) => Object.values(columns).map((cell) => cell(item));
  return element(
    "table",
    {},
    element("thead", {}, row("th", Object.keys(columns))),
    element("tbody", {}, items.map((item) => row("td", cellsOf(item)))),
  );
}

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
export const analystName = (name) => name || styled("faint", "anonymous");

export function clock(ms) {
  const date = new Date(ms);
  const isToday = date.toDateString() === new Date().toDateString();
  return styled("tight", isToday ? date.toLocaleTimeString() : date.toLocaleString());
}

export function duration(ms) {
  if (ms < 1000) return `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
  if (ms < 120_000) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${(size / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function jobLink(id, analyst) {
  const href = `#${new URLSearchParams({ id, analyst })}`;
  return element("a", { href, className: "tight" }, code(id));
}

export const fileName = (path) => path.split(/[/\\]/).at(-1);

export const jobKind = (job) => (job.procedure || "program") + (job.detached ? ", detached" : "");

export function progress(job) {
  if (job.state === "queued" || (job.ended !== null && job.done === 0)) return "";
  if (job.ended !== null) return styled("tight", count(job.done, "round trip"));
  const unit = job.procedure ? "step" : "round trip";
  const isBounded = job.most >= Math.max(job.done, 1);
  const bar = element("progress", isBounded ? { max: job.most, value: job.done } : {});
  const text = isBounded
    ? `${job.done} of ${job.procedure ? "at most " : ""}${count(job.most, unit)}`
    : count(job.done, unit);
  return [bar, text, job.step && `: ${job.step}`];
}
