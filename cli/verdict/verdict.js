const SVG = "http://www.w3.org/2000/svg";
const SHOWN_FRAMES = 8;
const LINES = [
  {key: "rss_bytes", label: "RSS", color: "#3b7dd8"},
  {key: "heap_in_use_bytes", label: "Heap in use", color: "#d9822b"},
  {key: "heap_free_bytes", label: "Heap free", color: "#3d9970"},
];
const CHART_LEFT = 76;
const formatChange = signed(formatBytes);
// The index of the sample that is being read.
let chosen = -1;

function formatSpan(ms) {
  const [unit, size] = ms >= 5400000 ? ["h", 3600000] : ms >= 90000 ? ["min", 60000] : ["s", 1000];
  return `${(ms / size).toFixed(1)} ${unit}`;
}

function describeFrame(frame) {
  const name = frame.function ??
    (frame.module ? `${frame.module.split("/").pop()}+${frame.offset}` : frame.address);
  return frame.file ? `${name} at ${frame.file.split(/[/\\]/).pop()}:${frame.line}` : name;
}

// As in the text, a span is stretched at most ten times.
function describeRate(bytesPerHour) {
  const [inAnHour, unit] = data.watched_ms >= 360000 ? [1, "an hour"]
    : data.watched_ms >= 6000 ? [60, "a minute"] : [3600, "a second"];
  return `${formatChange(Math.floor(bytesPerHour / inAnHour))} ${unit}`;
}

function addStack(parent, frames) {
  add(parent, "div", frames.map(describeFrame).join("\n"), "stack");
}

function showFigures() {
  const figures = [
    ["RSS", data.rss_bytes, formatBytes],
    ["Change of RSS", data.rss_bytes_delta, formatChange],
    ["Span", data.watched_ms, formatSpan],
    ["Memory limit", data.limit_bytes, formatBytes],
    ["Reached, at this rate, in", data.limit_in_ms, formatSpan],
    ["malloc comes from", data.allocator?.name, String],
    ["Taken", data.time_ms, (ms) => `${new Date(ms).toISOString().slice(0, 19).replace("T", " ")} UTC`],
  ];
  addFigures(byId("figures"), figures.filter(([, value]) => value !== undefined)
    .map(([label, value, format]) => [label, format(value)]));
}

function showFindings() {
  for (const finding of data.findings) {
    const grows = finding.kind === "growth";
    const item = add(byId("findings"), "li", "", grows ? "growth" : "");
    const size = finding.bytes > 0 ? `${(grows ? formatChange : formatBytes)(finding.bytes)} ` : "";
    const heading = add(item, "p");
    add(heading, "strong", size + finding.kind.replace("_", " "));
    if (finding.bytes_per_hour !== undefined) {
      heading.append(" ");
      add(heading, "span", describeRate(finding.bytes_per_hour), "hint rate");
    }
    add(item, "p", finding.summary);
    if (finding.frames?.length > 0) {
      addStack(item, finding.frames.slice(0, SHOWN_FRAMES));
    }
    add(item, "p", finding.advice, "hint");
  }
  if (data.findings.length === 0) {
    add(byId("findings"), "li", "Nothing stands out in the part that could be examined.");
  }
}

function draw(tag, attributes, text = "") {
  const element = byId("chart").appendChild(document.createElementNS(SVG, tag));
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.textContent = text;
}

function xOf(ms) {
  const [first, last] = [data.samples[0].time_ms, data.samples.at(-1).time_ms];
  const width = byId("plot").clientWidth - CHART_LEFT - 2;
  return CHART_LEFT + width * (ms - first) / Math.max(1, last - first);
}

function choose(index) {
  chosen = Math.min(Math.max(index, 0), data.samples.length - 1);
  const sample = data.samples[chosen];
  ["x1", "x2"].forEach((end) => byId("cursor").setAttribute(end, xOf(sample.time_ms)));
  byId("sample").textContent = `At ${formatSpan(sample.time_ms)}: ` + LINES.filter(({key}) => key in sample)
    .map(({key, label}) => `${label} ${unbroken(formatBytes(sample[key]))}`).join(", ");
}

function chooseNearest({clientX}) {
  const x = clientX - byId("chart").getBoundingClientRect().left;
  const distances = data.samples.map(({time_ms}) => Math.abs(xOf(time_ms) - x));
  choose(distances.indexOf(Math.min(...distances)));
}

