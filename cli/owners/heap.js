const HUES = {global: 212, thread: 145, mapping: 42, leaked: 4};
const CHANGE_HUES = {grown: 8, shrunk: 150};
const CAPTION_HEIGHT = 20;
const PADDING = 3;
// An area cannot be negative, so what has grown and what has shrunk are drawn in turn.
const AREAS = [{key: "bytes", title: "Size"}, {key: "grown", title: "Grown"},
               {key: "shrunk", title: "Shrunk"}];

const formatChange = signed(formatBytes);
const sumOf = (nodes, key) => nodes.reduce((sum, node) => sum + (node[key] ?? 0), 0);
const view = {area: AREAS[0], shown: data.tree, chosen: data.tree};
const map = byId("treemap");

// Links each node to its parent, and gives an owner's own blocks a tile beside its members.
function prepare(node, parent) {
  node.parent = parent;
  node.hue = HUES[node.kind] ?? parent?.hue ?? HUES.global;
  node.children ??= [];
  // The groups of leaks are not compared with the base's, so only their sum has a change.
  const partsChange = node.children.some((child) => child.bytes_delta !== undefined);
  const left = (key) => (node[key] ?? 0) - sumOf(node.children, key);
  if (node.children.length > 0 && (left("bytes") > 0 || (partsChange && left("bytes_delta")))) {
    node.children.push({
      name: "the rest", path: `The rest of ${node.path ?? node.name}`, is_rest: true,
      about: "its own blocks, and owners too small to list", stacks: [],
      bytes: left("bytes"), blocks: left("blocks"),
      bytes_delta: partsChange ? left("bytes_delta") : undefined,
    });
  }
  // Siblings may have one name, as groups of leaks do.
  const namesakes = new Map();
  for (const child of node.children) {
    namesakes.set(child.name, (namesakes.get(child.name) ?? 0) + 1);
    child.id = shortId(`${child.name}\n${namesakes.get(child.name)}`);
    prepare(child, node);
  }
  node.grown = partsChange ? sumOf(node.children, "grown") : Math.max(node.bytes_delta ?? 0, 0);
  node.shrunk = partsChange ? sumOf(node.children, "shrunk") : Math.max(-(node.bytes_delta ?? 0), 0);
}

const areaOf = (node) => node[view.area.key];
const partsOf = (node) =>
  node.children.filter((child) => areaOf(child) > 0).sort((a, b) => areaOf(b) - areaOf(a));

// Bruls, Huizing and van Wijk's squarified layout: a row grows while its tiles get squarer.
function squarify(nodes, box) {
  const tiles = [];
  let {x, y, width, height} = box;
  const scale = width * height / nodes.reduce((sum, node) => sum + areaOf(node), 0);
  for (let first = 0, end = 0; first < nodes.length && width > 0 && height > 0; first = end) {
    const side = Math.min(width, height);
    let area = 0;
    for (let best = Infinity; end < nodes.length; end++) {
      const grown = area + areaOf(nodes[end]) * scale;
      const square = (grown / side) ** 2;
      const worst =
        Math.max(areaOf(nodes[first]) * scale / square, square / (areaOf(nodes[end]) * scale));
      if (worst > best) {
        break;
      }
      [area, best] = [grown, worst];
    }
    const thickness = area / side;
    const upright = width >= height;
    let along = 0;
    for (const node of nodes.slice(first, end)) {
      const length = areaOf(node) * scale / thickness;
      tiles.push(upright ? {node, x, y: y + along, width: thickness, height: length}
                         : {node, x: x + along, y, width: length, height: thickness});
      along += length;
    }
    [x, width] = upright ? [x + thickness, width - thickness] : [x, width];
    [y, height] = upright ? [y, height] : [y + thickness, height - thickness];
  }
  return tiles;
}

function amountsOf(node) {
  return `${formatBytes(node.bytes)} in ${formatCount(node.blocks)} ` +
    `${node.blocks === 1 ? "block" : "blocks"}, ${formatShare(node.bytes, data.bytes)} of the heap` +
    (node.bytes_delta ? `, ${formatChange(node.bytes_delta)} since the base` : "");
}

const describe = (node) => `${node.path ?? node.name}: ${amountsOf(node)}`;

function showDetails(node) {
  const details = byId("details");
  details.replaceChildren();
  add(details, "h3", node.path ?? node.name);
  add(details, "p", node.about ?? "");
  add(details, "p", amountsOf(node));
  if (node.grown > 0 && node.shrunk > 0) {
    add(details, "p", `Its parts: ${formatChange(node.grown)} grown, ${formatChange(-node.shrunk)} shrunk`);
  }
  if (node.example) {
    add(add(details, "p", "For example the block at "), "code", node.example);
  }
  for (const {heading, frames} of node.stacks ?? []) {
    add(details, "p", heading, "hint");
    add(details, "pre", frames.join("\n"));
  }
}

