// Numbers and times in words. Every time is in the browser's own zone, as on the charts.

const format = (options) => (value) => (value == null ? "–" : value.toLocaleString("en", options));
export const count = format({ maximumFractionDigits: 0 });
export const amount = format({ maximumFractionDigits: 2 });
export const figure = format({ maximumSignificantDigits: 3 });
export const rough = format({ maximumSignificantDigits: 2 });
export const signed = format({ maximumSignificantDigits: 2, signDisplay: "exceptZero" });
export const share = format({ style: "percent", maximumSignificantDigits: 3 });
export const whole = format({ style: "percent" });
export const change = format({ style: "percent", maximumFractionDigits: 1, signDisplay: "exceptZero" });
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const capital = (words) => words.replace(/^./u, (first) => first.toUpperCase());

export const date = (seconds) => new Date(1000 * seconds);
export const when = (seconds) => (seconds == null ? "an unknown date" : date(seconds).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" }));
export const period = (first, last) => (first == null || when(first) === when(last) ? when(last) : `${when(first)} to ${when(last)}`);

export function duration(seconds) {
  const [unit, size] = [["year", 31536000], ["day", 86400], ["hour", 3600], ["minute", 60]].find(([, size]) => seconds >= size) ?? ["second", 1];
  return counted(Math.max(Math.round(seconds / size), 1), unit);
}

/** Settings, as in: k 6, strategy "new". */
export const settings = (values) => Object.entries(values).map(([key, value]) => `${key} ${JSON.stringify(value)}`).join(", ");
