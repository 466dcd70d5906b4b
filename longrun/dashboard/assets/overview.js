// The first page, and the lists.

import {
  ago, axis, card, count, duration, empty, gridLines, h, listOf, pageOf, percent, table,
} from "./parts.js";

const ENDS = ["completed", "failed", "cancelled"];
const TICKS = [1, 10, 100, 1000, 10_000, 60_000, 600_000, 3_600_000, 36_000_000];

function quantile(points, share) {
  const times = points.map((it) => it.ms).sort((a, b) => a - b);
  return times.length ? duration(times[Math.ceil(share * times.length) - 1]) : "–";
}

function tile(title, figure, remark, tone = "plain") {
  return h(`.card.tile.${tone}`, h(".muted", title), h("strong", figure), h(".muted.cut", remark));
}

export function overview({ running, longest, hasMore, failures, ended, since }) {
  const points = ended.map(([id, kind, status, ms]) => ({ id, kind, status, ms }));
  const having = (status) => points.filter((it) => it.status === status).length;
  const share = (status) =>
    points.length ? `${+((100 * having(status)) / points.length).toFixed(1)}% of the last ${points.length}` : "";
  const inAll = `${count(running)}${hasMore ? "+" : ""}`;
  const all = (status, words) => h("a", { href: listOf({ status }) }, words);
  return [
    h("h1", "Overview"),
    h(".tiles",
      tile("Running", inAll, running && !hasMore ? `for up to ${duration(longest[0].elapsedMs)}` : ""),
      tile("Completed", count(having("completed")), share("completed")),
      tile("Failed", count(having("failed")), share("failed"), having("failed") ? "failed" : "plain"),
      tile("Median run time", quantile(points, 0.5), points.length ? `95% within ${quantile(points, 0.95)}` : "")),
    card("Running", running > longest.length && all("running", `See all ${inAll}`),
      running
        ? table(longest, "Job", "Account", "Progress", "Worker", "Run time")
        : empty("No job is running.")),
    card("Outcomes and run times", since && [`The last ${points.length} jobs, from `, ago(since)],
      points.length ? plot(points) : empty("No job has ended lately.")),
    card("Recent failures", failures.length > 0 && all("failed", "See all"),
      failures.length
        ? table(failures, "Job", "Account", "Outcome", "Error", "Ended")
        : empty("No job has failed lately.")),
  ];
}

/** For each kind, its outcomes as a bar, and each job as a dot on a logarithmic scale. */
function plot(points) {
  const times = points.map((it) => Math.max(1, it.ms));
  const low = TICKS.findLast((it) => it <= Math.min(...times));
  const high = TICKS.find((it) => it > Math.max(...times)) ?? Math.max(...times) * 1.1;
  const place = (ms) => Math.log(Math.max(1, ms) / low) / Math.log(high / low);
  const ticks = TICKS.filter((it) => low <= it && it <= high).map((it) => [place(it), duration(it)]);
  const kinds = [...Map.groupBy(points, (it) => it.kind)].sort(([a], [b]) => a.localeCompare(b));

  const dot = ({ id, status, ms }) => h(`a.point.${status}`, {
    href: pageOf(id), tabIndex: -1, title: `${status} in ${duration(ms)}`,
    style: { left: percent(place(ms)), top: percent(0.2 + (0.6 * parseInt(id.slice(0, 2), 16)) / 255) },
  });
  const row = ([kind, own]) => {
    const ends = ENDS.map((it) => [it, own.filter(({ status }) => status === it).length]).filter(([, n]) => n);
    return h(".row",
      h("a.name.cut", { href: listOf({ kind }) }, kind),
      h("",
        h(".words", h("span.cut", ends.map(([it, n]) => `${n} ${it}`).join(", "))),
        h(".stack", ends.map(([it, n]) => h(`.${it}`, { style: { flexGrow: n } })))),
      h(".track", gridLines(ticks), own.map(dot)),
      h(".figure", quantile(own, 0.5)),
      h(".figure", quantile(own, 0.95)));
  };
  const heads = h(".row.heads", h("", "Kind"), h("", "Outcomes"), axis(ticks), h(".figure", "Median"), h(".figure", "95%"));
  return h(".scrolls", h(".plot", heads, kinds.map(row)));
}

export function list({ jobs, before }, filters) {
  const status = filters.get("status");
  const chips = [...filters].filter(([name]) => name !== "status").map(([name, value]) =>
    h("a.chip", { href: listOf([...filters].filter(([it]) => it !== name)), title: "Remove this filter" },
      h("span.muted", name), h("span.cut", name === "before" ? new Date(value * 1000).toLocaleString() : value), "×"));
  const detail = status === "failed" ? "Error" : jobs.some((it) => it.status === "running") ? "Progress" : "Worker";
  return [
    h(".title", h("h1", status ? `${status[0].toUpperCase()}${status.slice(1)} jobs` : "All jobs"), chips),
    card(before ? `The newest ${jobs.length}` : `${jobs.length} ${jobs.length === 1 ? "job" : "jobs"}`,
      before && h("a", { href: listOf({ ...Object.fromEntries(filters), before }) }, "Older jobs"),
      jobs.length
        ? table(jobs, "Job", "Account", "Outcome", detail, "Started", "Run time")
        : empty("No job matches. An id must be whole, letter case counts, and a job is listed only until its answer expires.")),
  ];
}
