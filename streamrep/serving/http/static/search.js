// What the pages of users and of items share.

import { address, card, hint, list, name } from "./parts.js";

/** A search with one match goes straight to it. */
export async function search(get, what, words) {
  const found = await get("search", { what, q: words });
  if (words.trim() && found.matches.length === 1) location.replace(address(what, { id: found.matches[0][what] }));
  return found;
}

export const matches = (title, { matches, more }, row, otherwise, ...after) => card(title, { id: "matches", className: "whole" },
  list(matches.map(row), otherwise), more && hint(`These are the first ${matches.length}. Search to narrow them.`), after);

export const attributes = (pairs) => list(pairs.map((pair) => pair.map(name)), "No attribute has been set.");
