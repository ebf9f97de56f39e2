const [SECOND, MINUTE, HOUR, DAY] = [1e3, 6e4, 36e5, 864e5];
const IS_NARROW = innerWidth <= 640;
const [LEFT, PLOT, LANE_LETTERS] = IS_NARROW ? [88, 240, 10] : [116, 360, 15];
const [RIGHT, LANE, THREADS] = [12, FOR_FINGERS ? 28 : 18, 70];
const MOST_LANES = 6;
// As in the text: a shorter span would be stretched too far to say what an hour brings.
const LEAST_RATE_SPAN = 6 * MINUTE;
const chart = byId("chart");
const sampleTimes = data.samples.time_ms;
const events = data.events;

const SERIES = [
  {name: "rss", peak: "rss_peak_bytes", title: "RSS", tint: "rss"},
  {name: "heap_in_use", peak: "heap_peak_bytes", title: "Heap in use", tint: "used"},
  {name: "heap_free", title: "Heap free", tint: "free"},
  {name: "swap", title: "Swap", tint: "swap"},
  {name: "threads", key: "threads", title: "Threads", tint: "threads", format: formatCount},
].map((each) => ({key: `${each.name}_bytes`, format: formatBytes, ...each}));

// What the agent measured around an event. An application's values mean whatever it likes.
function measured(event, {name}, when) {
  const value = event.args[`${name}_${when}_bytes`];
  return event.source !== "application" && value >= 0 ? value : undefined;
}

// An automatic trim predicts first, and measures only then.
function readingsOf(event) {
  const start = event.phases.find(({name}) => name === "measure_before")?.offset_ms ?? 0;
  return [{time: event.time_ms + start, event, when: "before"},
          {time: event.time_ms + event.duration_ms, event, when: "after"}]
    .filter(({when}) => SERIES.some((each) => measured(event, each, when) !== undefined));
}

// The lines go through the samples and the events' figures, or a trim between samples would not show.
const readings = [...sampleTimes.map((time, sample) => ({time, sample})), ...events.flatMap(readingsOf)]
  .sort((a, b) => a.time - b.time);
const times = readings.map(({time}) => time);

// A sample's peak lies anywhere since the sample before. It is drawn at the highest reading of that
// time, or the first sample after a trim would seem to bring the memory back.
function peaksOf({peak}, values) {
  const peaks = readings.map(() => null);
  let top = null;
  readings.forEach(({sample}, i) => {
    top = top === null || values[i] >= values[top] ? i : top;
    if (sample !== undefined) {
      peaks[top] = data.samples[peak]?.[sample] ?? null;
      top = null;
    }
  });
  return peaks;
}

const series = SERIES.map((each) => {
  const values = readings.map(({event, when, sample}) =>
    (event ? measured(event, each, when) : data.samples[each.key]?.[sample]) ?? null);
  return {...each, values, peaks: peaksOf(each, values), shown: true};
}).filter(({values}) => values.some((value) => value !== null));

const highest = (numbers) => numbers.reduce((most, each) => Math.max(most, each ?? 0), 0);
// A limit far above the lines would flatten them.
const isLimitNear = data.limit_bytes <= 3 * highest(data.samples.rss_bytes ?? []);
const limit = {name: "limit", title: "Limit", tint: "limit", shown: false};
const lines = [...series, ...("limit_bytes" in data ? [limit] : [])];
const isUsuallyShown = (each) => each !== limit || isLimitNear;

// Old samples are sparser than new ones, so a gap is a step far longer than those around it.
const stepTo = (i) => sampleTimes[i] - sampleTimes[i - 1];
const median = (from, to) => {
  const steps = [];
  for (let i = Math.max(from, 1); i < Math.min(to, sampleTimes.length); i++) {
    steps.push(stepTo(i));
  }
  return steps.sort((a, b) => a - b)[(steps.length - 1) >> 1] ?? 0;
};
const gaps = sampleTimes.flatMap((time, i) => {
  const usual = Math.max(median(i - 5, i), median(i + 1, i + 6), data.interval_ms ?? 0);
  return i > 0 && usual > 0 && stepTo(i) > 4 * usual ? [{from: sampleTimes[i - 1], to: time}] : [];
});
const unsampled = [{from: -Infinity, to: sampleTimes[0] ?? Infinity}, ...gaps];

