// Finding a user, and their history.

import { capital, counted, when } from "./formats.js";
import { card, element, grid, hint, itemLink, link, list, name, tag } from "./parts.js";
import { attributes, matches, search } from "./search.js";
import { slate } from "./try.js";

const SEARCH = { page: "users", placeholder: "Id or attribute" };

export const users = {
  search: SEARCH,
  load: (get, { q = "" }) => search(get, "user", q),
  show: (found, { query: { q = "" } }) => grid(matches(
    q ? "Matches" : "Users", found,
    ({ user, likes, last_seen }) => [[link("user", { id: user }, user), hint(`Last seen ${when(last_seen)}`)], counted(likes, "like")],
    q ? "No user has that id or attribute." : "No user is known yet.",
    q.trim() && !found.matches.length && hint(link("user", { id: q.trim() }, "See what a newcomer with that id would get")),
  )),
};

export const user = {
  search: SEARCH,
  load: (get, { id = "" }) => get("user", { id }),
  show: (data) => grid(
    card(name(data.user), { id: "about", className: "whole" },
      hint(data.known ? `Last seen ${when(data.last_seen)}.` : "Nothing is stored about this user, who would be served as a newcomer."),
      data.arm && hint("In the arm ", name(`“${data.arm.name}”`), " of ", link("experiments", {}, data.arm.experiment), "."),
      element("div", { className: "narrow" }, attributes(data.attributes))),
    card("Their next slate", { id: "next" }, slate(data.next), hint(link("try", { user: data.user }, "Try other requests for them"))),
    card("What they chose", { id: "choices" },
      data.chosen > data.choices.length && hint(`The latest ${data.choices.length} of ${counted(data.chosen, "choice")}.`),
      list(data.choices.map(choice), "Nothing yet.")),
    card("Their latest slates", { id: "slates" }, list(data.slates.map(shown), "None is remembered.")),
  ),
};

const choice = (own) => [[
  itemLink(own),
  hint(name(capital(own.kind ?? "like")), own.from_slate ? ", from a slate" : "", own.time == null ? "" : `, ${when(own.time)}`),
]];

const shown = ({ time, placement, arm, places, size }) => [[
  hint(when(time), placement && tag(placement), arm && tag(arm)),
  element("ol", { className: "places" }, places.map((place) => element("li", {}, itemLink(place), place.rewards.map((kind) => tag(kind, "good"))))),
  size > places.length && hint(`And ${size - places.length} more.`),
]];
