// Elements and figures. Whatever the cluster says enters the document as text.

const NONE = "–";

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Changes only what differs, so that selected text, scrolling and open menus outlast a refresh.
function show(parent, wanted) {
  wanted.forEach((fresh, i) => {
    const old = parent.childNodes[i];
    if (!old) {
      parent.append(fresh);
    } else if (old.nodeName !== fresh.nodeName) {
      old.replaceWith(fresh);
    } else if (old.nodeType === Node.TEXT_NODE) {
      if (old.data !== fresh.data) old.data = fresh.data;
    } else if (!old.isEqualNode(fresh)) {
      for (const name of old.getAttributeNames()) {
        if (!fresh.hasAttribute(name)) old.removeAttribute(name);
      }
      for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
      show(old, [...fresh.childNodes]);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

const count = (number) => number.toLocaleString("en-US");
const brief = (number) => count(number < 100 ? Number(number.toPrecision(3)) : Math.round(number));
const share = (part, whole) => (whole > 0 ? Math.min(part / whole, 1) : null);
const clock = (ms) => new Date(ms).toLocaleTimeString("en-GB");

// Rounded down, so that 100% means all.
function percent(ratio) {
  if (ratio === null) return NONE;
  return ratio > 0 && ratio < 0.01 ? "<1%" : `${Math.floor(100 * ratio + 1e-9)}%`;
}

function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 1024 && unit < units.length - 1; ++unit) bytes /= 1024;
  return `${brief(bytes)} ${units[unit]}`;
}

function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${brief(seconds / 3600)} h`;
}

const note = (...text) => html("p", { class: "note" }, text);
const toned = (tone, text) => html("span", { class: tone }, text);

// A path's end says more than its start.
function named(text = "") {
  const letters = [...text];
  const shown = letters.length > 32 ? `…${letters.slice(-31).join("")}` : text;
  return html("span", { class: "name", title: text }, shown || NONE);
}

function bar(ratio, text, tone = "busy") {
  const width = `${(100 * (ratio ?? 0)).toFixed(1)}%`;
  const fill = svg("rect", { width, height: "100%" });
  return [svg("svg", { class: `bar ${tone}`, "aria-hidden": "true" }, fill), text];
}

// A column has a `head`, a `cell` for each row, and perhaps `help` and `isFigure`.
function table(columns, rows, problemsOf = () => []) {
  const set = (column) => (column.isFigure ? { class: "figure" } : {});
  const heads = columns.map((column) =>
    html("th", { ...set(column), ...(column.help && { title: column.help }) }, column.head),
  );
  const lines = rows.map((row) => [
    html("tr", {}, columns.map((column) => html("td", set(column), column.cell(row)))),
    problemsOf(row)
      .filter(Boolean)
      .map((text) => html("tr", { class: "problem" }, html("td", { colspan: heads.length }, text))),
  ]);
  const parts = [html("thead", {}, html("tr", {}, heads)), html("tbody", {}, lines)];
  return html("div", { class: "wide" }, html("table", {}, parts));
}

