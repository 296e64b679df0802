// The pieces that every page is built from. A string always becomes a text node, never markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...present(children));
  return made;
}

export const hint = (...words) => element("p", { className: "hint" }, words);
export const empty = (...words) => element("p", { className: "empty" }, words);
export const name = (words) => element("bdi", {}, words);
export const tag = (words, shade = "") => element("span", { className: `tag ${shade}` }, name(words));
export const grid = (...cards) => element("div", { className: "grid" }, cards);
export const card = (title, properties, ...children) =>
  element("section", { ...properties, className: `card ${properties.className ?? ""}` }, title && element("h2", {}, title), children);

/** Rows of a label and an optional figure, or `otherwise` if there are none. */
export function list(rows, otherwise, kind = "ul") {
  if (!rows.length) return otherwise && empty(otherwise);
  return element(kind, { className: "list" }, rows.map((row) => element("li", {}, row.map((cell) => element("div", {}, cell)))));
}

/** On a narrow screen each row becomes a list, in which every cell has its column's label. */
export function table(labels, rows) {
  const cell = (content, place) => {
    const made = element(place ? "td" : "th", place ? {} : { scope: "row" }, element("div", {}, content));
    made.dataset.label = labels[place];
    return made;
  };
  return element("table", {},
    element("thead", {}, element("tr", {}, labels.map((label) => element("th", { scope: "col" }, name(label))))),
    element("tbody", {}, rows.map((row) => element("tr", {}, row.map(cell)))));
}

/** Each entry is a label, a figure and perhaps a note. */
export const tiles = (entries) => element("dl", { className: "tiles" }, entries.map(([label, value, note]) =>
  element("div", {}, element("dt", {}, name(label)), element("dd", {}, value), note && element("dd", { className: "hint" }, note))));

export function bar(share) {
  const filled = element("span", {});
  filled.style.width = `${(100 * Math.min(share, 1)).toFixed(1)}%`;
  return element("span", { className: "bar" }, filled);
}

/** A request as a shell command, with a button that copies it. It never holds the key itself. */
export function curl(command, body, hasKey) {
  const quoted = JSON.stringify(body).replaceAll("'", "'\\''");
  const key = hasKey ? ' -H "Authorization: Bearer $STREAMREP_API_KEY"' : "";
  const code = element("code", {}, `curl ${new URL(`v1/${command}`, location.href)}${key} -d '${quoted}'`);
  const onclick = ({ currentTarget }) => {
    // Selected too, since a page that is not served over TLS has no clipboard.
    getSelection().selectAllChildren(currentTarget.previousSibling);
    navigator.clipboard?.writeText(code.textContent).catch(() => {}) ?? document.execCommand("copy");
  };
  return element("div", { className: "code" }, code, element("button", { className: "plain", onclick }, "Copy"));
}

/** Change only what differs, so that the focus, a selection, the scroll and the charts survive an update. */
export function fill(holder, ...children) {
  const fresh = present(children);
  fresh.forEach((node, place) => {
    const old = holder.childNodes[place];
    if (!old) holder.append(node);
    else if (!(node instanceof Element && node.cloneNode().isEqualNode(old.cloneNode())) || node.matches(".code")) {
      if (!(node instanceof Node && node.isEqualNode(old))) old.replaceWith(node);
    } else if (!node.matches(".chart")) fill(old, ...node.childNodes);
  });
  while (holder.childNodes.length > fresh.length) holder.lastChild.remove();
}

export const address = (page, query = {}) => `#${page}?${new URLSearchParams(query)}`.replace(/\?$/, "");
export const link = (page, query, words) => element("a", { href: address(page, query) }, name(words));
export const itemLink = ({ item, title, retired }) => [link("item", { id: item }, title ?? item), retired && tag("retired")];
