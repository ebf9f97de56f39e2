const ROW_PIXELS = 19;
const LEAST_PIXELS = 1;
const LEAST_TEXT_PIXELS = 24;
const LEAST_ABOUT_PIXELS = 160;

// `sign` picks the sites that grew or those that shrank, since a width cannot be negative.
const OWNER_MEASURES = data.diff ? [
  {id: "live", title: "Grown", key: "live", sign: 1, meaning: "how much its parts have grown"},
  {id: "shrunk", title: "Shrunk", key: "live", sign: -1, meaning: "how much its parts have shrunk"},
] : [{id: "live", title: "Live", key: "live", sign: 1, meaning: "the memory that it leads to"}];
const SITE_MEASURES = data.diff ? [
  {id: "live", title: "Grown", key: "live", sign: 1, meaning: "how much its sites have grown"},
  {id: "shrunk", title: "Shrunk", key: "live", sign: -1, meaning: "how much its sites have shrunk"},
  {id: "allocated", title: "Allocated", key: "allocated", sign: 1,
   meaning: "what it has allocated since the baseline"},
] : [
  {id: "live", title: "Live", key: "live", sign: 1, meaning: "what it allocated that is still live"},
  {id: "allocated", title: "Allocated", key: "allocated", sign: 1,
   meaning: "all that it allocated, freed or not"},
];
const MEASURES = data.of_owners ? OWNER_MEASURES : SITE_MEASURES;
const KINDS = [{id: "malloc", title: "malloc"}, {id: "mmap", title: "mmap"}];
const DIRECTIONS = [{id: "down", title: "From main"}, {id: "up", title: "From the allocation"}];

const graph = byId("graph");
const tooltip = byId("tooltip");
const search = byId("search");
const nodeOf = new WeakMap();
const view = {
  measure: MEASURES.find(({id}) => id === data.measure),
  kind: KINDS.find(({id}) => data.sites.some(({kind}) => kind === id)) ?? KINDS[0],
  direction: DIRECTIONS[0],
  root: null,
  zoomed: null,
};

function newNode(frame, parent) {
  return {frame, parent, depth: parent ? parent.depth + 1 : 0, bytes: 0, blocks: 0, ownBytes: 0,
          lines: null, children: new Map()};
}

function framesOf(site) {
  const frames = site.stack.map((index) => data.frames[index]);
  if (site.root) {
    frames.unshift({name: site.root});
  }
  return view.direction.id === "up" ? frames.reverse() : frames;
}

function childOf(node, frame) {
  frame.key ??= frame.path ?? `${frame.name}\n${frame.module}`;
  if (!node.children.has(frame.key)) {
    node.children.set(frame.key, newNode(frame, node));
  }
  return node.children.get(frame.key);
}

function buildTree() {
  const root = newNode({name: "all"}, null);
  for (const site of data.sites) {
    const [bytes, blocks] = site[view.measure.key].map((amount) => amount * view.measure.sign);
    if (site.kind !== view.kind.id || bytes <= 0) {
      continue;
    }
    let node = root;
    for (const frame of framesOf(site)) {
      node = childOf(node, frame);
      if (frame.line && frame.file === node.frame.file) {
        (node.lines ??= new Set()).add(frame.line);
      }
    }
    for (node.ownBytes += bytes; node; node = node.parent) {
      node.bytes += bytes;
      node.blocks += blocks;
    }
  }
  return root;
}

function hash(text) {
  let value = 0;
  for (let i = 0; i < text.length; i++) {
    value = Math.imul(value ^ text.charCodeAt(i), 0x9e3779b1) >>> 8;
  }
  return value;
}

// A module has a hue, the first a warm one, and its functions vary a little around it.
const HUES = [28, 205, 140, 48, 255, 175, 5, 90];
const modules = [...new Set(data.frames.map(({module}) => module))]
  .sort((a, b) => a.includes(".so") - b.includes(".so"));

function tintOf({name, module, named}) {
  if (module === undefined) {
    return "#c9cfd9";
  }
  const hue = HUES[modules.indexOf(module) % HUES.length] + hash(name) % 21 - 10;
  return `hsl(${hue} ${named ? 88 : 40}% ${70 + hash(`${name}.`) % 10}%)`;
}

const matches = ({parent, frame}) => parent !== null && search.value !== "" &&
  `${frame.name}\n${frame.about ?? ""}`.toLowerCase().includes(search.value.toLowerCase());

function addBox(parent, node, left, width, pixels) {
  const box = add(parent, "div", width * pixels >= LEAST_TEXT_PIXELS ? node.frame.name : "", "frame");
  if (node.frame.about && width * pixels >= LEAST_ABOUT_PIXELS) {
    add(box, "span", node.frame.about, "about");
  }
  box.classList.toggle("inlined", Boolean(node.frame.inlined));
  box.classList.toggle("caller", node.depth < view.zoomed.depth);
  box.classList.toggle("match", matches(node));
  box.style.cssText = `left: ${100 * left}%; width: ${100 * width}%; ` +
    `top: ${node.depth * ROW_PIXELS}px; --tint: ${tintOf(node.frame)}`;
  nodeOf.set(box, node);
}

// A match below another is counted once. Boxes too thin to be drawn count too.
function matchedBytes() {
  let bytes = 0;
  for (const pending = [view.root]; pending.length > 0;) {
    const node = pending.pop();
    if (matches(node)) {
      bytes += node.bytes;
    } else {
      node.children.forEach((child) => pending.push(child));
    }
  }
  return bytes;
}

