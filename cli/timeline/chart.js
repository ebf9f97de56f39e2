const [SECOND, MINUTE, HOUR, DAY] = [1e3, 6e4, 36e5, 864e5];
const [LEFT, RIGHT, LANE, PLOT, THREADS] = [88, 12, 18, 360, 70];
const MOST_LANES = 6;
const chart = byId("chart");
const times = data.samples.time_ms;
const events = data.events;

const series = [
  {key: "rss_bytes", peak: "rss_peak_bytes", title: "RSS", tint: "rss"},
  {key: "heap_in_use_bytes", peak: "heap_peak_bytes", title: "Heap in use", tint: "used"},
  {key: "heap_free_bytes", title: "Heap free", tint: "free"},
  {key: "swap_bytes", title: "Swap", tint: "swap"},
  {key: "threads", title: "Threads", tint: "threads", format: formatCount},
].map((each) => ({
  format: formatBytes, ...each, values: data.samples[each.key] ?? [],
  peaks: data.samples[each.peak] ?? [], shown: true,
})).filter(({values}) => values.some((value) => value !== null));

const highest = (numbers) => numbers.reduce((most, each) => Math.max(most, each ?? 0), 0);
// A limit far above the lines would flatten them.
const limit = {title: "Limit", tint: "limit",
               shown: data.limit_bytes <= 3 * highest(data.samples.rss_bytes ?? [])};

// Old samples are sparser than new ones, so a gap is a step far longer than those around it.
const stepTo = (i) => times[i] - times[i - 1];
const median = (from, to) => {
  const steps = [];
  for (let i = Math.max(from, 1); i < Math.min(to, times.length); i++) {
    steps.push(stepTo(i));
  }
  return steps.sort((a, b) => a - b)[(steps.length - 1) >> 1] ?? 0;
};
const afterGap = times.map((_, i) => {
  const usual = Math.max(median(i - 5, i), median(i + 1, i + 6), data.interval_ms ?? 0);
  return i > 0 && usual > 0 && stepTo(i) > 4 * usual;
});

// A lane for each name; the last takes all the rest.
const names = [...new Set(events.map(({name}) => name))];
const laneOf = new Map(names.map((name, i) => [name, Math.min(i, MOST_LANES - 1)]));
const lanes = names.length > MOST_LANES ? [...names.slice(0, MOST_LANES - 1), "others"] : names;
const plotTop = lanes.length * LANE + 14;
const threadsTop = plotTop + PLOT + 36;
const bottom = threadsTop + THREADS;

const moments = [...times, ...events.flatMap((e) => [e.time_ms, e.time_ms + e.duration_ms])];
const whole = {from: moments.reduce((a, b) => Math.min(a, b), moments[0] ?? 0), to: highest(moments)};
if (whole.to - whole.from < 10) {
  [whole.from, whole.to] = [whole.from - SECOND, whole.to + SECOND];
}
let view = whole;
let width = 0;
let dragStart = null;

const xOf = (time) => LEFT + (time - view.from) / (view.to - view.from) * width;
const timeOf = (x) => view.from + (x - LEFT) / width * (view.to - view.from);
const clampX = (x) => Math.min(Math.max(x, LEFT), LEFT + width);
const inView = (time) => time >= view.from && time <= view.to;
const eventInView = (e) => e.time_ms <= view.to && e.time_ms + e.duration_ms >= view.from;

const pad = (number, digits = 2) => String(number).padStart(digits, "0");
const dateOf = (d) => `${d.getFullYear()}-${pad(d.getMonth() + 1)}-${pad(d.getDate())}`;
const clockOf = (d) => `${pad(d.getHours())}:${pad(d.getMinutes())}:${pad(d.getSeconds())}`;
const formatMoment = (time) => `${dateOf(new Date(time))} ${clockOf(new Date(time))}`;

function formatTime(ms) {
  const units = [[DAY, "d"], [HOUR, "h"], [MINUTE, "min"], [SECOND, "s"]];
  const [size, unit] = units.find(([each]) => ms >= each) ?? [1, "ms"];
  return `${Number((ms / size).toPrecision(3))} ${unit}`;
}

function formatArgument(key, value) {
  const format = key.endsWith("_bytes") ? formatBytes : key.endsWith("_ms") ? formatTime : formatCount;
  return (value < 0 ? "-" : "") + format(Math.abs(value));
}