function drawCaption(tile, node) {
  const caption = add(tile, "div", "", "caption");
  add(caption, "b", node.name);
  add(caption, "span", formatBytes(node.bytes));
  if (node.bytes_delta) {
    add(caption, "span", `(${formatChange(node.bytes_delta)})`);
  }
  add(caption, "i", node.type ?? "");
}

function drawTile(parent, {node, x, y, width, height}, depth) {
  const tile = add(parent, "div", "", node.is_rest ? "tile plain" : "tile");
  Object.assign(tile.style,
    {left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px`});
  tile.style.setProperty("--hue", node.hue);
  tile.style.setProperty("--depth", Math.min(depth, 4));
  if (data.base) {
    // A group of leaks has no change of its own, and must not look as if it had stayed the same.
    const change = node.bytes_delta ?? node.parent.bytes_delta;
    tile.classList.add(change > 0 ? "grown" : change < 0 ? "shrunk" : "steady");
  }
  tile.node = node;
  if (width > 64 && height > CAPTION_HEIGHT) {
    drawCaption(tile, node);
  }
  const inner = {x: PADDING, y: CAPTION_HEIGHT, width: width - 2 * PADDING - 2,
                 height: height - CAPTION_HEIGHT - PADDING - 2};
  if (partsOf(node).length > 0 && inner.width > 140 && inner.height > 24) {
    drawTiles(tile, partsOf(node), inner, depth + 1);
  } else {
    tile.classList.add("leaf");
  }
}

function drawTiles(parent, nodes, box, depth) {
  squarify(nodes, box).filter((tile) => tile.width >= 2 && tile.height >= 2)
    .forEach((tile) => drawTile(parent, tile, depth));
}

// A figure that has lost its unit or a digit would be a wrong one.
function hideCutFigures() {
  const isCut = (figure) => {
    const [inner, outer] = [figure, figure.closest(".tile")].map((each) => each.getBoundingClientRect());
    return inner.right > outer.right - 1 || inner.bottom > outer.bottom + 1;
  };
  [...map.querySelectorAll(".caption span, .leaf > .caption i")].filter(isCut).forEach((figure) => figure.hidden = true);
}

const stepsTo = (node) => node ? [...stepsTo(node.parent), node] : [];
const pathOf = (node) => stepsTo(node).slice(1).map(({id}) => id).join(".");
const tileOf = (node) => [...map.querySelectorAll(".tile")].find((tile) => tile.node === node);

// Follows a path as far as the tree has it.
function nodeAt(path) {
  let node = data.tree;
  for (const id of path.split(".")) {
    const child = node.children.find((each) => each.id === id);
    if (!child) {
      break;
    }
    node = child;
  }
  return node;
}

function sibling(offset) {
  const siblings = view.chosen.parent ? partsOf(view.chosen.parent) : [];
  return siblings[siblings.indexOf(view.chosen) + offset];
}

function drawMap() {
  const trail = byId("trail");
  map.replaceChildren();
  trail.replaceChildren();
  for (const step of stepsTo(view.shown)) {
    add(trail, "span", "\u203a").hidden = !step.parent;
    add(trail, "button", step.name).onclick = () => {
      zoom(step);
      map.focus({preventScroll: true});
    };
  }
  if (partsOf(view.shown).length === 0) {
    add(map, "p", "There is nothing.", "hint");
  }
  drawTiles(map, partsOf(view.shown),
    {x: 0, y: 0, width: map.clientWidth, height: map.clientHeight}, 0);
  hideCutFigures();
}

function showChosen() {
  map.querySelector(".chosen")?.classList.remove("chosen");
  tileOf(view.chosen)?.classList.add("chosen");
  byId("larger").setAttribute("aria-disabled", !sibling(-1));
  byId("smaller").setAttribute("aria-disabled", !sibling(1));
  showDetails(view.chosen);
}

// An owner without parts is shown among its siblings. The address keeps the zoom that was asked
// for, so that switching the area back finds it again.
function showPlace() {
  view.area = AREAS.find(({key}) => data.base && key === placeOf("area")) ?? AREAS[0];
  [...byId("areas").children].forEach((button, i) =>
    button.setAttribute("aria-pressed", AREAS[i] === view.area));
  view.chosen = nodeAt(placeOf("owner"));
  view.shown = stepsTo(nodeAt(placeOf("zoom"))).findLast((node) => partsOf(node).length > 0) ?? data.tree;
  drawMap();
  showChosen();
}

function zoom(node, chosen = node) {
  keepPlace({zoom: pathOf(node), owner: pathOf(chosen)}, true);
  showPlace();
}

// Moves to an owner, and zooms only if it cannot be seen otherwise.
function choose(node) {
  if (!node) {
    return;
  }
  if (node !== view.shown && node.parent !== view.shown && !tileOf(node)) {
    zoom(node.parent ?? node, node);
    return;
  }
  view.chosen = node;
  keepPlace({zoom: pathOf(view.shown), owner: pathOf(node)});
  showChosen();
}

function listen() {
  const pointedAt = (event) => event.target.closest(".tile")?.node ?? view.shown;
  // From the owner that fills the map, any arrow but Up leads to its largest part.
  const move = (offset) => choose(view.chosen === view.shown ? partsOf(view.shown)[0] : sibling(offset));
  map.onclick = (event) => zoom(pointedAt(event));
  map.onmousemove = (event) => byId("pointed").textContent = map.title = describe(pointedAt(event));
  map.onmouseleave = () => byId("pointed").textContent = "";
  byId("larger").onclick = () => choose(sibling(-1));
  byId("smaller").onclick = () => choose(sibling(1));
  onKeys(map, {
    ArrowLeft: () => move(-1),
    ArrowRight: () => move(1),
    ArrowDown: () => choose(partsOf(view.chosen)[0]),
    ArrowUp: () => choose(view.chosen.parent),
    Enter: () => zoom(view.chosen),
    " ": () => zoom(view.chosen),
  });
  onKeys(window, {Escape: () => zoom(view.shown.parent ?? view.shown, view.shown)});
  addEventListener("resize", () => {
    drawMap();
    showChosen();
  });
}

function showTreemap() {
  data.tree.name = data.under ?? "Heap";
  for (const key of ["bytes", "blocks", ...data.base ? ["bytes_delta"] : []]) {
    data.tree[key] = data.under ? sumOf(data.tree.children, key) : data[key];
  }
  prepare(data.tree, null);
  for (const [name, hue] of Object.entries(data.base ? CHANGE_HUES : HUES)) {
    add(byId("legend"), "span", name).style.setProperty("--hue", hue);
  }
  byId("areas").hidden = !data.base;
  for (const {key, title} of AREAS) {
    add(byId("areas"), "button", title).onclick = () => {
      keepPlace({area: key === AREAS[0].key ? "" : key}, true);
      showPlace();
    };
  }
  listen();
  followPlace(showPlace);
}

function showFigures() {
  showTitle(data.base ? `${data.file}, compared with ${data.base}` : data.file);
  const figures = [["In use", formatBytes(data.bytes)], ["Blocks", formatCount(data.blocks)],
                   ["Held", formatBytes(data.held_bytes)],
                   ["Leaked", formatBytes(data.leaked_bytes)]];
  if (data.unexamined_bytes !== undefined) {
    figures.push(["Not examined", formatBytes(data.unexamined_bytes)]);
  }
  if (data.base) {
    figures.push(["Growth", formatChange(data.bytes_delta)]);
  }
  addFigures(byId("figures"), figures);
}

function showTables() {
  const number = (title, key, format) => ({title, value: (row) => row[key], format});
  const share = (key) => number("Share", key, (bytes) => formatShare(bytes, data.bytes));
  const text = (title, value) => ({title, value});
  const name = (title) => text(title, (row) => row.name);
  const growth = (key) => data.base ? [number("Growth", key, formatChange)] : [];
  const sharers = (row) => row.held_by.map((root) => root.name).join(", ") +
    (row.held_by_others ? " and others" : "");
  const holder = (row) => row.kind === "shared" ? `Shared by ${sharers(row)}`
    : row.kind === "mapping" ? `No named owner, from ${row.name}` : row.name;
  const mostly = ({types, retained_bytes}) =>
    types[0]?.bytes > retained_bytes / 2 ? types[0].name : "";
  if (data.owner_growth) {
    byId("growth").hidden = false;
    addTable(byId("growth"), [text("Owner", (row) => row.path), text("Is", (row) => row.about),
                              ...growth("bytes_delta"), number("Now", "bytes", formatBytes)],
             data.owner_growth, "No owner has grown or shrunk.");
  }
  addTable(byId("holders"), [text("Holder", holder), text("Kind", (row) => row.kind),
                             ...growth("retained_bytes_delta"),
                             number("Retains", "retained_bytes", formatBytes),
                             share("retained_bytes"),
                             number("Blocks", "retained_blocks", formatCount),
                             text("Mostly", mostly)], data.holders);
  addTable(byId("types"), [name("Type"), ...growth("bytes_delta"),
                           number("Bytes", "bytes", formatBytes), share("bytes"),
                           number("Blocks", "blocks", formatCount)], data.types);
  addTable(byId("leaks"), [name("Type"), number("Bytes", "bytes", formatBytes),
                           number("Size", "size_bytes", formatBytes),
                           number("Direct", "direct_blocks", formatCount),
                           number("Indirect", "indirect_blocks", formatCount),
                           text("For example", (row) => row.examples[0])],
           data.groups, "No leaks were found among the dump's blocks.");
}

showFigures();
showTables();
showTreemap();
