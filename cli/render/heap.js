const HUES = {global: 212, thread: 145, mapping: 42, shared: 275, leaked: 4};
const CAPTION_HEIGHT = 20;
const PADDING = 3;

function labelOf(node) {
  return node.kind && node.kind !== "global" && node.kind !== "leaked"
    ? `${node.name} (${node.kind})` : node.name;
}

// Links each node to its parent, and gives a type's own blocks a tile beside what they retain.
function prepare(node, parent) {
  node.parent = parent;
  node.hue = HUES[node.kind] ?? parent?.hue ?? HUES.global;
  node.children ??= [];
  const left = (key) => node.children.reduce((rest, child) => rest - child[key], node[key]);
  if (node.children.length > 0 && left("bytes") > 0) {
    node.children.push(
      {name: `${node.name} itself`, bytes: left("bytes"), blocks: left("blocks"), is_rest: true});
  }
  node.children.sort((a, b) => b.bytes - a.bytes).forEach((child) => prepare(child, node));
}

// Bruls, Huizing and van Wijk's squarified layout: a row grows while its tiles get squarer.
function squarify(nodes, box) {
  const tiles = [];
  let {x, y, width, height} = box;
  const scale = width * height / nodes.reduce((sum, node) => sum + node.bytes, 0);
  for (let first = 0, end = 0; first < nodes.length && width > 0 && height > 0; first = end) {
    const side = Math.min(width, height);
    let area = 0;
    for (let best = Infinity; end < nodes.length; end++) {
      const grown = area + nodes[end].bytes * scale;
      const square = (grown / side) ** 2;
      const worst =
        Math.max(nodes[first].bytes * scale / square, square / (nodes[end].bytes * scale));
      if (worst > best) {
        break;
      }
      [area, best] = [grown, worst];
    }
    const thickness = area / side;
    const upright = width >= height;
    let along = 0;
    for (const node of nodes.slice(first, end)) {
      const length = node.bytes * scale / thickness;
      tiles.push(upright ? {node, x, y: y + along, width: thickness, height: length}
                         : {node, x: x + along, y, width: length, height: thickness});
      along += length;
    }
    [x, width] = upright ? [x + thickness, width - thickness] : [x, width];
    [y, height] = upright ? [y, height] : [y + thickness, height - thickness];
  }
  return tiles;
}

function describe(node) {
  return `${labelOf(node)}: ${formatBytes(node.bytes)} in ${formatCount(node.blocks)} ` +
    `${node.blocks === 1 ? "block" : "blocks"}, ${formatShare(node.bytes, data.bytes)} of the heap`;
}

function drawTile(parent, {node, x, y, width, height}, depth) {
  const tile = add(parent, "div", "", node.is_rest ? "tile plain" : "tile");
  Object.assign(tile.style,
    {left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px`});
  tile.style.setProperty("--hue", node.hue);
  tile.style.setProperty("--depth", Math.min(depth, 4));
  tile.node = node;
  if (width > 64 && height > CAPTION_HEIGHT) {
    const caption = add(tile, "div", "", "caption");
    add(caption, "b", labelOf(node));
    add(caption, "span", formatBytes(node.bytes));
  }
  const inner = {x: PADDING, y: CAPTION_HEIGHT, width: width - 2 * PADDING - 2,
                 height: height - CAPTION_HEIGHT - PADDING - 2};
  if (node.children.length > 0 && inner.width > 140 && inner.height > 24) {
    drawTiles(tile, node.children, inner, depth + 1);
  } else {
    tile.classList.add("leaf");
  }
}

function drawTiles(parent, nodes, box, depth) {
  squarify(nodes, box).filter((tile) => tile.width >= 2 && tile.height >= 2)
    .forEach((tile) => drawTile(parent, tile, depth));
}

let shown = data.tree;

function zoom(node) {
  shown = node;
  const map = byId("treemap");
  const trail = byId("trail");
  map.replaceChildren();
  trail.replaceChildren();
  const steps = [];
  for (let step = node; step; step = step.parent) {
    steps.unshift(step);
  }
  for (const step of steps) {
    add(trail, "span", "\u203a").hidden = !step.parent;
    add(trail, "button", labelOf(step)).onclick = () => zoom(step);
  }
  drawTiles(map, node.children, {x: 0, y: 0, width: map.clientWidth, height: map.clientHeight}, 0);
  byId("pointed").textContent = describe(node);
}

function showTreemap() {
  const map = byId("treemap");
  const nodeAt = (event) => event.target.closest(".tile")?.node ?? shown;
  prepare(data.tree, null);
  for (const [kind, hue] of Object.entries(HUES)) {
    add(byId("legend"), "span", kind).style.setProperty("--hue", hue);
  }
  map.onclick = (event) => {
    const node = nodeAt(event);
    zoom(node.children.length > 0 ? node : node.parent ?? node);
  };
  map.onmousemove = (event) => byId("pointed").textContent = map.title = describe(nodeAt(event));
  addEventListener("keydown", (event) => event.key === "Escape" && zoom(shown.parent ?? shown));
  addEventListener("resize", () => zoom(shown));
  zoom(data.tree);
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
    figures.push(["Growth", signed(formatBytes)(data.bytes_delta)]);
  }
  addFigures(byId("figures"), figures);
}

function showTables() {
  const number = (title, key, format) => ({title, value: (row) => row[key], format});
  const share = (key) => number("Share", key, (bytes) => formatShare(bytes, data.bytes));
  const text = (title, value) => ({title, value});
  const name = (title) => text(title, (row) => row.name);
  const growth = (key) => data.base ? [number("Growth", key, signed(formatBytes))] : [];
  const names = (list) => (list ?? []).map(labelOf).join(", ");
  const sharers = (row) => names(row.held_by) + (row.held_by_others ? " and others" : "");
  const holder = [name("Holder"), text("Kind", (row) => row.kind),
                  ...growth("retained_bytes_delta"),
                  number("Retains", "retained_bytes", formatBytes), share("retained_bytes"),
                  number("Blocks", "retained_blocks", formatCount)];
  if (data.holder_growth) {
    byId("growth").hidden = false;
    addTable(byId("growth"), holder, data.holder_growth, "No holder has grown or shrunk.");
  }
  addTable(byId("holders"), [...holder, text("Mostly", (row) => names(row.types.slice(0, 2))),
                             text("Shared by", (row) => sharers(row))], data.holders);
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