function draw(parent, tag, attributes, text = "") {
  const element = parent.appendChild(document.createElementNS(chart.namespaceURI, tag));
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.textContent = text;
  return element;
}

function tinted(element, {tint}) {
  element.style.setProperty("--tint", `var(--${tint})`);
  return element;
}

// The slope of the line that best fits the polyline, so that every hour counts alike.
function growthAnHour({values}) {
  const points = times.map((time, i) => [time, values[i]]).filter(([t, v]) => v !== null && inView(t));
  let [x, y, area, moment] = [0, 0, 0, 0];
  for (const [time, value] of points) {
    const [nextX, nextY] = [(time - points[0][0]) / HOUR, value - points[0][1]];
    area += (nextX - x) * (y + nextY) / 2;
    moment += (nextX - x) * (x * (2 * y + nextY) + nextX * (y + 2 * nextY)) / 6;
    [x, y] = [nextX, nextY];
  }
  return x > 0 ? signed(formatBytes)(Math.round(12 * (moment - area * x / 2) / x ** 3)) : "-";
}

function showFigures() {
  const figures = series.filter(({peak}) => peak).flatMap((each) => {
    const values = each.values.filter((value, i) => value !== null && inView(times[i]));
    const most = highest([...values, ...each.peaks.filter((_, i) => inView(times[i]))]);
    return values.length === 0 ? [] : [
      [`${each.title}, last`, formatBytes(values.at(-1))],
      [`${each.title}, highest`, formatBytes(most)],
      [`${each.title}, growth an hour`, growthAnHour(each)],
    ];
  });
  byId("figures").replaceChildren();
  addFigures(byId("figures"), figures);
  byId("range").textContent =
    `${formatMoment(view.from)} to ${formatMoment(view.to)} (${formatTime(view.to - view.from)})`;
  byId("reset").hidden = view === whole;
}

function drawTimeAxis() {
  const least = (view.to - view.from) / Math.max(width / 110, 1);
  const steps = [1, 10, 50, 200, ...[1, 2, 5, 15, 30].flatMap((n) => [n * SECOND, n * MINUTE]),
                 ...[1, 2, 3, 6, 12].map((n) => n * HOUR)].sort((a, b) => a - b);
  const step = steps.find((each) => each >= least) ?? Math.ceil(least / DAY) * DAY;
  // Ticks fall on round local times.
  const offset = new Date(view.from).getTimezoneOffset() * MINUTE;
  for (let time = Math.ceil((view.from - offset) / step) * step + offset; time <= view.to; time += step) {
    const [x, date] = [xOf(time), new Date(time)];
    const label = step >= DAY || (step >= MINUTE && clockOf(date) === "00:00:00") ? dateOf(date)
      : step >= MINUTE ? clockOf(date).slice(0, 5)
      : clockOf(date) + (step < SECOND ? `.${pad(date.getMilliseconds(), 3)}` : "");
    draw(chart, "line", {class: "grid", x1: x, x2: x, y1: 0, y2: bottom});
    if (x < LEFT + width - 24) {
      draw(chart, "text", {x, y: plotTop + PLOT + 18, "text-anchor": "middle"}, label);
    }
  }
}

// Splits the samples at the gaps. Those next to the view are kept, so that lines reach its edges.
function runsOf({values}) {
  const known = [...times.keys()].filter((i) => values[i] !== null);
  const runs = [];
  known.forEach((i, at) => {
    if (times[known[at + 1]] < view.from || times[known[at - 1]] > view.to) {
      return;
    }
    if (runs.length === 0 || afterGap.slice(known[at - 1] + 1, i + 1).includes(true)) {
      runs.push([]);
    }
    runs.at(-1).push(i);
  });
  return runs;
}

function drawSeries(layer, each, yOf) {
  const point = (i, value) => `${xOf(times[i]).toFixed(1)},${yOf(value).toFixed(1)}`;
  const group = tinted(draw(layer, "g", {id: each.key}), each);
  for (const run of runsOf(each)) {
    const points = run.map((i) => point(i, each.values[i]));
    if (run.some((i) => each.peaks[i] > each.values[i])) {
      const tops = run.map((i) => point(i, Math.max(each.peaks[i] ?? 0, each.values[i])));
      draw(group, "polygon", {class: "band", points: [...points, ...tops.reverse()].join(" ")});
    }
    draw(group, "polyline", {class: "line", points: points.join(" ")});
    if (run.length === 1 || xOf(times[run.at(-1)]) - xOf(times[run[0]]) > 24 * run.length) {
      draw(group, "path", {class: "dots", d: points.map((at) => `M${at}h0`).join("")});
    }
  }
}

