const ROW_PIXELS = FOR_FINGERS ? 29 : 19;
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
const SWITCHES = {measure: MEASURES, kind: KINDS, direction: DIRECTIONS};
const DEFAULTS = {
  measure: MEASURES.find(({id}) => id === data.measure),
  kind: KINDS.find(({id}) => data.sites.some(({kind}) => kind === id)) ?? KINDS[0],
  direction: DIRECTIONS[0],
};
// `chosen` is the node that the keyboard or a finger is at.
const view = {...DEFAULTS, root: null, zoomed: null, chosen: null};
// The last zoom in each direction, for a reader who switches there and back.
const lastZooms = {};
let isTouched = false;

function newNode(frame, parent) {
  return {frame, parent, depth: parent ? parent.depth + 1 : 0, bytes: 0, blocks: 0, ownBytes: 0,
          lines: null, children: new Map()};
}

const childrenOf = (node) => node.sorted ??= [...node.children.values()].sort((a, b) => b.bytes - a.bytes);
const idOf = (node) => node.frame.id ??= shortId(node.frame.key);

// The nodes from below the root down to this one.
function stepsTo(node) {
  const steps = [];
  for (; node.parent; node = node.parent) {
    steps.push(node);
  }
  return steps.reverse();
}

const pathOf = (node) => stepsTo(node).map(idOf).join(".");

// Follows a path as far as this graph has it.
function nodeAt(path) {
  let node = view.root;
  for (const id of path.split(".")) {
    const child = childrenOf(node).find((each) => idOf(each) === id);
    if (!child) {
      break;
    }
    node = child;
  }
  return node;
}

// Those that pass the test, widest first, but none below another. Boxes too thin to be drawn count.
function findNodes(top, test) {
  const found = [];
  for (const pending = [top]; pending.length > 0;) {
    const node = pending.pop();
    if (node.parent && test(node)) {
      found.push(node);
    } else {
      node.children.forEach((child) => pending.push(child));
    }
  }
  return found.sort((a, b) => b.bytes - a.bytes);
}

// The tree holds what has shrunk as positive widths.
const formatAmount = (amount, format = formatBytes) =>
  data.diff ? signed(format)(amount * view.measure.sign) : format(amount);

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

const sought = () => search.value.trim().toLowerCase();
const matches = ({parent, frame}) => parent !== null && sought() !== "" &&
  `${frame.name}\n${frame.about ?? ""}`.toLowerCase().includes(sought());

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
  return box;
}

