// Every page works without this script. It keeps a page current, and applies a filter as it is chosen.
"use strict";

const POLL_SECONDS = 5;
// Ages, and whatever else time alone changes, are renewed this often on a page that names no `refresh`.
const RENEW_SECONDS = 300;
const CONTROLS = "input:not([type=hidden]), select, textarea";

let timer;
let isPolling = false;
let isBehind = false;
let wouldLoseInput = false;
let drawnAt = Date.now();
let sentAt = 0;

// Names elements so that each is found again in a newer drawing of the page.
function byName(elements, nameOf) {
  const named = new Map();
  for (const element of elements) {
    let name = nameOf(element);
    while (named.has(name)) name += "+";
    named.set(name, element);
  }
  return named;
}

const formOf = (element) => element?.querySelector("[name=form]")?.value ?? "";
const controlsOf = (main) => byName(main.querySelectorAll(CONTROLS), (each) => `${formOf(each.form)} ${each.name}`);
const foldsOf = (main) =>
  byName(main.querySelectorAll("details"), (each) => each.id || formOf(each) + each.firstElementChild.textContent);

function isChanged(control) {
  if (control.matches("[type=checkbox], [type=radio]")) return control.checked !== control.defaultChecked;
  if (!control.options) return control.value !== control.defaultValue;
  const drawn = [...control.options].find((each) => each.defaultSelected) ?? control.options[0];
  return drawn !== control.selectedOptions[0];
}

function isInUse(main) {
  const typing = main.contains(document.activeElement) && document.activeElement.matches(CONTROLS);
  return typing || main.querySelector("details.action[open]") || !document.getSelection().isCollapsed;
}

// Returns false, and changes nothing, if something that the user has entered has no place in the new page.
function replace(main, fresh) {
  const next = fresh.querySelector("main");
  const [controls, folds] = [controlsOf(next), foldsOf(next)];
  for (const [name, control] of controlsOf(main)) {
    if (!isChanged(control)) continue;
    const twin = controls.get(name);
    if (twin) Object.assign(twin, { value: control.value, checked: control.checked });
    if (twin?.value !== control.value) return false;
  }
  for (const [name, fold] of foldsOf(main)) folds.get(name)?.toggleAttribute("open", fold.open);
  const focusable = "a, button, summary, [tabindex]";
  const labelOf = (each) => each.getAttribute("href") ?? (each.matches("button, summary") ? each.textContent : each.tagName);
  const focused = [...byName(main.querySelectorAll(focusable), labelOf)].find(([, each]) => each === document.activeElement);
  const scrolled = [...main.querySelectorAll(".scrolls")].map((box) => box.scrollLeft);
  main.replaceWith(next);
  next.querySelectorAll(".scrolls").forEach((box, at) => (box.scrollLeft = scrolled[at] ?? 0));
  if (focused) byName(next.querySelectorAll(focusable), labelOf).get(focused[0])?.focus({ preventScroll: true });
  document.title = fresh.title;
  return true;
}

function sayOutOfDate(why) {
  const banner = document.getElementById("out-of-date");
  banner.hidden = !why;
  banner.querySelector("span").textContent = why;
}

// Asks with the page's stamp, which the server answers cheaply while it stands.
async function poll(main) {
  const { stamp, refresh, costly } = main.dataset;
  const tag = `W/"${stamp}"`;
  const mayUpdate = () => costly === undefined && !wouldLoseInput && !isInUse(main);
  if (isBehind && !mayUpdate()) return;
  const isDue = mayUpdate() && Date.now() - drawnAt >= (refresh || RENEW_SECONDS) * 1000;
  const headers = { Accept: "text/html", ...(stamp && !isDue && { "If-None-Match": tag }) };
  const reply = await fetch(location.href, { headers, method: mayUpdate() ? "GET" : "HEAD", redirect: "manual" });
  if (reply.status === 304) return sayOutOfDate("");
  if (reply.type === "opaqueredirect") return sayOutOfDate("Your sign-in has ended.");
  if (!reply.ok) return sayOutOfDate("The console cannot show it now.");
  const text = await reply.text();
  if (Date.now() - sentAt < 20_000) return;
  if (text && mayUpdate()) {
    wouldLoseInput = !replace(main, new DOMParser().parseFromString(text, "text/html"));
    [isBehind, drawnAt] = [wouldLoseInput, Date.now()];
  } else {
    isBehind = !stamp || reply.headers.get("ETag") !== tag;
  }
  const why = costly === undefined && !wouldLoseInput ? "It updates once you have finished here." : "Something has changed.";
  sayOutOfDate(isBehind ? why : "");
}

async function keepCurrent() {
  if (isPolling) return;
  clearTimeout(timer);
  isPolling = true;
  try {
    if (!document.hidden) await poll(document.querySelector("main"));
  } catch {
    sayOutOfDate("The console is not answering.");
  }
  isPolling = false;
  pollLater();
}

function pollLater() {
  const { stamp, refresh } = document.querySelector("main").dataset;
  if (stamp || refresh) timer = setTimeout(keepCurrent, Math.min(refresh || POLL_SECONDS, POLL_SECONDS) * 1000);
}

// A page that is shown again, as the Back button can show it, looks for changes at once.
document.addEventListener("visibilitychange", () => {
  sentAt = 0;
  if (timer) keepCurrent();
});
// A form must stay as it is while its reply is awaited, so that a second tap is known for a repeat.
document.addEventListener("submit", (event) => event.target.matches("[method=post]") && (sentAt = Date.now()));
document.addEventListener("input", () => (wouldLoseInput = false));
document.addEventListener("change", (event) => {
  if (event.target.matches("form.filters select") && !event.target.dataset.byKeyboard) event.target.form.submit();
});
// Arrow keys change a closed list at each press, so from the keyboard the button applies the filter.
document.addEventListener("keydown", (event) => event.target.matches("select") && (event.target.dataset.byKeyboard = "1"));
const current = document.querySelector("nav [aria-current]");
if (current) current.parentElement.scrollLeft = current.offsetLeft - (innerWidth - current.offsetWidth) / 2;
pollLater();
