// Trying a request. The address holds the form's fields, so that a try can be shared.

import { card, curl, empty, grid, hint, itemLink, list, name } from "./parts.js";

export class Mistake extends Error {}

function requestOf({ user = "", placement = "", strategy = "", k = "", recent_items = "", rules = "" }) {
  let more;
  try {
    more = JSON.parse(rules.trim() || "{}");
  } catch {}
  if (more?.constructor !== Object) throw new Mistake('the other rules must be a JSON object, such as {"skip_liked": true}');
  const recent = recent_items.split(",").map((id) => id.trim()).filter(Boolean);
  return {
    user: user.trim() || null,
    ...(placement.trim() && { placement: placement.trim() }),
    ...(k ? { k: Number(k) } : !placement.trim() && { k: 10 }),
    ...(strategy && { strategy }),
    ...(recent.length > 0 && { recent_items: recent }),
    ...more,
  };
}

export const tryRequest = {
  form: true,
  load: async (get, query) => get("try", { body: JSON.stringify(requestOf(query)) }),
  show: (data, { query, hasKey }) => grid(
    card("The list", { id: "tried", className: "wide" }, slate(data)),
    card("The request", {}, hint("Trying changes nothing. Sending this command serves the slate."), curl("recommend", requestOf(query), hasKey)),
  ),
};

export const slate = ({ places, arm, own_list }) => [
  arm && hint("As the arm ", name(`“${arm}”`), " has it."),
  own_list ? empty("The site shows a list of its own.")
    : list(places.map((place) => [[itemLink(place), place.why && hint(name(place.why))]]), "No item is on offer that meets the request.", "ol"),
];
