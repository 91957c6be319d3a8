// Bars, distributions and the accuracy over time.

const LINES = {
  previous_label_accuracy: "always the previous label",
  majority_accuracy: "always the majority class",
  accuracy: "the model",
};
const LEAST_STRETCH = 25, MOST_STRETCHES = 50;

const bar = (size, kind = "") => make("div", {class: `bar ${kind}`, size});
const track = (...bars) => make("td", {class: "track"}, bars);
const key = (kind, text) => make("span", {class: `key ${kind}`}, text);
const legend = (...keys) => make("p", {class: "legend quiet"}, ...keys);
const usualAndRecent = () => legend(key("usual", "usual"), key("recent", "recent"));

function bars(rows, format, longest = Math.max(1e-9, ...rows.map(([, size]) => Math.abs(size)))) {
  return table("bars", null, rows.map(
    ([name, size]) => row(name, track(bar(Math.abs(size) / longest, size < 0 ? "against" : "")), format(size))));
}

function distribution({bins, usual, recent}) {
  const longest = Math.max(1e-9, ...usual, ...recent);
  const share = size => size > 0 && size < 0.005 ? "<1%" : percent(size, 0);
  return table("bars paired", ["", "", "usual", "recent"], bins.map((bin, at) => row(
    bin, track(bar(usual[at] / longest, "usual"), bar(recent[at] / longest, "recent")),
    share(usual[at]), share(recent[at]))));
}

// Short windows are mostly noise, so they are joined into longer stretches.
function stretches(history, name) {
  const total = history.at(-1).scored, least = Math.max(LEAST_STRETCH, total / MOST_STRETCHES), points = [];
  let start = 0, previous = 0, hits = 0;
  for (const window of history) {
    hits += window[name] * (window.scored - previous);
    previous = window.scored;
    if (previous === total || Math.min(previous - start, total - previous) >= least) {
      points.push([(start + previous) / 2, hits / (previous - start)]);
      [start, hits] = [previous, 0];
    }
  }
  return points.length > 1 ? points : [[0, points[0][1]], [total, points[0][1]]];
}

function accuracyChart(history, alarms) {
  const total = history.at(-1).scored;
  const lines = Object.keys(LINES).map(name => [name, stretches(history, name)]);
  const lowest = Math.min(...lines.flatMap(([, points]) => points.map(([, share]) => share)));
  const floor = Math.min(0.8, Math.floor(5 * lowest) / 5);
  const levels = [4, 3, 2, 1, 0].map(step => floor + (1 - floor) * step / 4);
  const line = (kind, points) => make("polyline", {
    class: kind, points: points.map(([count, share]) => [count / total, (1 - share) / (1 - floor)]).join(" "),
  });
  const starts = alarms.map(alarm => alarm.since).filter(since => since <= total);
  return [
    make("div", {class: "chart quiet"},
      make("div", {class: "levels"}, levels.map(share => make("span", {}, percent(share, 0)))),
      make("svg", {viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": "Accuracy over time"},
        levels.map(share => line("", [[0, share], [total, share]])),
        starts.map(since => line("alarmed", [[since, floor], [since, 1]])),
        lines.map(([name, points]) => line(name, points))),
      make("div", {class: "span"}, make("span", {}, "0"), make("span", {}, counted(total, "label")))),
    legend(
      Object.entries(LINES).reverse().map(([name, text]) => key(name, text)),
      starts.length > 0 && key("alarmed", "an alarm began")),
  ];
}
