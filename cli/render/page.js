"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const USUAL_ROWS = 15;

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

// A column is {title, value(row), format(value)}; one without a format holds text. The rows keep
// their order until a heading is clicked.
function addTable(parent, columns, rows, whenEmpty = "None.") {
  if (rows.length === 0) {
    add(parent, "p", whenEmpty, "hint");
    return;
  }
  rows = [...rows];
  const table = add(add(parent, "div", "", "scrolls"), "table");
  const headings = add(add(table, "thead"), "tr");
  const body = add(table, "tbody");
  const more = add(parent, "button", `Show all ${formatCount(rows.length)}`);
  more.hidden = rows.length <= USUAL_ROWS;

  function fill() {
    body.replaceChildren();
    for (const row of more.hidden ? rows : rows.slice(0, USUAL_ROWS)) {
      const line = add(body, "tr");
      for (const {value, format} of columns) {
        add(line, "td", (format ?? String)(value(row)), format ? "number" : "").title = value(row);
      }
    }
  }

  function sortBy({value, format}, heading) {
    const before = heading.getAttribute("aria-sort");
    const descending = before ? before === "ascending" : Boolean(format);
    const compare = format ? (a, b) => a - b : new Intl.Collator("en", {numeric: true}).compare;
    rows.sort((a, b) => compare(value(a), value(b)) * (descending ? -1 : 1));
    [...headings.children].forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    fill();
  }

  for (const column of columns) {
    const heading = add(headings, "th", "", column.format ? "number" : "");
    add(heading, "button", column.title).onclick = () => sortBy(column, heading);
  }
  more.onclick = () => {
    more.hidden = true;
    fill();
  };
  fill();
}

for (const note of data.notes ?? []) {
  add(byId("notes"), "li", note);
  byId("notes").hidden = false;
}
