// Which page is shown, the key, and the polling.
//
// A page has `load`, which gets its data, and `show`, which turns that into nodes. It may have `after`, which
// runs once they are in place, and may ask for the `spans`, a `search`, the `form` of a request, or to be `live`.

import { experiments } from "./experiments.js";
import { when } from "./formats.js";
import { item, items } from "./items.js";
import { model } from "./model.js";
import { overview } from "./overview.js";
import { address, byId, card, empty, fill, grid } from "./parts.js";
import { placements } from "./placements.js";
import { Mistake, tryRequest } from "./try.js";
import { user, users } from "./users.js";

const PAGES = new Map(Object.entries({ overview, placements, experiments, users, user, items, item, try: tryRequest, model }));
const PERIOD = 2000;
const PATIENCE = { live: 10000, once: 120000 };

let key = sessionStorage.getItem("key");
let timer;
let turn = 0;

class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function get(patience, path, query = {}) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const reply = await fetch(`dashboard/${path}?${new URLSearchParams(query)}`, { headers, signal: AbortSignal.timeout(patience) });
  if (reply.ok) return reply.json();
  const body = await reply.json().catch(() => ({}));
  // A key that may not see even the totals is of no use here.
  throw new Refused(key && reply.status === 403 && path.startsWith("totals/") ? 401 : reply.status, body.message ?? `status ${reply.status}`);
}

function wanted() {
  const [, name, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  const known = PAGES.has(name) ? name : "overview";
  return { name: known, page: PAGES.get(known), query: Object.fromEntries(new URLSearchParams(query)) };
}

function report(status, shade, problem = "") {
  for (const [id, words] of [["status", status], ["problem", problem]]) if (byId(id).textContent !== words) byId(id).textContent = words;
  byId("status").className = shade;
  byId("problem").hidden = !problem;
}

function showControls({ spans, search, form } = {}) {
  for (const [id, shown] of Object.entries({ spans, search, request: form })) byId(id).hidden = !shown;
}

function clear() {
  for (const plot of document.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
  byId("page").replaceChildren();
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  const { page, query } = wanted();
  const asking = page.load(get.bind(null, PATIENCE[page.live ? "live" : "once"]), { ...query, span: localStorage.getItem("span") ?? "" });
  const [data, error] = await asking.then((data) => [data], (error) => [null, error]);
  if (mine !== turn) return;
  if (error?.status === 401) return askForKey(Boolean(key));
  byId("signin").hidden = true;
  byId("signout").hidden = !key;
  showControls(error?.status === 403 ? {} : page);
  const isAnswer = !error || error instanceof Mistake || [400, 403].includes(error.status);
  if ((page.live || !isAnswer) && !document.hidden) timer = setTimeout(refresh, PERIOD);
  if (!isAnswer) {
    const why = error instanceof Refused ? `The service answered: ${error.message}.` : "The service cannot be reached.";
    return report("Offline", "bad", `${why} Trying again${byId("page").hasChildNodes() ? "; what is shown is out of date" : ""}.`);
  }
  report(page.live ? "Live" : "Connected", "good");
  if (error) {
    const words = error.status === 403 && key ? "This key may see only totals. This page needs the key with all rights." : `That cannot be shown: ${error.message}.`;
    return fill(byId("page"), grid(card(null, { className: "whole" }, empty(words))));
  }
  if (page.spans) {
    byId("spans").hidden = Boolean(data.is_new);
    if (byId("span").value !== data.span) byId("span").value = data.span;
    fill(byId("since"), document.createTextNode(`Since ${when(data.since)}`));
  }
  fill(byId("page"), page.show(data, { query, hasKey: Boolean(key) }));
  page.after?.(data);
}

function askForKey(wasWrong) {
  turn += 1;
  clearTimeout(timer);
  sessionStorage.removeItem("key");
  key = null;
  clear();
  showControls();
  for (const form of document.forms) form.reset();
  report("Locked", "");
  [byId("signout").hidden, byId("signin").hidden, byId("wrong-key").hidden] = [true, false, !wasWrong];
  byId("key").focus();
}

/** The last page goes at once, so that nothing of one user can stay under another's id. */
function navigate() {
  const { name, page, query } = wanted();
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#${page.search?.page ?? name}` ? "page" : null;
  Object.assign(byId("words"), { value: query.q ?? query.id ?? "", placeholder: page.search?.placeholder ?? "" });
  for (const field of byId("request").querySelectorAll("[name]")) field.value = query[field.name] ?? "";
  clear();
  if (byId("signin").hidden) showControls(page);
  scrollTo(0, 0);
  refresh();
}

function onSubmit(id, act) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    act(event.target);
  });
}

function go(hash) {
  if (location.hash === hash) navigate();
  else location.hash = hash;
}

onSubmit("signin", () => {
  // No key has a character that a header cannot carry, and fetch would fail on one as if offline.
  key = byId("key").value.trim().replace(/[^!-~]/g, " ") || " ";
  sessionStorage.setItem("key", key);
  byId("key").value = "";
  navigate();
});
onSubmit("search", () => go(address(wanted().page.search.page, { q: byId("words").value })));
onSubmit("request", (form) => go(address("try", [...new FormData(form)].filter(([, value]) => value))));
byId("signout").addEventListener("click", () => {
  history.replaceState(null, "", location.pathname);
  askForKey(false);
});
byId("span").addEventListener("change", () => {
  localStorage.setItem("span", byId("span").value);
  refresh();
});
document.addEventListener("visibilitychange", () => byId("signin").hidden && refresh());
addEventListener("hashchange", navigate);
navigate();