function drawPanel(layer, shown, top, height, format, least) {
  const values = shown.flatMap((each) =>
    runsOf(each).flat().flatMap((i) => [each.values[i], each.peaks[i]]));
  const most = Math.max(highest(values), least);
  const step = 2 ** Math.max(Math.ceil(Math.log2(most / Math.floor(height / 35))), 0);
  const ceiling = Math.ceil(most / step) * step;
  const yOf = (value) => top + height - value / ceiling * height;
  for (let value = 0; value <= ceiling; value += step) {
    const y = yOf(value);
    chart.insertBefore(draw(chart, "line", {class: "grid", x1: LEFT, x2: LEFT + width, y1: y, y2: y}), layer);
    draw(chart, "text", {x: LEFT - 8, y: y + 4, "text-anchor": "end"}, format(value).replace(".0 ", " "));
  }
  [...shown].reverse().forEach((each) => drawSeries(layer, each, yOf));
  return yOf;
}

function drawEvents(layer) {
  lanes.forEach((name, i) => {
    const label = [...name].length > 10 ? `${[...name].slice(0, 9).join("")}\u2026` : name;
    draw(chart, "text", {x: LEFT - 8, y: i * LANE + 13, "text-anchor": "end"}, label);
  });
  for (const event of events.filter(eventInView)) {
    const [from, to] = [clampX(xOf(event.time_ms)), clampX(xOf(event.time_ms + event.duration_ms))];
    draw(layer, "rect", {class: event.error ? "event failed" : "event", x: from - 1, rx: 1,
                         y: laneOf.get(event.name) * LANE + 3, width: to - from + 2, height: LANE - 6});
  }
}

function drawChart() {
  width = Math.max(chart.getBoundingClientRect().width - LEFT - RIGHT, 50);
  chart.replaceChildren();
  chart.style.height = `${bottom + 8}px`;
  drawTimeAxis();
  draw(draw(chart, "clipPath", {id: "clip"}), "rect", {x: LEFT - 3, y: 0, width: width + 6, height: bottom + 8});
  const layer = draw(chart, "g", {"clip-path": "url(#clip)"});
  times.forEach((time, i) => {
    if (afterGap[i] && time > view.from && times[i - 1] < view.to) {
      const [from, to] = [clampX(xOf(times[i - 1])), clampX(xOf(time))];
      draw(layer, "rect", {class: "gap", x: from, width: to - from, y: plotTop, height: bottom - plotTop});
    }
  });
  const shown = series.filter((each) => each.shown);
  const yOf = drawPanel(layer, shown.filter(({key}) => key !== "threads"), plotTop, PLOT, formatBytes,
                        limit.shown ? data.limit_bytes : 1024);
  if (limit.shown) {
    const y = yOf(data.limit_bytes);
    draw(layer, "line", {class: "limit", x1: LEFT, x2: LEFT + width, y1: y, y2: y});
  }
  drawPanel(layer, shown.filter(({key}) => key === "threads"), threadsTop, THREADS, formatCount, 1);
  draw(chart, "text", {x: 0, y: threadsTop + THREADS / 2 + 4}, "Threads");
  drawEvents(layer);
  draw(chart, "rect", {id: "selection", y: 0, height: bottom, width: 0});
  draw(chart, "line", {id: "cursor", y1: 0, y2: bottom, visibility: "hidden"});
}

const detailsOf = (event) => [
  ...event.phases.map((phase) => [phase.name, formatTime(phase.duration_ms)]),
  ...Object.entries(event.args).map(([key, value]) => [key, formatArgument(key, value)]),
];

function zoomTo(range) {
  view = range;
  showFigures();
  drawChart();
  byId("events").replaceChildren();
  addTable(byId("events"), [
    {title: "Time", value: (e) => formatMoment(e.time_ms)},
    {title: "Event", value: (e) => e.name + (e.error ? ` (failed: ${e.error})` : "")},
    {title: "Source", value: (e) => e.source},
    {title: "Took", value: (e) => e.duration_ms, format: formatTime},
    {title: "Details", value: (e) => detailsOf(e).map((pair) => pair.join(" ")).join(", ")},
  ], events.filter(eventInView).reverse());
}

