// What the model has learned of the site.

import { capital, count, period, whole } from "./formats.js";
import { bar, card, element, grid, hint, itemLink, list, name } from "./parts.js";

const SIGNALS = {
  trend: "What is popular, lately and always",
  affinity: "What people with the same taste chose",
  attributes: "Likeness to what the user chose",
  companions: "What is chosen together",
  successors: "What is chosen next",
  repeats: "Choosing the same again",
  segments: "What users with the same attributes chose",
  quality: "What an item has earned in slates",
  lift: "How such users respond to such items in slates",
};
const EVENTS = {
  task_switch: "A user's taste changed",
  representation_switch: "Everyone's tastes changed",
  representation_growth: "A new direction of taste",
  representation_split: "Users split into groups",
};

export const model = {
  load: (get) => get("totals/model"),
  show: (data) => grid(
    card("Which signals matter", { id: "signals", className: "wide" },
      hint("Each one's share of how far the signals move the lists of the latest users."),
      list(data.signals.map(signal), "No recent user has chosen anything yet."),
      data.without.length > 0 && hint("Switched off: ", name(data.without.join(", ")), ".")),
    card("Changes in taste", { id: "switches" }, list(data.events.map(event), "None has been noticed.")),
    card("Learned directions", { id: "directions", className: "wide" },
      hint("The main ways in which tastes differ, named by the items at each end."),
      list(data.directions.map(direction), "None has been learned yet.")),
    card("New items being tried", {}, list(data.on_trial.map((own) => [itemLink(own)]), "No new item is owed impressions.")),
  ),
};

const signal = (own) => [[name(SIGNALS[own.name] ?? own.name), SIGNALS[own.name] && element("span", { className: "hint" }, ` (${own.name})`), bar(own.share)], whole(own.share)];

const event = (own) => [
  [EVENTS[own.kind] ?? capital(own.kind.replaceAll("_", " ")), hint(name(capital(own.reason)), `. ${period(own.first, own.last)}.`)],
  own.count > 1 && count(own.count),
];

function direction({ high, low }) {
  const end = (items) => element("ul", {}, items.map((own) => element("li", {}, itemLink(own))));
  return [element("div", { className: "ends" }, end(high), hint("against"), end(low))];
}
