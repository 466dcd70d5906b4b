// Chooses the view by the address, and keeps it fresh.

import { job } from "./job.js";
import { list, overview } from "./overview.js";
import { empty, listOf, pageOf } from "./parts.js";

const REFRESH_AFTER_MS = 1500;
const FOCUSABLE = "a, button, pre, summary";
const [main, form, dialog, live, problem] = ["main", "form", "dialog", "#live", "#problem"]
  .map((it) => document.querySelector(it));
let timer, latest = 0, isPressed = false;

async function ask(path, method = "GET") {
  const response = await fetch(`api/${path}`, { method, headers: { "X-Longrun-Dashboard": "1" } });
  if (response.ok) return response.json();
  const isOurs = response.headers.get("Content-Type") === "application/json";
  const message = isOurs ? (await response.json()).message : await response.text();
  throw Object.assign(new Error(message), { status: response.status });
}

function tell(message) {
  problem.hidden = !message;
  problem.textContent = message;
}

async function view() {
  const [, page, id, query] = location.hash.match(/^#\/(jobs)(?:\/(\w+))?(?:\?(.*))?$/) ?? [];
  if (id) return job(await ask(`jobs/${id}`), (action) => act(id, action));
  const filters = new URLSearchParams(query);
  return page ? list(await ask(`jobs?${filters}`), filters) : overview(await ask("overview"));
}

async function refresh({ isAsked = false } = {}) {
  clearTimeout(timer);
  const turn = ++latest;
  // A new page would take away a click that has begun, or text that is about to be copied.
  const isInUse = () => isPressed || !getSelection().isCollapsed || dialog.open;
  if (isAsked || !document.hidden) {
    const [parts, error] = await view().then((it) => [it], (it) => [null, it]);
    if (turn !== latest) return;
    const isAway = error && ![400, 404].includes(error.status);
    if (isAway || live.matches(".failed")) {
      tell(isAway ? (error.status ? error.message : "longrun dashboard does not answer. Is it still running?") : "");
    }
    live.className = `dot ${isAway ? "failed" : "completed"}`;
    live.textContent = isAway ? "Not live" : "Live";
    if (isAsked || !(isAway || isInUse())) show(parts ?? [empty(error.message)]);
  }
  timer = setTimeout(refresh, REFRESH_AFTER_MS);
}

/** Replace the view, and leave the keyboard's focus, any scrolling and what is unfolded as they were. */
function show(parts) {
  const all = (selector) => [...main.querySelectorAll(selector)];
  const focused = all(FOCUSABLE).indexOf(document.activeElement);
  const scrolled = all(".scrolls, pre").map((it) => it.scrollLeft);
  const unfolded = all("details").map((it) => it.open);
  main.replaceChildren(...parts.filter(Boolean));
  all("details").forEach((it, at) => (it.open = unfolded[at]));
  all(".scrolls, pre").forEach((it, at) => (it.scrollLeft = scrolled[at] ?? 0));
  all(FOCUSABLE)[focused]?.focus({ preventScroll: true });
}

function isConfirmed() {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

async function act(id, action) {
  if (action === "abandon" && !(await isConfirmed())) return;
  const remark = ({ status }) => (status === "running" ? "It was asked to stop, but had not within 2 s. Abandon ends it anyway." : "");
  tell(await ask(`jobs/${id}/${action}`, "POST").then(remark, (error) => error.message));
  refresh({ isAsked: true });
}

function navigate() {
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === (location.hash.replace(/\?$/, "") || "#/") ? "page" : null;
  }
  for (const fold of main.querySelectorAll("details")) fold.open = false;
  main.contains(document.activeElement) && document.activeElement.blur();
  scrollTo(0, 0);
  tell("");
  refresh({ isAsked: true });
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const by = form.elements.by.value, text = form.elements.text.value.trim();
  // A key may look just like an id.
  const id = by === "key" && text.match(/^(?:.*[/=])?([0-9a-f]{32})(?:$|[/?&#])/i)?.[1];
  const isJob = id && (await ask(`jobs/${id}`).catch(() => null));
  location.hash = isJob ? pageOf(id) : listOf(text ? { [by]: text } : {});
};
for (const button of dialog.querySelectorAll("button")) button.onclick = () => dialog.close(button.value);
for (const name of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
  addEventListener(name, () => (isPressed = name === "pointerdown"));
}
addEventListener("hashchange", navigate);
navigate();
const { name } = await ask("about");
document.title = document.querySelector("#store").textContent = name || "longrun";