function describeMatches() {
  const bytesBelow = (top) => findNodes(top, matches).reduce((sum, node) => sum + node.bytes, 0);
  const bytes = bytesBelow(view.zoomed);
  const here = `Matched ${formatAmount(bytes)}, ${formatShare(bytes, view.zoomed.bytes)}`;
  return view.zoomed === view.root ? here
    : `${here} of this zoom; ${formatAmount(bytesBelow(view.root))} in the whole graph`;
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
    for (const child of childrenOf(node)) {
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
  graph.classList.toggle("searching", sought() !== "");
  byId("matched").textContent = sought() === "" ? "" : describeMatches();
  tooltip.hidden = true;
}

function describe(node, x, y) {
  const {name, file, module, inlined, path, about} = node.frame;
  tooltip.replaceChildren();
  add(tooltip, "strong", path ?? name);
  add(tooltip, "div", `${formatAmount(node.bytes)} in ${formatAmount(node.blocks, formatCount)} ` +
    `block${Math.abs(node.blocks) === 1 ? "" : "s"}, ${formatShare(node.bytes, view.root.bytes)} of all`);
  if (view.direction.id === "down" && node.ownBytes > 0) {
    add(tooltip, "div", `${formatAmount(node.ownBytes)} ` +
      (data.of_owners ? "in none of the owners below" : "allocated right here"));
  }
  const lines = [...node.lines ?? []].sort((a, b) => a - b).join(", ");
  add(tooltip, "div", [file, lines].filter(Boolean).join(":"), "hint");
  add(tooltip, "div", about ?? [module, inlined && "inlined"].filter(Boolean).join(", "), "hint");
  showTooltipAt(x, y);
}

// The keyboard also reaches what is too thin to be drawn, which then gets a box.
function addThinBox(node) {
  let bytes = 0;
  for (const step of stepsTo(node).slice(view.zoomed.depth)) {
    const siblings = childrenOf(step.parent);
    bytes += siblings.slice(0, siblings.indexOf(step)).reduce((sum, each) => sum + each.bytes, 0);
  }
  graph.style.height = `${Math.max(graph.offsetHeight, (node.depth + 1) * ROW_PIXELS)}px`;
  return addBox(graph, node, bytes / view.zoomed.bytes, node.bytes / view.zoomed.bytes, 0);
}

function choose(node) {
  if (!node || view.root.bytes === 0) {
    return;
  }
  view.chosen = node;
  graph.querySelector(".chosen")?.classList.remove("chosen");
  const box = [...graph.children].find((each) => nodeOf.get(each) === node) ?? addThinBox(node);
  box.classList.add("chosen");
  box.scrollIntoView({block: "nearest"});
  const {left, top, height} = box.getBoundingClientRect();
  describe(node, left, top + height / 2);
}

function zoom(node) {
  view.zoomed = view.chosen = node;
  keepPlace({zoom: pathOf(node)}, true);
  draw();
}

// Goes to the nearest caller that is wider, since one of the same width would show nothing new.
function zoomOut() {
  const from = view.zoomed;
  const wider = stepsTo(from).findLast(({bytes}) => bytes > from.bytes && bytes < view.root.bytes);
  zoom(wider ?? view.root);
  view.chosen = from;
}

function showPlace() {
  for (const [setting, choices] of Object.entries(SWITCHES)) {
    view[setting] = choices.find(({id}) => id === placeOf(setting)) ?? DEFAULTS[setting];
    choices.forEach((choice) => byId(choice.id).setAttribute("aria-pressed", choice === view[setting]));
  }
  search.value = placeOf("search");
  view.root = buildTree();
  // The address keeps a path that this graph lacks, so that switching back finds it again.
  view.zoomed = view.chosen = nodeAt(placeOf("zoom"));
  const callsBelow = view.direction.id === "up" ? "callers" : "callees";
  const [subject, below] =
    data.of_owners ? ["An owner's", "members and elements"] : ["A function's", callsBelow];
  byId("explanation").textContent =
    `${subject} width is ${view.measure.meaning}; below it are its ${below}.`;
  draw();
}

// The other direction has other paths, so the zoom goes to the same function where it is widest.
function zoomAfterTurning(direction) {
  const id = placeOf("zoom").split(".").at(-1);
  lastZooms[view.direction.id] = placeOf("zoom");
  if (id === "" || lastZooms[direction.id]?.split(".").at(-1) === id) {
    return id && lastZooms[direction.id];
  }
  view.direction = direction;
  const root = buildTree();
  return pathOf(findNodes(root, (node) => idOf(node) === id)[0] ?? root);
}

function addSwitch(parent, setting) {
  for (const choice of SWITCHES[setting]) {
    const button = add(parent, "button", choice.title);
    button.id = choice.id;
    button.onclick = () => {
      const path = setting === "direction" ? zoomAfterTurning(choice) : placeOf("zoom");
      keepPlace({[setting]: choice === DEFAULTS[setting] ? "" : choice.id, zoom: path}, true);
      showPlace();
    };
  }
}

// At the zoomed node and above it, the graph has only one box a row.
function sibling(offset) {
  const {parent, depth} = view.chosen;
  const siblings = depth > view.zoomed.depth ? childrenOf(parent) : [];
  return siblings[siblings.indexOf(view.chosen) + offset];
}

function listen() {
  graph.onpointerdown = ({pointerType}) => {
    isTouched = pointerType !== "mouse";
  };
  graph.onclick = ({target}) => {
    const node = nodeOf.get(target);
    // A finger cannot hover, so its first tap only reads.
    if (node && (!isTouched || target.classList.contains("chosen"))) {
      zoom(node);
    }
    if (isTouched) {
      choose(node);
    }
  };
  graph.onmousemove = ({target, clientX, clientY}) => {
    tooltip.hidden = true;
    if (nodeOf.has(target)) {
      describe(nodeOf.get(target), clientX, clientY);
    }
  };
  graph.onmouseleave = graph.onblur = () => {
    tooltip.hidden = true;
  };
  graph.onfocus = () => graph.matches(":focus-visible") && choose(view.chosen);
  const zoomIn = () => {
    zoom(view.chosen);
    choose(view.chosen);
  };
  onKeys(graph, {
    ArrowUp: () => choose(view.chosen.parent),
    ArrowDown: () => choose(stepsTo(view.zoomed)[view.chosen.depth] ?? childrenOf(view.chosen)[0]),
    ArrowLeft: () => choose(sibling(-1)),
    ArrowRight: () => choose(sibling(1)),
    Enter: zoomIn,
    " ": zoomIn,
  });
  search.oninput = () => {
    keepPlace({search: search.value});
    draw();
  };
  onKeys(search, {Enter: () => {
    const found = findNodes(view.zoomed, matches);
    if (found.length > 0) {
      view.chosen = found[(found.indexOf(view.chosen) + 1) % found.length];
      graph.focus({preventScroll: true});
      choose(view.chosen);
    }
  }});
  onKeys(document, {Escape: () => {
    if (search.value === "") {
      zoomOut();
    } else {
      search.value = "";
      search.oninput();
    }
    if (document.activeElement === graph) {
      choose(view.chosen);
    }
  }});
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== search) {
      event.preventDefault();
      search.focus();
    }
  });
  onNewWidth(draw);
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
addSwitch(byId("measures"), "measure");
addSwitch(byId("kinds"), "kind");
addSwitch(byId("directions"), "direction");
graph.style.setProperty("--row", `${ROW_PIXELS - 1}px`);
listen();
followPlace(showPlace);