function addRow(label, text, each) {
  const row = add(byId("tooltip"), "div", "", "row");
  const name = add(row, "span", label, each ? "keyed" : "hint");
  if (each) {
    tinted(name, each);
  }
  add(row, "span", text);
}

// These two fill the tooltip, and return the time that it speaks of.
function describeEvent(x, lane) {
  const distance = (e) => Math.max(xOf(e.time_ms) - x, x - xOf(e.time_ms + e.duration_ms), 0);
  const [event] = events.filter((e) => laneOf.get(e.name) === lane && distance(e) < 8)
                        .sort((a, b) => distance(a) - distance(b));
  if (event) {
    add(byId("tooltip"), "b", event.name + (event.error ? ` (failed: ${event.error})` : ""));
    addRow(formatMoment(event.time_ms), event.source);
    addRow("took", formatTime(event.duration_ms));
    detailsOf(event).forEach(([label, text]) => addRow(label, text));
  }
  return event?.time_ms;
}

function describeSample(x) {
  const distance = (i) => Math.abs(xOf(times[i]) - x);
  const nearest = [...times.keys()].filter((i) => inView(times[i]))
                                   .reduce((a, b) => distance(b) <= distance(a) || a < 0 ? b : a, -1);
  if (nearest >= 0) {
    add(byId("tooltip"), "b", formatMoment(times[nearest]));
    for (const each of series.filter(({values}) => values[nearest] !== null)) {
      const [value, peak] = [each.values[nearest], each.peaks[nearest]];
      addRow(each.title, each.format(value) + (peak > value ? `, up to ${each.format(peak)}` : ""), each);
    }
  }
  return times[nearest];
}

const pointerX = (pointer) => clampX(pointer.clientX - chart.getBoundingClientRect().left);

function hover(pointer) {
  const [x, y] = [pointerX(pointer), pointer.clientY - chart.getBoundingClientRect().top];
  const tooltip = byId("tooltip");
  tooltip.replaceChildren();
  const time = y < lanes.length * LANE ? describeEvent(x, Math.floor(y / LANE)) : describeSample(x);
  tooltip.hidden = time === undefined;
  byId("cursor").setAttribute("visibility", tooltip.hidden ? "hidden" : "visible");
  ["x1", "x2"].forEach((end) => byId("cursor").setAttribute(end, clampX(xOf(time ?? 0))));
  const fits = pointer.clientX + 16 + tooltip.offsetWidth < innerWidth;
  tooltip.style.left = `${Math.max(pointer.clientX + (fits ? 16 : -16 - tooltip.offsetWidth), 0)}px`;
  tooltip.style.top = `${Math.max(Math.min(pointer.clientY + 16, innerHeight - tooltip.offsetHeight), 0)}px`;
}

chart.onpointermove = hover;
chart.onpointerdown = (pointer) => dragStart = pointer.button === 0 ? pointerX(pointer) : null;
chart.onpointerleave = () => {
  byId("tooltip").hidden = true;
  byId("cursor").setAttribute("visibility", "hidden");
};
addEventListener("pointermove", (pointer) => {
  if (dragStart !== null) {
    byId("selection").setAttribute("x", Math.min(dragStart, pointerX(pointer)));
    byId("selection").setAttribute("width", Math.abs(dragStart - pointerX(pointer)));
  }
});
addEventListener("pointerup", (pointer) => {
  const [from, to] = [dragStart ?? pointerX(pointer), pointerX(pointer)].sort((a, b) => a - b);
  dragStart = null;
  byId("selection").setAttribute("width", 0);
  if (to - from > 4) {
    zoomTo({from: timeOf(from), to: Math.max(timeOf(to), timeOf(from) + 5)});
  }
});
chart.ondblclick = byId("reset").onclick = () => zoomTo(whole);
addEventListener("keydown", ({key}) => key === "Escape" && zoomTo(whole));
addEventListener("resize", drawChart);

for (const each of [...series, ...("limit_bytes" in data ? [limit] : [])]) {
  const title = each === limit ? `Limit, ${formatBytes(data.limit_bytes)}` : each.title;
  const button = tinted(add(byId("legend"), "button", title, "keyed"), each);
  button.setAttribute("aria-pressed", each.shown);
  button.onclick = () => {
    each.shown = !each.shown;
    button.setAttribute("aria-pressed", each.shown);
    drawChart();
  };
}
showTitle(`Memory of ${data.process || "process"}${"pid" in data ? ` (${data.pid})` : ""}`);
zoomTo(whole);