// No line crosses a time of which nothing is known, except within one short event.
function areJoined(a, b) {
  const isOneEvent = a.event !== undefined && a.event === b.event && b.time - a.time < MINUTE;
  return isOneEvent || unsampled.every(({from, to}) =>
    Math.min(to, b.time) - Math.max(from, a.time) <= (data.interval_ms ?? 0));
}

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
// What the keyboard or a finger is at: an event or a reading, or null.
let chosen = null;
const earlierViews = [];

const xOf = (time) => LEFT + (time - view.from) / (view.to - view.from) * width;
const timeOf = (x) => view.from + (x - LEFT) / width * (view.to - view.from);
const clampX = (x) => Math.min(Math.max(x, LEFT), LEFT + width);
const inView = (time) => time >= view.from && time <= view.to;
const eventInView = (e) => e.time_ms <= view.to && e.time_ms + e.duration_ms >= view.from;

const pad = (number, digits = 2) => String(number).padStart(digits, "0");
const dateOf = (d) => `${d.getFullYear()}-${pad(d.getMonth() + 1)}-${pad(d.getDate())}`;
const clockOf = (d) => `${pad(d.getHours())}:${pad(d.getMinutes())}:${pad(d.getSeconds())}`;

function zoneOf(date) {
  const minutes = Math.abs(date.getTimezoneOffset());
  const sign = date.getTimezoneOffset() < 0 ? "+" : "-";
  return minutes === 0 ? "UTC" : `UTC${sign}${pad(Math.floor(minutes / 60))}:${pad(minutes % 60)}`;
}

// In the reader's zone, which need not be the server's, and may change within a chart.
function formatMoment(time, isExact = false) {
  const date = new Date(time);
  const fraction = isExact ? `.${pad(date.getMilliseconds(), 3)}` : "";
  return `${dateOf(date)} ${clockOf(date)}${fraction} ${zoneOf(date)}`;
}

function formatTime(ms) {
  const units = [[DAY, "d"], [HOUR, "h"], [MINUTE, "min"], [SECOND, "s"]];
  const [size, unit] = units.find(([each]) => ms >= each) ?? [1, "ms"];
  return `${Number((ms / size).toPrecision(3))} ${unit}`;
}