function draw() {
  const boxes = document.createDocumentFragment();
  const pixels = graph.clientWidth;
  let deepest = 0;
  for (let node = view.zoomed.parent; node; node = node.parent) {
    addBox(boxes, node, 0, 1, pixels);
  }
  for (const pending = view.root.bytes > 0 ? [[view.zoomed, 0]] : []; pending.length > 0;) {
    let [node, left] = pending.pop();
    addBox(boxes, node, left, node.bytes / view.zoomed.bytes, pixels);
    deepest = Math.max(deepest, node.depth);
    for (const child of [...node.children.values()].sort((a, b) => b.bytes - a.bytes)) {
      const width = child.bytes / view.zoomed.bytes;
      if (width * pixels >= LEAST_PIXELS) {
        pending.push([child, left]);
      }
      left += width;
    }
  }
  if (view.root.bytes === 0) {
    add(boxes, "p", data.of_owners ? "There is nothing." : "Nothing of this kind was sampled.", "hint");
  }
  graph.replaceChildren(boxes);
  graph.style.height = `${(deepest + 1) * ROW_PIXELS}px`;
  graph.classList.toggle("searching", search.value !== "");
  const matched = matchedBytes();
  byId("matched").textContent = search.value === "" ? "" :
    `Matched ${formatBytes(matched)}, ${formatShare(matched, view.root.bytes)}`;
  tooltip.hidden = true;
}

function zoom(node) {
  view.zoomed = node;
  draw();
}

function rebuild() {
  view.root = buildTree();
  const callsBelow = view.direction.id === "up" ? "callers" : "callees";
  const [subject, below] =
    data.of_owners ? ["An owner's", "members and elements"] : ["A function's", callsBelow];
  byId("explanation").textContent = `${subject} width is ${view.measure.meaning}; below it are ` +
    `its ${below}. Click to zoom, Esc to go back.`;
  zoom(view.root);
}

function addSwitch(parent, setting, choices) {
  const mark = () => choices.forEach((choice) =>
    byId(choice.id).setAttribute("aria-pressed", choice === view[setting]));
  for (const choice of choices) {
    const button = add(parent, "button", choice.title);
    button.id = choice.id;
    button.onclick = () => {
      view[setting] = choice;
      mark();
      rebuild();
    };
  }
  mark();
}

function showTooltip({target, clientX, clientY}) {
  const node = nodeOf.get(target);
  tooltip.hidden = !node;
  if (!node) {
    return;
  }
  const {name, file, module, inlined, path, about} = node.frame;
  tooltip.replaceChildren();
  add(tooltip, "strong", path ?? name);
  add(tooltip, "div", `${formatBytes(node.bytes)} in ${formatCount(node.blocks)} ` +
    `block${node.blocks === 1 ? "" : "s"}, ${formatShare(node.bytes, view.root.bytes)} of all`);
  if (view.direction.id === "down" && node.ownBytes > 0) {
    add(tooltip, "div", `${formatBytes(node.ownBytes)} ` +
      (data.of_owners ? "in none of the owners below" : "allocated right here"));
  }
  const lines = [...node.lines ?? []].sort((a, b) => a - b).join(", ");
  add(tooltip, "div", [file, lines].filter(Boolean).join(":"), "hint");
  add(tooltip, "div", about ?? [module, inlined && "inlined"].filter(Boolean).join(", "), "hint");
  // At the right edge it would be squeezed, and measured wrongly.
  tooltip.style.left = "0";
  const {offsetWidth, offsetHeight} = tooltip;
  const fitsBelow = clientY + 18 + offsetHeight < innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - offsetWidth - 24))}px`;
  tooltip.style.top = `${fitsBelow ? clientY + 18 : clientY - 8 - offsetHeight}px`;
}

const total = (kind, key) => (data.diff ? signed(formatBytes) : formatBytes)(
  data.sites.reduce((sum, site) => sum + (site.kind === kind ? site[key][0] : 0), 0));

function showOwnerControls() {
  showTitle(`Owners of the heap${data.program ? ` of ${data.program}` : ""}`);
  addFigures(byId("figures"), [[data.diff ? "Growth" : "Owned", total("malloc", "live")]]);
  search.placeholder = "Search names, types ( / )";
  byId("kinds").hidden = byId("directions").hidden = true;
  byId("measures").hidden = !data.diff;
}

function showProfileControls() {
  showTitle(`Heap ${data.diff ? "growth" : "profile"}${data.program ? ` of ${data.program}` : ""}`);
  const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;
  addFigures(byId("figures"), [
    ["Live, by malloc", total("malloc", "live")],
    ["Allocated, by malloc", total("malloc", "allocated")],
    ["Live, by mmap", total("mmap", "live")],
    data.diff ? ["Since the baseline", seconds(data.baseline_age_ms)] :
      ["Profiled for", seconds(data.profiled_ms)],
    ["Sampled every", data.interval_bytes > 0 ? formatBytes(data.interval_bytes) : "allocation"],
    ["Dropped samples", formatCount(data.dropped_samples)],
  ]);
}

(data.of_owners ? showOwnerControls : showProfileControls)();
addSwitch(byId("measures"), "measure", MEASURES);
addSwitch(byId("kinds"), "kind", KINDS);
addSwitch(byId("directions"), "direction", DIRECTIONS);
graph.onclick = ({target}) => zoom(nodeOf.get(target) ?? view.zoomed);
graph.onmousemove = showTooltip;
graph.onmouseleave = () => {
  tooltip.hidden = true;
};
search.oninput = draw;
window.onresize = draw;
document.onkeydown = (event) => {
  if (event.key === "Escape") {
    search.value = "";
    zoom(view.root);
  } else if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
};
rebuild();
