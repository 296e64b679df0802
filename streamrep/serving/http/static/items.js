// Finding an item, its counts, and the items that lead the week.

import { capital, count, counted, share, when } from "./formats.js";
import { card, grid, hint, itemLink, list, name, tag, tiles } from "./parts.js";
import { attributes, matches, search } from "./search.js";

const SEARCH = { page: "items", placeholder: "Id or title" };
const LISTS = [
  ["rewarded", "Most rewarded", "No slate has earned a reward."],
  ["shown", "Most shown", "No item has been shown."],
  ["rising", "Rising today", "No item earns clearly more than on the days before."],
];

export const items = {
  search: SEARCH,
  load: async (get, { q = "" }) => ({ found: await search(get, "item", q), leaders: q ? null : await get("items") }),
  show: ({ found, leaders }) => grid(
    leaders && LISTS.map(([key, title, otherwise]) => card(title, { id: key }, hint(`Since ${when(leaders.since)}.`), list(leaders.lists[key].map(leader), otherwise))),
    matches(leaders ? "Items" : "Matches", found, (own) => [itemLink(own), own.title && name(own.item)],
      leaders ? "No item has been added yet." : "No item has that id, title or category."),
  ),
};

const leader = (own) => [[itemLink(own), hint(name([counted(own.shown, "impression"), ...own.kinds.map((each) => `${each.kind} ${count(each.count)}`)].join(", ")))]];

export const item = {
  search: SEARCH,
  load: (get, { id = "" }) => get("item", { id }),
  show: (data) => grid(
    card([name(data.title ?? data.item), data.retired && tag("retired")], { id: "about", className: "whole" },
      hint(data.title && [name(data.item), ". "], data.retired && "This item is retired, and is in no slate. ", `Its slates since ${when(data.since)}:`),
      tiles([
        ["Impressions", count(data.shown)],
        ...data.kinds.map(({ kind, count: number, rate }) => [
          capital(kind), count(number), rate && `${share(rate.value)} of impressions (95% interval: ${share(rate.low)} to ${share(rate.high)})`,
        ]),
      ])),
    card("Attributes", { id: "attributes", className: "wide" }, attributes(data.attributes)),
    card("Similar items", { id: "similar" }, list(data.similar.map((own) => [itemLink(own)]), "None is known yet.")),
  ),
};