function formatArgument(key, value) {
  const format = /(^|_)bytes$/.test(key) ? formatBytes : key.endsWith("_ms") ? formatTime : formatCount;
  return /(^|_)(delta|change)(_|$)/.test(key) || value < 0 ? signed(format)(value) : format(value);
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
function growthAnHour(points) {
  let [x, y, area, moment] = [0, 0, 0, 0];
  for (const [time, value] of points) {
    const [nextX, nextY] = [(time - points[0][0]) / HOUR, value - points[0][1]];
    area += (nextX - x) * (y + nextY) / 2;
    moment += (nextX - x) * (x * (2 * y + nextY) + nextX * (y + 2 * nextY)) / 6;
    [x, y] = [nextX, nextY];
  }
  return Math.round(12 * (moment - area * x / 2) / x ** 3);
}

// The rate comes from the samples alone, as in the text.
function growthFigure({key, title, values}) {
  const inSight = (moments, column) => moments.map((time, i) => [time, column?.[i] ?? null])
    .filter(([time, value]) => value !== null && inView(time));
  const spanOf = (points) => points.length > 1 ? points.at(-1)[0] - points[0][0] : 0;
  const [samples, points] = [inSight(sampleTimes, data.samples[key]), inSight(times, values)];
  if (spanOf(samples) >= LEAST_RATE_SPAN) {
    return [[`${title}, growth an hour`, signed(formatBytes)(growthAnHour(samples))]];
  }
  return points.length < 2 ? [] : [[`${title}, change in ${formatTime(spanOf(points))}`,
                                    signed(formatBytes)(points.at(-1)[1] - points[0][1])]];
}

function showFigures() {
  const figures = series.filter(({peak}) => peak).flatMap((each) => {
    const values = each.values.filter((value, i) => value !== null && inView(times[i]));
    const most = highest([...values, ...each.peaks.filter((_, i) => inView(times[i]))]);
    return values.length === 0 ? [] : [
      [`${each.title}, last`, formatBytes(values.at(-1))],
      [`${each.title}, highest`, formatBytes(most)],
      ...growthFigure(each),
    ];
  });
  byId("figures").replaceChildren();
  addFigures(byId("figures"), figures);
  byId("range").textContent =
    `${formatMoment(view.from)} to ${formatMoment(view.to)} (${formatTime(view.to - view.from)})`;
  byId("reset").hidden = view === whole;
}

function drawTimeAxis() {
  const least = (view.to - view.from) / Math.max(width / (IS_NARROW ? 80 : 110), 1);
  const steps = [1, 10, 50, 200, ...[1, 2, 5, 10, 15, 30].flatMap((n) => [n * SECOND, n * MINUTE]),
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

// Splits the readings at the gaps. Those next to the view are kept, so that lines reach its edges.
function runsOf({values}) {
  const known = [...times.keys()].filter((i) => values[i] !== null);
  const runs = [];
  known.forEach((i, at) => {
    if (times[known[at + 1]] < view.from || times[known[at - 1]] > view.to) {
      return;
    }
    if (runs.length === 0 || !areJoined(readings[known[at - 1]], readings[i])) {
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
    if (run.length <= 2 || xOf(times[run.at(-1)]) - xOf(times[run[0]]) > 24 * run.length) {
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
    // Names differ at their ends, as profile_start and profile_stop do.
    const letters = [...name];
    const label = letters.length <= LANE_LETTERS ? name
      : `${letters.slice(0, LANE_LETTERS - 6).join("")}\u2026${letters.slice(-5).join("")}`;
    draw(chart, "text", {x: LEFT - 8, y: i * LANE + 13, "text-anchor": "end"}, label);
  });
  for (const event of events.filter(eventInView)) {
    const [from, to] = [clampX(xOf(event.time_ms)), clampX(xOf(event.time_ms + event.duration_ms))];
    draw(layer, "rect", {class: event.error ? "event failed" : "event", x: from - 1.5, rx: 1,
                         y: laneOf.get(event.name) * LANE + 3, width: to - from + 3, height: LANE - 6});
  }
}

function drawChart() {
  width = Math.max(chart.getBoundingClientRect().width - LEFT - RIGHT, 50);
  chart.replaceChildren();
  chart.style.height = `${bottom + 8}px`;
  drawTimeAxis();
  draw(draw(chart, "clipPath", {id: "clip"}), "rect", {x: LEFT - 3, y: 0, width: width + 6, height: bottom + 8});
  const layer = draw(chart, "g", {"clip-path": "url(#clip)"});
  for (const gap of gaps.filter(({from, to}) => to > view.from && from < view.to)) {
    const [from, to] = [clampX(xOf(gap.from)), clampX(xOf(gap.to))];
    draw(layer, "rect", {class: "gap", x: from, width: to - from, y: plotTop, height: bottom - plotTop});
  }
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

function changeOf(event, each) {
  const [before, after] = ["before", "after"].map((when) => measured(event, each, when));
  return before === undefined || after === undefined ? undefined : after - before;
}

// Pairs of a label and a text: what changed, the other values, and the phases.
function detailsOf(event) {
  const paired = SERIES.filter((each) => changeOf(event, each) !== undefined);
  const pairedKeys = paired.flatMap(({name}) => [`${name}_before_bytes`, `${name}_after_bytes`]);
  const describeChange = (each) => ["before", "after"].map((when) => formatBytes(measured(event, each, when)))
    .join(" to ") + ` (${signed(formatBytes)(changeOf(event, each))})`;
  return [
    ...paired.filter((each) => each === SERIES[0] || changeOf(event, each) !== 0)
      .map((each) => [each.title, describeChange(each)]),
    ...Object.entries(event.args).filter(([key]) => !pairedKeys.includes(key))
      .map(([key, value]) => [key, formatArgument(key, value)]),
    ...event.phases.map((phase) => [phase.name, formatTime(phase.duration_ms)]),
  ];
}

const titleOf = (event) => event.name + (event.error ? ` (failed: ${event.error})` : "");

function showEvents() {
  const rows = events.filter(eventInView).reverse();
  const figures = [
    {title: "Released", value: (e) => e.args.released_bytes, format: (n) => formatArgument("bytes", n)},
    {title: "RSS change", value: (e) => changeOf(e, SERIES[0]), format: signed(formatBytes)},
  ];
  const others = (e) => detailsOf(e).filter(([label]) => label !== "released_bytes");
  byId("events").replaceChildren();
  addTable(byId("events"), [
    {title: "Time", value: (e) => formatMoment(e.time_ms, true), order: (e) => e.time_ms},
    {title: "Event", value: titleOf},
    {title: "Source", value: (e) => e.source},
    {title: "Took", value: (e) => e.duration_ms, format: formatTime},
    ...figures.filter(({value}) => rows.some((e) => value(e) !== undefined)),
    {title: "Details", value: (e) => others(e).map(([label, text]) => `${label} ${unbroken(text)}`).join(", ")},
  ], rows);
}

function addRow(label, text, each) {
  const row = add(byId("tooltip"), "div", "", "row");
  const name = add(row, "span", label, each ? "keyed" : "hint");
  if (each) {
    tinted(name, each);
  }
  add(row, "span", text);
}

function describeEvent(event) {
  add(byId("tooltip"), "b", titleOf(event));
  add(byId("tooltip"), "div", formatMoment(event.time_ms, true), "hint");
  addRow("source", event.source);
  addRow("took", formatTime(event.duration_ms));
  detailsOf(event).forEach(([label, text]) => addRow(label, text));
}

function describeReading(reading) {
  const at = readings.indexOf(reading);
  add(byId("tooltip"), "b", formatMoment(reading.time, reading.event !== undefined || data.interval_ms < SECOND));
  if (reading.event) {
    add(byId("tooltip"), "div", `${reading.when} ${reading.event.name}`, "hint");
  }
  for (const each of series.filter(({values}) => values[at] !== null)) {
    const [value, peak] = [each.values[at], each.peaks[at]];
    addRow(each.title, each.format(value) + (peak > value ? `, up to ${each.format(peak)}` : ""), each);
  }
}

// An item is an event or a reading.
const isEvent = (item) => "time_ms" in item;
const momentOf = (item) => isEvent(item) ? item.time_ms : item.time;
const isInSight = (item) => isEvent(item) ? eventInView(item) : inView(item.time);

// Shows the item's figures, or hides them if there is none. Without `clientY`, they go beside it.
function describe(item, clientY) {
  byId("tooltip").replaceChildren();
  byId("tooltip").hidden = true;
  byId("cursor").setAttribute("visibility", item ? "visible" : "hidden");
  if (item) {
    const [x, box] = [clampX(xOf(momentOf(item))), chart.getBoundingClientRect()];
    ["x1", "x2"].forEach((end) => byId("cursor").setAttribute(end, x));
    (isEvent(item) ? describeEvent : describeReading)(item);
    showTooltipAt(box.left + x, clientY ?? Math.max(box.top + plotTop - 16, 0));
  }
}

function choose(item) {
  chosen = item ?? null;
  keepPlace({event: events.includes(item) ? item.time_ms : "", reading: readings.includes(item) ? item.time : ""});
  describe(chosen);
}

const pointerX = (pointer) => clampX(pointer.clientX - chart.getBoundingClientRect().left);

function itemAt(pointer) {
  const [x, y] = [pointerX(pointer), pointer.clientY - chart.getBoundingClientRect().top];
  const distance = (item) =>
    Math.max(xOf(momentOf(item)) - x, x - xOf(momentOf(item) + (item.duration_ms ?? 0)), 0);
  const reach = pointer.pointerType === "touch" ? 24 : 8;
  const items = y >= lanes.length * LANE ? readings
    : events.filter((e) => laneOf.get(e.name) === Math.floor(y / LANE) && distance(e) < reach);
  return items.filter(isInSight)
    .reduce((best, item) => best === null || distance(item) < distance(best) ? item : best, null);
}

function showPlace() {
  const from = Math.max(parseFloat(placeOf("from")), whole.from);
  const to = Math.min(parseFloat(placeOf("to")), whole.to);
  view = to - from >= 1 ? {from, to} : whole;
  for (const each of lines) {
    each.shown = isUsuallyShown(each) !== (placeOf(each.name) === (isUsuallyShown(each) ? "off" : "on"));
    each.button.setAttribute("aria-pressed", each.shown);
  }
  // Several may have one time, so the one that is chosen already stays.
  const isNamed = (item) => String(momentOf(item)) === placeOf(isEvent(item) ? "event" : "reading");
  chosen = [chosen ?? [], events, readings].flat().find((item) => isNamed(item) && isInSight(item)) ?? null;
  showFigures();
  drawChart();
  showEvents();
  describe(chosen);
}

function showRange({from, to}) {
  const isWhole = from <= whole.from && to >= whole.to;
  keepPlace({from: isWhole ? "" : Math.floor(from), to: isWhole ? "" : Math.ceil(to)}, true);
  showPlace();
}

function zoomTo(range) {
  earlierViews.push(view);
  showRange(range);
}

function zoomIn() {
  const middle = chosen ? momentOf(chosen) : (view.from + view.to) / 2;
  const reach = Math.max((view.to - view.from) / 8, 3);
  zoomTo({from: middle - reach, to: middle + reach});
}

// Goes to the next of `items` in sight, or the one before; at first, to the nearest end.
function step(items, offset) {
  const inSight = items.filter(isInSight);
  const [first, last] = offset > 0 ? [inSight[0], inSight.at(-1)] : [inSight.at(-1), inSight[0]];
  const isBeyond = (item) => (momentOf(item) - momentOf(chosen)) * offset >= 0;
  let next = first;
  if (inSight.includes(chosen)) {
    next = inSight[inSight.indexOf(chosen) + offset];
  } else if (chosen) {
    next = offset > 0 ? inSight.find(isBeyond) : inSight.findLast(isBeyond);
  }
  choose(next ?? last ?? chosen);
}

function endDrag() {
  dragStart = null;
  byId("selection").setAttribute("width", 0);
}

chart.onpointermove = (pointer) => describe(itemAt(pointer), pointer.clientY);
chart.onpointerdown = (pointer) => {
  dragStart = pointer.button === 0 ? pointerX(pointer) : null;
};
// A finger leaves as soon as it is lifted, which is when its owner begins to read.
chart.onpointerleave = ({pointerType}) => pointerType === "touch" || describe(null);
chart.onpointercancel = () => {
  endDrag();
  describe(null);
};
addEventListener("pointermove", (pointer) => {
  if (dragStart !== null) {
    byId("selection").setAttribute("x", Math.min(dragStart, pointerX(pointer)));
    byId("selection").setAttribute("width", Math.abs(dragStart - pointerX(pointer)));
  }
});
addEventListener("pointerup", (pointer) => {
  if (dragStart === null) {
    choose(null);
    return;
  }
  const [from, to] = [dragStart, pointerX(pointer)].sort((a, b) => a - b);
  endDrag();
  if (to - from > (pointer.pointerType === "touch" ? 16 : 4)) {
    zoomTo({from: timeOf(from), to: Math.max(timeOf(to), timeOf(from) + 5)});
  } else {
    choose(itemAt(pointer));
    describe(chosen, pointer.clientY);
  }
});
chart.ondblclick = byId("reset").onclick = () => {
  earlierViews.length = 0;
  showRange(whole);
};
onKeys(byId("plot"), {
  ArrowLeft: () => step(readings, -1),
  ArrowRight: () => step(readings, 1),
  ArrowUp: () => step(events, -1),
  ArrowDown: () => step(events, 1),
  Home: () => choose(readings.find(isInSight)),
  End: () => choose(readings.findLast(isInSight)),
  Enter: zoomIn,
});
byId("plot").onblur = () => describe(null);
onKeys(window, {Escape: () => view === whole ? choose(null) : showRange(earlierViews.pop() ?? whole)});
addEventListener("hashchange", () => earlierViews.length = 0);
onNewWidth(showPlace);

for (const each of lines) {
  const title = each === limit ? `Limit, ${formatBytes(data.limit_bytes)}` : each.title;
  each.button = tinted(add(byId("legend"), "button", title, "keyed"), each);
  each.button.onclick = () => {
    const unusual = isUsuallyShown(each) ? "off" : "on";
    keepPlace({[each.name]: placeOf(each.name) === unusual ? "" : unusual});
    showPlace();
  };
}
showTitle(`Memory of ${data.process || "process"}${"pid" in data ? ` (${data.pid})` : ""}`);
followPlace(showPlace);
