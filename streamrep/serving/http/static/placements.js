// Each placement's figures and settings.

import { amount, capital, count, figure, settings, share, whole } from "./formats.js";
import { card, empty, grid, hint, link, name, table } from "./parts.js";

export const placements = {
  live: true,
  spans: true,
  load: (get, { span }) => get("totals/placements", { span }),
  show: (data) => grid(data.placements.length ? data.placements.map(placement)
    : card(null, { className: "whole" }, empty("No slate was served in this time. Give a request a placement, such as “home”, and it gets figures of its own here."))),
};

function placement(own) {
  const kinds = own.kinds.map(({ kind }) => kind);
  const row = (label, sums) => [
    label, count(sums.slates), count(sums.impressions),
    ...kinds.map((kind) => sums.kinds.find((each) => each.kind === kind)).map((found) => (found ? [count(found.count), hint(share(found.rate))] : "0")),
    [amount(sums.earned), hint(`${figure(sums.per_slate)} a slate`)],
  ];
  const arms = own.arms.some((arm) => arm.name) ? own.arms : [];
  const places = Math.ceil(own.impressions / own.slates);
  return card(own.name == null ? "Requests that name no placement" : name(own.name), { className: "whole placement" },
    hint(own.name != null && ["Settings: ", name(settings(own.settings) || "the usual ones"), ". "], link("try", { placement: own.name ?? "" }, "Try a request")),
    table(["", "Slates", "Impressions", ...kinds.map(capital), "Earned"], [
      row("All", own),
      ...arms.map((arm) => row(arm.name ? [name(arm.name), hint(name(arm.experiment))] : "Anonymous, or in no experiment", arm)),
    ]),
    places > 1 && own.kinds.length > 0 && own.examination.length > 1
      && hint(`How often each place is looked at, beside the first, by the model's estimate: ${own.examination.slice(0, places).map(whole).join(", ")}.`));
}
