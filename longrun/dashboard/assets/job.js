// One job's page.

import {
  axis, badge, card, count, duration, gridLines, h, listOf, percent, progress, request,
} from "./parts.js";

const TONES = {
  running: "running", completed: "completed", "handed over": "moved", cancelled: "cancelled", expired: "cancelled",
};
const SPACINGS = [1, 2, 5, 10, 20, 50, 100, 200, 500]
  .concat([1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 10_800, 21_600].map((it) => it * 1000));
// Two frames or more of installed packages. The frame that raised is never among them.
const LIBRARY_FRAMES = /((?:^ {2}File ".*(?:site|dist)-packages.*\n(?: {4}.*\n)*){2,})(?= {2}File ")/m;

export function job(job, act) {
  const facts = {
    Account: h("a", { href: listOf({ account: job.account }) }, job.account),
    User: job.user,
    Request: job.method && h("span.code", request(job)),
    "Idempotency key": job.key && h("span.code", job.key),
    Worker: job.worker && h("span.code", job.worker),
    Attempt: String(job.attempt),
    Started: job.startedAt.replace("T", " ").replace("Z", " UTC"),
    "Run time": duration(job.elapsedMs),
  };
  const actions = job.status === "running" && h(".actions",
    h("button", {
      onclick: () => act("cancel"), disabled: !job.cancellable,
      title: job.cancellable ? "Ask it to stop" : "Its kind is not cancellable",
    }, "Cancel"),
    h("button.danger", { onclick: () => act("abandon"), title: "End it now, stopped or not" }, "Abandon"));
  return [
    h(".title", h("h1.cut", job.kind), badge(job), h("span.code.muted", job.jobId), actions),
    job.error && h(`p.notice.${job.status === "failed" || job.traceback ? "failed" : "cancelled"}`,
      job.status === "completed" && "After its answer: ", job.error),
    job.status === "expired" && h("p.notice.expired", "Its request, steps and traceback went with its answer."),
    h("section.card",
      h("dl", Object.entries(facts).map(([name, value]) => h("", h("dt", name), h("dd", value || "–")))),
      (job.progress || job.status === "running") && h(".foot", progress(job))),
    card("Timeline", stepsInWords(job), timeline(job)),
    job.traceback && card("Traceback", null, h("pre", { tabIndex: 0 }, folded(job.traceback))),
  ];
}

function folded(traceback) {
  return traceback.split(LIBRARY_FRAMES).map((text, at) =>
    at % 2 ? h("details.muted", h("summary", `${text.match(/^ {2}File /gm).length} frames in libraries`), text) : text);
}

function stepsInWords({ steps, stepCount }) {
  if (stepCount > steps.length) return `The first and the last of ${count(stepCount)} steps`;
  return stepCount > 0 && `${stepCount} ${stepCount === 1 ? "step" : "steps"}`;
}

function timeline({ attempts, steps, elapsedMs }) {
  const whole = Math.max(1, elapsedMs, ...[...attempts, ...steps].map((it) => it.endMs ?? it.startMs));
  const spacing = SPACINGS.find((it) => whole / it < 7) ?? whole / 4;
  const ticks = Array.from({ length: Math.floor(whole / spacing) + 1 }, (_, at) =>
    [(at * spacing) / whole, at ? duration(at * spacing) : "0"]);

  // One whose end nobody saw fades out, at the latest moment that it can have been.
  const row = (kind, name, { startMs, endMs, outcome }, latest) => {
    const isKnown = endMs != null || outcome === "running";
    const took = (endMs ?? (isKnown ? whole : latest)) - startMs;
    const style = { left: percent(startMs / whole), width: percent(took / whole) };
    return h(`.row.${kind}`, h(".cut", name),
      h(".track", gridLines(ticks), h(`.span.${TONES[outcome] ?? "failed"}.${isKnown ? "known" : "fades"}`, { style })),
      h(".figure", isKnown ? duration(took) : "–"),
      h(`span.dot.${TONES[outcome] ?? "failed"}`, outcome.replace("_", " ")));
  };
  const rows = attempts.map((it, at) => {
    const next = attempts[at + 1], latest = next?.startMs ?? whole;
    const own = steps.filter(({ attempt }) => it.number <= attempt && attempt < (next?.number ?? Infinity));
    const name = [h("span.name", `Attempt ${it.number} `), h("span.code.muted", it.worker)];
    return [row("attempt", name, it, latest), own.map((step) => row("step", step.name, step, latest))];
  });
  return h(".scrolls", h(".timeline", h(".row.heads", h(""), axis(ticks), h(".figure", "Took"), h("", "Outcome")), rows));
}