function drawChart(lines) {
  const {width, height} = byId("chart").getBoundingClientRect();
  const [left, top, bottom] = [CHART_LEFT, 10, height - 22];
  const [first, last] = [data.samples[0].time_ms, data.samples.at(-1).time_ms];
  const highest = Math.max(1, ...lines.flatMap(({key, points}) => points.map((point) => point[key])));
  const y = (bytes) => bottom - (bottom - top) * bytes / highest;
  byId("chart").replaceChildren();
  for (const bytes of [0, highest / 2, highest]) {
    draw("line", {x1: left, x2: width, y1: y(bytes), y2: y(bytes)});
    draw("text", {x: left - 6, y: y(bytes) + 4, "text-anchor": "end"}, formatBytes(bytes));
  }
  draw("text", {x: left, y: height - 4}, formatSpan(first));
  draw("text", {x: width, y: height - 4, "text-anchor": "end"}, formatSpan(last));
  for (const {key, color, points} of lines) {
    const path = points.map((point) => `${xOf(point.time_ms)},${y(point[key])}`).join(" ");
    draw("polyline", {points: path, stroke: color});
  }
  draw("line", {id: "cursor", x1: -1, x2: -1, y1: top, y2: bottom});
  if (chosen >= 0) {
    choose(chosen);
  }
}

function showChart() {
  const lines = LINES
    .map((line) => ({...line, points: (data.samples ?? []).filter((point) => line.key in point)}))
    .filter(({points}) => points.length > 1);
  if (lines.length === 0) {
    return;
  }
  byId("course").hidden = false;
  for (const {key, label, color, points} of lines) {
    const [from, to] = [points[0][key], points.at(-1)[key]];
    const text = `${label}: ${formatBytes(from)} to ${formatBytes(to)} (${formatChange(to - from)})`;
    add(byId("legend"), "span", unbroken(text)).style.borderColor = color;
  }
  drawChart(lines);
  onNewWidth(() => drawChart(lines));
  byId("chart").onpointermove = byId("chart").onpointerdown = chooseNearest;
  onKeys(byId("plot"), {
    ArrowLeft: () => choose(chosen - 1),
    ArrowRight: () => choose(chosen + 1),
    Home: () => choose(0),
    End: () => choose(Infinity),
  });
}

function showOwners() {
  const columns = [
    {title: "Owner", value: (owner) => owner.rest ? `the rest of ${owner.path}` : owner.path},
    {title: "Type", value: (owner) => owner.type ?? owner.shape ?? ""},
    {title: "Bytes", value: (owner) => owner.bytes, format: formatBytes},
    {title: "Blocks", value: (owner) => owner.blocks, format: formatCount},
  ];
  addTable(byId("owners"), columns, data.largest_owners, "The owners are not known.");
  if (data.owner_growth) {
    byId("changes").hidden = false;
    const change = {title: "Change", value: (owner) => owner.bytes_delta, format: formatChange};
    addTable(byId("changes"), [columns[0], change, ...columns.slice(1)], data.owner_growth);
  }
}

function showStacks() {
  const sites = (data.sites ?? []).filter((site) => site.live_bytes > 0);
  byId("stacks").hidden = sites.length === 0;
  byId("sampling").textContent = data.interval_bytes > 0
    ? `Estimated from a sample every ${formatBytes(data.interval_bytes)} on average.` : "";
  sites.forEach((site, index) => {
    const details = add(byId("stacks"), "details");
    // An allocator that is inlined would give every stack the same heading.
    const frame = site.frames.find(({inlined}) => !inlined) ?? site.frames[0];
    const place = frame ? describeFrame(frame) : "many small sites";
    // The address names only the stacks that the reader has opened or closed.
    const [key, usual] = [`stack${index + 1}`, index === 0];
    const unusual = usual ? "closed" : "open";
    followPlace(() => details.open = usual !== (placeOf(key) === unusual));
    details.ontoggle = () => keepPlace({[key]: details.open === usual ? "" : unusual});
    add(details, "summary", `${formatBytes(site.live_bytes)} by ${site.kind}: ${place}`);
    addStack(details, site.frames);
  });
}

showTitle(`Memory of ${data.program ?? "process"} ${data.pid ?? ""}`.trim());
showFigures();
showFindings();
showOwners();
showStacks();
// Last, since a scroll bar that the rest brings takes from its width.
showChart();
