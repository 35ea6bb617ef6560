// Plots of use and replicas. A line is [time, value] pairs, and each value holds until the next.

import { ask } from "./asking.js";
import { h } from "./dom.js";
import { bytes, cores, empty } from "./parts.js";

const [WIDTH, HEIGHT] = [300, 60];
const [LEAST_SECONDS, MOST_SECONDS] = [30, 900];

export function plots(uid, counted = "Replicas") {
  const lines = ask(`plots ${uid}`, `plots?${new URLSearchParams({ uid })}`).value;
  if (!lines) return h(".plots", {});
  const now = Date.now() / 1000;
  const oldest = Math.min(...Object.values(lines).map((line) => line[0][0]));
  const seconds = Math.min(MOST_SECONDS, Math.max(LEAST_SECONDS, now - oldest));
  const plot = (title, line, format, aim) => line && figure(title, line, format, aim, now, seconds);
  const shown = [
    plot(counted, lines.actual, String, lines.desired),
    plot("CPU", lines.cpu, (milli) => (milli < 1000 ? cores(milli) : `${cores(milli)} cores`)),
    plot("Memory", lines.memory, bytes),
  ].filter(Boolean);
  return shown.length ? h(".plots", {}, shown) : empty("Nothing has been measured for this.");
}

function figure(title, line, format, aim, now, seconds) {
  const most = Math.max(1, ...[...line, ...(aim ?? [])].map(([, value]) => value ?? 0));
  const x = (time) => Math.max(0, WIDTH * (1 - (now - time) / seconds)).toFixed(1);
  const y = (value) => (HEIGHT - 1 - (value / most) * (HEIGHT - 8)).toFixed(1);
  const outline = (points, isClosed) =>
    points.map(([time, value], index) => {
      if (value === null) return "";
      const [from, to] = [x(time), x(points[index + 1]?.[0] ?? now)];
      if (isClosed) return `M${from} ${HEIGHT}V${y(value)}H${to}V${HEIGHT}z`;
      return `${(points[index - 1]?.[1] ?? null) === null ? "M" : "L"}${from} ${y(value)}H${to}`;
    }).join("");
  const last = line.at(-1)[1];
  const span = seconds < 90 ? `${Math.round(seconds)} s` : `${Math.round(seconds / 60)} min`;
  return h("figure.plot", { key: title },
    h("figcaption", {},
      h("span", {}, title),
      h("strong", {}, last === null ? "–" : format(last), aim && h("small", {}, ` of ${aim.at(-1)[1]}`))),
    h("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true },
      h("path.area", { d: outline(line, true) }),
      aim && h("path.aim", { d: outline(aim) }),
      h("path.line", { d: outline(line) })),
    h(".axis", {}, h("span", {}, `${span} ago`), h("span", {}, `peak ${format(most)}`)));
}
