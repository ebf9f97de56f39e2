"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const USUAL_ROWS = 15;
const LONGEST_UNBROKEN_CELL = 34;
const FOR_FINGERS = matchMedia("(pointer: coarse)").matches;

// Appends an element. Names come from the process, so text goes in only as text.
function add(parent, tag, text = "", className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  if (className) {
    element.className = className;
  }
  return element;
}

const countFormat = new Intl.NumberFormat("en-US");
const formatCount = (count) => countFormat.format(count);
const formatShare = (part, whole) => whole > 0 ? `${(100 * part / whole).toFixed(1)}%` : "-";
const signed = (format) => (value) =>
  (value > 0 ? "+" : value < 0 ? "-" : "") + format(Math.abs(value));

function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; bytes >= 1023.95 && unit + 1 < units.length; unit++) {
    bytes /= 1024;
  }
  return `${bytes.toFixed(unit > 0 ? 1 : 0)} ${units[unit]}`;
}

// Keeps each figure of a text on one line with its unit.
const unbroken = (text) => text.replace(/(\d) (?=([KMGTP]i)?B\b|(ms|s|min|h|d)\b)/g, "$1\u00a0");

// The page's body must have an element with the id "title".
function showTitle(title) {
  byId("title").textContent = title;
  document.title = `${title} - hpcmd`;
}

// Fills a <dl class="figures"> from pairs of a label and a text.
function addFigures(list, figures) {
  for (const [label, text] of figures) {
    const pair = add(list, "div");
    add(pair, "dt", label);
    add(pair, "dd", text);
  }
}

// The reader's place is kept after the "#" of the address, so that a reload, a link and the Back
// button lead to it. Anyone can type there: a value that means nothing must give the default.
let address = new URLSearchParams(location.hash.slice(1));
const placeOf = (key) => address.get(key) ?? "";

// An empty value is the default, and is left out. The Back button undoes a step.
function keepPlace(values, isStep = false) {
  const before = String(address);
  for (const [key, value] of Object.entries(values)) {
    if (value === "") {
      address.delete(key);
    } else {
      address.set(key, value);
    }
  }
  try {
    if (String(address) !== before) {
      history[isStep ? "pushState" : "replaceState"](null, "", `#${address}`);
    }
  } catch {
    // A sandboxed frame, as in a ticket's preview, may not change its address.
  }
}

addEventListener("hashchange", () => address = new URLSearchParams(location.hash.slice(1)));

// Calls `show` now, and whenever the reader comes to another address.
function followPlace(show) {
  addEventListener("hashchange", show);
  show();
}

// A name as it stands in the address: short, and the same in a page that is written anew.
function shortId(name) {
  let value = 0x811c9dc5;
  for (let i = 0; i < name.length; i++) {
    value = Math.imul(value ^ name.charCodeAt(i), 0x01000193);
  }
  return (value >>> 0).toString(36);
}

// `actions` has a function for each key. Keys with Alt, Ctrl or Meta stay the browser's.
function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (Object.hasOwn(actions, event.key) && !event.altKey && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      actions[event.key](event);
    }
  });
}

// A phone's window changes its height whenever it scrolls, which is no reason to draw again.
function onNewWidth(redraw) {
  let known = innerWidth;
  addEventListener("resize", () => {
    if (innerWidth !== known) {
      known = innerWidth;
      redraw();
    }
  });
}

// Shows the element with the id "tooltip" beside a point of the window.
function showTooltipAt(x, y) {
  const tooltip = byId("tooltip");
  tooltip.hidden = false;
  // At the right edge it would be squeezed, and measured wrongly.
  tooltip.style.left = "0";
  const {offsetWidth, offsetHeight} = tooltip;
  const room = document.documentElement.clientWidth - offsetWidth - 8;
  const goesBelow = y + 20 + offsetHeight < innerHeight || y - 20 < offsetHeight;
  const left = x + 14 <= room ? x + 14 : x - 14 - offsetWidth;
  tooltip.style.left = `${scrollX + (left >= 8 ? left : Math.max(room, 0))}px`;
  tooltip.style.top = `${scrollY + (goesBelow ? y + 20 : y - 20 - offsetHeight)}px`;
}

function addCell(line, {title, value, format}, row) {
  const known = value(row) !== undefined;
  const cell = add(line, "td", known ? (format ?? String)(value(row)) : "", format ? "number" : "");
  cell.classList.toggle("long", !format && cell.textContent.length > LONGEST_UNBROKEN_CELL);
  cell.dataset.title = title;
  if (format && known) {
    cell.title = value(row);
  }
}

// Rows that have no value come last, either way.
function sortedRows(rows, {value, format, order}, descending) {
  const key = order ?? value;
  const compare = format || order ? (a, b) => a - b : new Intl.Collator("en", {numeric: true}).compare;
  const known = rows.filter((row) => key(row) !== undefined);
  known.sort((a, b) => compare(key(a), key(b)) * (descending ? -1 : 1));
  return [...known, ...rows.filter((row) => key(row) === undefined)];
}

// A column is {title, value(row), format(value)}; one without a format holds text, and may have
// order(row), a number to sort by. The rows keep their order until a heading is clicked. The id of
// `parent` names the table in the address.
function addTable(parent, columns, rows, whenEmpty = "None.") {
  if (rows.length === 0) {
    add(parent, "p", whenEmpty, "hint");
    return;
  }
  const [sortKey, rowsKey] = [`${parent.id}.sort`, `${parent.id}.rows`];
  const table = add(add(parent, "div", "", "scrolls"), "table");
  const headings = add(add(table, "thead"), "tr");
  const body = add(table, "tbody");
  const more = add(parent, "button", `Show all ${formatCount(rows.length)}`, "more");
  let drawn = null;

  function fill() {
    drawn = placeOf(sortKey) + placeOf(rowsKey);
    const descending = placeOf(sortKey).startsWith("-");
    const at = columns.findIndex(({title}) => title === placeOf(sortKey).replace(/^-/, ""));
    const sorted = at < 0 ? rows : sortedRows(rows, columns[at], descending);
    [...headings.children].forEach((heading) => heading.removeAttribute("aria-sort"));
    headings.children[at]?.setAttribute("aria-sort", descending ? "descending" : "ascending");
    more.hidden = rows.length <= USUAL_ROWS || placeOf(rowsKey) === "all";
    body.replaceChildren();
    for (const row of more.hidden ? sorted : sorted.slice(0, USUAL_ROWS)) {
      const line = add(body, "tr");
      columns.forEach((column) => addCell(line, column, row));
    }
  }

  for (const {title, format} of columns) {
    const heading = add(headings, "th", "", format ? "number" : "");
    add(heading, "button", title).onclick = () => {
      const before = heading.getAttribute("aria-sort");
      const descending = before ? before === "ascending" : Boolean(format);
      keepPlace({[sortKey]: (descending ? "-" : "") + title});
      fill();
    };
  }
  more.onclick = () => {
    keepPlace({[rowsKey]: "all"});
    fill();
  };
  table.refresh = () => drawn === placeOf(sortKey) + placeOf(rowsKey) || fill();
  fill();
}

addEventListener("hashchange", () => document.querySelectorAll("table").forEach((table) => table.refresh?.()));

for (const note of data.notes ?? []) {
  add(byId("notes"), "li", note);
  byId("notes").hidden = false;
}
