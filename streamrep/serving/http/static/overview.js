// The first page: the shop's own numbers, and whatever needs attention.

import { chart, draw } from "./charts.js";
import { summary } from "./experiments.js";
import { amount, capital, count, figure, period, share, when } from "./formats.js";
import { card, curl, element, grid, hint, list, name, tiles } from "./parts.js";

export const overview = {
  live: true,
  spans: true,
  load: (get, { span }) => get("totals/overview", { span }),
  show: (data, { hasKey }) => [
    data.notices.map(({ text, time }) => element("p", { className: "banner" }, time ? `${text} ${when(time)}.` : text)),
    data.is_new ? grid(firstSteps(data, hasKey), data.attention.length > 0 && attention(data)) : figures(data),
  ],
  after: (data) => data.is_new || drawCharts(data),
};

function figures(data) {
  const silent = data.declared.filter((kind) => !data.kinds.some((own) => own.kind === kind));
  return [
    tiles([
      ["Slates", count(data.slates), "Lists served"],
      ["Impressions", count(data.impressions), "Items in them"],
      ...data.kinds.map((own) => [capital(own.kind), count(own.count), `${share(own.rate)} of impressions`]),
      ...silent.map((kind) => [capital(kind), "0", "None for a slate"]),
      ["Earned", amount(data.earned), `${figure(data.per_slate)} a slate`],
      ["Users", count(data.users), "Known now"],
      ...(data.items == null ? [] : [["Items", count(data.items), "On offer now"]]),
    ]),
    grid(
      data.attention.length ? attention(data) : element("p", { id: "attention", className: "whole good" }, "✓ Nothing needs attention."),
      card("Earned by a slate", { className: "wide" }, hint("A reward counts at the time of its slate, so the latest points may still rise."), chart("earned")),
      summary(data.experiment),
      card("Slates and rewards", {}, chart("counts", "low")),
      card("Requests", { id: "traffic" }, chart("requests", "low"),
        hint(["answered", "refused", "failed"].map((result) => `${count(data.requests[result])} ${result}`).join(", "), ". Each entry of a batch counts.")),
      card("Time to answer, ms", {}, chart("latency", "low")),
      data.elsewhere.length > 0 && card("Outside slates", { id: "elsewhere" }, hint("What users did that no slate led to."),
        list(data.elsewhere.map(([kind, number]) => [name(capital(kind)), count(number)]))),
    ),
  ];
}

const attention = (data) => card("Needs attention", { id: "attention", className: "whole" }, list(data.attention.map((concern) => [
  [
    element("strong", { className: concern.serious ? "bad" : "" }, concern.title),
    hint(name(concern.detail), concern.last != null && ` ${period(concern.first, concern.last)}.`),
  ],
  concern.times != null && count(concern.times),
])));

function firstSteps({ items, declared, has_catalogue }, hasKey) {
  const step = (words, command, body) => element("li", {}, element("p", {}, words), curl(command, body, hasKey));
  const sample = { tea: { title: { text: "Green tea" } }, jam: { title: { text: "Plum jam" } } };
  return card("No slate has been served yet", { id: "first-steps", className: "whole" },
    hint("Send these requests, and this page will show what they do."),
    element("ol", { className: "steps" },
      items === 0 && has_catalogue && step("Add some items.", "add_items", { items: sample }),
      items == null ? step("Ask for a decision.", "choose", { task: "ana" }) : step("Ask for a slate.", "recommend", { user: "ana", k: 2 }),
      step("Report a reward, with an id from that reply.", "reward", { id: 0, reward: declared[0] ?? 1 })));
}

function drawCharts({ chart: slates, requests: { chart: requests } }) {
  const usual = slates.arms.length > 1 ? { label: "Anonymous, or in no experiment", shade: "quiet" } : { label: "All slates" };
  draw("earned", slates, slates.arms.map((arm) => ({ ...(arm.name ? { label: arm.name } : usual), values: arm.per_slate })),
    { about: "What a slate earned, over time", otherwise: "No slate was served in this time.", switches: slates.switches });
  const total = ({ counts }) => counts.reduce((sum, value) => sum + value, 0);
  const kinds = slates.kinds.toSorted((a, b) => total(b) - total(a)).map(({ kind, counts }) => ({ label: capital(kind), values: counts }));
  draw("counts", slates, [{ label: "Slates", shade: "pale", values: slates.slates }, ...kinds.map((line, place) => ({ ...line, shade: `line-${place % 8}` }))],
    { about: "Slates and rewards, over time", otherwise: "No slate was served in this time.", bars: "group" });
  const results = [["answered", "line-0"], ["refused", "line-1"], ["failed", "bad"]];
  draw("requests", requests, results.map(([result, shade]) => ({ label: capital(result), shade, values: requests[result] })),
    { about: "Requests, over time", otherwise: "No request came in this time.", bars: "stack" });
  const milliseconds = (values) => values.map((value) => value && 1000 * value);
  draw("latency", requests, [
    { label: "Median", values: milliseconds(requests.median) },
    { label: "99th percentile", shade: "quiet", values: milliseconds(requests.p99) },
  ], { about: "The time to answer, over time", otherwise: "No request was answered in this time." });
}
