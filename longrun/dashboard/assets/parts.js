// What the views are made of. Text only ever becomes a text node, so none can be markup.

// Control characters but for tabs and line ends, and the marks that reorder text.
const UNSAFE = /(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;
const spelledOut = (text) => text.replace(UNSAFE, (it) => `\\u${it.charCodeAt().toString(16).padStart(4, "0")}`);

/** An element, as `h("a.link", {href}, ...children)`. Styles go through the CSSOM, as the CSP asks. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    const { style, ...properties } = children.shift();
    Object.assign(element, properties);
    Object.assign(element.style, style);
  }
  const shown = children.flat(Infinity).filter((it) => it || it === 0);
  element.append(...shown.map((it) => (typeof it === "string" ? spelledOut(it) : it)));
  return element;
}

export const count = (number) => number.toLocaleString("en");
export const percent = (share) => `${100 * Math.min(1, Math.max(0, share))}%`;
export const listOf = (filters) => `#/jobs?${new URLSearchParams(filters)}`;
export const pageOf = (id) => `#/jobs/${id}`;

export function duration(ms) {
  if (ms < 10) return `${+ms.toFixed(1)} ms`;
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 59_950) return `${+(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  const [unit, size, rest, restSize] = seconds < 3600 ? ["min", 60, "s", 1] : ["h", 3600, "min", 60];
  const left = Math.floor((seconds % size) / restSize);
  return `${Math.floor(seconds / size)} ${unit}${left ? ` ${left} ${rest}` : ""}`;
}

export function ago(time, laterByMs = 0) {
  const seconds = Math.max(0, Date.now() - Date.parse(time) - laterByMs) / 1000;
  const units = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
  const [unit, size] = units.find(([, size]) => seconds >= size) ?? units[3];
  return h("time", { title: time }, `${Math.floor(seconds / size)} ${unit} ago`);
}

export function badge(job) {
  if (job.awaitsWorker) return h("span.badge.dot.cancelled", "awaits a worker");
  const outcome = job.abandoned ? "abandoned" : job.outcome.replace("_", " ");
  return h(`span.badge.dot.${job.status}`, outcome);
}

export function progress(job) {
  const { done, total, label } = job.progress ?? {};
  const isKnown = total > 0 && done != null;
  const words = label ?? (job.phase === job.status ? "" : job.phase);
  const numbers = [done, total].filter((it) => it != null).map(count).join(" / ");
  const bar = h(`.bar.${job.status}`, { role: "progressbar", ariaLabel: words || "Progress" },
    isKnown ? h("", { style: { width: percent(done / total) } }) : h(".unknown"));
  if (isKnown) bar.ariaValueNow = Math.round((100 * done) / total);
  return h(".progress", h(".words", h("span.cut", words), h("span.figure", numbers)), bar);
}

export const request = (job) => (job.method ? `${job.method} ${job.path}` : "");

export function card(title, aside, ...body) {
  return h("section.card", h(".head", h("h2", title), aside && h("span.muted", aside)), body);
}

export const empty = (words) => h("p.empty", words);

const COLUMNS = {
  Job: (job) => [
    h("a.name.cut", { href: pageOf(job.jobId) }, job.kind),
    h(".code.muted.cut", request(job) || job.jobId),
  ],
  Account: (job) => [
    h("a.cut", { href: listOf({ account: job.account }), title: job.account }, job.account),
    h(".muted.cut", job.user),
  ],
  Outcome: badge,
  Progress: (job) => job.status === "running" && progress(job),
  Error: (job) => h("span.code.cut", { title: job.error ?? "" }, job.error),
  Worker: (job) => [
    job.awaitsWorker ? badge(job) : h(".code.cut", job.worker),
    job.attempt > 1 && h(".muted", `attempt ${job.attempt}`),
  ],
  Started: (job) => ago(job.startedAt),
  Ended: (job) => ago(job.startedAt, job.elapsedMs),
  "Run time": (job) => duration(job.elapsedMs),
};

export function table(jobs, ...names) {
  const cell = (tag, name, content) => h(`${tag}.${name.toLowerCase().replace(" ", "-")}`, content);
  const rows = jobs.map((job) => h("tr", names.map((it) => cell("td", it, COLUMNS[it](job)))));
  const heads = h("tr", names.map((it) => cell("th", it, it)));
  return h(".scrolls", h("table", h("thead", heads), h("tbody", rows)));
}

/** A row of labels, each at its share of the width. */
export function axis(ticks) {
  return h(".axis", ticks.map(([share, text]) => h("span", { style: { left: percent(share) } }, text)));
}

export const gridLines = (ticks) => ticks.map(([share]) => h("i.line", { style: { left: percent(share) } }));
