// Charts over time. Plotly reads markup in its labels, so users' words appear only in our own legend.

import { date } from "./formats.js";
import { byId, element, empty, fill, name } from "./parts.js";

const SHADES = 8;
const FEWEST_POINTS = 12;

const colour = (shade) => getComputedStyle(document.documentElement).getPropertyValue(`--${shade}`).trim();

export const chart = (id, className = "") => element("div", { id, className: `chart ${className}` });

/** Each line has a `label` and `values`, and perhaps a `shade`. A value of null is a gap. */
export function draw(id, { since, step }, lines, { about, otherwise, bars = false, switches = [] }) {
  const holder = byId(id);
  const old = holder.querySelector(".js-plotly-plot");
  const firsts = lines.map(({ values }) => values.findIndex((value) => (bars ? value : value != null))).filter((place) => place >= 0);
  if (!firsts.length) {
    if (old) Plotly.purge(old);
    return holder.replaceChildren(empty(otherwise));
  }
  if (!old) holder.replaceChildren(element("ul", { className: "legend" }), element("div", { role: "img", ariaLabel: about }));
  const [legend, plot] = holder.children;
  const shades = lines.map(({ shade }, place) => shade ?? `line-${place % SHADES}`);
  const entry = (label, shade, className = "") => element("li", { className, style: `--shade: var(--${shade})` }, name(label));
  fill(legend, lines.map(({ label }, place) => entry(label, shades[place])), switches.length > 0 && entry("Tastes changed", "text", "switch"));

  const points = lines[0].values.length;
  const start = Math.max(Math.min(...firsts, points - FEWEST_POINTS), 0);
  const time = (place) => date(since + place * step);
  const traces = lines.map(({ values }, place) => ({
    x: values.slice(start).map((_, at) => time(start + at + 0.5)),
    y: values.slice(start),
    marker: { color: colour(shades[place]), size: points - start > 60 ? 4 : 6 },
    hovertemplate: `%{y:${bars ? "," : ".3~r"}}<extra></extra>`,
    ...(bars ? { type: "bar" } : { mode: "lines+markers", line: { color: colour(shades[place]), width: 2 }, cliponaxis: false }),
  }));
  const axis = { fixedrange: true, automargin: true, gridcolor: colour("line"), zerolinecolor: colour("line") };
  Plotly.react(plot, traces, {
    width: holder.clientWidth,
    height: holder.matches(".low") ? 160 : 230,
    margin: { l: 8, r: 12, t: 8, b: 8 },
    font: { family: getComputedStyle(holder).fontFamily, size: 12, color: colour("quiet") },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    showlegend: false,
    barmode: bars || undefined,
    hovermode: "x unified",
    xaxis: {
      ...axis, type: "date", showgrid: false, range: [time(start), time(points)], hoverformat: "%e %b, %H:%M:%S",
      nticks: Math.max(Math.round(holder.clientWidth / 100), 3), tickangle: 0, ticks: "outside", tickcolor: colour("line"),
      tickformatstops: [
        { dtickrange: [null, 59999], value: "%H:%M:%S" },
        { dtickrange: [60000, 86399999], value: "%H:%M" },
        { dtickrange: [86400000, null], value: "%e %b" },
      ],
    },
    yaxis: { ...axis, rangemode: "tozero", ticksuffix: " " },
    shapes: switches.map((seconds) => ({
      type: "line", x0: date(seconds), x1: date(seconds), yref: "paper", y0: 0, y1: 1,
      line: { color: colour("text"), width: 1.5, dash: "dot" },
    })),
  }, { displayModeBar: false });
}
